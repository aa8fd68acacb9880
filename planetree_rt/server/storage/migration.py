"""Converts version 1 of the .takes format in memory, keeping example ids and the undo history."""

from collections import defaultdict
from hashlib import sha256
from typing import NamedTuple

from planetree_rt.common.labels import format_label
from planetree_rt.common.text import format_count
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.base import Model
from planetree_rt.server.storage.database import MirroredDatabase
from planetree_rt.server.storage.example_rows import EncodedRow, ExampleRows, compute_digest
from planetree_rt.server.storage.example_store import ExampleStore, TreeRecord
from planetree_rt.server.storage.history import Field
from planetree_rt.server.storage.schema import NO_CLASS, Layout

_DISCARDED = -1  # in `steps.undone`: the step was undone and can no longer be redone


class _Row(NamedTuple):
    id: int
    live: int
    class_index: int
    take: int  # the id of the step that added it, or negative for an example of an imported model
    name: str | None
    added_by: int | None
    removed_by: int | None
    features: bytes


def migrate_version_1(source: MirroredDatabase, model: Model | None) -> ExampleStore:
    """Return the content of `source` as a store, to which `model` belongs if it did before."""
    sql = "SELECT id, live, class, take, name, added_by, removed_by, features FROM examples"
    all_rows = list(map(_Row._make, source.query(f"{sql} ORDER BY id")))
    undo_orders = dict(source.query("SELECT id, undone FROM steps ORDER BY id"))
    rows = [row for row in all_rows if undo_orders.get(row.added_by) != _DISCARDED]
    labels = source.read_fact("labels") or []
    texts = [*map(format_label, labels), ""]  # the class index of an unlabelled row is -1
    store = ExampleStore()
    with store.database.open_transaction():
        class_ids = [*map(store.find_or_create_class, labels), NO_CLASS]
        if rows:
            take_ids = _insert_takes(store, source, rows, class_ids)
            _replay_steps(store, rows, take_ids, undo_orders, texts)
            # Copies of one file have the same first example.
            store.database.write_fact("origins", [sha256(all_rows[0].features).hexdigest()])
        if model is not None and _is_trained_on(model, all_rows, texts):
            live_keys = [_get_key(row, texts) for row in rows if row.live]
            is_current = live_keys == _list_keys(model.examples)
            record = TreeRecord(store.history.get_position() if is_current else -1, has_ids=False)
            store.register_tree(compute_digest(model.examples), record)
    return store


def _insert_takes(
    store: ExampleStore, source: MirroredDatabase, rows: list[_Row], class_ids: list[int]
) -> list[int]:
    """Insert every row as live, and return the take id of each."""
    shape, recipe, columns = map(source.read_fact, ("shape", "recipe", "columns"))
    layout = Layout("classifier", tuple(shape), recipe, columns and tuple(columns))
    layout_id = store.find_or_create_layout(layout)
    imported_takes = [row.take for row in rows if row.take < 0]
    is_table = len(set(imported_takes)) == len(imported_takes)  # imported with no take column
    keys = [(0 if is_table and row.take < 0 else row.take, row.class_index) for row in rows]
    ids = {key: store.insert_take(class_ids[key[1]], layout_id) for key in dict.fromkeys(keys)}
    take_ids = [ids[key] for key in keys]
    has_hits = layout.has_sounds and recipe.get("mode") != "continuous"
    recordings = [
        row.take if row.take < 0 else None if has_hits else take_id
        for row, take_id in zip(rows, take_ids, strict=True)
    ]
    encoded_rows = [EncodedRow(row.name, None, row.features, None, None) for row in rows]
    store.insert_rows(take_ids, recordings, encoded_rows, [row.id for row in rows])
    return take_ids


def _replay_steps(
    store: ExampleStore,
    rows: list[_Row],
    take_ids: list[int],
    undo_orders: dict[int, int],
    texts: list[str],
) -> None:
    """Apply each step that changed anything, then undo those that were undone."""
    history, undone_count = store.history, 0
    added_takes = {row.added_by: take_id for row, take_id in zip(rows, take_ids, strict=True)}
    removed_rows = defaultdict[int | None, list[_Row]](list)
    for row in rows:
        removed_rows[row.removed_by].append(row)
    for old_step_id, undo_order in undo_orders.items():
        if take_id := added_takes.get(old_step_id):
            step_id = history.begin_step(store.describe_take(take_id))
            history.add_change(step_id, Field.TAKE_LIVE, take_id, 0, 1)
        elif undo_order != _DISCARDED and (removed := removed_rows.get(old_step_id)):
            names = ", ".join(dict.fromkeys(texts[row.class_index] for row in removed))
            count = format_count(len(removed), "example")
            step_id = history.begin_step(f"remove {count} of {names:.100}")
            for row in removed:
                history.add_change(step_id, Field.EXAMPLE_LIVE, row.id, 1, 0)
            history.apply_step(step_id)
        else:
            continue
        undone_count += undo_order > 0
    for _ in range(undone_count):
        history.undo_step()


def _is_trained_on(model: Model, rows: list[_Row], texts: list[str]) -> bool:
    """Version 1 has no ids in models, so compare contents. A table's subset does not qualify."""
    keys = _list_keys(model.examples)
    if model.notes.get("taught_live"):
        return {_get_key(row, texts) for row in rows}.issuperset(keys)
    return keys == [_get_key(row, texts) for row in rows if row.take < 0]


def _get_key(row: _Row, texts: list[str]) -> tuple[int, str, bytes]:
    return row.class_index, texts[row.class_index], row.features


def _list_keys(examples: Examples) -> list[tuple[int, str, bytes]]:
    texts = [*map(format_label, examples.labels), ""]
    rows = ExampleRows.from_examples(examples).encode_rows()
    pairs = zip(examples.classes.tolist(), rows, strict=True)
    return [(index, texts[index], row.features) for index, row in pairs]
