"""Blocking calls to a function in another process, over a pipe."""

import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from planetree_rt.common.errors import InputError


def serve_calls(connection: Connection, function: Callable[..., Any]) -> None:
    """Call `function` for each request, and send its result or error, until `connection` closes."""
    with connection, suppress(EOFError, OSError):
        while True:
            arguments = connection.recv()
            try:
                response = function(*arguments)
            except InputError as error:
                response = error
            except Exception:
                response = RuntimeError(traceback.format_exc())
            connection.send(response)


class RpcClient:
    """The thread-safe client of `serve_calls`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()

    def call_remote(self, *arguments: Any) -> Any:
        """Return the remote function's result, or raise its error."""
        with self._lock:
            self._connection.send(arguments)
            response = self._connection.recv()
        if isinstance(response, Exception):
            raise response
        return response
