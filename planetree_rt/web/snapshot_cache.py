"""Server snapshots, fetched on demand and shared by all browsers."""

import asyncio
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.plots.cells import UNIT_SQUARE
from planetree_rt.plots.scene import Scene, build_scene
from planetree_rt.server.snapshots import ModelContents, ModelStatus, ServerStatus
from planetree_rt.web.scene_payloads import encode_model_contents

FRAME_INTERVAL_SECONDS = 0.04


class ServerCalls(NamedTuple):
    """Blocking calls to the server process."""

    fetch_status: Callable[[], ServerStatus]
    fetch_contents: Callable[[str], ModelContents]
    fetch_take_audio: Callable[[str, int], tuple[NDArray[np.float32], int]]


class SceneEntry(NamedTuple):
    scene: Scene
    payload: bytes  # JSON


@dataclass
class _ModelEntry:
    version: int
    revision: int
    contents: ModelContents
    scene_entries: dict[bool, SceneEntry] = field(default_factory=dict)  # by `is_pad`


class SnapshotCache:
    def __init__(self, calls: ServerCalls) -> None:
        self._calls = calls
        self._status: ServerStatus
        self._status_time = -math.inf
        self._status_lock = asyncio.Lock()
        self._model_entries: dict[str, _ModelEntry] = {}
        self._scenes: dict[str, Scene] = {}
        self._entry_lock = asyncio.Lock()

    async def get_server_status(
        self, max_age_seconds: float = FRAME_INTERVAL_SECONDS
    ) -> ServerStatus:
        async with self._status_lock:
            if (now := time.monotonic()) - self._status_time >= max_age_seconds:
                self._status = await asyncio.to_thread(self._calls.fetch_status)
                self._status_time = now
        return self._status

    async def fetch_model_status(self, model_name: str) -> ModelStatus | None:
        """Return the current status, bypassing the cache, or None for an unknown `model_name`."""
        return find_model_status(await self.get_server_status(max_age_seconds=0), model_name)

    async def fetch_take_audio(
        self, model_name: str, take_id: int
    ) -> tuple[NDArray[np.float32], int]:
        return await asyncio.to_thread(self._calls.fetch_take_audio, model_name, take_id)

    async def get_contents(self, model_name: str) -> ModelContents:
        async with self._entry_lock:
            return (await self._get_model_entry(model_name)).contents

    async def get_scene_entry(self, model_name: str, is_pad: bool) -> SceneEntry:
        """With `is_pad`, the map covers the unit square if that contains the examples."""
        async with self._entry_lock:
            entry = await self._get_model_entry(model_name)
            if is_pad not in entry.scene_entries:
                entry.scene_entries[is_pad] = await asyncio.to_thread(_build_entry, entry, is_pad)
            if not is_pad:
                self._scenes[model_name] = entry.scene_entries[is_pad].scene
            return entry.scene_entries[is_pad]

    def get_cached_scene(self, model_name: str) -> Scene | None:
        """Return the most recently built scene, which may be out of date."""
        return self._scenes.get(model_name)

    async def _get_model_entry(self, model_name: str) -> _ModelEntry:
        """Return the entry for the model's current version, fetching it if necessary."""
        if (status := await self.fetch_model_status(model_name)) is None:
            raise InputError(f"{model_name}: no such model is being served. Choose another.")
        entry = self._model_entries.get(model_name)
        if entry is None or entry.version != status.version:
            contents = await asyncio.to_thread(self._calls.fetch_contents, model_name)
            entry = _ModelEntry(status.version, status.revision, contents)
            self._model_entries[model_name] = entry
        return entry


def _build_entry(entry: _ModelEntry, is_pad: bool) -> SceneEntry:
    model, examples = entry.contents.model, entry.contents.examples
    if model and examples is None:  # the map must not show the examples of a cleared model
        examples = model.examples.select_rows(np.zeros(0, np.int64))
    fits_pad = is_pad and (not examples or 0 <= examples.points.min() <= examples.points.max() <= 1)
    scene = build_scene(model, examples, UNIT_SQUARE if fits_pad else None)
    payload = encode_model_contents(entry.contents, scene) | {"revision": entry.revision}
    return SceneEntry(scene, json.dumps(payload, separators=(",", ":")).encode())


def find_model_status(status: ServerStatus, model_name: str | None) -> ModelStatus | None:
    return next((model for model in status.models if model.name == model_name), None)
