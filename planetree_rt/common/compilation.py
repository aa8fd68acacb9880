"""Tracks kernel compilation. Importing this module does not import numba."""

import time
from collections.abc import Callable


class CompilationTracker:
    """`elapsed_seconds` is the total compile time. Loading a cached kernel does not count."""

    def __init__(self) -> None:
        self.elapsed_seconds = 0.0
        self.on_first_compile: Callable[[], object] | None = None
        self._nesting_depth = 0  # compiling a kernel also compiles its callees
        self._start_time = 0.0

    def record_start(self) -> None:
        callback, self.on_first_compile = self.on_first_compile, None
        if callback is not None:
            callback()
        if self._nesting_depth == 0:
            self._start_time = time.monotonic()
        self._nesting_depth += 1

    def record_end(self) -> None:
        self._nesting_depth -= 1
        if self._nesting_depth == 0:
            self.elapsed_seconds += time.monotonic() - self._start_time


compilation_tracker = CompilationTracker()
