"""Real-time scheduling for the threads that reply and analyse audio, where Linux permits it."""

import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

# Both are below the priorities of JACK and PipeWire and their clients, which start at 5.
_THREAD_PRIORITY, _WATCHDOG_PRIORITY = 1, 2
_WATCHDOG_INTERVAL_SECONDS = 0.1
_MAX_CPU_SHARE = 0.5  # in one interval; above this, a thread has normal priority in the next one


@dataclass
class _MonitoredThread:
    clock_id: int
    cpu_seconds: float
    is_realtime: bool = True


def raise_thread_priority() -> None:
    """Give the calling thread real-time priority, except while it uses over half of a core.

    New threads and processes do not inherit it. A policy that the thread already has is kept.
    """
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        with suppress(OSError):  # RLIMIT_RTPRIO is too low
            _start_watchdog().add_current_thread()


class _Watchdog:
    """Keeps an overloaded thread, such as one that receives a flood, from monopolising a core."""

    def __init__(self) -> None:
        self._threads: dict[int, _MonitoredThread] = {}  # by native id
        self._has_priority = threading.Event()
        thread = threading.Thread(target=self._monitor_threads, name="watchdog", daemon=True)
        thread.start()
        assert thread.native_id is not None
        self._native_id = thread.native_id

    def add_current_thread(self) -> None:
        _set_priority(self._native_id, _WATCHDOG_PRIORITY)
        self._has_priority.set()
        native_id = threading.get_native_id()
        clock_id = time.pthread_getcpuclockid(threading.get_ident())
        self._threads[native_id] = _MonitoredThread(clock_id, time.thread_time())
        _set_priority(native_id, _THREAD_PRIORITY)

    def _monitor_threads(self) -> None:
        self._has_priority.wait()
        while True:
            time.sleep(_WATCHDOG_INTERVAL_SECONDS)
            for native_id, thread in self._threads.copy().items():
                try:
                    _update_priority(native_id, thread)
                except OSError:  # the thread has exited
                    del self._threads[native_id]


_start_watchdog = cache(_Watchdog)


def _update_priority(native_id: int, thread: _MonitoredThread) -> None:
    previous_seconds, thread.cpu_seconds = thread.cpu_seconds, time.clock_gettime(thread.clock_id)
    cpu_share = (thread.cpu_seconds - previous_seconds) / _WATCHDOG_INTERVAL_SECONDS
    if thread.is_realtime != (cpu_share <= _MAX_CPU_SHARE):
        thread.is_realtime = not thread.is_realtime
        _set_priority(native_id, _THREAD_PRIORITY if thread.is_realtime else 0)


def _set_priority(native_id: int, priority: int) -> None:
    """A `priority` of 0 selects the normal policy."""
    policy = os.SCHED_FIFO if priority else os.SCHED_OTHER
    os.sched_setscheduler(native_id, policy | os.SCHED_RESET_ON_FORK, os.sched_param(priority))
