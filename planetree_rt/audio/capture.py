"""The server's interface to a capture process. It restores the jobs after a restart."""

import itertools
import math
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from planetree_rt.audio.history import InputHistory
from planetree_rt.audio.messages import (
    Barrier,
    Command,
    ConfigureJob,
    InputGap,
    Progress,
    RecordedSound,
    RecordingStopped,
    RemoveJob,
    Report,
    SetModel,
    StartCapture,
    StartRecording,
    StopRecording,
)
from planetree_rt.audio.supervisor import CaptureSupervisor

_STOP_TIMEOUT_SECONDS = 1.5

type Callback = Callable[[], object]


@dataclass
class _Recording:
    command: StartRecording
    on_sound: Callable[[RecordedSound], object]
    stop_deadline: float = math.inf  # finite once it is stopping
    stop_callbacks: list[Callback] = field(default_factory=list)


class Capture:
    """Thread-safe. A callback may run on any thread, so it should only queue its work."""

    def __init__(
        self,
        source: str | None,
        channel: int | None,
        output_socket: socket.socket,
        on_notice: Callable[[str], None],
        on_gap: Callable[[InputGap], object],
    ) -> None:
        self.supervisor = CaptureSupervisor(source, channel, output_socket, self, on_notice)
        self.history, self._on_gap = InputHistory(), on_gap
        self._lock, self._ids = threading.RLock(), itertools.count()
        self._send_to_child: Callable[[Command], None] | None = None
        self._jobs: dict[int, tuple[ConfigureJob, SetModel]] = {}
        self._recordings: dict[int, _Recording] = {}
        self._barrier_callbacks: dict[int, Callback] = {}
        self._is_started = False

    def start_capture(self) -> None:
        with self._lock:
            self._is_started = True
            self.supervisor.expect_audio()
            self._send_command(StartCapture())

    def configure_job(self, configuration: ConfigureJob, model_command: SetModel) -> None:
        """Create or update a job. Only a command that differs from the previous one is sent."""
        with self._lock:
            previous_commands = self._jobs.get(configuration.job_id, ())
            self._jobs[configuration.job_id] = commands = (configuration, model_command)
            for command in commands:
                if command not in previous_commands:
                    self._send_command(command)

    def remove_job(self, job_id: int) -> None:
        """The pending sounds of the job's recording are still delivered."""
        with self._lock:
            if self._jobs.pop(job_id, None):
                self._request_stop(job_id)
                self._send_command(RemoveJob(job_id))

    def start_recording(
        self, job_id: int, recipe: dict[str, Any], on_sound: Callable[[RecordedSound], object]
    ) -> None:
        with self._lock:
            self._request_stop(job_id)
            command = StartRecording(job_id, next(self._ids), recipe)
            self._recordings[command.recording_id] = _Recording(command, on_sound)
            self._send_command(command)

    def stop_recording(self, job_id: int, on_stopped: Callback) -> None:
        """Deliver any pending sound, then call `on_stopped`, even if the input is lost."""
        with self._lock:
            self._request_stop(job_id)
            if recordings := self._find_recordings(job_id):
                recordings[-1].stop_callbacks.append(on_stopped)
            else:
                on_stopped()

    def call_when_configured(self, callback: Callback) -> None:
        """Call `callback` once all earlier commands have taken effect, or the process is lost."""
        with self._lock:
            barrier = Barrier(next(self._ids))
            self._barrier_callbacks[barrier.barrier_id] = callback
            self._send_command(barrier)

    def handle_connection(self, send_command: Callable[[Command], None]) -> None:
        with self._lock:
            self._send_to_child = send_command
            for configuration, model_command in self._jobs.values():
                self._send_command(configuration)
                self._send_command(model_command)
            for recording in self._recordings.values():
                send_command(recording.command)
            if self._is_started:
                send_command(StartCapture())
            for barrier_id in self._barrier_callbacks:
                send_command(Barrier(barrier_id))

    def handle_disconnection(self) -> None:
        with self._lock:
            self._send_to_child = None
            self._finish_expired_recordings(math.inf)
            for barrier_id in list(self._barrier_callbacks):
                self._barrier_callbacks.pop(barrier_id)()

    def handle_report(self, report: Report | None) -> None:
        if isinstance(report, Progress):
            self.history.append_progress(report)
        with self._lock:
            match report:
                case RecordedSound(recording_id) if recording_id in self._recordings:
                    self._recordings[recording_id].on_sound(report)
                case RecordingStopped(recording_id) if recording_id in self._recordings:
                    self._finish_recording(recording_id)
                case Barrier(barrier_id) if barrier_id in self._barrier_callbacks:
                    self._barrier_callbacks.pop(barrier_id)()
                case InputGap():
                    self._on_gap(report)
            self._finish_expired_recordings(time.monotonic())

    def _send_command(self, command: Command) -> None:
        if self._send_to_child is None:
            return
        if isinstance(command, SetModel) and (model := command.model) is not None:
            examples = replace(model.examples, audio=None)  # up to 1 GB, unused by detection
            command = replace(command, model=model.replace_fields(examples=examples))
        self._send_to_child(command)

    def _find_recordings(self, job_id: int) -> list[_Recording]:
        return [each for each in self._recordings.values() if each.command.job_id == job_id]

    def _request_stop(self, job_id: int) -> None:
        for recording in self._find_recordings(job_id):
            if self._send_to_child is None:
                self._finish_recording(recording.command.recording_id)
            elif recording.stop_deadline == math.inf:
                recording.stop_deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
                self._send_to_child(StopRecording(job_id))

    def _finish_expired_recordings(self, now: float) -> None:
        for recording_id, recording in list(self._recordings.items()):
            if recording.stop_deadline < now:
                self._finish_recording(recording_id)

    def _finish_recording(self, recording_id: int) -> None:
        for callback in self._recordings.pop(recording_id).stop_callbacks:
            callback()
