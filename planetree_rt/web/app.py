"""The HTTP routes of the web process."""

import asyncio
import json
import os
import socket
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import UNKNOWN
from planetree_rt.common.limits import MAX_LABEL_BYTES
from planetree_rt.core.gestures.recordings import BACKGROUND_LABEL
from planetree_rt.core.models.base import Model
from planetree_rt.plots.styles import (
    COLOURS,
    HEAT_COLOURS,
    MARKER_SHAPES,
    NEUTRAL_COLOUR,
    NEUTRAL_STYLE,
)
from planetree_rt.server.snapshots import ModelContents, TakeSummary
from planetree_rt.web.access_control import (
    SECURITY_HEADERS,
    get_rejection_reason,
    is_teaching_allowed,
)
from planetree_rt.web.playground import PLAYGROUND_LABELS, PlaygroundSolver
from planetree_rt.web.rpc import RpcClient
from planetree_rt.web.settings import WebSettings
from planetree_rt.web.snapshot_cache import ServerCalls, SnapshotCache
from planetree_rt.web.take_previews import encode_wav, render_traces, render_waveform
from planetree_rt.web.websocket_session import WebSocketSession
from planetree_trainer.separators.kinds import KIND_BY_NAME

STATIC_DIRECTORY = Path(__file__).with_name("static")
# Explicit, because the Windows registry may map .js to text/plain, which browsers reject.
CONTENT_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
HEARTBEAT_SECONDS = 3.0  # an unresponsive browser is disconnected within 1.5 times this
MAX_WEBSOCKET_MESSAGE_BYTES = 8192


def run_app(connections: list[Connection], listener: socket.socket, settings: WebSettings) -> None:
    """Serve HTTP on `listener` until the process is killed.

    `connections` has a pipe to the server for each field of `ServerCalls`.
    """
    calls = [partial(_call_server, RpcClient(connection)) for connection in connections]
    cache = SnapshotCache(ServerCalls(*calls))
    application = RequestHandlers(cache, settings).create_application()
    loop = asyncio.SelectorEventLoop()  # the Windows default stops listening after a failed accept
    web.run_app(application, sock=listener, print=None, handle_signals=False, loop=loop)


def _call_server(client: RpcClient, *arguments: Any) -> Any:
    try:
        return client.call_remote(*arguments)
    except EOFError, OSError:
        os._exit(0)  # the server has exited; exit before a request logs the broken pipe


class RequestHandlers:
    def __init__(self, cache: SnapshotCache, settings: WebSettings) -> None:
        self._cache = cache
        self._settings = settings
        self._solver = PlaygroundSolver()
        self._static_files = {
            path.relative_to(STATIC_DIRECTORY).as_posix(): path.read_bytes()
            for path in STATIC_DIRECTORY.rglob("*")
            if path.is_file()
        }

    def create_application(self) -> web.Application:
        application = web.Application(middlewares=[self._handle_request])
        application.add_routes(
            [
                web.get("/", self._serve_static_file),
                web.get("/static/constants.js", self._serve_constants),
                web.get("/static/{name:.+}", self._serve_static_file),
                web.get("/live", self._serve_websocket),
                web.get("/scene", self._serve_scene),
                web.get("/download", self._serve_download),
                web.get("/take-preview", self._serve_take_preview),
                web.get("/take-audio", self._serve_take_audio),
                web.post("/solve", self._serve_solution),
            ]
        )
        return application

    @web.middleware
    async def _handle_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Apply access control, and convert `InputError` to status 400."""
        response: web.StreamResponse
        if reason := get_rejection_reason(request, self._settings):
            response = web.Response(status=403, text=reason)
        else:
            try:
                response = await handler(request)
            except InputError as error:
                response = web.Response(status=400, text=str(error))
        response.headers.update(SECURITY_HEADERS)
        return response

    async def _serve_static_file(self, request: web.Request) -> web.Response:
        name = request.match_info.get("name", "index.html")
        if (body := self._static_files.get(name)) is None:
            raise web.HTTPNotFound
        content_type = CONTENT_TYPES.get(Path(name).suffix)
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    async def _serve_constants(self, request: web.Request) -> web.Response:
        """Return a JavaScript module of the constants that the page shares with Python."""
        constants = {
            "BACKGROUND_LABEL": BACKGROUND_LABEL,
            "COLOURS": COLOURS,
            "HEAT_COLOURS": HEAT_COLOURS,
            "MAX_LABEL_BYTES": MAX_LABEL_BYTES,
            "UNKNOWN_LABEL": UNKNOWN,
            "MARKER_SHAPES": MARKER_SHAPES,
            "NEUTRAL_COLOUR": NEUTRAL_COLOUR,
            "NEUTRAL_STYLE": NEUTRAL_STYLE,
            "PLAYGROUND_LABELS": PLAYGROUND_LABELS,
            "SEPARATOR_KINDS": {
                name: {"noun": kind.noun, "max_class_count": kind.max_labels}
                for name, kind in KIND_BY_NAME.items()
            },
        }
        source = "".join(
            f"export const {name} = {json.dumps(value)};\n" for name, value in constants.items()
        )
        return web.Response(text=source, content_type=CONTENT_TYPES[".js"])

    async def _serve_websocket(self, request: web.Request) -> web.WebSocketResponse:
        websocket = web.WebSocketResponse(
            heartbeat=HEARTBEAT_SECONDS, max_msg_size=MAX_WEBSOCKET_MESSAGE_BYTES, compress=False
        )
        await websocket.prepare(request)
        can_teach = is_teaching_allowed(request, self._settings)
        session = WebSocketSession(websocket, self._cache, self._settings.osc_address, can_teach)
        await session.serve_browser()
        return websocket

    async def _serve_scene(self, request: web.Request) -> web.Response:
        model_name, is_pad = request.query.get("model", ""), "pad" in request.query
        entry = await self._cache.get_scene_entry(model_name, is_pad)
        return web.Response(body=entry.payload, content_type="application/json")

    async def _serve_download(self, request: web.Request) -> web.Response:
        contents = await self._cache.get_contents(request.query.get("model", ""))
        return await _build_tree_response(contents.model, request.query.get("format", ""))

    async def _serve_take_preview(self, request: web.Request) -> web.Response:
        model_name = request.query.get("model", "")
        contents = await self._cache.get_contents(model_name)
        take = _find_take(contents, request)
        if take.has_audio:
            samples, _ = await self._cache.fetch_take_audio(model_name, take.id)
            source = await asyncio.to_thread(render_waveform, samples)
        else:
            assert contents.examples is not None
            points, is_in_take = contents.examples.points, contents.take_ids == take.id
            source = await asyncio.to_thread(render_traces, points, is_in_take)
        return web.Response(text=source, content_type=CONTENT_TYPES[".svg"])

    async def _serve_take_audio(self, request: web.Request) -> web.Response:
        model_name = request.query.get("model", "")
        take = _find_take(await self._cache.get_contents(model_name), request)
        samples, sample_rate = await self._cache.fetch_take_audio(model_name, take.id)
        body = await asyncio.to_thread(encode_wav, samples, sample_rate)
        return web.Response(body=body, content_type="audio/wav")

    async def _serve_solution(self, request: web.Request) -> web.Response:
        try:
            problem = await request.json()
        except ValueError:
            raise InputError("The playground request is not JSON. Reload the page.") from None
        solution, model = await self._solver.solve_problem(problem)
        if "format" in request.query:
            return await _build_tree_response(model, request.query["format"])
        return web.json_response(solution)


def _find_take(contents: ModelContents, request: web.Request) -> TakeSummary:
    take_id = request.query.get("id", "")
    for take in reversed(contents.takes):
        if str(take.id) == take_id:
            return take
    raise InputError(f"There is no take {take_id!r:.40}. Choose one that is listed.")


async def _build_tree_response(model: Model | None, extension: str) -> web.Response:
    if model is None:
        raise InputError("There is no tree to download yet. Train one first.")
    body = await asyncio.to_thread(model.export_bytes, f".{extension}")
    return web.Response(body=body)
