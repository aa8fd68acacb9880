"""One model's detector in the capture process: it sends hits, and records sounds."""

import socket
import time
from collections.abc import Callable
from itertools import starmap
from typing import NamedTuple

from planetree_rt.audio.inputs import AudioBlock
from planetree_rt.audio.messages import (
    HIT_ARGUMENTS,
    ConfigureJob,
    DetectedOnset,
    RecordedSound,
    RecordingStopped,
    Report,
    SetModel,
    StartRecording,
)
from planetree_rt.audio.streams import InputStream
from planetree_rt.core.features.segmenters import Sound
from planetree_rt.core.hit_detection import HitDetector, Onset
from planetree_rt.core.models.base import Model

_DEVICE_BUFFER_SECONDS = 0.05  # a stopped recording still accepts onsets for this long
_DRAIN_TIMEOUT_SECONDS = 0.3  # and waits this long for a pending sound to end


class _Drain(NamedTuple):
    """The state of a recording between StopRecording and RecordingStopped."""

    request_time: float  # from `time.perf_counter`
    max_onset_seconds: float  # on the detector's clock


class DetectionJob:
    def __init__(
        self,
        command: ConfigureJob,
        stream: InputStream,
        output_socket: socket.socket,
        send_report: Callable[[Report], None],
    ) -> None:
        self.input_channel, self._settings = command.input_channel, command.settings
        self._stream, self._output_socket, self._send_report = stream, output_socket, send_report
        self._model: Model | None = None
        self._recipe, self._packet_prefix = command.recipe, b""
        self._recording: StartRecording | None = None
        self._drain: _Drain | None = None
        self._unreported_onsets: list[tuple[float, Onset]] = []  # each with its `origin_time`
        self._detector = self._create_detector()

    def apply_configuration(self, command: ConfigureJob, stream: InputStream) -> None:
        self._settings = command.settings
        if command.input_channel == self.input_channel:
            self._detector.set_settings(command.settings)
        else:
            self.input_channel, self._stream = command.input_channel, stream
            self._restart_detector()

    def set_model(self, command: SetModel) -> None:
        self._model, self._recipe = command.model, command.recipe
        self._packet_prefix = command.packet_prefix
        self._detector.set_model(command.model, command.recipe)

    def process_block(self, block: AudioBlock) -> None:
        samples = self._stream.select_channel(block.frames, self.input_channel.channel)
        if onsets := self._detector.process_block(samples):
            self._send_hits(onsets, block.end_time - self._detector.time)

    def finish_stream(self) -> None:
        """Send the hits whose windows are incomplete, because no contiguous sample will follow."""
        origin_time = self._stream.end_time - self._detector.time
        self._send_hits(self._detector.finish_stream(), origin_time)
        self._restart_detector()

    def pop_onsets(self) -> list[DetectedOnset]:
        onsets, self._unreported_onsets = self._unreported_onsets, []
        return list(starmap(_convert_onset, onsets))

    def start_recording(self, command: StartRecording) -> None:
        self.finish_recording()
        self._recording = command
        self._detector.start_recording(command.recipe)

    def stop_recording(self) -> None:
        if self._recording is not None:
            self._drain = _Drain(time.perf_counter(), self._detector.time + _DEVICE_BUFFER_SECONDS)

    def report_sounds(self) -> None:
        """Report the completed sounds, and the end of a stopped recording."""
        if self._recording is not None:
            self._send_sounds(self._recording, self._detector.pop_recorded_sounds())
        if self._drain is not None:
            has_pending_sound = self._detector.has_pending_sound
            timeout = _DRAIN_TIMEOUT_SECONDS if has_pending_sound else _DEVICE_BUFFER_SECONDS
            if time.perf_counter() - self._drain.request_time > timeout:
                self.finish_recording()

    def finish_recording(self) -> None:
        if (recording := self._recording) is not None:
            self._send_sounds(recording, self._detector.stop_recording())
            self._recording = self._drain = None
            self._send_report(RecordingStopped(recording.recording_id))

    def _restart_detector(self) -> None:
        """Replace the detector's state. A recording that has not been stopped continues."""
        if self._drain is not None:
            self.finish_recording()
        previous_detector, self._detector = self._detector, self._create_detector()
        if self._recording is not None:
            self._send_sounds(self._recording, previous_detector.stop_recording())
            self._detector.start_recording(self._recording.recipe)

    def _create_detector(self) -> HitDetector:
        """On a running stream, the history is analysed first, so the next onset is detected."""
        stream, channel = self._stream, self.input_channel.channel
        frames = stream.priming_frames
        priming_samples = None if frames is None else stream.select_channel(frames, channel)
        detector = HitDetector(
            self._model, stream.sample_rate, self._settings, self._recipe, priming_samples
        )
        if (history := stream.read_history(channel)) is not None:
            detector.process_block(history)
        return detector

    def _send_hits(self, onsets: list[Onset], origin_time: float) -> None:
        """`origin_time` is the time of the detector's first sample."""
        for onset in onsets:
            for rank, hit in enumerate(onset.hits):
                age = time.perf_counter() - origin_time - hit.time
                arguments = HIT_ARGUMENTS.pack(
                    rank, hit.path, hit.number, hit.confidence, hit.loudness, hit.velocity, age
                )
                try:  # noqa: SIM105 (`suppress` costs a microsecond)
                    self._output_socket.send(self._packet_prefix + arguments)
                except OSError:
                    pass  # the server is closing, or its receive buffer is full
            self._unreported_onsets.append((origin_time, onset))

    def _send_sounds(self, recording: StartRecording, sounds: list[Sound]) -> None:
        for sound in sounds:
            if self._drain is None or sound.time <= self._drain.max_onset_seconds:
                self._send_report(RecordedSound(recording.recording_id, sound.windows, sound.audio))


def _convert_onset(origin_time: float, onset: Onset) -> DetectedOnset:
    hits = tuple((hit.label, hit.number, hit.confidence, hit.velocity) for hit in onset.hits)
    return DetectedOnset(origin_time + onset.time, onset.loudness, hits, onset.features.tobytes())
