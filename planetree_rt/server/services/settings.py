"""Changes a model's settings while it is served, and saves them in the show."""

from collections.abc import Callable
from typing import Any, NamedTuple

from planetree_rt.server.config import SettingChange
from planetree_rt.server.event_loop import EventLoop, ReplySink
from planetree_rt.server.registry import ModelRegistry, ServedModel
from planetree_rt.server.storage.show_directory import ShowDirectory


class _PendingChange(NamedTuple):
    sink: ReplySink
    change: SettingChange
    on_saved: Callable[[], None] | None


class SettingsService:
    def __init__(self, loop: EventLoop, registry: ModelRegistry, show: ShowDirectory) -> None:
        self._loop, self._registry, self._show = loop, registry, show

    def change_setting(
        self,
        sink: ReplySink,
        model: ServedModel,
        key: str,
        value: Any,
        on_saved: Callable[[], None] | None = None,
    ) -> None:
        """Apply a setting at once. Queued changes, as from a slider, are saved in one write."""
        self._registry.change_setting(model, key, value)
        pending = _PendingChange(sink, SettingChange(model.name, key, value), on_saved)
        self._loop.add_to_disk_batch(self, self._write_changes, pending)

    def _write_changes(self, batch: list[_PendingChange]) -> None:
        try:
            self._show.save_settings(pending.change for pending in batch)
        except Exception as error:
            self._loop.call_soon(batch[-1].sink.send_error, error)
            return
        for pending in batch:
            if pending.on_saved:
                self._loop.call_soon(pending.on_saved)
