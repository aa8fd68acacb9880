import numpy as np
import pytest

from planetree_rt.server.engine.state import STREAM_CAPACITY
from tests.support.gestures import RAMPS, render_performances, train_synthetic_model
from tests.support.server import OscClient, ServerProcess, encode_message
from tests.support.server_requests import encode_bundle, expect_error

BUNDLE_SIZE = 200


@pytest.fixture(scope="module")
def model():
    return train_synthetic_model(RAMPS)


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    """Serves one copy of `model` per test, so that each starts with an empty history."""
    directory = tmp_path_factory.mktemp("show")
    for name in ("plain", "asked", "gated", "insensitive", "strict"):
        model.save(directory / f"{name}.ptree")
    (directory / "show.toml").write_text(
        "[models.insensitive]\nsensitivity = 0.0\n[models.strict]\nmin_confidence = 1.0\n"
    )
    with ServerProcess(directory) as server:
        yield server
    assert "planetree failed" not in "".join(server.output_lines)


@pytest.fixture
def client(server):
    with OscClient(server.port) as client:
        yield client


def render_stream(seed, **variation):
    frames, _ = render_performances(RAMPS, 2, np.random.default_rng(seed), **variation)
    return frames.astype(np.float32)


def send_rows(client, address, rows):
    """Send each row as a message, and return the replies."""
    messages, replies = [encode_message(f"/planetree/{address}", *row) for row in rows], []
    for start in range(0, len(messages), BUNDLE_SIZE):
        client.send_raw(encode_bundle(*messages[start : start + BUNDLE_SIZE]))
        replies += client.drain_replies(address.partition("/")[0])
    return replies


def list_expected(model, frames, sensitivity=None):
    events = model.create_stream(sensitivity).process_frames(frames)
    return [[event.path, event.label, pytest.approx(event.confidence)] for event in events]


def test_events_equal_offline_detection(client, model):
    frames = render_stream(1)
    frames[5] = np.nan
    replies = send_rows(client, "plain/in", frames.tolist())
    assert [reply.method_name for reply in replies] == ["gesture"] * 4
    assert [reply.params for reply in replies] == list_expected(model, frames)


def test_each_ask_id_has_own_history_also_after_eviction(client, model):
    streams = {1: render_stream(2), 2: render_stream(3)}
    half_gesture = [[0.0]] * 60 + np.linspace([0], [0.9], 27).tolist()
    send_rows(
        client, "asked/ask", ([-i, *row] for i in range(STREAM_CAPACITY) for row in half_gesture)
    )
    rows = sorted(
        (index, ask_id, frame)
        for ask_id in streams
        for index, frame in enumerate(streams[ask_id].tolist())
    )
    replies = send_rows(client, "asked/ask", ([ask_id, *frame] for _, ask_id, frame in rows))
    for ask_id, frames in streams.items():
        answers = [reply.params for reply in replies if reply.params[0] == ask_id]
        assert [answer[1:4] for answer in answers] == list_expected(model, frames)
        assert {(answer[2], answer[4]) for answer in answers} == {
            (label, number) for number, label in enumerate(model.labels, 1)
        }


def test_closed_gate_drops_events_and_history_continues(client, model):
    frames = render_stream(4)
    second_event_frame = model.detect_gestures(frames)[1].frame
    client.send("gated/gate", 0)
    assert send_rows(client, "gated/in", frames[:second_event_frame].tolist()) == []
    client.send("gated/gate", 1)
    replies = send_rows(client, "gated/in", frames[second_event_frame:].tolist())
    assert [reply.params for reply in replies] == list_expected(model, frames)[1:]


def test_sensitivity_setting_overrides_stored_value(client, model):
    streams = (render_stream(5, size=size) for size in np.linspace(0.6, 0.1, 11))
    frames = next(
        each
        for each in streams
        if len(list_expected(model, each, 0.0)) < len(list_expected(model, each))
    )
    replies = send_rows(client, "insensitive/in", frames.tolist())
    assert [reply.params for reply in replies] == list_expected(model, frames, 0.0)


def test_low_confidence_gives_unknown_label(client):
    replies = send_rows(client, "strict/in", render_stream(6).tolist())
    assert [reply.params[1] for reply in replies] == ["unknown"] * 4


def test_export_for_scsynth_is_rejected(client):
    assert "gesture model" in expect_error(client, "plain/export")
