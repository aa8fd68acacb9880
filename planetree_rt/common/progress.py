"""Callbacks through which long operations report to their caller."""

import threading
from collections.abc import Callable

ProgressCallback = Callable[[str, float], None]  # task description, completed fraction (0 to 1)
MessageCallback = Callable[[str], None]  # one line of text for the user


def ignore_progress(task: str, fraction: float) -> None:
    """The default `ProgressCallback`."""


def ignore_message(line: str) -> None:
    """The default `MessageCallback`."""


class SharedProgress:
    """Lets concurrent subtasks be interrupted by one callback, without changing its display."""

    def __init__(self, callback: ProgressCallback, task: str) -> None:
        self._callback, self._latest = callback, (task, 0.0)
        self._lock = threading.RLock()
        self._error: BaseException | None = None

    def report_progress(self, task: str, fraction: float) -> None:
        """Call the callback. Once it has raised an exception, every call raises that one."""
        with self._lock:
            if self._error is not None:
                raise self._error
            self._latest = task, fraction
            try:
                self._callback(task, fraction)
            except BaseException as error:
                self._error = error
                raise

    def repeat_progress(self, task: str, fraction: float) -> None:
        """The callback for subtasks: it repeats the latest report instead of their own."""
        with self._lock:
            self.report_progress(*self._latest)

    def close(self) -> None:
        """Interrupt any subtask that is still running."""
        with self._lock:
            self._error = InterruptedError("the parent task has ended")
