"""An in-process server with a three-channel file as its input: hit routes and audio status."""

import shutil
import threading
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from planetree_rt.audio.messages import HIT_ARGUMENTS
from planetree_rt.server.app import Server
from planetree_rt.server.startup import open_startup_context
from planetree_trainer.sounds.training import train_audio
from tests.support.audio import synthesise_pattern, write_audio, write_kit
from tests.support.server import TIMEOUT_SECONDS, OscClient
from tests.support.server_requests import expect_error, write_model

PATTERNS = [["snare"] * 3, ["kick", "hat", "kick"], ["hat"] * 3]  # one per channel


class ServerHarness:
    def __init__(self, show_directory, options, stack):
        self.client = stack.enter_context(OscClient())
        options |= {"port": 0, "send_to": [str(self.client.port)]}
        self.server = server = Server(
            open_startup_context([show_directory], options, {}, stack), stack
        )
        self.client.server_port = server.osc_address[1]
        self.model = server.registry.require_model("kit")
        self.send_as_capture = server.audio_input._socket.send
        server._loop_thread.start()
        stack.callback(server._loop_thread.join)
        stack.callback(server.loop.stop)

    def run_on_loop(self, function, *arguments):
        self.server.loop.call_soon(function, *arguments)
        self.server.loop.call_soon((is_done := threading.Event()).set)
        assert is_done.wait(TIMEOUT_SECONDS)

    def encode_hit(self, number):
        prefix = self.server.audio_input._router.open_route(
            self.model, self.model.snapshot.model.labels
        )
        return prefix + HIT_ARGUMENTS.pack(0, 2, number, 0.5, -10.0, 0.5, 0.0)

    def get_audio_statuses(self):
        return {model.name: model.audio for model in self.server.get_status().models}


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    directory = tmp_path_factory.mktemp("show")
    train_audio([write_kit(tmp_path_factory.mktemp("kit"))]).save(directory / "kit.ptree")
    shutil.copy(directory / "kit.ptree", directory / "absent.ptree")
    write_model(directory / "vectors.ptree")
    (directory / "show.toml").write_text("format = 2\n[models.absent]\nchannel = 9\n")
    samples = np.transpose([synthesise_pattern(pattern) for pattern in PATTERNS])
    path = write_audio(tmp_path_factory.mktemp("input") / "input.wav", samples)
    with ExitStack() as stack:
        options = {"audio": str(path), "channel": 3, "sensitivity": 0.4}
        yield ServerHarness(directory, options, stack)


def test_status_has_the_levels_onsets_and_settings_of_each_channel(harness):
    client, capture = harness.client, harness.server.audio_input.device_capture
    client.call("kit/channel", 2.0, expect="done")
    client.call("empty/threshold", -50, expect="done")
    assert "no channel 4. Choose from 1 to 3" in expect_error(client, "kit/channel", 4)
    assert "no channel 9" in expect_error(client, "absent/record", "kick")
    capture.start_capture()
    assert [client.wait_for("hit")[1] for _ in PATTERNS[1]] == PATTERNS[1]
    assert capture.supervisor.end_of_input.wait(TIMEOUT_SECONDS)

    statuses = harness.get_audio_statuses()
    kit, empty = statuses["kit"], statuses["empty"]
    assert statuses["vectors"] is None and not statuses["absent"].is_connected
    assert (kit.channel, kit.channel_count, kit.mode, kit.sensitivity) == (2, 3, "strikes", 0.4)
    assert (empty.channel, empty.threshold_db) == (3, -50)
    assert [[hit.label for hit in onset.hits] for onset in kit.onsets] == [
        [label] for label in PATTERNS[1]
    ]
    assert [onset.hits for onset in empty.onsets] == [()] * 3
    for status in (kit, empty):
        ages = [onset.age_seconds for onset in status.onsets]
        assert ages == pytest.approx([1, 0.75, 0.5], abs=0.02)
        for onset in status.onsets:
            index = len(status.levels_db) - round(onset.age_seconds / status.level_interval_seconds)
            level_db = max(status.levels_db[index - 1 : index + 2])
            assert level_db == pytest.approx(onset.level_db, abs=3)


def test_hit_is_handled_in_kernel_before_and_after_routes_are_cleared(harness):
    dispatcher, labels = harness.server.dispatcher, harness.model.snapshot.model.labels
    for _ in range(2):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(dispatcher, "_peer_handlers", {})
            harness.send_as_capture(harness.encode_hit(1))
            assert harness.client.wait_for("hit")[1] == labels[0]
        harness.run_on_loop(dispatcher.clear_routes)
        harness.send_as_capture(harness.encode_hit(2))
        assert harness.client.wait_for("hit")[1] == labels[1]


def test_hit_from_another_sender_is_rejected(harness):
    harness.client.send_raw(harness.encode_hit(1))
    assert "this address has no handler" in harness.client.receive().params[1]


def test_hit_of_the_previous_tree_keeps_its_label_when_classes_are_renumbered(harness):
    snapshot, packets = harness.model.snapshot, [harness.encode_hit(n) for n in (1, 2)]
    _, second, third = snapshot.model.labels
    examples = replace(snapshot.model.examples, labels=(second, third, "new"))
    model = snapshot.model.replace_fields(examples=examples)
    new_snapshot = replace(snapshot, model=model, kernel_model=model.to_kernel_model())
    harness.run_on_loop(harness.server.registry.install_snapshot, harness.model, new_snapshot)
    for packet in packets:
        harness.send_as_capture(packet)
    reply = harness.client.wait_for("hit")
    harness.run_on_loop(harness.server.registry.install_snapshot, harness.model, snapshot)
    assert (reply[1], reply[5]) == (second, 1)
