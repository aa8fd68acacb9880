"""The capture process, with a socket in place of the server."""

import queue
import socket
import threading
from contextlib import ExitStack
from itertools import cycle

import numpy as np
import psutil
import pytest

from planetree_rt import InputError, Model
from planetree_rt.audio.capture import Capture
from planetree_rt.audio.drums import RATE
from planetree_rt.audio.messages import HIT_ARGUMENTS, ConfigureJob, InputChannel, SetModel
from planetree_rt.audio.scsynth_source import ScsynthAddress
from planetree_rt.core.features.clips import decode_clip
from planetree_rt.core.features.descriptors import FEATURE_COUNT
from planetree_rt.core.features.recipe import DEFAULT_WINDOWS_MS, create_default_recipe
from planetree_rt.core.features.settings import DetectionSettings
from planetree_rt.core.hit_detection import detect_hits_in_file
from planetree_trainer.sounds.training import train_audio_examples
from tests.support.audio import synthesise_pattern, write_audio
from tests.support.ring_buffer import SimulatedBus
from tests.support.server import TIMEOUT_SECONDS

DRUM_NAMES = ["kick", "hat", "snare", "hat"]
DEFAULT_INPUT = InputChannel(None, None)


class CaptureHarness:
    def __init__(self, stack):
        self._stack, self.notices = stack, queue.SimpleQueue()
        self._receiver = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._sender = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._receiver.bind(("127.0.0.1", 0))
        self._receiver.settimeout(TIMEOUT_SECONDS)
        self._sender.connect(self._receiver.getsockname())

    def open_capture(self, path, channel=None):
        previous_children = set(psutil.Process().children())
        self.capture = Capture(path and str(path), channel, self._sender, self.notices.put, print)
        self._stack.callback(self.capture.supervisor.close)
        self.capture.supervisor.open_input()
        self.process = max(set(psutil.Process().children()) - previous_children, key=_get_memory)
        return self.capture

    def configure_job(self, job_id, model, input_channel=DEFAULT_INPUT, **settings):
        """The job's packet prefix is its id."""
        recipe = model.recipe if model else create_default_recipe()
        self.capture.configure_job(
            ConfigureJob(job_id, input_channel, DetectionSettings(**settings), recipe),
            SetModel(job_id, model, recipe, bytes([job_id])),
        )

    def wait_until_configured(self):
        self.capture.call_when_configured((is_configured := threading.Event()).set)
        assert is_configured.wait(TIMEOUT_SECONDS)

    def receive_hit(self):
        """Return the job id and the arguments of the next hit, or None for an empty datagram."""
        if packet := self._receiver.recv(4096):
            return packet[0], *HIT_ARGUMENTS.unpack(packet[1:])

    def receive_remaining_hits(self):
        assert self.capture.supervisor.end_of_input.wait(TIMEOUT_SECONDS)
        self._sender.send(b"")
        return list(iter(self.receive_hit, None))


def _get_memory(process):
    """The resource tracker is a child too, and a much smaller one."""
    return process.memory_info().rss


@pytest.fixture
def harness():
    with ExitStack() as stack:
        yield CaptureHarness(stack)


@pytest.fixture(scope="module")
def model(kit_model_path):
    return Model.load(kit_model_path)


def test_each_job_sends_the_hits_that_classify_finds_in_its_channel(
    harness, tmp_path, model, version_1_model
):
    patterns = [["snare"] * 4, DRUM_NAMES, DRUM_NAMES[::-1]]
    path = write_audio(
        tmp_path / "a.wav", np.transpose([*map(synthesise_pattern, patterns)]), 44100
    )
    jobs = [(model, 2), (model, 3), (model, None), (version_1_model, 2)]
    capture = harness.open_capture(path)
    for job_id, (job_model, channel) in enumerate([*jobs, (model, 1)]):
        harness.configure_job(job_id, job_model, InputChannel(None, channel))
    capture.remove_job(len(jobs))
    harness.configure_job(len(jobs) + 1, model, threshold_db=0)
    capture.start_capture()
    hits = harness.receive_remaining_hits()
    assert {job_id for job_id, *_ in hits} == set(range(len(jobs)))
    for job_id, (job_model, channel) in enumerate(jobs):
        expected = [
            (hit.path, hit.number, hit.confidence, hit.loudness, hit.velocity)
            for hit in detect_hits_in_file(job_model, path, channel=channel)
        ]
        actual = [hit[2:-1] for hit in hits if hit[0] == job_id]
        assert np.array_equal(np.float32(actual), np.float32(expected))
    assert [model.labels[hit[3] - 1] for hit in hits if hit[0] == 0] == DRUM_NAMES
    assert all(hit[-1] >= model.recipe["listen_ms"] / 1000 for hit in hits if hit[0] == 0)


def test_no_hit_is_lost_or_repeated_while_the_model_is_replaced(harness, tmp_path, model):
    listen_ms = model.recipe["listen_ms"] + 10
    models = cycle(
        [train_audio_examples(model.examples, listen_ms=listen_ms, is_quick=True), model]
    )
    drum_names = DRUM_NAMES * 3
    capture = harness.open_capture(
        write_audio(tmp_path / "a.wav", synthesise_pattern(drum_names, 0.15))
    )
    harness.configure_job(0, model)
    capture.start_capture()
    while not capture.supervisor.end_of_input.wait(0.01):
        harness.configure_job(0, next(models))
        harness.wait_until_configured()
    assert [model.labels[hit[3] - 1] for hit in harness.receive_remaining_hits()] == drum_names


def test_stop_recording_delivers_the_pending_sound_with_its_audio(harness, tmp_path, model):
    samples, sounds = synthesise_pattern(["kick"], 1), []
    capture = harness.open_capture(write_audio(tmp_path / "take.wav", samples))
    harness.configure_job(0, model)
    capture.start_recording(0, create_default_recipe(), sounds.append)
    capture.start_capture()
    harness.receive_hit()
    sounds_at_stop = queue.SimpleQueue()
    capture.stop_recording(0, lambda: sounds_at_stop.put(sounds[:]))
    (sound,) = sounds_at_stop.get(timeout=TIMEOUT_SECONDS)
    assert sound.windows.shape == (len(DEFAULT_WINDOWS_MS), FEATURE_COUNT)
    clip = decode_clip(sound.audio)
    assert clip.sample_rate == RATE
    assert np.abs(clip.samples).max() == pytest.approx(np.abs(samples).max(), rel=0.1)


@pytest.mark.parametrize("fail_process", [psutil.Process.kill, psutil.Process.suspend])
def test_stop_recording_completes_when_child_is_dead_or_hung(harness, tmp_path, fail_process):
    capture = harness.open_capture(write_audio(tmp_path / "a.wav", synthesise_pattern([])))
    harness.configure_job(0, None)
    capture.start_recording(0, create_default_recipe(), print)
    fail_process(harness.process)
    capture.stop_recording(0, (is_stopped := threading.Event()).set)
    assert is_stopped.wait(TIMEOUT_SECONDS)
    capture.supervisor.close()
    assert not harness.process.is_running()


def test_job_and_recording_are_restored_after_the_process_is_killed(harness, model):
    capture, sounds = harness.open_capture(None), queue.SimpleQueue()
    with SimulatedBus() as bus:
        address = ScsynthAddress("127.0.0.1", *bus.listen_arguments)
        harness.configure_job(0, model, InputChannel(address, None))
        capture.start_recording(0, model.recipe, sounds.put)
        harness.process.kill()
        assert "is lost" in harness.notices.get(timeout=TIMEOUT_SECONDS)
        assert "is back" in harness.notices.get(timeout=TIMEOUT_SECONDS)
        harness.wait_until_configured()
        bus.play(synthesise_pattern(["snare"], 0.5))
        assert model.labels[harness.receive_hit()[3] - 1] == "snare"
        assert sounds.get(timeout=TIMEOUT_SECONDS).audio


def test_missing_file_and_channel_are_rejected(harness, tmp_path):
    with pytest.raises(InputError, match=r"none\.wav: no such file"):
        harness.open_capture(tmp_path / "none.wav")
    with pytest.raises(InputError, match=r"no channel 5\. Choose from 1 to 4"):
        harness.open_capture(write_audio(tmp_path / "four.wav", np.zeros((100, 4))), channel=5)
