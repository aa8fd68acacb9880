import math
import time

import numpy as np
import pytest
from pythonosc.osc_message import OscMessage
from pythonosc.osc_message_builder import OscMessageBuilder

import planetree_rt as pt
from planetree_rt.osc.codec import encode_message as encode_reply
from tests.support.server import OscClient, encode_message
from tests.support.server_requests import encode_bundle, expect_error, request_label
from tests.support.trees import sample_points_on_planes

NTP_EPOCH_OFFSET_SECONDS = 2208988800


def encode_with_tags(address, tags, values):
    builder = OscMessageBuilder(address)
    for tag, value in zip(tags, values, strict=True):
        builder.add_arg(value, tag)
    return builder.build().dgram


def test_paths_match_evaluator_for_points_on_planes(inference_client, deep_frames):
    points = sample_points_on_planes(np.random.default_rng(1), deep_frames, 300)
    for point, path in zip(points.tolist(), pt.classify(points, deep_frames).tolist(), strict=True):
        assert inference_client.call("deep/in", *point, expect="out") == [path, str(path), 1.0]


def test_reply_bytes_match_python_osc_encoding(inference_client):
    for _ in range(2):  # Python decodes the first message, and the kernel the second
        inference_client.send("split/in", 0.9)
        inference_client.socket.settimeout(60)
        assert inference_client.socket.recv(999) == encode_message(
            "/planetree/split/out", 2, "2", 1.0
        )


def test_label_and_confidence_match_model(inference_client, inference_server):
    arguments = inference_server.process.args
    model = pt.Model.load(next(path for path in arguments if path.endswith("level.ptree")))
    for x in (0.0, 0.45, 0.9, 7.0):
        expected = [model.tree.classify([x]), model.predict([x]), model.confidence([x])]
        assert inference_client.call("level/in", x, expect="out") == expected


def test_input_accepts_mixed_numeric_tags(inference_client, deep_frames):
    rng = np.random.default_rng(2)
    for _ in range(1200):  # more tag patterns than the route table holds
        tags = rng.choice(list("ifdhTF"), 13).tolist()
        values = [
            tag == "T" if tag in "TF" else int(x) if tag in "ih" else x
            for tag, x in zip(tags, rng.normal(0, 2, 13).tolist(), strict=True)
        ]
        for _ in range(2):
            inference_client.send_raw(encode_with_tags("/planetree/deep/in", tags, values))
            assert inference_client.wait_for("out")[0] == pt.classify(values, deep_frames)


@pytest.mark.parametrize(
    ("tag", "value", "path"),
    [("f", math.nan, 3), ("f", math.inf, 2), ("f", -math.inf, 3), ("d", 1e300, 2)],
)
def test_non_finite_input_gets_ugen_path_and_zero_confidence(inference_client, tag, value, path):
    for model in ("split", "level", "split", "level"):
        inference_client.send_raw(encode_with_tags(f"/planetree/{model}/in", tag, [value]))
        assert inference_client.wait_for("out")[::2] == [path, 0.0]


@pytest.mark.parametrize("gate", [0, -1.0, math.nan, False, 1e-40])
def test_closed_gate_holds_last_result(inference_client, gate):
    held_result = inference_client.call("level/in", 0.9, expect="out")
    inference_client.send("level/gate", gate)
    assert inference_client.call("level/in", 0.1, expect="out") == held_result
    inference_client.send("level/gate", 0.001)
    assert request_label(inference_client, "level", 0.1) == "low"


def test_closed_gate_sends_nothing_without_previous_result(inference_client):
    inference_client.send("split/gate", 0)
    inference_client.send("split/ask", 99, 0.9)
    assert inference_client.drain_replies("split") == []


def test_each_ask_id_has_own_result_and_subscribers_get_out(inference_client, inference_server):
    with OscClient(inference_server.port) as listener:
        listener.call("level/subscribe", expect="subscribed")
        first = inference_client.call("level/ask", 2**31 - 1, 0.9, expect="answer")
        second = inference_client.call("level/ask", 7.0, 0.1, expect="answer")
        assert first[:3] + first[4:] == [2**31 - 1, 2, "high", 1]
        assert second[:3] + second[4:] == [7, 3, "low", 2]
        inference_client.send("level/gate", 0)
        assert inference_client.call("level/ask", 2**31 - 1, 0.1, expect="answer") == first
        replies = [
            (reply.method_name, reply.params[1]) for reply in listener.drain_replies("level")
        ]
        assert replies == [("out", "high"), ("out", "low"), ("out", "high")]
        listener.call("level/unsubscribe", expect="unsubscribed")
    assert "an integer" in expect_error(inference_client, "level/ask", math.nan, 0.5)


def test_each_subscribed_port_gets_one_copy(inference_client):
    with OscClient() as other_client:
        inference_client.call("split/subscribe", expect="subscribed")
        inference_client.call("split/subscribe", expect="subscribed")
        inference_client.call("split/subscribe", float(other_client.port), expect="subscribed")
        other_client.wait_for("subscribed")
        inference_client.send("split/in", 0.9)
        inference_client.send("split/in", 0.9)
        assert [reply.method_name for reply in inference_client.drain_replies("split")] == [
            "out",
            "out",
        ]
        assert [other_client.receive().method_name for _ in range(3)] == ["out", "out", "info"]
        inference_client.call("split/unsubscribe", other_client.port, expect="unsubscribed")
        inference_client.send("split/in", 0.9)
        inference_client.call("split/subscribe", other_client.port, expect="subscribed")
        assert [other_client.receive().method_name for _ in range(2)] == [
            "unsubscribed",
            "subscribed",
        ]
        inference_client.call("split/unsubscribe", other_client.port, expect="unsubscribed")


def test_large_bundle_reaches_maximum_subscriber_count(inference_client, inference_server):
    listeners = [inference_server.create_client() for _ in range(65)]
    for listener in listeners:
        listener.call("split/subscribe", expect="subscribed")
    inference_client.send_raw(
        encode_bundle(*(encode_message("/planetree/split/in", i % 2) for i in range(100)))
    )
    for client in (inference_client, listeners[1], listeners[-1]):
        assert [client.wait_for("out")[0] for _ in range(100)] == [3, 2] * 50
    assert listeners[0].drain_replies("split") == []  # the 65th subscriber evicted the oldest
    for listener in listeners:
        listener.call("split/unsubscribe", expect="unsubscribed")


def test_bundle_messages_are_processed_in_order(inference_client):
    high, low = (encode_message("/planetree/split/in", x) for x in (0.9, 0.1))
    close, reopen = (encode_message("/planetree/split/gate", g) for g in (0, 1))
    inference_client.send_raw(
        encode_bundle(high, encode_bundle(close, low), encode_bundle(), reopen, low)
    )
    assert [inference_client.wait_for("out")[0] for _ in range(3)] == [2, 2, 3]


def test_bundle_with_future_time_tag_is_processed_immediately(inference_client):
    future_time = int(time.time() + NTP_EPOCH_OFFSET_SECONDS + 3600) << 32
    inference_client.send_raw(
        encode_bundle(encode_message("/planetree/split/in", 0.9), time_tag=future_time)
    )
    inference_client.send("split/in", 0.1)
    assert [inference_client.wait_for("out")[0] for _ in range(2)] == [2, 3]


def test_numpy_scalars_are_encoded_with_standard_tags():
    data = encode_reply("/x", np.int64(3), np.float32(0.5), np.float64(0.25), np.str_("a"))
    assert b",iffs" in data
    assert OscMessage(data).params == [3, 0.5, 0.25, "a"]


def test_low_confidence_gives_unknown_label_and_same_path(inference_client):
    inference_client.call("level/min-confidence", 0.05, expect="done")
    assert request_label(inference_client, "level", 0.9) == "high"
    _, path, label, _, number = inference_client.call("level/ask", 1, 500.0, expect="answer")
    assert (path, label, number) == (2, "unknown", 0)
    assert "from 0 to 1" in expect_error(inference_client, "level/min-confidence", 5)


def test_on_change_sends_only_changes(inference_client):
    request_label(inference_client, "level", 0.1)
    inference_client.call("level/on-change", 1, expect="done")
    for x in (0.0, 0.9, 0.8, 0.95, 0.1, 0.2):
        inference_client.send("level/in", x)
    assert [reply.params[1] for reply in inference_client.drain_replies("level")] == ["high", "low"]


def test_hold_suppresses_rapid_label_changes(inference_client):
    request_label(inference_client, "level", 0.9), request_label(inference_client, "level", 0.1)
    inference_client.call("level/hold", 60_000, expect="done")
    assert {request_label(inference_client, "level", x) for x in (0.51, 0.49) * 5} == {"low"}


def test_pending_change_is_sent_when_hold_ends(inference_client):
    request_label(inference_client, "level", 0.1)
    inference_client.call("level/on-change", 1, expect="done")
    inference_client.call("level/hold", 100, expect="done")
    assert request_label(inference_client, "level", 0.9) == "high"
    assert request_label(inference_client, "level", 0.1) == "low"  # sent without a further input


def test_status_and_classes_describe_model(inference_client):
    assert inference_client.call("level/status", expect="info") == [1, 20, 1]
    assert inference_client.call("deep/status", 1.0, expect="info") == [13, 0, 1]
    assert inference_client.call("level/classes", expect="class") == [1, "high", 10]


def test_consecutive_equal_size_replies_arrive_as_separate_datagrams(inference_client):
    inputs = [0.9] * 70 + [0.1] * 3 + [0.9]
    inference_client.send_raw(
        encode_bundle(*(encode_message("/planetree/level/in", x) for x in inputs))
    )
    inference_client.socket.settimeout(60)
    replies = [inference_client.socket.recv(9999) for _ in inputs]
    assert [len(reply) for reply in replies] == [48 if x > 0.5 else 44 for x in inputs]
    assert [OscMessage(reply).params[1] for reply in replies[69:]] == ["high", *["low"] * 3, "high"]
