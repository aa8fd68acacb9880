"""A running server, with files, locks and standard streams that fail or change."""

import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import planetree_rt as pt
from planetree_rt.common.errors import InputError
from planetree_rt.server.storage.show_directory import ShowDirectory
from planetree_rt.server.storage.show_reading import read_stored_model
from planetree_trainer.pipeline import TrainingOptions
from planetree_trainer.pipeline import train_model as train_offline
from tests.support.command import PLANETREE_COMMAND
from tests.support.kills import kill_while_editing, kill_while_migrating
from tests.support.server import TIMEOUT_SECONDS, OscClient
from tests.support.server_requests import (
    expect_error,
    record_takes,
    request_label,
    train_model,
    write_model,
)

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and signals")


def count_examples(directory, model_name="m"):
    with closing(read_stored_model(directory, model_name)) as stored:
        return stored.store.count_examples()


def test_random_kills_lose_no_acknowledged_edit(tmp_path):
    result = kill_while_editing(tmp_path / "show", kills=3)
    assert (result.lost_count, result.warnings) == (0, [])


def test_kill_during_migration_keeps_examples_and_history(tmp_path):
    assert kill_while_migrating(tmp_path, kills=1)[0] == 0


@posix_only
@pytest.mark.parametrize("change", ["rename directory", "delete file"])
def test_missing_show_gets_recovery_copy_and_failure_status(start_server, tmp_path, change):
    server = start_server(show := tmp_path / "show")
    record_takes(client := server.create_client(), "m", a=[0])
    train_model(client, "m")
    if change == "rename directory":
        show.rename(tmp_path / "renamed")
        assert "moved or deleted" in expect_error(client, "m/hold", 5)
    else:
        (show / "m.takes").unlink()
    record_takes(client, "m", b=[1])
    directory = Path(server.wait_for_line("moved or deleted, so 'm' is now saved in (.*)")[1])
    assert count_examples(directory) == {"a": 8, "b": 8} and (directory / "m.ptree").exists()
    assert server.stop() == 1
    assert f"A recovery copy is in {directory}" in "\n".join(server.output_lines)


@pytest.mark.skipif(sys.platform != "linux", reason="needs XDG_DATA_HOME")
def test_locked_file_delays_only_its_model_and_is_recovered_at_exit(start_server, tmp_path):
    server = start_server(show := tmp_path / "show")
    client = server.create_client()
    for name in ("m", "other"):
        client.call(f"{name}/add", "a", 0.0, expect="added")
    with closing(sqlite3.connect(show / "m.takes")) as reader:
        reader.executescript("BEGIN; SELECT * FROM examples;")
        client.send("m/record", "b")
        client.send("other/add", "a", 1.0)
        assert client.receive() == ("/planetree/other/added", ["a", 2])
        assert "Close the program that has it open" in client.wait_for("error")[1]
        client.send("m/in", 1.0)
        client.drain_replies("m")
        assert server.stop() == 1
    directory = Path(server.wait_for_line("A recovery copy is in (.*)")[1])
    assert count_examples(directory) == {"a": 1, "b": 1}


def test_older_takes_file_is_rewritten_without_a_command(
    teaching_client, teaching_server, model_name
):
    directory = teaching_server.show_directory
    record_takes(teaching_client, model_name, a=[0])
    older_path = shutil.copy(directory / f"{model_name}.takes", directory / "older.copy")
    record_takes(teaching_client, model_name, b=[1])
    older_path.replace(directory / f"{model_name}.takes")
    teaching_server.wait_for_line(f"The other version is in .*{model_name}.takes.1.old")
    assert count_examples(directory, model_name) == {"a": 8, "b": 8}


@pytest.mark.parametrize(
    "options",
    [
        TrainingOptions("triplet", tolerance=0.1),
        TrainingOptions("separator", separator_kind="line"),
        TrainingOptions("clusters", cluster_count=3),
    ],
    ids=lambda options: options.learner,
)
def test_train_keeps_learner_and_previous_tree(
    teaching_client, teaching_server, model_name, options
):
    client, classes = teaching_client, np.arange(40) % 2
    points = np.random.default_rng(0).normal(classes[:, None], 0.05, (40, 2))
    original = train_offline(pt.Examples.from_labels(points, classes), options).model
    original.save(path := teaching_server.show_directory / f"{model_name}.ptree")
    teaching_server.wait_for_line(f"{model_name}.ptree: loaded")
    client.call(f"{model_name}/add", 1, 1.0, 1.1, expect="added")
    train_model(client, model_name)
    retrained = pt.Model.load(path)
    assert retrained.notes["learner"] == original.notes["learner"]
    assert (TrainingOptions.from_model(retrained), len(retrained.examples)) == (options, 41)
    for revision, expected in ((3, original), (4, retrained)):
        assert client.call(f"{model_name}/restore-tree", expect="trained") == [revision]
        assert len(pt.Model.load(path).examples) == len(expected.examples)
        assert np.array_equal(pt.Model.load(path).tree.planes, expected.tree.planes)
        assert client.call(f"{model_name}/status", expect="info")[1] == 41


def test_same_command_resumes_what_was_taught_until_the_file_changes(start_server, tmp_path):
    server = start_server(path := write_model(tmp_path / "k.ptree"))
    record_takes(client := server.create_client(), "k", far=[5])
    train_model(client, "k")
    directory_pattern = re.escape(server.wait_for_line('planetree serve "(.*)"')[1])
    server.kill()
    server = start_server(path)
    assert request_label(server.create_client(), "k", 5) == "far"
    server.wait_for_line(f"Teaching is saved in {directory_pattern}")
    server.kill()
    server = start_server(write_model(path, high="loud"))
    assert request_label(server.create_client(), "k", 5) == "loud"
    server.wait_for_line(f"Not resumed.*{directory_pattern}")


@posix_only
def test_show_stays_locked_after_lock_file_is_deleted(tmp_path):
    with closing(ShowDirectory(tmp_path)):
        (tmp_path / ".lock").unlink()
        with pytest.raises(InputError, match="already using this show"):
            ShowDirectory(tmp_path)


@posix_only
@pytest.mark.parametrize("stream_state", ["closed", "blocked"])
def test_trainer_restarts_and_server_stops_with_unusable_stdout(tmp_path, stream_state):
    reader, writer = socket.socketpair()
    command = [*PLANETREE_COMMAND, "serve", tmp_path, "--port", "0"]
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    with (
        reader,
        writer,
        subprocess.Popen(command, stdout=writer, stderr=writer, env=environment) as process,
    ):
        try:
            with reader.makefile() as lines:
                port = next(filter(None, (re.search(r"UDP port (\d+)", line) for line in lines)))[1]
            if stream_state == "closed":
                reader.close()
            with suppress(BlockingIOError, BrokenPipeError):
                for _ in range(2**20):
                    writer.send(b"x" * 512, socket.MSG_DONTWAIT)
            with OscClient(int(port)) as client:
                expect_error(client, "missing/status")  # which is also printed
                record_takes(client, "m", a=[0], b=[1])
                children = psutil.Process(process.pid).children()
                [trainer] = [
                    child for child in children if "spawn_main" in " ".join(child.cmdline())
                ]
                trainer.kill()
                trainer.wait(TIMEOUT_SECONDS)
                train_model(client, "m")
            process.terminate()
            assert process.wait(TIMEOUT_SECONDS) == 0
        finally:
            process.kill()
