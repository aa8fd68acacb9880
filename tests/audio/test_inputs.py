"""DeviceInput and InputStream, with a simulated PortAudio."""

from queue import SimpleQueue
from types import SimpleNamespace

import numpy as np
import pytest

from planetree_rt.audio import inputs
from planetree_rt.audio.clock import SampleClock
from planetree_rt.audio.devices import Device
from planetree_rt.audio.messages import LEVEL_INTERVAL_SECONDS, Notice
from planetree_rt.audio.streams import InputStream
from planetree_rt.core.features.levels import compute_loudness

DEVICE = Device(0, "Interface", "Windows WASAPI", 4, 48000, 0.003, True)


class SimulatedWasapiStream:
    def __init__(self, channels, callback, **_):
        if channels != DEVICE.channel_count:
            raise OSError("Invalid number of channels")
        self._callback = callback

    def deliver_frames(self, frames):
        status = SimpleNamespace(input_overflow=False)
        self._callback(np.float32(frames).tobytes(), len(frames), None, status)


@pytest.fixture
def capture_events(monkeypatch):
    """Return a function that delivers blocks to channel 2 of a device, and returns its events."""
    library = SimpleNamespace(RawInputStream=SimulatedWasapiStream, PortAudioError=OSError)
    monkeypatch.setattr(inputs, "load_sounddevice", lambda: library)
    monkeypatch.setattr(inputs, "list_input_devices", lambda: [DEVICE])

    def capture_events(blocks):
        device_input = inputs.DeviceInput("default", 2, events := SimpleQueue())
        received_events = []
        for frames in blocks:
            device_input._stream.deliver_frames(frames)
            received_events += [events.get() for _ in range(events.qsize())]
        return received_events

    return capture_events


def test_device_is_opened_with_all_its_channels(capture_events):
    frames = np.arange(40).reshape(10, 4)
    (block,) = capture_events([frames])
    assert np.array_equal(block.frames, frames)


@pytest.mark.parametrize(("first_sample", "notice_count"), [(0, 1), (1e-7, 0)])
def test_input_of_exact_zeros_is_reported_once(capture_events, first_sample, notice_count):
    blocks = np.zeros((60, DEVICE.sample_rate // 10, DEVICE.channel_count))
    blocks[5, 0, 3] = first_sample
    notices = [event for event in capture_events(blocks) if isinstance(event, Notice)]
    assert len(notices) == notice_count
    assert all("microphone permission" in notice.message for notice in notices)


def test_clock_removes_the_jitter_of_arrival_times():
    clock, end_times = SampleClock(1000), np.arange(1, 200) / 100
    delays = np.random.default_rng(0).exponential(0.003, len(end_times))
    delays[::10] = 0
    estimates = [clock.estimate_end_time(10, time) for time in end_times + delays]
    assert estimates == pytest.approx(end_times)


@pytest.mark.parametrize("seed", range(5))
def test_maximum_level_equals_the_loudness_for_any_block_sizes_and_dc_offset(seed):
    rng, sample_rate = np.random.default_rng(seed), 44100
    frames = np.zeros((sample_rate, 2), np.float32)
    start = rng.integers(sample_rate // 4, sample_rate // 2)
    frames[start : start + 300, 1] = rng.normal(0, 0.1, 300)
    stream, levels_db = InputStream(sample_rate, 2), []
    for block in np.split(frames, np.sort(rng.choice(sample_rate - 1, 70, replace=False)) + 1):
        stream.append_block(inputs.AudioBlock(None, block + 0.2, 0.0))
        levels_db += stream.measure_levels([2])[2].levels_db
    assert len(levels_db) == 1 / LEVEL_INTERVAL_SECONDS
    levels_db[:5] = [-120] * 5  # the offset is not estimated yet
    expected_db = compute_loudness(frames[:, 1].copy(), sample_rate)
    assert max(levels_db) == pytest.approx(expected_db, abs=0.01)
    assert abs(np.argmax(levels_db) - start / sample_rate / LEVEL_INTERVAL_SECONDS) <= 1.5
