"""Adds the takes of one example store to another."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from planetree_rt.common.progress import MessageCallback
from planetree_rt.server.storage.example_reading import StoredExamples, read_live_examples
from planetree_rt.server.storage.example_rows import list_row_keys
from planetree_rt.server.storage.example_store import ExampleStore


def merge_stores(
    target: ExampleStore, source: ExampleStore, description: str, print_warning: MessageCallback
) -> int:
    """Add the live takes of `source` as one undo step, and return their count.

    If the stores have a common origin, as copies of one show do, identical takes are added once,
    and keep their label in `target`.
    """
    if (stored := read_live_examples(source)) is None:
        return 0
    target_origins, source_origins = _read_origins(target), _read_origins(source)
    is_related = (
        target_origins & source_origins
        or any(map(source.find_tree, target_origins))
        or any(map(target.find_tree, source_origins))
    )
    known_rows, known_labels = Counter[bytes](), defaultdict[bytes, set[str | None]](set)
    if is_related and (existing := read_live_examples(target)):
        target_rows = _group_rows(existing)
        for take in target.list_takes():
            known_rows.update(target_rows[take.id])
            for row in target_rows[take.id]:
                known_labels[row].add(take.label)
    new_take_ids, source_rows = [], _group_rows(stored)
    for take in source.list_takes():
        rows = source_rows[take.id]
        if any(known_rows[row] < count for row, count in rows.items()):
            new_take_ids.append(take.id)
            continue
        known_rows.subtract(rows)
        if take.label not in (labels := known_labels[next(iter(rows))]):
            print_warning(
                f"take {take.id} is labelled {take.label!r}, but an earlier show has it as "
                f"{next(iter(labels))!r}, which is kept."
            )
    if new_take_ids:
        is_new = np.isin(stored.take_ids, new_take_ids)
        names = source.database.query("SELECT id, name FROM examples WHERE name NOTNULL")
        has_name = np.isin(np.asarray(stored.examples.ids), [row[0] for row in names])
        # The default name of an example has its id, which is about to change.
        examples = replace(
            stored.examples, names=np.where(has_name, np.asarray(stored.examples.names), "")
        )
        with target.database.open_transaction():
            step_id = target.history.begin_step(description)
            target.import_examples(examples.select_rows(is_new), stored.take_ids[is_new], step_id)
            target.database.write_fact("origins", sorted(target_origins | source_origins))
    return len(new_take_ids)


def _read_origins(store: ExampleStore) -> set[str]:
    """Return identifiers of the stores, and digests of the models, that its takes came from."""
    return set(store.database.read_fact("origins") or [store.database.read_fact("store_id")])


def _group_rows(stored: StoredExamples) -> dict[int, Counter[bytes]]:
    """Return the content of the rows of each take, by id."""
    groups = defaultdict[int, Counter[bytes]](Counter)
    for take_id, key in zip(stored.take_ids.tolist(), list_row_keys(stored.examples), strict=True):
        groups[take_id][key] += 1
    return groups
