"""Writes buffers to temporary directories, for an scsynth on this machine to read."""

import shutil
import tempfile
from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from planetree_rt.common.errors import InputError
from planetree_rt.osc.codec import Argument
from planetree_rt.server.event_loop import EventLoop, ReplySink
from planetree_rt.server.registry import ServedModel
from planetree_rt.server.storage.model_store import ModelStore
from planetree_rt.server.storage.scsynth_buffers import write_buffers

_MAX_EXPORTS_PER_MODEL = 8  # scsynth may still be reading an earlier one
_KINDS_WITHOUT_BUFFER = ("regression", "gesture")


@dataclass
class _Export:
    directory: Path
    revision: int | None = None  # None until the buffer has been written
    reply_arguments: list[Argument] = field(default_factory=list)


class ExportService:
    def __init__(self, loop: EventLoop) -> None:
        self._loop = loop
        self._exports: dict[ModelStore, deque[_Export]] = defaultdict(deque)  # for disk threads

    def export_model(self, sink: ReplySink, model: ServedModel) -> None:
        def send_reply(arguments: list[Argument]) -> None:
            sink.messenger.send_reply([sink.peer], model.name, "exported", *arguments)

        self._loop.run_on_disk(
            partial(self._write_export, model.store), send_reply, sink.send_error, key=model
        )

    def close(self) -> None:
        for exports in self._exports.values():
            _delete_oldest(exports, max_count=0)

    def _write_export(self, store: ModelStore) -> list[Argument]:
        if store.model is None:
            raise InputError(f"{store.name!r} has no tree yet. Record examples, then send `train`.")
        if store.model.kind in _KINDS_WITHOUT_BUFFER:
            raise InputError(
                f"{store.name!r} is a {store.model.kind} model, which the PlaneTree UGen cannot "
                "evaluate. Send its inputs to the server instead, as valuesKr and gestureKr do."
            )
        exports = self._exports[store]
        export = exports[-1] if exports else None
        if export is None or export.revision != store.revision or not export.directory.exists():
            exports.append(export := _Export(Path(tempfile.mkdtemp(prefix="planetree-"))))
            _delete_oldest(exports, _MAX_EXPORTS_PER_MODEL)
            export.reply_arguments = [store.revision, *write_buffers(store.model, export.directory)]
            export.revision = store.revision
        return export.reply_arguments


def _delete_oldest(exports: deque[_Export], max_count: int) -> None:
    while len(exports) > max_count:
        shutil.rmtree(exports.popleft().directory, ignore_errors=True)
