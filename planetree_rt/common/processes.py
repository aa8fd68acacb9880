"""Child processes that ignore Ctrl-C and exit when their parent does."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any

_BACKGROUND_NICENESS = 5


class ChildProcess:
    """Runs `target(connection, *arguments)` in a spawned process; `self.connection` is its peer.

    The child imports the module of `target` first, so that module's slow imports should be lazy.
    """

    def __init__(self, target: Callable[..., None], *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self.process = context.Process(
            target=_run_target, args=(target, child_connection, *arguments)
        )
        with _block_sigint():
            self.process.start()
        child_connection.close()

    def poll(self, timeout: float | None) -> bool:
        """Return whether a message is available. Raise EOFError if the child has exited.

        The process sentinel is checked too, because Windows may not signal a closed pipe.
        """
        if not wait([self.connection, self.process.sentinel], timeout):
            return False
        if not self.connection.poll():
            raise EOFError
        return True

    def stop(self) -> None:
        """Kill the process. A thread that is reading `connection` gets EOFError."""
        self.process.kill()
        self.process.join()


def lower_priority() -> None:
    """Limit this process to one BLAS thread at low priority. Call it before importing numpy."""
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM"):
        os.environ[f"{library}_THREADS"] = "1"
    if hasattr(os, "nice"):
        os.nice(_BACKGROUND_NICENESS)


@contextmanager
def _block_sigint() -> Iterator[None]:
    """A child inherits the signal mask, which protects it until it ignores SIGINT itself."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # starting the tracker would unblock the signal
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _run_target(target: Callable[..., None], connection: Connection, *arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        target(connection, *arguments)
    except EOFError, ConnectionError:
        return  # the parent has exited


def _exit_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(0)
