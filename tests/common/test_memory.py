import platform
import subprocess
import sys

import pytest

from tests.support.processes import TIMEOUT_SECONDS

# Each retained block is between two freed ones, so the allocator cannot shrink the heap.
FRAGMENTATION_SCRIPT = """
import time, psutil
from planetree_rt.common import memory

blocks = [b"x" * size for _ in range(1000) for size in (50_000, 1000)]
del blocks[::2]
initial_bytes = psutil.Process().memory_info().rss
memory.TRIM_INTERVAL_SECONDS = 0.01
memory.start_heap_trimming()
while psutil.Process().memory_info().rss > initial_bytes - 30_000_000:
    time.sleep(0.01)
"""

# A freed block raises the dynamic threshold, so the next one would stay in the thread's heap.
THREAD_HEAP_SCRIPT = """
import psutil, threading
from planetree_rt.common import memory

memory.limit_thread_heaps()
initial_bytes = psutil.Process().memory_info().rss
thread = threading.Thread(target=lambda: [len(b"x" * size) for size in (20_000_000, 19_000_000)])
thread.start()
thread.join()
assert psutil.Process().memory_info().rss < initial_bytes + 5_000_000
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the allocator is not glibc's")
@pytest.mark.parametrize(
    "script", [FRAGMENTATION_SCRIPT, THREAD_HEAP_SCRIPT], ids=["fragments", "thread heap"]
)
def test_freed_blocks_are_returned_to_the_system(script):
    assert subprocess.run([sys.executable, "-c", script], timeout=TIMEOUT_SECONDS).returncode == 0
