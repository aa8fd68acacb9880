"""Runs `planetree` on a pseudo-terminal, which enables its progress bars and level meters."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager
from functools import partial

import pytest

from tests.support.command import PLANETREE_COMMAND


class TerminalSession:
    def __init__(self, process, master_fd):
        self.process = process
        self._master_fd = master_fd
        self._output_bytes = b""

    def read_until(self, text=None):
        """Return all output so far, once it contains `text` or the process has exited.

        `text` is a literal string or a compiled pattern.
        """
        pattern = re.escape(text) if isinstance(text, str) else text
        while pattern is None or not re.search(pattern, self._output):
            try:
                chunk = os.read(self._master_fd, 4096)
            except OSError:  # Linux reports a closed terminal as EIO
                break
            if not chunk:
                break
            self._output_bytes += chunk
        return self._output

    @property
    def _output(self):
        return self._output_bytes.decode(errors="replace")


@contextmanager
def run_in_terminal(*arguments, **options):
    """Start `planetree *arguments`, yield its `TerminalSession`, and kill it on exit."""
    master_fd, slave_fd = pytest.importorskip("pty").openpty()
    streams = {"stdin": subprocess.DEVNULL, "stdout": slave_fd, "stderr": slave_fd}
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"} | options.pop("env", {})
    command = [*PLANETREE_COMMAND, *map(str, arguments)]
    # A test run that a shell started in the background ignores SIGINT, which children inherit.
    options["preexec_fn"] = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, env=environment, **streams | options) as process:
        os.close(slave_fd)
        try:
            yield TerminalSession(process, master_fd)
        finally:
            process.kill()
            os.close(master_fd)
