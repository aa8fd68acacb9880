"""Starts the web process and serves snapshots to it. The server imports only this module."""

import errno
import ipaddress
import multiprocessing
import secrets
import socket
import threading
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any, Protocol, Self

lazy import psutil

from planetree_rt.common.errors import ParameterError
from planetree_rt.common.memory import limit_thread_heaps, start_heap_trimming
from planetree_rt.common.processes import ChildProcess, lower_priority
from planetree_rt.osc.peers import LOOPBACK
from planetree_rt.web.rpc import serve_calls
from planetree_rt.web.settings import WebSettings

# Lazy, so that the server does not import aiohttp, and the child imports numpy only after
# `lower_priority`.
lazy from planetree_rt.server.snapshots import ModelContents, ServerStatus
lazy from planetree_rt.web.app import run_app

TOKEN_BYTES = 12


class SnapshotSource(Protocol):
    def get_status(self) -> ServerStatus: ...
    def read_model_contents(self, name: str) -> ModelContents: ...
    def read_take_audio(self, name: str, take_id: int) -> tuple[Any, int]: ...


class PageServer:
    """A context manager that serves the page at `url`."""

    url: str

    def __init__(
        self,
        source: SnapshotSource,
        host: str,
        port: int,
        osc_address: tuple[str, int],
        allow_remote_teaching: bool = False,
    ) -> None:
        self._source = source
        self._address = (host, port)
        self._settings = WebSettings(host, None, osc_address, allow_remote_teaching)

    def __enter__(self) -> Self:
        # A request that waits for the disk has a pipe of its own, so that it delays no status.
        contents_connection, child_contents_connection = multiprocessing.Pipe()
        audio_connection, child_audio_connection = multiprocessing.Pipe()
        with (
            child_contents_connection,
            child_audio_connection,
            _open_listener(*self._address) as listener,
        ):
            host, port = listener.getsockname()
            is_loopback = ipaddress.ip_address(host).is_loopback
            token = None if is_loopback else secrets.token_urlsafe(TOKEN_BYTES)
            url_host = _find_lan_address() if host == "0.0.0.0" else host
            self.url = f"http://{url_host}:{port}/" + (f"?token={token}" if token else "")
            self._child = ChildProcess(
                _run_web_process,
                [child_contents_connection, child_audio_connection],
                listener,
                self._settings._replace(token=token),
            )
        for arguments in (
            (self._child.connection, self._source.get_status),
            (contents_connection, self._get_reduced_contents),
            (audio_connection, self._source.read_take_audio),
        ):
            threading.Thread(target=serve_calls, args=arguments, name="page", daemon=True).start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._child.stop()

    def _get_reduced_contents(self, model_name: str) -> ModelContents:
        """Return the contents without `windows`, `audio` and the confidence index."""
        contents = self._source.read_model_contents(model_name)
        model, examples = contents.model, contents.examples
        if model and model.is_trained:
            model = model.replace_fields(examples=replace(model.examples, windows=None, audio=None))
        if examples is not None and examples.windows is not None:
            examples = replace(examples, windows=None)
        return replace(contents, model=model, examples=examples)


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except (OSError, OverflowError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ParameterError(
                f"cannot serve the page: TCP port {port} is already in use. Stop the program "
                "that uses it, or set `web` to another port.",
                "web",
            ) from None
        raise ParameterError(
            f"{host}:{port}: cannot serve the page ({error}). Set `host` to an IPv4 address of "
            "this machine, and `web` to a port from 1024 to 65535.",
            "host",
            "web",
        ) from None


def _find_lan_address() -> str:
    """Return this machine's LAN address. Prefer 192.168.x.x, which home routers assign."""
    active_interfaces = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    addresses = [
        entry.address
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in active_interfaces
        and entry.family == socket.AF_INET
        and not entry.address.startswith(("127.", "169.254."))
    ]
    return min(
        addresses,
        key=lambda address: (not address.startswith("192.168."), not address.startswith("10.")),
        default=LOOPBACK,
    )


def _run_web_process(
    status_connection: Connection,
    disk_connections: list[Connection],
    listener: socket.socket,
    settings: WebSettings,
) -> None:
    lower_priority()
    start_heap_trimming()
    limit_thread_heaps()
    run_app([status_connection, *disk_connections], listener, settings)
