"""Returns freed memory to the system. glibc otherwise keeps it, so a process retains its peak."""

import ctypes
import sys
import threading
import time
from functools import cache

TRIM_INTERVAL_SECONDS = 5.0
_M_TRIM_THRESHOLD = -1  # of `mallopt`
_TRIM_THRESHOLD_BYTES = 2**17  # glibc's initial value


@cache
def start_heap_trimming() -> None:
    """Trim this process's heap periodically, on a thread of its own."""
    if glibc := _load_glibc():
        threading.Thread(target=_repeat_trim, args=(glibc,), name="trim", daemon=True).start()


def limit_thread_heaps() -> None:
    """Release the free end of each thread's heap, which trimming leaves.

    By default, the threshold for that rises to twice the largest freed block. A fixed threshold
    makes large allocations slower, so it does not suit the trainer.
    """
    if glibc := _load_glibc():
        glibc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)


def _load_glibc() -> ctypes.CDLL | None:
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        return library
    return None


def _repeat_trim(glibc: ctypes.CDLL) -> None:
    while True:
        time.sleep(TRIM_INTERVAL_SECONDS)
        glibc.malloc_trim(ctypes.c_size_t(0))
