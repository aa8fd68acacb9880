"""Supervision of a capture process, which is restarted if its audio driver fails or hangs."""

import math
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, Protocol

from planetree_rt.audio.messages import (
    Command,
    EndOfInput,
    InputOpened,
    Notice,
    OpenFailed,
    Progress,
    Quit,
    Report,
)
from planetree_rt.common.errors import InputError
from planetree_rt.common.processes import ChildProcess
lazy from planetree_rt.audio.worker import run_capture

_POLL_SECONDS = 0.1
_INPUT_LOST_TIMEOUT_SECONDS = 0.6  # without audio: report the loss
_INPUT_HUNG_TIMEOUT_SECONDS = 2.0  # without audio: restart the process
_OPEN_TIMEOUT_SECONDS = 30.0  # without a report from a restarted process
_EXIT_TIMEOUT_SECONDS = 0.5
_RESTART_DELAY_SECONDS = 0.5
_OVERFLOW_NOTICE_INTERVAL_SECONDS = 10.0


class CaptureListener(Protocol):
    """Except for the first `handle_connection`, these run on the supervisor's thread."""

    def handle_connection(self, send_command: Callable[[Command], None]) -> None:
        """A new process is ready, and has no jobs."""

    def handle_disconnection(self) -> None:
        """There is no process that could answer. This may be called repeatedly."""

    def handle_report(self, report: Report | None) -> None:
        """`report` is None after a timeout, so this is called at least 10 times per second."""


class CaptureSupervisor:
    """`source` is a device query or a file path, or None for a process that reads from scsynth."""

    def __init__(
        self,
        source: str | None,
        channel: int | None,
        output_socket: socket.socket,
        listener: CaptureListener,
        on_notice: Callable[[str], None],
    ) -> None:
        self.end_of_input = threading.Event()  # set when a file has ended
        self.channel_count = self.overflow_count = 0
        self.start_time = 0.0  # of the input, from `time.perf_counter`
        self._source, self._channel, self._output_socket = source, channel, output_socket
        self._listener, self._on_notice = listener, on_notice
        self._commands: SimpleQueue[Command | None] = SimpleQueue()
        self._shutdown = threading.Event()
        self._is_audio_expected = self._is_input_lost = self._is_file = self._is_child_ready = False
        self._last_block_count, self._last_activity_time = 0, 0.0
        self._reported_overflow_count, self._overflow_report_time = 0, -math.inf
        self._thread: threading.Thread | None = None

    @property
    def is_started(self) -> bool:
        return self._thread is not None

    def open_input(self) -> None:
        """Start the process and wait for its input. Raise InputError if that cannot be opened."""
        child = self._spawn_child(retry_open=False)
        try:
            child.poll(None)
            if isinstance(report := child.connection.recv(), OpenFailed):
                raise InputError(report.message)
        except BaseException as error:
            child.stop()
            if isinstance(error, EOFError):
                raise InputError(
                    f"the audio driver failed while opening {self._source!r}. Try another input."
                ) from None
            raise
        self._initialise_child(child, report)
        self.start_supervision(child)

    def start_supervision(self, child: ChildProcess | None = None) -> None:
        """Without `child`, start one in the background."""
        self._thread = threading.Thread(
            target=self._supervise_children, args=(child,), name="capture", daemon=True
        )
        self._thread.start()

    def expect_audio(self) -> None:
        """From now on, treat a device that delivers no audio as lost."""
        self._last_activity_time, self._is_audio_expected = time.monotonic(), True

    def close(self) -> None:
        self._shutdown.set()
        self._commands.put(Quit())
        if self._thread is not None:
            self._thread.join()

    def _spawn_child(self, retry_open: bool) -> ChildProcess:
        return ChildProcess(
            _run_child, self._output_socket, self._source, self._channel, retry_open
        )

    def _initialise_child(self, child: ChildProcess, report: InputOpened) -> None:
        # A restarted child opens the device by name, because its number may change.
        self._source = None if self._source is None else report.name
        self._is_file, self.channel_count = report.is_file, report.channel_count
        self._last_block_count, self._last_activity_time = 0, time.monotonic()
        self._is_child_ready, self._commands = True, SimpleQueue()
        arguments = (self._commands, child.connection)
        threading.Thread(target=_send_commands, args=arguments, daemon=True).start()
        self._listener.handle_connection(self._commands.put)

    def _supervise_children(self, first_child: ChildProcess | None) -> None:
        child = first_child or self._spawn_child(retry_open=False)
        while True:
            with suppress(EOFError, OSError):
                self._monitor_child(child)
            if self._shutdown.is_set() and self._is_child_ready:
                # Killing a JACK client causes a dropout, so wait for it to close its stream.
                child.process.join(_EXIT_TIMEOUT_SECONDS)
            self._is_child_ready = False
            self._commands.put(None)
            child.stop()
            self._listener.handle_disconnection()
            if not self._shutdown.is_set():
                self._report_input_lost()
            while self._is_file and not self._shutdown.wait(_POLL_SECONDS):  # never replayed
                self._listener.handle_disconnection()
            if self._shutdown.wait(_RESTART_DELAY_SECONDS):
                return
            child = self._spawn_child(retry_open=True)

    def _monitor_child(self, child: ChildProcess) -> None:
        """Handle the child's reports until shutdown, or until it hangs."""
        self._last_activity_time = time.monotonic()
        while not self._shutdown.is_set() and self._check_liveness():
            report = child.connection.recv() if child.poll(_POLL_SECONDS) else None
            match report:
                case Progress():
                    self._handle_progress(report)
                case InputOpened():
                    self._initialise_child(child, report)
                case OpenFailed():  # the child is retrying
                    self._last_activity_time = time.monotonic()
                    self._listener.handle_disconnection()
                case Notice(message):
                    self._on_notice(message)
                case EndOfInput(message):
                    self._on_notice(message)
                    self.end_of_input.set()
            self._listener.handle_report(report)

    def _handle_progress(self, progress: Progress) -> None:
        now, self.start_time = time.monotonic(), progress.start_time
        if progress.block_count != self._last_block_count:
            self._last_block_count, self._last_activity_time = progress.block_count, now
            if self._is_input_lost:
                self._is_input_lost = False
                self._on_notice(f"The audio input {self._get_name()} is back. Capture has resumed.")
        elif not progress.start_time:  # the child is still loading models
            self._last_activity_time = now
        self.overflow_count += progress.new_overflow_count
        is_due = now - self._overflow_report_time > _OVERFLOW_NOTICE_INTERVAL_SECONDS
        if is_due and self.overflow_count > self._reported_overflow_count:
            self._reported_overflow_count, self._overflow_report_time = self.overflow_count, now
            self._on_notice(
                f"Audio input overflows so far: {self.overflow_count}. Each one drops samples. "
                "Close other programs, or increase the device's buffer size."
            )

    def _check_liveness(self) -> bool:
        """Report the loss of a device. Return False if the child is hung."""
        if self._source is None or self._is_file or not self._is_audio_expected:
            return True
        idle_seconds = time.monotonic() - self._last_activity_time
        if not self._is_child_ready:
            return idle_seconds <= _OPEN_TIMEOUT_SECONDS
        if idle_seconds > _INPUT_LOST_TIMEOUT_SECONDS:
            self._report_input_lost()
        return idle_seconds <= _INPUT_HUNG_TIMEOUT_SECONDS

    def _report_input_lost(self) -> None:
        if not self._is_input_lost:
            self._is_input_lost = True
            suffix = "" if self._is_file else " Capture will resume when it is available."
            self._on_notice(f"The audio input {self._get_name()} is lost.{suffix}")
            if self._is_file:
                self.end_of_input.set()

    def _get_name(self) -> str:
        return "from scsynth" if self._source is None else repr(self._source)


def _run_child(connection: Connection, *arguments: Any) -> None:
    """Resolve the lazy import of `run_capture` in the child process only."""
    run_capture(connection, *arguments)


def _send_commands(commands: SimpleQueue[Command | None], connection: Connection) -> None:
    """Send `commands` until None. This has its own thread: writing to a hung child can block."""
    with suppress(OSError):
        for command in iter(commands.get, None):
            connection.send(command)
