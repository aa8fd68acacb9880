"""Reads a store's live examples as arrays."""

from collections import defaultdict, deque
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.core.examples import UNLABELLED, Examples
from planetree_rt.core.models.base import Model
from planetree_rt.server.storage.example_rows import (
    convert_windows,
    decode_floats,
    list_row_keys,
)
from planetree_rt.server.storage.example_store import LIVE_TAKE, ExampleStore
from planetree_rt.server.storage.history import Field
from planetree_rt.server.storage.schema import Layout
lazy from planetree_rt.core.features.recipe import select_window_features


class StoredExamples(NamedTuple):
    examples: Examples
    take_ids: NDArray[np.int64]  # (n,)


def read_live_examples(
    store: ExampleStore, trained: Examples | None = None, include_audio: bool = True
) -> StoredExamples | None:
    """Return None if there are none. Sounds get the recipe of the served model's `trained`."""
    if (layout := store.read_layout()) is None:
        return None
    if layout.has_sounds and trained is not None and trained.windows is not None:
        layout = Layout.from_examples(trained)

    def read_column(expression: str) -> list[Any]:
        source = f"examples CROSS JOIN takes ON take = takes.id WHERE examples.live AND {LIVE_TAKE}"
        return store.database.query_column(
            f"SELECT {expression} FROM {source} ORDER BY examples.id"
        )

    ids, take_ids, class_ids = (
        np.array(read_column(name), np.int64) for name in ("examples.id", "take", "class")
    )
    labels = {} if layout.kind == "regression" else store.read_labels()
    class_indices = np.full(max([*labels, int(class_ids.max())]) + 1, UNLABELLED, np.int32)
    class_indices[list(labels)] = np.arange(len(labels))
    fields: dict[str, Any] = {}
    if layout.has_sounds:
        windows = _read_windows(store, layout, read_column("layout"), read_column("features"))
        fields = {"windows": windows, "points": select_window_features(layout.recipe, windows)}
        if include_audio and any(clips := read_column("ifnull(audio, x'')")):
            fields["audio"] = np.fromiter(clips, object)
    else:
        fields["points"] = decode_floats(read_column("features"), layout.shape)
    if layout.kind == "regression":
        fields["targets"] = decode_floats(read_column("target"), [layout.output_count])
    if layout.kind == "gesture" and any(times := read_column("ifnull(time, 0)")):
        fields["times"] = np.array(times, np.float32)
    examples = Examples(
        classes=class_indices[class_ids],
        labels=tuple(labels.values()),
        takes=_number_recordings(np.array(read_column("recording"), np.float64)),
        names=np.array(read_column("ifnull(name, 'example ' || examples.id)"), np.str_),
        columns=layout.columns,
        recipe=layout.recipe,
        target_names=layout.target_names,
        ids=ids,
        **fields,
    )
    return StoredExamples(examples, take_ids)


def read_training_examples(
    store: ExampleStore, model: Model | None
) -> tuple[Examples, Model | None]:
    """Return the examples that have a target, and `model` if its options apply to them."""
    stored = read_live_examples(store, model.examples if model else None)
    if stored is None or (stored.examples.targets is None and not stored.examples.counts.any()):
        raise InputError("the model has no examples. Record or add some first.")
    examples = stored.examples
    if examples.targets is None:
        examples = examples.select_rows(examples.classes >= 0)
    is_applicable = model and Layout.from_examples(examples).fits_examples(model.examples)
    return examples, model if is_applicable else None


def match_example_ids(trained: Examples, live: Examples) -> NDArray[np.int64]:
    """Return the id of the row of `live` with the content of each row of `trained`, or -1."""
    ids_by_key = defaultdict[bytes, deque[int]](deque)
    for key, example_id in zip(list_row_keys(live), cast(Any, live.ids).tolist(), strict=True):
        ids_by_key[key].append(example_id)
    matches = (ids_by_key.get(key) for key in list_row_keys(trained))
    return np.array([ids.popleft() if ids else -1 for ids in matches], np.int64)


def convert_labels_to_targets(store: ExampleStore) -> None:
    """In one step, replace the examples by regression examples with their labels as targets."""
    if (stored := read_live_examples(store)) is None or stored.examples.targets is not None:
        return
    examples = stored.examples
    try:
        values = [*map(float, examples.labels), np.nan]
    except ValueError:
        raise InputError("not every label is a number, so they cannot become targets.") from None
    converted = Examples.from_targets(
        examples.points, np.take(values, examples.classes), takes=examples.takes
    )
    step_id = store.history.begin_step("convert labels to values")
    store.history.add_matching_changes(step_id, Field.TAKE_LIVE, 0, "1")
    store.history.apply_step(step_id)
    store.import_examples(converted, stored.take_ids, step_id)


def _read_windows(
    store: ExampleStore, target: Layout, layout_ids: list[int], blobs: list[bytes]
) -> NDArray[np.float32]:
    windows = np.empty((len(blobs), *target.shape), np.float32)
    for layout_id in set(layout_ids):
        source = cast(Layout, store.read_layout(layout_id))
        rows = np.flatnonzero(np.equal(layout_ids, layout_id))
        source_windows = decode_floats((blobs[row] for row in rows), source.shape)
        windows[rows] = convert_windows(source_windows, source, target)
    return windows


def _number_recordings(recordings: NDArray[np.float64]) -> NDArray[np.int32]:
    """Return consecutive numbers in order of first appearance. Each NaN gets its own number."""
    _, first_rows, indices = np.unique(
        recordings, return_index=True, return_inverse=True, equal_nan=False
    )
    return np.argsort(np.argsort(first_rows)).astype(np.int32)[indices]
