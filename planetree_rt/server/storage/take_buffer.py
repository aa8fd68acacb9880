"""The frames of a take, from their arrival until they are committed."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import Label
from planetree_rt.server.storage.database import DatabaseError
from planetree_rt.server.storage.example_rows import ExampleRows, convert_windows
from planetree_rt.server.storage.example_store import MAX_LIVE_BYTES, ExampleStore, TakeHandle
from planetree_rt.server.storage.schema import ExampleKind, Layout


class TakeBuffer:
    """A take has the width of the model's other examples or, if none, its most frequent width."""

    def __init__(self, kind: ExampleKind, label: Label | None) -> None:
        self._kind, self._label = kind, label
        self._layouts: dict[int, Layout] = {}  # these three are keyed by width
        self._chunks = defaultdict[int, list[ExampleRows]](list)
        self._frame_counts = Counter[int]()
        self._byte_count = 0
        self._store: ExampleStore | None = None
        self._handle: TakeHandle | None = None
        self.width = 0  # of the saved frames
        self.saved_count = self._saved_chunk_count = 0

    @property
    def dropped_count(self) -> int:
        """The number of frames whose width is not `width`."""
        return self._frame_counts.total() - self._frame_counts[self.width]

    def add_rows(self, rows: ExampleRows, recipe: dict[str, Any]) -> None:
        shape = rows.features.shape[1:]
        if self._byte_count + rows.features.nbytes > MAX_LIVE_BYTES:
            raise InputError(f"the take exceeds {MAX_LIVE_BYTES >> 30} GB. Send `stop`.")
        output_count = 0 if rows.targets is None else rows.targets.shape[1]
        layout = Layout(self._kind, shape, recipe, output_count=output_count)
        first_layout = self._layouts.setdefault(shape[-1], layout)
        if layout.has_sounds:  # a training during the take may change the recipe
            rows = replace(rows, features=convert_windows(rows.features, layout, first_layout))
        self._chunks[shape[-1]].append(rows)
        self._frame_counts[shape[-1]] += len(rows)
        self._byte_count += rows.features.nbytes

    def save_rows(self, store: ExampleStore) -> None:
        """Commit the new frames, as the last step. After a DatabaseError, they remain unsaved."""
        if store is not self._store:  # a reloaded model replaced the store, so start again
            self._store, self._handle = store, None
            self.saved_count = self._saved_chunk_count = 0
        width = self._select_width(store)
        is_same_width = width == self.width
        handle, saved_count = (self._handle, self.saved_count) if is_same_width else (None, 0)
        chunks = self._chunks[width]
        first_unsaved = self._saved_chunk_count if is_same_width else 0
        rows = [row for chunk in chunks[first_unsaved:] for row in chunk.encode_rows()]
        if rows or (handle and handle.step_id != store.history.get_position()):
            try:
                with store.database.open_transaction():
                    if self._handle and not is_same_width:
                        store.discard_take(self._handle)
                    handle = store.append_to_take(handle, self._label, self._layouts[width], rows)
            except DatabaseError:
                raise
            except InputError:  # the frames are invalid or exceed a limit, so a retry would fail
                del chunks[first_unsaved:]
                self._frame_counts[width] -= len(rows)
                raise
        self._handle, self.width = handle, width
        self.saved_count, self._saved_chunk_count = saved_count + len(rows), len(chunks)

    def _select_width(self, store: ExampleStore) -> int:
        layout = store.read_layout()
        if layout is not None and store.example_count > self.saved_count:
            return layout.shape[-1]
        # A tie selects the larger width, because trackers send short frames when they see nothing.
        counts = self._frame_counts
        return max(counts, key=lambda width: (counts[width], width), default=0)
