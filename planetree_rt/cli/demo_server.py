"""Plays a recording through a real server, and times the hits that a client receives."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pythonosc.osc_message import OscMessage

from planetree_rt.cli.level_meter import show_level_meter
from planetree_rt.osc.peers import LOOPBACK
from planetree_rt.server.app import Server
from planetree_rt.server.dispatcher import split_model_address
from planetree_rt.server.startup import open_startup_context

_RECEIVE_TIMEOUT_SECONDS = 0.3
_MAX_REPLY_BYTES = 1024


@dataclass(frozen=True)
class ReceivedHit:
    model_name: str
    label: str
    confidence: float
    loudness: float
    velocity: float
    age_seconds: float
    arrival_seconds: float  # since playback began


class DemoServer:
    """Serves a model or a show on a free port, until `stack` is closed."""

    def __init__(self, model_path: Path, recording_path: Path, stack: ExitStack) -> None:
        self._stack = stack
        self._client = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._client.bind((LOOPBACK, 0))
        self._client.settimeout(_RECEIVE_TIMEOUT_SECONDS)
        target = "{}:{}".format(*self._client.getsockname())
        options = {"port": 0, "audio": str(recording_path), "send_to": [target]}
        self._server = Server(open_startup_context([model_path], options, {}, stack), stack)

    def receive_hits(self) -> Iterator[ReceivedHit]:
        """Play the recording to its end, yielding each hit."""
        server, stop_event = self._server, threading.Event()
        assert server.audio_input.device_capture is not None
        supervisor = server.audio_input.device_capture.supervisor
        server.start()
        self._stack.enter_context(show_level_meter(server.audio_status, server.status.poll_hits))
        server_thread = threading.Thread(target=server.run_until, args=(stop_event,))
        server_thread.start()
        self._stack.callback(server_thread.join)
        self._stack.callback(stop_event.set)
        while server_thread.is_alive():
            has_ended = supervisor.end_of_input.is_set()
            try:
                packet, now = self._client.recv(_MAX_REPLY_BYTES), time.perf_counter()
            except TimeoutError:
                if has_ended:
                    return
                continue
            message = OscMessage(packet)
            model_name, reply_name = split_model_address(message.address)
            if reply_name == "hit":
                _, label, confidence, loudness, velocity, _, age = message.params
                arrival_seconds = now - supervisor.start_time
                yield ReceivedHit(
                    model_name, label, confidence, loudness, velocity, age, arrival_seconds
                )
