"""The transitions of `RecordingSession`, with a sound source that the tests control."""

import threading
from contextlib import ExitStack

import numpy as np
import pytest

from planetree_rt.core.features.descriptors import FEATURE_COUNT
from planetree_rt.core.features.recipe import create_default_recipe
from planetree_rt.osc.peers import LOOPBACK, bind_udp_socket, encode_peer
from planetree_rt.server.app import Server
from planetree_rt.server.startup import open_startup_context
from tests.support.server import encode_message


class RecordingHarness:
    """Runs the event loop's work on the calling thread, for the model `m`."""

    def __init__(self, server, peer):
        self._server, self._peer = server, peer
        self.recording = server._services.recording
        self.recording.connect_sound_source(self)
        self.is_capturing, self.drain_callbacks = False, []

    def require_input(self, model):
        pass

    def start_capture(self, model):
        self.is_capturing = True

    def stop_capture(self, model, on_drained):
        self.is_capturing = False
        self.drain_callbacks.append(on_drained)

    def send_command(self, command_name, *arguments):
        data = encode_message(f"/planetree/m/{command_name}", *arguments)
        assert self._server.dispatcher.dispatch_message(data, self._peer)

    def deliver_sound(self):
        recipe = create_default_recipe()
        windows = np.zeros((len(recipe["windows_ms"]), FEATURE_COUNT), np.float32)
        self.recording.append_sound(self._server.registry.require_model("m"), windows, recipe)

    def get_status(self):
        self._server.loop.wait_for_disk()
        self._server.loop.run_callbacks()
        return self._server.get_status().models[0]


@pytest.fixture
def harness(tmp_path):
    with ExitStack() as stack:
        peer = encode_peer(stack.enter_context(bind_udp_socket(LOOPBACK, 0)).getsockname())
        server = Server(open_startup_context([tmp_path / "show"], {"port": 0}, {}, stack), stack)
        yield RecordingHarness(server, peer)


def test_first_vector_stops_sound_capture(harness):
    harness.send_command("record", "a")
    assert harness.is_capturing
    harness.send_command("in", 1.0)
    harness.deliver_sound()
    harness.send_command("stop")
    status = harness.get_status()
    assert not harness.is_capturing
    assert (status.label_counts, status.dimensions, status.recording_label) == ({"a": 1}, 1, None)


def test_commands_are_deferred_in_order_until_last_sound_is_drained(harness):
    harness.send_command("record", "a")
    harness.deliver_sound()
    harness.get_status()
    for command in (["stop"], ["record", "b"], ["stop"], ["record", "c"]):
        harness.send_command(*command)
    for label in "ab":
        assert harness.get_status().recording_label == label
        harness.deliver_sound()
        harness.drain_callbacks.pop()()
    status = harness.get_status()
    assert status.uses_audio and harness.is_capturing
    assert (status.label_counts, status.recording_label) == ({"a": 2, "b": 1}, "c")


def test_queued_target_changes_share_one_commit(harness, monkeypatch):
    harness.send_command("record-values", 0.0)
    harness.get_status()
    model, batch_sizes = harness._server.registry.require_model("m"), []
    extend_take = model.store.extend_take
    monkeypatch.setattr(
        model.store,
        "extend_take",
        lambda chunks: batch_sizes.append(len(chunks)) or extend_take(chunks),
    )
    harness._server.loop.submit_to_disk((disk_released := threading.Event()).wait, 60, key=model)
    for value in range(1, 21):
        harness.send_command("in", float(value))
        harness.send_command("record-values", float(value))
    disk_released.set()
    assert harness.get_status().recorded_count == 20
    assert batch_sizes == [20]
