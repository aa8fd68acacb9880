"""The deadline and progress reports of one search."""

import math
import time

from numba.core.event import TimingListener

from planetree_rt.common.progress import ProgressCallback, ignore_progress

REPORT_INTERVAL_SECONDS = 0.1


class SearchTimeoutError(Exception):
    """Raised by `SearchTimer.check_deadline` to unwind a search."""


class SearchTimer:
    """Measures search time. It excludes compilation, so a first run gets the full time limit."""

    def __init__(
        self, time_limit: float | None = None, progress: ProgressCallback = ignore_progress
    ) -> None:
        self.time_limit = math.inf if time_limit is None else time_limit
        self.deadline = self.time_limit  # in elapsed seconds; lowered to reserve time for a phase
        self.status = "Searching"
        self.compile_listener = TimingListener()
        self._progress = progress
        self._start_time = time.perf_counter()
        self._next_report_time = -math.inf

    @property
    def elapsed_seconds(self) -> float:
        compile_seconds = self.compile_listener.duration if self.compile_listener.done else 0.0
        return time.perf_counter() - self._start_time - compile_seconds

    def clear_deadline(self, status: str) -> None:
        """Begin a phase that must complete regardless of the time limit."""
        self.status, self.deadline = status, math.inf

    def check_deadline(self) -> None:
        """Raise `SearchTimeoutError` after the deadline; otherwise report progress if it is due."""
        elapsed = self.elapsed_seconds
        if elapsed > self.deadline:
            raise SearchTimeoutError
        if elapsed >= self._next_report_time:
            self._next_report_time = elapsed + REPORT_INTERVAL_SECONDS
            self._progress(self.status, min(max(elapsed, 0.0) / (self.time_limit or 1), 1.0))
