"""Terminal output. A separate thread prints, so a blocked terminal never delays a reply."""

import os
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from queue import Full, Queue
from typing import TextIO

from planetree_rt.common.text import escape_unencodable, escape_unprintable

_MAX_TOPICS = 256
_MAX_QUEUED_LINES = 1000
_MAX_RECENT_WARNINGS = 20
_SUPPRESSION_SECONDS = 60.0
_CLOSE_TIMEOUT_SECONDS = 1.0


class Console:
    def __init__(self) -> None:
        self.recent_warnings: deque[str] = deque(maxlen=_MAX_RECENT_WARNINGS)
        self._topic_times: dict[object, float] = {}  # each topic's last occurrence, oldest first
        self._queue: Queue[tuple[str, str] | None] = Queue(_MAX_QUEUED_LINES)
        self._thread = threading.Thread(target=self._print_lines, name="console", daemon=True)
        self._thread.start()

    def print_info(self, text: str) -> None:
        self._enqueue_line("stdout", text)

    def print_warning(self, text: str) -> None:
        self.recent_warnings.append(self._enqueue_line("stderr", text))

    def print_warning_once(self, topic: object, text: str) -> None:
        """Print `text` unless `topic` last occurred within `_SUPPRESSION_SECONDS`."""
        now = time.monotonic()
        if topic not in self._topic_times and len(self._topic_times) >= _MAX_TOPICS:
            oldest_topic = next(iter(self._topic_times))
            if now - self._topic_times[oldest_topic] < _SUPPRESSION_SECONDS:
                return
            del self._topic_times[oldest_topic]
        if now - self._topic_times.pop(topic, -_SUPPRESSION_SECONDS) >= _SUPPRESSION_SECONDS:
            self.print_warning(text)
        self._topic_times[topic] = now

    def close(self) -> None:
        with suppress(Full):
            self._queue.put_nowait(None)
        self._thread.join(_CLOSE_TIMEOUT_SECONDS)

    def _enqueue_line(self, stream_name: str, text: str) -> str:
        line = escape_unprintable(text)  # addresses and labels from the network may hold escapes
        with suppress(Full):
            self._queue.put_nowait((stream_name, line))
        return line

    def _print_lines(self) -> None:
        for stream_name, line in iter(self._queue.get, None):
            with suppress(OSError, ValueError):  # the server outlives a closed terminal
                if (stream := getattr(sys, stream_name)) is not None:
                    _write_line(stream, escape_unencodable(line, stream.encoding))


def _write_line(stream: TextIO, line: str) -> None:
    """Bypass the buffer of a standard stream, which Python flushes at exit and before a spawn.

    That flush would wait for a blocked write, or fail on the text that a closed pipe left behind.
    """
    if stream not in (sys.__stdout__, sys.__stderr__):  # such as the level meter's proxy
        print(line, file=stream, flush=True)
        return
    with open(stream.fileno(), "wb", buffering=0, closefd=False) as raw_stream:
        raw_stream.write(f"{line}{os.linesep}".encode(stream.encoding))
