"""One browser's WebSocket: sends a frame per request, and forwards commands as OSC."""

import asyncio
import json
import math
import time
from collections import deque
from contextlib import suppress
from typing import Any

from aiohttp import WSMsgType, web
from pythonosc.osc_message import OscMessage
from pythonosc.osc_message_builder import BuildError

from planetree_rt.osc.codec import encode_message
from planetree_rt.web.json_values import JsonObject
from planetree_rt.web.snapshot_cache import FRAME_INTERVAL_SECONDS, SnapshotCache, find_model_status
from planetree_rt.web.status_payloads import encode_model_status, encode_server_status

RECORD_COMMANDS = ("record", "record-values", "record-gesture")
TEACHING_COMMANDS = (
    *RECORD_COMMANDS,
    *("create", "stop", "train", "undo", "redo"),
    *("forget", "remove", "rename", "relabel-take", "delete-take", "clear", "delete"),
    *("threshold", "sensitivity", "min-interval", "mode", "window", "channel"),
)
ALLOWED_COMMANDS = (*TEACHING_COMMANDS, "gate", "in")
MAX_PENDING_REPLIES = 64
KEEPALIVE_SECONDS = 1.0  # the interval at which an unchanged frame is resent
_REMOTE_TEACHING_ERROR = (
    "Teaching from another machine is disabled. Serve with --allow-remote-teaching."
)


class WebSocketSession(asyncio.DatagramProtocol):
    """Each session has its own UDP port, so a reply reaches the browser that caused it."""

    def __init__(
        self,
        websocket: web.WebSocketResponse,
        cache: SnapshotCache,
        osc_address: tuple[str, int],
        can_teach: bool,
    ) -> None:
        self._websocket = websocket
        self._cache = cache
        self._osc_address = osc_address
        self._can_teach = can_teach
        self._watched_model: str | None = None
        self._frame_requested = asyncio.Event()
        self._pending_replies: deque[JsonObject] = deque(maxlen=MAX_PENDING_REPLIES)
        self._reversed_step: str | None = None  # named by the last `undone` or `redone` reply
        # By model, of the takes that this session started. A regression take has no label.
        self._recording_labels: dict[str, str | None] = {}
        self._unacknowledged_take_count = 0

    async def serve_browser(self) -> None:
        """Handle messages until the WebSocket closes."""
        self._osc_transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: self, remote_addr=self._osc_address
        )
        frame_task = asyncio.create_task(self._send_frames())
        try:
            async for message in self._websocket:
                if message.type == WSMsgType.TEXT:
                    try:
                        self._handle_message(json.loads(message.data))
                    except (ValueError, TypeError, OverflowError, BuildError) as error:
                        self._add_reply(None, "", f"Invalid message ({error}). Reload the page.")
        finally:
            frame_task.cancel()
            await self._stop_own_takes()
            self._osc_transport.close()

    def datagram_received(self, data: bytes, addr: Any) -> None:
        reply = OscMessage(data)
        model_name, reply_name = _split_address(reply.address)
        if reply.address == "/planetree/error":
            address, message = reply.params
            model_name, command = _split_address(address)
            # The pad's last frames arrive after its take, which a model with no tree rejects.
            if command != "in":
                self._add_reply(model_name or None, command, f"{command}: {message}")
        elif reply_name in ("undone", "redone"):
            self._reversed_step = reply.params[0]
        elif reply_name == "done":
            self._add_reply(model_name, reply.params[0])

    def _add_reply(self, model_name: str | None, command: str, error: str | None = None) -> None:
        if command in RECORD_COMMANDS:
            self._unacknowledged_take_count = max(0, self._unacknowledged_take_count - 1)
        description = self._reversed_step if command in ("undo", "redo") else None
        self._pending_replies.append(
            {"model": model_name, "command": command, "error": error, "description": description}
        )

    def _handle_message(self, message: Any) -> None:
        match message:
            case {"watch": str() | None as model_name}:
                self._watched_model = model_name
                self._frame_requested.set()
            case {"command": command} if command in TEACHING_COMMANDS and not self._can_teach:
                self._add_reply(None, command, _REMOTE_TEACHING_ERROR)
            case {"model": str(model_name), "command": command, "values": list(values)} if (
                command in ALLOWED_COMMANDS
                and not {"/", "\0"} & set(model_name)
                and all(isinstance(value, str | int | float) for value in values)
            ):
                self._send_command(model_name, command, *values)
            case _:
                raise ValueError("expected a watch request or an allowed command")

    def _send_command(self, model_name: str, command: str, *values: Any) -> None:
        if command in ("in", "record-values"):  # JSON has no fraction on a whole number
            values = tuple(map(float, values))
        self._osc_transport.sendto(encode_message(f"/planetree/{model_name}/{command}", *values))
        if command in RECORD_COMMANDS and values:
            self._recording_labels[model_name] = None if command == "record-values" else values[0]
            self._unacknowledged_take_count += 1
        elif command == "stop":
            self._recording_labels.pop(model_name, None)

    async def _stop_own_takes(self) -> None:
        """Stop the takes that this session started, unless another client has replaced them."""
        for model_name, label in list(self._recording_labels.items()):
            status = None
            if not self._unacknowledged_take_count:
                status = await self._cache.fetch_model_status(model_name)
            if status is None or (status.is_recording and status.recording_label == label):
                self._send_command(model_name, "stop")

    async def _send_frames(self) -> None:
        last_frame, last_send_time = None, -math.inf
        with suppress(ConnectionError):
            while await self._frame_requested.wait():
                next_poll_time = time.monotonic() + FRAME_INTERVAL_SECONDS
                frame = await self._build_frame()
                is_keepalive_due = time.monotonic() - last_send_time > KEEPALIVE_SECONDS
                if frame["replies"] or frame != last_frame or is_keepalive_due:
                    self._frame_requested.clear()
                    await self._websocket.send_json(frame)
                    last_frame, last_send_time = frame, time.monotonic()
                await asyncio.sleep(next_poll_time - time.monotonic())

    async def _build_frame(self) -> JsonObject:
        replies = list(self._pending_replies)
        self._pending_replies.clear()
        # The status in a frame includes the effects of the frame's replies.
        status = await self._cache.get_server_status(0 if replies else FRAME_INTERVAL_SECONDS)
        model = find_model_status(status, self._watched_model)
        return encode_server_status(status) | {
            "watched_model": self._watched_model,
            "model": model and encode_model_status(model, self._cache.get_cached_scene(model.name)),
            "osc_port": self._osc_address[1],
            "can_teach": self._can_teach,
            "replies": replies,
        }


def _split_address(address: str) -> tuple[str, str]:
    """Return the model name and the last part of an address under /planetree/."""
    model_name, _, name = address.removeprefix("/planetree/").rpartition("/")
    return model_name, name
