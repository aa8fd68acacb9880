import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planetree_rt.common.errors import InputError
from planetree_rt.osc.codec import decode_message
from tests.support.server import OscClient, encode_message
from tests.support.server_requests import encode_bundle, expect_error, request_label

VALID_MESSAGE = encode_message("/planetree/split/in", 0.9)


def nest_in_bundles(depth):
    return encode_bundle(nest_in_bundles(depth - 1)) if depth else VALID_MESSAGE


@pytest.mark.parametrize(
    ("packet", "cause"),
    [
        (b"", "not an OSC packet"),
        (b"hello", "not an OSC packet"),
        (b"text", "not an OSC message"),
        (b"/abc" * 16000, "no handler"),
        (encode_bundle() + struct.pack(">i", -4), "sizes"),
        (encode_bundle() + struct.pack(">i", 0), "sizes"),
        (encode_bundle(VALID_MESSAGE)[:-4], "sizes"),
        (encode_bundle(VALID_MESSAGE, VALID_MESSAGE[:-2], b"\0\0"), "sizes"),
        (b"#bundle\0", "sizes"),
        (nest_in_bundles(9), "limit of 8"),
        (nest_in_bundles(400), "limit of 8"),
        (VALID_MESSAGE[:-4], "truncated"),
        (VALID_MESSAGE[:-2], "sizes"),
        (VALID_MESSAGE + bytes(4), "too long"),
        (VALID_MESSAGE.replace(b",f", b",c"), "type 'c'"),
        (VALID_MESSAGE.replace(b",f", b"ff"), "tags are missing"),
        (encode_message("/planetree/split/in", [0.9]), "sendMsg"),
        (encode_message("/planetree/split/in", "0.9"), "expected numbers"),
        (encode_message("/planetree/split/in"), "expected numbers"),
        (encode_message("/planetree/split/in", 0.9, 0.1), "takes 1 numbers, but got 2"),
        (encode_message("/planetree/split/in", *[0.5] * 4096), "but got 4096"),
        (encode_message("/planetree/split/in", *[0.5] * 4097), "limit of 4,096"),
        (encode_message("/planetree/split/in", *[0.5] * 13000), "limit of 4,096"),
        (encode_message("/planetree/split/record", "ab").replace(b"ab", b"\xff\xfe"), "UTF-8"),
        (encode_message("/planetree/split/gate"), "one number"),
        (encode_message("/planetree/split/subscribe", 70000), "the port"),
        (encode_message("/planetree/split/subscribe", "example.org", 9000), "one number"),
        (encode_message("/planetree/split/undo", 5), "more arguments"),
        (encode_message("/planetree/split/*"), "no such command"),
        (encode_message("/planetree/*/in", 0.9), "no model '*'"),
        (encode_message("/planetree/nobody/in", 0.9), "split"),
        (encode_message("/wek/inputs", 0.9), "--wekinator"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_invalid_packet_gets_one_error_and_changes_no_state(inference_client, packet, cause):
    request_label(inference_client, "split", 0.1)  # adds the route of the valid message
    inference_client.send_raw(packet)
    [reply] = inference_client.drain_replies("split")
    assert reply.address == "/planetree/error"
    assert cause in reply.params[1]
    assert request_label(inference_client, "split", 0.9) == "2"


def test_bundle_at_maximum_depth_is_accepted(inference_client):
    inference_client.send_raw(nest_in_bundles(8))
    assert inference_client.wait_for("out")[0] == 2


def test_error_reply_contains_request_address(inference_client):
    assert inference_client.call("split/in", "x", expect="error")[0] == "/planetree/split/in"


def test_reply_addresses_get_no_reply(inference_client):
    for address in ("/planetree/error", "split/out", "nobody/hit", "split/done", "/ctrl", "/fail"):
        inference_client.send(address, "x")
    assert inference_client.drain_replies("split") == []


def test_errors_are_rate_limited_for_each_sender(inference_client, inference_server):
    for _ in range(20):
        inference_client.send_raw(encode_bundle(*[encode_message("/planetree/split/in")] * 50))
    assert 1 <= len(inference_client.drain_replies("split")) < 200
    assert "no model" in expect_error(inference_client, "nobody/status")
    with OscClient(inference_server.port) as other:
        assert "expected numbers" in expect_error(other, "split/in")


def test_unknown_address_is_printed_once_and_escaped(inference_client, inference_server):
    for _ in range(5):
        inference_client.send("/unknown\x1b[2J", 1.0)
    inference_client.send("/last-unknown")
    inference_server.wait_for_line("/last-unknown")
    [line] = [line for line in inference_server.output_lines if line.startswith("/unknown")]
    assert "\x1b" not in line


@st.composite
def mutate_packet(draw):
    valid = [
        VALID_MESSAGE,
        nest_in_bundles(3),
        encode_bundle(VALID_MESSAGE, VALID_MESSAGE),
        encode_message("/planetree/split/ask", 1, 2**40),
    ]
    packet = bytearray(
        draw(st.sampled_from([*valid, encode_message("/planetree/split/status", "a", True)]))
    )
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(packet)))
        size = draw(st.sampled_from([0, 1, 4]))
        packet[start : start + size] = draw(st.binary(min_size=size, max_size=4))
    return bytes(packet)


def test_server_survives_mutated_packets(inference_client):
    @settings(max_examples=500)
    @given(mutate_packet())
    def check_server_replies(packet):
        inference_client.send_raw(packet)
        inference_client.send("deep/ask", 5, *[0.0] * 13)
        while (reply := inference_client.receive()).address != "/planetree/deep/answer":
            assert "planetree failed" not in str(reply.params)

    check_server_replies()
    assert request_label(inference_client, "split", 0.9) == "2"


@settings(max_examples=1000)
@given(mutate_packet())
def test_decoded_message_has_one_argument_per_tag(packet):
    with suppress(InputError):
        decoded = decode_message(packet)
        assert len(decoded.arguments) == len(decoded.tags)
