"""Servers that all tests of a module share, because each takes a second to start."""

import itertools

import numpy as np
import pytest

from tests.support.server import OscClient, ServerProcess
from tests.support.server_requests import write_model, write_tree
from tests.support.trees import make_random_frames
from tests.support.wekinator import WekinatorClient

_model_numbers = itertools.count()


@pytest.fixture(scope="module")
def deep_frames():
    return make_random_frames(np.random.default_rng(0), 13, 8, early_leaves=0.1)


@pytest.fixture(scope="module", params=["native", "portable"])
def inference_server(request, tmp_path_factory, deep_frames):
    """Serves the models `split`, `deep` and `level`, once with each transport."""
    directory = tmp_path_factory.mktemp("trees")
    paths = [
        write_tree(directory),
        write_tree(directory, "deep", deep_frames),
        write_model(directory / "level.ptree"),
        directory / "show",
    ]
    environment = {"PLANETREE_PORTABLE_SOCKETS": "1" if request.param == "portable" else ""}
    with ServerProcess(*paths, env=environment) as server:
        yield server
    assert "planetree failed" not in "".join(server.output_lines)


@pytest.fixture
def inference_client(inference_server):
    """A client that resets the gates, subscriptions and settings at teardown."""
    with OscClient(inference_server.port) as client:
        yield client
        for name in ("split", "level"):
            client.send(f"{name}/gate", 1)
            client.send(f"{name}/unsubscribe")
            for setting in ("hold", "on-change", "min-confidence"):
                client.send(f"{name}/{setting}", 0)
        while client.receive() != ("/planetree/level/done", ["min-confidence", 20]):
            pass


@pytest.fixture(scope="module")
def teaching_server(tmp_path_factory):
    """Serves an initially empty show, in `show_directory`."""
    directory = tmp_path_factory.mktemp("show")
    with ServerProcess(directory) as server:
        server.show_directory = directory
        yield server
    assert "planetree failed" not in "".join(server.output_lines)


@pytest.fixture
def teaching_client(teaching_server):
    with OscClient(teaching_server.port) as client:
        yield client


@pytest.fixture
def wekinator():
    with WekinatorClient() as client:
        yield client


@pytest.fixture
def model_name():
    """A name that no other test has used."""
    return f"model{next(_model_numbers)}"
