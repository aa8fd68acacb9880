"""The engine's handling of classified hits, with a socket in place of the capture process."""

import threading

import numpy as np
import pytest

import planetree_rt as pt
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_rt.osc.codec import decode_message
from planetree_rt.osc.peers import LOOPBACK, NO_PEER, bind_udp_socket, encode_peer
from planetree_rt.server.engine.inference_engine import InferenceEngine, select_transport
from planetree_rt.server.engine.results import read_recent_results
from planetree_rt.server.engine.state import HIT_INPUT
from tests.support.server import OscClient, encode_message

LABELS = ("kick", "snare", "hat")
KICK, SNARE, HAT = 1, 2, 3


class HitHarness:
    def __init__(self, udp_socket, client):
        self.client, self._peer = client, encode_peer((LOOPBACK, client.port))
        self.engine = InferenceEngine([udp_socket], select_transport(), tidal_peer=self._peer)
        examples = pt.Examples(np.arange(3.0)[:, None], np.arange(3), LABELS)
        model = ClassifierModel.from_nodes([[0.5, 1.0]], [[~0, ~1]], examples)
        self.engine.install_model(0, "kit", model.to_kernel_model(), model.get_output_schema())
        self.state = self.engine.get_model_state(0)
        self.state["has_tree"], self.state["dimensions"] = True, 1
        self.state["listeners"][0], self.state["listener_count"] = self._peer, 1

    def play_onsets(self, *onsets, confidence=0.75):
        """Submit the class numbers of each onset, and return the labels of the `hit` replies."""
        for numbers in onsets:
            for rank, number in enumerate(numbers):
                values = [rank, 2, number, confidence, -20.0, 0.5, 0.0]
                self.engine.submit_input(0, values, HIT_INPUT, NO_PEER)
        return [reply.params[1] for reply in self.drain_replies() if reply.method_name == "hit"]

    def drain_replies(self):
        self.engine.transport.send_packet(encode_message("/end"), self._peer)
        return list(iter(self.client.receive, ("/end", [])))


@pytest.fixture
def harness():
    with (
        bind_udp_socket(LOOPBACK, 0) as udp_socket,
        OscClient(udp_socket.getsockname()[1]) as client,
    ):
        harness = HitHarness(udp_socket, client)
        yield harness
        harness.engine.transport.close()


def test_routed_hit_reaches_listeners_and_tidal_without_python(harness):
    data = encode_message("/token", 0, 2**30 + 1, HAT, 0.75, -20.0, 0.5, 0.25)
    harness.engine.add_route(data, decode_message(data), HIT_INPUT, 0)
    thread = threading.Thread(target=harness.engine.transport.process_packets, daemon=True)
    thread.start()
    harness.client.send_raw(data)
    replies = [harness.client.receive() for _ in range(3)]
    harness.engine.transport.wake_up()
    thread.join()
    assert replies == [
        ("/ctrl", ["kit", "hat"]),
        ("/ctrl", ["kit-class", HAT]),
        ("/planetree/kit/hit", [2**30 + 1, "hat", 0.75, -20.0, 0.5, HAT, pytest.approx(0.25)]),
    ]
    [result] = read_recent_results(harness.state, 0, 1)
    assert (result.label, result.loudness, result.velocity) == ("hat", -20.0, 0.5)


def test_each_instrument_of_each_onset_is_sent(harness):
    assert harness.play_onsets([KICK, HAT], [KICK, HAT]) == ["kick", "hat"] * 2
    assert harness.state["event_count"] == 4


def test_closed_gate_and_invalid_class_number_send_nothing(harness):
    assert harness.play_onsets([KICK], [0], [4], [-1]) == ["kick"]
    harness.state["is_gate_closed"] = True
    assert harness.play_onsets([SNARE]) == []


def test_low_confidence_gives_unknown_label(harness):
    harness.state["min_confidence"] = 0.5
    assert harness.play_onsets([KICK], confidence=0.25) == ["unknown"]
    assert harness.play_onsets([KICK], confidence=0.5) == ["kick"]


def test_on_change_sends_classes_that_previous_onset_lacked(harness):
    harness.state["on_change"] = True
    onsets = [KICK, HAT], [HAT, KICK], [HAT], [HAT, SNARE], [KICK]
    assert harness.play_onsets(*onsets) == ["kick", "hat", "snare", "kick"]


def test_hold_keeps_label_but_not_within_one_onset(harness):
    harness.state["hold_seconds"] = 60
    assert harness.play_onsets([KICK, HAT], [KICK, SNARE], [SNARE, HAT]) == [
        "kick", "hat", "kick", "kick",
    ]  # fmt: skip
