"""Subprocesses with captured output that a test can wait on."""

import os
import re
import subprocess
import threading
from contextlib import suppress

import psutil

TIMEOUT_SECONDS = 90
_EXIT_TIMEOUT_SECONDS = 15


class OutputReader:
    """Appends each line of a process's piped stdout to `text`, on a background thread."""

    def __init__(self, process):
        self.text = ""
        self._at_eof = False
        self._condition = threading.Condition()
        threading.Thread(target=self._read_lines, args=(process.stdout,), daemon=True).start()

    def _read_lines(self, stream):
        try:
            with stream:
                for line in stream:
                    with self._condition:
                        self.text += line
                        self._condition.notify_all()
        finally:
            with self._condition:
                self._at_eof = True
                self._condition.notify_all()

    def wait_until(self, predicate, timeout):
        """Return `predicate()` once it is truthy, stdout is at EOF, or `timeout` seconds pass."""
        with self._condition:
            self._condition.wait_for(lambda: predicate() or self._at_eof, timeout)
            return predicate()

    def wait_for_eof(self, timeout):
        self.wait_until(lambda: False, timeout)


class CapturedProcess:
    """A subprocess whose stdout and stderr are collected in `output`."""

    def __init__(self, command, environment, working_directory=None):
        self.process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | environment,
            cwd=working_directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        self._reader = OutputReader(self.process)

    @property
    def output(self):
        return self._reader.text

    def wait_for(self, pattern, start=0, timeout=TIMEOUT_SECONDS):
        """Return the first match of the regular expression `pattern` in `output[start:]`."""
        regex = re.compile(pattern)
        match = self._reader.wait_until(lambda: regex.search(self.output, start), timeout)
        assert match, f"{self.process.args[0]} did not print {pattern!r}:\n{self.output[-4000:]}"
        return match

    def stop(self, request_exit=None):
        """Call `request_exit` (default: terminate), then kill the process and its descendants."""
        children = []
        with suppress(psutil.Error):
            children = psutil.Process(self.process.pid).children(recursive=True)
        for stop_process in (request_exit or self.process.terminate, self.process.kill):
            if self.process.poll() is None:
                with suppress(OSError, subprocess.TimeoutExpired):
                    stop_process()
                    self.process.wait(_EXIT_TIMEOUT_SECONDS)
        _, running_children = psutil.wait_procs(children, timeout=3)
        for child in running_children:
            with suppress(psutil.Error):
                child.kill()
        with suppress(OSError):
            self.process.stdin.close()
