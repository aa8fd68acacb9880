"""Sources of live audio: a device, a file that is played in real time, or buffers in scsynth."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from planetree_rt.audio.clock import SampleClock
from planetree_rt.audio.devices import (
    DEFAULT_DEVICE,
    list_input_devices,
    load_sounddevice,
    select_device,
)
from planetree_rt.audio.jack import create_client_probe
from planetree_rt.audio.messages import Command, EndOfInput, InputGap, Notice
from planetree_rt.audio.scsynth_source import Gap, SampleBlock, ScsynthAddress, ScsynthSource
from planetree_rt.common.errors import InputError
from planetree_rt.common.scheduling import raise_thread_priority
from planetree_rt.core.features.audio_file import AudioFile, require_channel
from planetree_rt.core.features.levels import Samples
from planetree_rt.core.features.recipe import require_sample_rate
from planetree_rt.core.features.stream import PRIMING_SECONDS
from planetree_rt.core.features.suffixes import is_audio_file

_FILE_BLOCK_SECONDS = 0.004
_BLOCKS_PER_READ = 32
_MAX_BACKLOG_SECONDS = 2
_ZERO_INPUT_TIMEOUT_SECONDS = 2


class AudioBlock(NamedTuple):
    address: ScsynthAddress | None
    frames: Samples  # (frames, channels)
    end_time: float  # of the last frame, from `time.perf_counter`


Event = AudioBlock | InputGap | Notice | EndOfInput | Command


class AudioInput:
    """An input with no channels. A process that only reads from scsynth has this one."""

    name, sample_rate, channel_count, overflow_count = "scsynth", 48000, 0, 0
    default_channel: int | None = None
    priming_frames: Samples | None = None

    def __init__(self, events: SimpleQueue[Event]) -> None:
        self._events = events

    def start_capture(self, start_time: float) -> None:
        pass

    def get_event(self, timeout: float) -> Event:
        """Return the next block or command. Raise queue.Empty after `timeout` seconds."""
        return self._events.get(timeout=timeout)

    def is_connected(self) -> bool:
        return True

    def close(self) -> None:
        pass


class DeviceInput(AudioInput):
    """Opens every channel, because WASAPI rejects any other channel count."""

    default_channel = 1

    def __init__(self, query: str, channel: int | None, events: SimpleQueue[Event]) -> None:
        super().__init__(events)
        library, device = load_sounddevice(), select_device(query, list_input_devices())
        self.name = DEFAULT_DEVICE if query.strip().casefold() == DEFAULT_DEVICE else device.name
        self.sample_rate, self.channel_count = device.sample_rate, device.channel_count
        require_channel(channel, device.channel_count, f"the audio input {device.name!r}")
        require_sample_rate(device.sample_rate, device.name)
        self._clock, self._has_received_block = SampleClock(device.sample_rate), False
        self._zero_frame_count: int | None = 0  # None after a nonzero sample or the notice
        try:
            self._stream = library.RawInputStream(
                samplerate=device.sample_rate,
                blocksize=0,  # the host's own block size
                device=device.number,
                channels=self.channel_count,
                dtype="float32",
                latency="low",
                callback=self._enqueue_block,
            )
        except library.PortAudioError as error:
            raise InputError(_describe_open_failure(device.name, error)) from None
        self._probe_client = create_client_probe(device.name) if "JACK" in device.host_api else None

    def start_capture(self, start_time: float) -> None:
        try:
            self._stream.start()
        except load_sounddevice().PortAudioError as error:  # the supervisor reopens a silent device
            self._events.put(Notice(_describe_open_failure(self.name, error)))

    def is_connected(self) -> bool:
        return self._probe_client is None or self._probe_client()

    def close(self) -> None:
        self._stream.close()

    def _enqueue_block(self, block: Any, frame_count: int, _time_info: Any, status: Any) -> None:
        arrival_time = time.perf_counter()
        is_queue_full = self._events.qsize() * frame_count > _MAX_BACKLOG_SECONDS * self.sample_rate
        # The first block's overflow flag may date from before the stream started.
        if is_queue_full or (status.input_overflow and self._has_received_block):
            self.overflow_count += 1
            self._clock.reset()
        self._has_received_block = True
        if not is_queue_full:
            frames = np.ndarray((frame_count, self.channel_count), np.float32, bytearray(block))
            end_time = self._clock.estimate_end_time(frame_count, arrival_time)
            self._events.put(AudioBlock(None, frames, end_time))
            self._check_for_zeros(frames)

    def _check_for_zeros(self, frames: Samples) -> None:
        """Without microphone permission, macOS opens the stream and delivers exact zeros."""
        if self._zero_frame_count is None or frames.any():
            self._zero_frame_count = None
            return
        self._zero_frame_count += len(frames)
        if self._zero_frame_count > _ZERO_INPUT_TIMEOUT_SECONDS * self.sample_rate:
            self._zero_frame_count = None
            message = (
                f"The audio input {self.name!r} has delivered only exact zeros so far. If it is a "
                "microphone, check that it is not muted and that this program has microphone "
                "permission (macOS: System Settings > Privacy & Security > Microphone)."
            )
            self._events.put(Notice(message))


class FileInput(AudioInput):
    priming_frames: Samples

    def __init__(self, path: str, channel: int | None, events: SimpleQueue[Event]) -> None:
        super().__init__(events)
        self._file = file = AudioFile(path, channel)
        self.name, self.sample_rate, self.channel_count = path, file.sample_rate, file.channel_count
        self.default_channel = file.mono_channel
        self.priming_frames = file.read_frames(PRIMING_SECONDS)
        self._playback: Iterator[Event] = iter(())

    def start_capture(self, start_time: float) -> None:
        self._playback = self._play_file(start_time)

    def get_event(self, timeout: float) -> Event:
        if self._events.empty() and (event := next(self._playback, None)):
            return event
        return super().get_event(timeout)

    def _play_file(self, start_time: float) -> Iterator[Event]:
        """Yield each block at the time when a device would deliver it, then EndOfInput."""
        block_length = compute_file_block_length(self.sample_rate)
        read_seconds = _BLOCKS_PER_READ * block_length / self.sample_rate
        due_time, frames = start_time, self.priming_frames
        try:
            while len(frames):
                for start in range(0, len(frames), block_length):
                    block = frames[start : start + block_length]
                    due_time += len(block) / self.sample_rate
                    time.sleep(max(0, due_time - time.perf_counter()))
                    yield AudioBlock(None, block, due_time)
                frames = self._file.read_frames(read_seconds)
        except InputError as error:
            yield EndOfInput(str(error))
        else:
            yield EndOfInput(f"{Path(self.name).name} has played to its end.")


class ScsynthReader:
    """Queues the blocks and the gaps of one ring buffer in scsynth, from its own thread."""

    def __init__(self, address: ScsynthAddress, events: SimpleQueue[Event]) -> None:
        self._address, self._events, self._is_closed = address, events, False
        self._source = ScsynthSource(address)
        threading.Thread(target=self._forward_events, daemon=True).start()

    def close(self) -> None:
        self._is_closed = True

    def _forward_events(self) -> None:
        raise_thread_priority()
        with closing(self._source):
            while not self._is_closed:
                match self._source.read_event():
                    case SampleBlock(samples, end_time) if not self._is_closed:
                        self._events.put(AudioBlock(self._address, samples[:, None], end_time))
                    case Gap(message) if not self._is_closed:
                        self._events.put(InputGap(self._address, message))


def _describe_open_failure(device_name: str, error: Exception) -> str:
    return (
        f"the audio input {device_name!r} cannot be opened ({error}). Close any program that is "
        "using it, and check that this program has microphone permission."
    )


def compute_file_block_length(sample_rate: int) -> int:
    return round(_FILE_BLOCK_SECONDS * sample_rate)


def open_input(source: str | None, channel: int | None, events: SimpleQueue[Event]) -> AudioInput:
    """Open `source`, a file path or a device query. Commands arrive through `events`."""
    if source is None:
        return AudioInput(events)
    is_file = is_audio_file(source) or (Path(source).suffix and Path(source).is_file())
    return (FileInput if is_file else DeviceInput)(source, channel, events)
