"""Memory and CPU measurements for the benchmarks."""

import subprocess
import time
import tracemalloc
from contextlib import suppress

import psutil

BYTES_PER_MB = 2**20
_IDLE_POLL_SECONDS = 0.3
_IDLE_CPU_SHARE = 0.1
_MAX_IDLE_POLLS = 300


def measure_peak_bytes(function, *arguments, **options):
    """Return the peak allocation that tracemalloc records during one call."""
    tracemalloc.start()
    function(*arguments, **options)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def measure_command(command, poll_seconds=0.02):
    """Run `command`. Return its seconds and its peak resident MB, sampled every `poll_seconds`."""
    start, peak_bytes = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(poll_seconds)
    assert process.returncode == 0, command
    return time.perf_counter() - start, peak_bytes / BYTES_PER_MB


def get_resident_mb(server):
    """Return the resident size of a `ServerProcess`, and the total of its descendants."""
    parent = psutil.Process(server.process.pid)
    descendant_bytes = sum(child.memory_info().rss for child in parent.children(recursive=True))
    return parent.memory_info().rss / BYTES_PER_MB, descendant_bytes / BYTES_PER_MB


def get_cpu_seconds(*processes):
    """Return the total user and system time of psutil `processes`."""
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def get_steal_seconds():
    """Return the total time for which a hypervisor has withheld this machine's cores."""
    return getattr(psutil.cpu_times(), "steal", 0.0)


def wait_until_idle(server, max_cpu_share=_IDLE_CPU_SHARE):
    """Wait until the server's child processes finish warming up and stop competing for a core."""
    wait_for_idle_children(server.process.pid, max_cpu_share)


def wait_for_idle_children(pid, max_cpu_share=_IDLE_CPU_SHARE):
    children = psutil.Process(pid).children()
    for _ in range(_MAX_IDLE_POLLS):
        start_cpu_seconds = get_cpu_seconds(*children)
        time.sleep(_IDLE_POLL_SECONDS)
        if get_cpu_seconds(*children) - start_cpu_seconds < max_cpu_share * _IDLE_POLL_SECONDS:
            return
