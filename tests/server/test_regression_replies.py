import math

import numpy as np
import pytest

import planetree_rt as pt
from planetree_rt.common.limits import MAX_OUTPUTS
from planetree_rt.core.blending import AffineLeaves
from planetree_rt.core.models.regression import RegressionModel
from tests.support.server import OscClient, ServerProcess, encode_message
from tests.support.server_requests import encode_bundle, expect_error, write_model

DIMENSIONS = 3


def create_random_model(output_count, seed=0):
    rng = np.random.default_rng(seed)
    frames = rng.normal(size=(3, 2 * DIMENSIONS + 2))
    frames[:, -2:] = [[0], [1], [1]]
    arrays = (
        [[-3] * DIMENSIONS, [3] * DIMENSIONS],
        np.zeros(DIMENSIONS),
        rng.normal(size=(4, DIMENSIONS + 1, output_count)),
        [[-9] * output_count, [9] * output_count],
    )
    leaves = AffineLeaves(*(np.array(array, np.float32) for array in arrays))
    # Output names are the user's, and may equal the names of a classifier's reply fields.
    names = ("label", *(f"y{index}" for index in range(1, output_count)))
    examples = pt.Examples.from_targets(
        rng.normal(size=(5, DIMENSIONS)), rng.normal(size=(5, output_count)), target_names=names
    )
    return RegressionModel(pt.PlaneTree(frames), leaves, examples)


MODELS = {"synth": create_random_model(4), "wide": create_random_model(MAX_OUTPUTS)}


@pytest.fixture(scope="module", params=["native", "portable"])
def server(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("show")
    for name, model in {**MODELS, "replaced": MODELS["synth"]}.items():
        model.save(directory / f"{name}.ptree")
    environment = {"PLANETREE_PORTABLE_SOCKETS": "1" if request.param == "portable" else ""}
    with ServerProcess(directory, env=environment) as server:
        server.show_directory = directory
        yield server
    assert "planetree failed" not in "".join(server.output_lines)


@pytest.fixture
def client(server):
    with OscClient(server.port) as client:
        yield client
        client.send("synth/gate", 1)
        client.call("synth/on-change", 0, expect="done")


def test_values_equal_model_predictions(client):
    points = np.random.default_rng(1).normal(0, 2, (100, DIMENSIONS)).astype(np.float32)
    replies = [client.call("synth/in", *point, expect="values") for point in points.tolist()]
    assert replies == MODELS["synth"].predict(points).tolist()


def test_export_for_scsynth_is_rejected(client):
    assert "regression model" in expect_error(client, "synth/export")


def test_bundle_of_widest_replies_is_answered_completely(client):
    points = np.random.default_rng(2).normal(size=(80, DIMENSIONS)).astype(np.float32)
    messages = (encode_message("/planetree/wide/in", *point) for point in points.tolist())
    client.send_raw(encode_bundle(*messages))
    assert [client.wait_for("values") for _ in points] == MODELS["wide"].predict(points).tolist()


def test_non_finite_input_and_closed_gate_repeat_previous_values(client):
    previous_values = client.call("synth/in", 0.1, 0.2, 0.3, expect="values")
    for value in (math.nan, math.inf):
        assert client.call("synth/in", 1.0, value, 1.0, expect="values") == previous_values
    client.send("synth/gate", 0)
    assert client.call("synth/in", 1.0, 1.0, 1.0, expect="values") == previous_values
    client.send("synth/gate", 1)
    assert client.call("synth/in", 1.0, 1.0, 1.0, expect="values") != previous_values
    assert "takes 3 numbers" in expect_error(client, "synth/in", 1.0)


def test_each_ask_id_holds_own_values_and_subscribers_get_values(client, server):
    points, listener = [[0.0, 1.0, 0.5], [1.0, 0.0, -1.0]], server.create_client()
    expected = MODELS["synth"].predict(points).tolist()
    listener.call("synth/subscribe", expect="subscribed")
    for ask_id, point in enumerate(points):
        answer = client.call("synth/ask", -ask_id, *point, expect="answer")
        assert answer == [-ask_id, *expected[ask_id]]
    assert [reply.params for reply in listener.drain_replies("synth")] == expected
    listener.call("synth/unsubscribe", expect="unsubscribed")
    assert client.call("synth/ask", 0, math.nan, 0.0, 0.0, expect="answer") == [0, *expected[0]]
    client.send("synth/ask", 5, math.nan, 0.0, 0.0)
    assert client.drain_replies("synth") == []


def test_on_change_omits_identical_values(client):
    client.call("synth/in", 0.5, 0.5, 0.5, expect="values")
    client.call("synth/on-change", 1, expect="done")
    for x in (0.5, 0.6, 0.6, math.nan, 0.5):
        client.send("synth/in", x, 0.5, 0.5)
    expected = MODELS["synth"].predict([[0.6, 0.5, 0.5], [0.5, 0.5, 0.5]]).tolist()
    assert [reply.params for reply in client.drain_replies("synth")] == expected


def test_held_values_are_discarded_when_model_kind_changes(client, server):
    client.call("replaced/subscribe", expect="subscribed")
    client.call("replaced/in", 0.0, 0.0, 0.0, expect="values")
    client.send("replaced/gate", 0)
    write_model(server.show_directory / "replaced.ptree")
    while client.receive().method_name != "trained":
        pass
    client.send("replaced/in", 0.9)
    client.send("replaced/gate", 1)
    assert client.call("replaced/in", 0.1, expect="out")[1] == "low"
