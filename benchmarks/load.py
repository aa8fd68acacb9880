"""Python bindings for the load generator in load_client.c."""

import ctypes
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.support.server import encode_message

LATENCY_PERCENTILES = (50, 99, 99.9)
_BUILD_DIRECTORY = tempfile.TemporaryDirectory()


class LoadResult(NamedTuple):
    replies_per_second: float
    lost_count: int
    latencies_us: np.ndarray  # the round-trip time of each reply
    paths: np.ndarray  # the first argument of each reply

    def compute_percentiles(self):
        """Return the latencies at `LATENCY_PERCENTILES`, in µs."""
        return np.percentile(self.latencies_us, LATENCY_PERCENTILES).tolist()

    def format_percentiles(self):
        return [f"{latency:.0f}" for latency in self.compute_percentiles()]


def compile_c(source_name, *flags):
    """Compile a C file of this directory and return the path of the temporary output."""
    output_path = Path(_BUILD_DIRECTORY.name) / Path(source_name).stem
    command = ["cc", "-O3", "-ffp-contract=off", Path(__file__).with_name(source_name), *flags]
    subprocess.run([*command, "-o", output_path], check=True)
    return output_path


@cache
def _load_c_function():
    function = ctypes.CDLL(str(compile_c("load_client.c", "-shared", "-fPIC"))).generate_load
    long, pointer = ctypes.c_long, ctypes.c_void_p
    function.argtypes = [ctypes.c_int, pointer, long, long, long, ctypes.c_int, ctypes.c_double]
    function.argtypes += (pointer, pointer)
    function.restype = long
    return function


def generate_load(port, address, points, message_count, max_in_flight=1, rate_hz=None):
    """Send `message_count` inputs to a loopback `port`, cycling through `points`.

    The GIL is released while sending, so this can run on a thread.
    """
    packets = [encode_message(address, *point) for point in np.asarray(points).tolist()]
    latency_seconds, paths = np.zeros(message_count), np.zeros(message_count, np.int32)
    c_function = _load_c_function()
    start = time.perf_counter()
    reply_count = c_function(
        port,
        b"".join(packets),
        len(packets),
        len(packets[0]),
        message_count,
        max_in_flight,
        1 / rate_hz if rate_hz else 0,
        latency_seconds.ctypes.data,
        paths.ctypes.data,
    )
    return LoadResult(
        replies_per_second=reply_count / (time.perf_counter() - start),
        lost_count=message_count - reply_count,
        latencies_us=1e6 * latency_seconds[:reply_count],
        paths=paths[:reply_count],
    )
