"""The commands with which a host program, such as sclang, detects and controls the server."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

lazy import psutil

from planetree_rt.common.errors import InputError
from planetree_rt.osc.arguments import is_button_press
from planetree_rt.osc.codec import decode_message
from planetree_rt.osc.peers import is_local_peer
from planetree_rt.server.config import Settings
from planetree_rt.server.dispatcher import Dispatcher
from planetree_rt.server.event_loop import EventLoop, ReplySink
from planetree_rt.server.messenger import ADDRESS_PREFIX
from planetree_rt.server.storage.show_directory import ShowDirectory

_PONG_ADDRESS, _PAGE_ADDRESS = f"{ADDRESS_PREFIX}pong", f"{ADDRESS_PREFIX}page"
_PARENT_POLL_SECONDS = 0.25


class ServerCommandAdapter:
    """`open_page` returns the page's URL. The exit of `parent_pid` sets `stop_event`."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        loop: EventLoop,
        settings: Settings,
        show: ShowDirectory,
        open_page: Callable[[], str],
        stop_event: threading.Event,
        parent_pid: int | None,
    ) -> None:
        self._dispatcher, self._loop, self._settings, self._show = dispatcher, loop, settings, show
        self._open_page, self._stop_event, self._parent_pid = open_page, stop_event, parent_pid

    def connect(self) -> None:
        for name, handler in (
            ("ping", self._handle_ping),
            ("quit", self._handle_quit),
            ("open-page", self._handle_open_page),
        ):
            self._dispatcher.add_address_handler(f"{ADDRESS_PREFIX}{name}", handler)
        self._dispatcher.ignore_addresses([_PONG_ADDRESS, _PAGE_ADDRESS])
        if self._parent_pid is not None:
            threading.Thread(target=self._watch_parent, name="parent", daemon=True).start()

    def _handle_ping(self, sink: ReplySink, data: bytes) -> None:
        """The optional argument is the sender's process id."""
        if not self._is_local(sink):
            sink.messenger.send_message([sink.peer], _PONG_ADDRESS, 0, 0, "")
            return
        if decode_message(data).arguments == [self._parent_pid]:
            sink.messenger.parent_peer = sink.peer
        path = self._show.path
        path_text = os.fsencode(path.absolute()).decode(errors="replace") if path else ""
        sink.messenger.send_message(
            [sink.peer], _PONG_ADDRESS, os.getpid(), self._parent_pid or 0, path_text
        )

    def _handle_quit(self, sink: ReplySink, data: bytes) -> None:
        if self._accept_command(sink, data):
            self._stop_event.set()

    def _handle_open_page(self, sink: ReplySink, data: bytes) -> None:
        if self._accept_command(sink, data):
            send_url = partial(sink.messenger.send_message, [sink.peer], _PAGE_ADDRESS)
            self._loop.run_on_disk(self._open_page, send_url, sink.send_error)

    def _accept_command(self, sink: ReplySink, data: bytes) -> bool:
        """Return False for a button's release. Raise InputError for another machine."""
        if not self._is_local(sink):
            raise InputError("only programs on the server's machine may send this command.")
        name = sink.address.removeprefix(ADDRESS_PREFIX)
        return is_button_press(decode_message(data).arguments, name)

    def _is_local(self, sink: ReplySink) -> bool:
        return is_local_peer(sink.peer, self._settings.host)

    def _watch_parent(self) -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self._parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                if self._stop_event.wait(_PARENT_POLL_SECONDS):
                    break
        self._stop_event.set()
