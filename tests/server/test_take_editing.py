"""The commands that list and edit takes, and the widths and kinds that a model accepts."""

import math

import numpy as np
import pytest

import planetree_rt as pt
from tests.support.gestures import RAMPS, record_gestures, render_performances
from tests.support.server import encode_message
from tests.support.server_requests import (
    encode_bundle,
    expect_error,
    record_frames,
    record_takes,
    request_classes,
    request_label,
    request_takes,
    train_model,
)


def test_takes_are_listed_relabelled_and_deleted_by_stable_id(teaching_client, model_name):
    client = teaching_client
    record_takes(client, model_name, a=[0], b=[1], c=[2])
    assert request_takes(client, model_name) == [(1, "a", 8), (2, "b", 8), (3, "c", 8)]
    assert client.call(f"{model_name}/delete-take", 1, expect="done") == ["delete-take", 16]
    assert client.call(f"{model_name}/relabel-take", 3, "b", expect="done") == ["relabel-take", 16]
    assert request_takes(client, model_name) == [(2, "b", 8), (3, "b", 8)]
    assert "no take 1" in expect_error(client, f"{model_name}/delete-take", 1)
    assert client.call(f"{model_name}/undo", expect="undone") == ["relabel take 3 as b"]
    assert client.call(f"{model_name}/undo", expect="undone") == ["delete take of a, 8 examples"]
    assert client.call(f"{model_name}/redo", expect="redone") == ["delete take of a, 8 examples"]
    assert client.wait_for("done") == ["redo", 16]


def test_rename_keeps_numbers_and_merges_into_existing_class(teaching_client, model_name):
    client = teaching_client
    record_takes(client, model_name, a=[0], b=[1], c=[2])
    client.call(f"{model_name}/rename", "b", "snare", expect="done")
    client.call(f"{model_name}/rename", "a", "c", expect="done")
    assert request_classes(client, model_name) == [(1, "a", 0), (2, "snare", 8), (3, "c", 16)]
    train_model(client, model_name)
    assert client.call(f"{model_name}/ask", 1, 1.0, expect="answer")[2::2] == ["snare", 2]
    assert "snare, c" in expect_error(client, f"{model_name}/rename", "b", "d")
    assert "label is missing" in expect_error(client, f"{model_name}/rename", "c")


def test_take_is_undone_before_an_add_that_arrived_during_it(teaching_client, model_name):
    client = teaching_client
    client.call(f"{model_name}/record", "a", expect="done")
    client.send(f"{model_name}/in", 0.0)
    client.send(f"{model_name}/in", 0.1)
    while client.call(f"{model_name}/status", expect="info")[1] < 2:
        pass
    client.call(f"{model_name}/add", "b", 1.0, expect="added")
    client.call(f"{model_name}/stop", expect="done")
    assert client.call(f"{model_name}/undo", expect="undone") == ["take of a, 2 examples"]
    assert client.wait_for("done") == ["undo", 1]


def test_empty_take_keeps_redo(teaching_client, model_name):
    record_takes(teaching_client, model_name, a=[0])
    teaching_client.call(f"{model_name}/undo", expect="done")
    record_frames(teaching_client, model_name, "b", [])
    assert teaching_client.call(f"{model_name}/redo", expect="done") == ["redo", 8]


def test_take_uses_its_most_frequent_width(teaching_client, model_name):
    client = teaching_client
    client.call(f"{model_name}/record", "a", expect="done")
    client.send(f"{model_name}/in", 0.0)
    while client.call(f"{model_name}/status", expect="info")[:2] != [1, 1]:
        pass  # until the short frame is committed
    for frame in ([1.0, 2.0], [0.0], [1.0, 3.0], [1.0, 4.0]):
        client.send(f"{model_name}/in", *frame)
    count, text = client.call(f"{model_name}/stop", expect="dropped")
    assert count == 2 and "width is not 2" in text
    assert client.wait_for("done") == ["stop", 3]
    assert record_frames(client, model_name, "b", [[0.0], [0.0], [5.0, 5.0]]) == 4
    client.call(f"{model_name}/record", "c", expect="done")
    client.send(f"{model_name}/in", 0.0)
    assert "takes 2 numbers" in expect_error(client, f"{model_name}/stop")


def test_cleared_model_accepts_new_width_in_the_same_bundle(teaching_client, model_name):
    client = teaching_client
    record_takes(client, model_name, a=[0], b=[1])
    train_model(client, model_name)
    commands = [("clear",), ("add", "a", 0.0, 0.0), ("record", "b"), ("in", 1.0, 1.0), ("stop",)]
    messages = (
        encode_message(f"/planetree/{model_name}/{name}", *rest) for name, *rest in commands
    )
    client.send_raw(encode_bundle(*messages))
    assert [client.wait_for("done") for _ in range(3)] == [["clear", 0], ["record", 1], ["stop", 2]]
    assert request_label(client, model_name, 1) == "b"
    train_model(client, model_name)
    assert request_label(client, model_name, 0, 0) == "a"
    assert [client.call(f"{model_name}/undo", expect="done")[1] for _ in range(3)] == [1, 0, 16]
    assert client.call(f"{model_name}/status", expect="info")[0] == 1


def test_deleted_model_is_restored_with_its_tree_after_restart(start_server, tmp_path):
    server = start_server(show := tmp_path / "show")
    record_takes(client := server.create_client(), "m", a=[0], b=[1])
    train_model(client, "m")
    assert client.call("m/delete", expect="done") == ["delete", 0]
    assert "was deleted" in expect_error(client, "m/in", 0.0)
    record_takes(client, "m", z=[0, 0])
    train_model(client, "m")
    assert request_classes(client, "m") == [(1, "z", 8)]
    client.call("m/undo", expect="done")
    server.kill()
    client = start_server(show).create_client()
    assert client.call("m/undo", expect="done") == ["undo", 16]
    assert request_label(client, "m", 1) == "b"
    client.call("m/redo", expect="done")
    assert request_label(client, "m", 0, 0) == "z"


def test_moving_targets_form_one_regression_take(teaching_client, teaching_server, model_name):
    client, positions = teaching_client, np.linspace(0, 1, 21).tolist()
    for x in positions:
        client.send(f"{model_name}/record-values", 100 * x, math.nan if x == 0.5 else -x)
        client.send(f"{model_name}/in", x)
    client.send(f"{model_name}/stop")
    while client.wait_for("done")[0] != "stop":
        pass
    assert request_takes(client, model_name) == [(1, "", 21)]
    train_model(client, model_name)
    assert client.call(f"{model_name}/in", 0.3, expect="values") == pytest.approx([30, -0.3], 0.1)
    examples = pt.Model.load(teaching_server.show_directory / f"{model_name}.ptree").examples
    assert examples.targets[:, 0] == pytest.approx(100 * examples.points[:, 0])
    assert np.isnan(examples.targets[10, 1]) and examples.ids.tolist() == list(range(1, 22))
    assert "2 outputs, but got 1" in expect_error(client, f"{model_name}/record-values", 1.0)
    assert "no classes" in expect_error(client, f"{model_name}/forget", "a")


@pytest.mark.parametrize(
    ("command", "kind"),
    [("record", "classifier"), ("record-values", "regression"), ("record-gesture", "gesture")],
)
def test_model_rejects_the_commands_of_other_kinds(teaching_client, model_name, command, kind):
    client = teaching_client
    record_frames(client, model_name, 1, [[0.0], [1.0]], command)
    assert client.call(f"{model_name}/describe", expect="described") == [kind]
    for other in {"record", "record-values", "record-gesture"} - {command}:
        assert f"`{command}`" in expect_error(client, f"{model_name}/{other}", 1)
    if kind != "classifier":
        assert f"`{command}`" in expect_error(client, f"{model_name}/add", "a", 0.0)
    assert client.call(f"{model_name}/undo", expect="done") == ["undo", 0]


def test_recorded_gestures_are_trained_and_detected(teaching_client, teaching_server, model_name):
    client, random = teaching_client, np.random.default_rng(0)

    def send_frames(frames):
        """Each bundle has one arrival time, so the model counts frames, whatever the load."""
        messages = (encode_message(f"/planetree/{model_name}/in", *row) for row in frames.tolist())
        client.send_raw(encode_bundle(*messages))

    for frames, label in zip(*record_gestures(RAMPS, 2, random), strict=True):
        client.call(f"{model_name}/record-gesture", label, 1, expect="done")
        send_frames(frames)
        client.call(f"{model_name}/record-gesture", label, 0, expect="done")
    assert [take[1] for take in request_takes(client, model_name)] == ["rise"] * 2 + ["fall"] * 2
    train_model(client, model_name)
    assert pt.Model.load(teaching_server.show_directory / f"{model_name}.ptree").kind == "gesture"
    frames, expected = render_performances(RAMPS, 1, random)
    send_frames(frames)
    labels = [reply.params[1] for reply in client.drain_replies(model_name)]
    assert labels == [event.label for event in expected]
