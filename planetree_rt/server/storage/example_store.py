"""One model's takes, classes and examples, with the edits that change them."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import Label, format_label
from planetree_rt.common.limits import MAX_CLASSES, MAX_FILE_BYTES, MAX_LIVE_EXAMPLES
from planetree_rt.common.text import format_count
from planetree_rt.core.examples import Examples
from planetree_rt.server.snapshots import TakeSummary
from planetree_rt.server.storage.database import MirroredDatabase
from planetree_rt.server.storage.example_rows import EncodedRow, ExampleRows
from planetree_rt.server.storage.history import Field, History
from planetree_rt.server.storage.schema import NO_CLASS, Layout, create_database

MAX_LIVE_BYTES = MAX_FILE_BYTES // 2  # of features, targets and audio
MAX_REMOVED_EXAMPLES = MAX_LIVE_EXAMPLES  # that the history keeps

LIVE_TAKE = "takes.live AND takes.example_count"
_KIND_DESCRIPTIONS = {
    "classifier": "a classifier, which `record` and `add` teach",
    "regression": "a regression model, which `record-values` teaches",
    "gesture": "a gesture model, which `record-gesture` teaches",
}


class TakeHandle(NamedTuple):
    take_id: int
    step_id: int


class TreeRecord(NamedTuple):
    """What a store knows of a model that was trained on its examples."""

    position: int  # in the history, when the examples were read; -1 if unknown
    has_ids: bool  # whether the model's `examples.ids` refer to this store


class IncompatibleExamplesError(InputError):
    """New examples do not fit the model. The command `command_name` would make them fit."""

    def __init__(self, predicate: str, command_name: str) -> None:
        self.cause = f"this model {predicate}."
        remedy = f"Use another model name, or `{command_name}` this model first."
        super().__init__(f"{self.cause} {remedy}")


def require_same_kind(model_kind: str | None, command_kind: str) -> None:
    """Raise InputError unless a model of `model_kind` accepts examples of `command_kind`."""
    if model_kind in _KIND_DESCRIPTIONS and model_kind != command_kind:
        raise IncompatibleExamplesError(f"is {_KIND_DESCRIPTIONS[model_kind]}", "delete")


class ExampleStore:
    """Call the methods that modify the store inside `database.open_transaction`."""

    def __init__(self, database: MirroredDatabase | None = None) -> None:
        self.database = database or create_database()
        self.history = History(self.database)

    @property
    def generation(self) -> int:
        """Changed by `delete_model`. Each generation has its own classes and its own tree."""
        return int(self.database.read_fact("generation"))

    @property
    def is_deleted(self) -> bool:
        return self.history.has_change(self.history.get_position(), Field.GENERATION)

    @property
    def example_count(self) -> int:
        return int(self.database.query_value("SELECT total(example_count) FROM totals"))

    def read_labels(self) -> dict[int, Label]:
        """Return the label of each class by id, ordered by class number."""
        sql = "SELECT id, json FROM classes WHERE generation = ? ORDER BY id"
        rows = self.database.query(sql, self.generation)
        return {class_id: json.loads(label_json) for class_id, label_json in rows}

    def count_examples(self) -> dict[str, int]:
        """Return the number of live examples per label, ordered by class number."""
        sql = (
            "SELECT text, ifnull(example_count, 0) FROM classes LEFT JOIN totals ON class = id "
            "WHERE generation = ? ORDER BY id"
        )
        return dict(self.database.query(sql, self.generation))

    def read_layout(self, layout_id: int | None = None) -> Layout | None:
        """Return a layout, by default that of the oldest live take, or None if there is none."""
        layout_id = layout_id or self._find_live_layout_id()
        text = self.database.query_value("SELECT json FROM layouts WHERE id = ?", layout_id)
        return None if text is None else msgspec.convert(json.loads(text), Layout)

    def list_takes(self) -> tuple[TakeSummary, ...]:
        """Return the live takes, oldest first."""
        has_sounds = (layout := self.read_layout()) is not None and layout.has_sounds
        sql = (
            "SELECT takes.id, text, example_count, ? AND EXISTS (SELECT 1 FROM examples "
            "WHERE take = takes.id AND examples.live AND audio IS NOT NULL) "
            f"FROM takes LEFT JOIN classes ON class = classes.id WHERE {LIVE_TAKE} ORDER BY 1"
        )
        return tuple(
            TakeSummary(take_id, text, count, bool(has_audio))
            for take_id, text, count, has_audio in self.database.query(sql, has_sounds)
        )

    def read_take_clips(self, take_id: int) -> list[bytes]:
        self._require_take(take_id)
        sql = "SELECT audio FROM examples WHERE take = ? AND live AND audio NOTNULL ORDER BY id"
        return [clip for (clip,) in self.database.query(sql, take_id)]

    def find_tree(self, digest: str) -> TreeRecord | None:
        rows = self.database.query("SELECT step, has_ids FROM trees WHERE digest = ?", digest)
        return TreeRecord(*rows[0]) if rows else None

    def register_tree(self, digest: str, record: TreeRecord) -> None:
        """Record that a model whose examples have `digest` belongs to this store."""
        self.database.execute("REPLACE INTO trees VALUES (?, ?, ?)", digest, *record)

    def unregister_imported_trees(self, retained_digest: str) -> None:
        """In its own transaction. A model that is made again from the same table is then new."""
        clause = "FROM trees WHERE NOT has_ids AND digest != ?"
        if self.database.query_value(f"SELECT 1 {clause}", retained_digest):
            with self.database.open_transaction():
                self.database.execute(f"DELETE {clause}", retained_digest)

    def append_to_take(
        self,
        handle: TakeHandle | None,
        label: Label | None,
        layout: Layout,
        rows: Sequence[EncodedRow],
    ) -> TakeHandle:
        """Extend a take, or create one if `handle` is None. The take becomes the last step."""
        layout_id = self._accept_rows(layout, rows)
        if handle is None:
            take_id = self.insert_take(self.find_or_create_class(label), layout_id)
        else:
            take_id = handle.take_id
            self.history.delete_step(handle.step_id)
        # Hits are independent of each other, unlike frames.
        is_independent = layout.has_sounds and layout.recipe.get("mode") != "continuous"
        recording = None if is_independent else take_id
        self.insert_rows([take_id] * len(rows), [recording] * len(rows), rows)
        step_id = self.history.begin_step(self.describe_take(take_id))
        self.history.add_change(step_id, Field.TAKE_LIVE, take_id, 0, 1)
        return TakeHandle(take_id, step_id)

    def discard_take(self, handle: TakeHandle) -> None:
        """Delete the running take permanently."""
        self.history.delete_step(handle.step_id)
        self.database.execute("UPDATE takes SET live = 0 WHERE id = ?", handle.take_id)
        self.database.execute("DELETE FROM takes WHERE id = ?", handle.take_id)

    def import_examples(
        self,
        examples: Examples,
        take_keys: NDArray[np.integer] | None = None,
        step_id: int | None = None,
    ) -> None:
        """Add `examples` in order, with one take for each pair of class and value of `take_keys`.

        The takes are part of the step `step_id`; without one, they cannot be undone.
        """
        class_ids = [*map(self.find_or_create_class, examples.labels), NO_CLASS]
        layout, rows = Layout.from_examples(examples), ExampleRows.from_examples(examples)
        encoded_rows = rows.encode_rows()
        if step_id is None:  # a model from elsewhere may exceed the limits for live teaching
            layout_id = self.find_or_create_layout(layout)
        else:
            layout_id = self._accept_rows(layout, encoded_rows)
        keys = np.zeros(len(examples), np.int32) if take_keys is None else take_keys
        pairs = list(zip(keys.tolist(), examples.classes.tolist(), strict=True))
        take_ids = {
            pair: self.insert_take(class_ids[pair[1]], layout_id) for pair in dict.fromkeys(pairs)
        }
        recordings: list[int | None] = [None] * len(examples)
        if examples.takes is not None:  # negative and unused, unlike the ids of takes
            lowest = self.database.query_value("SELECT min(recording) FROM examples") or 0
            indices = np.unique(examples.takes, return_inverse=True)[1]
            recordings = (min(lowest, 0) - 1 - indices).tolist()
        self.insert_rows([take_ids[pair] for pair in pairs], recordings, encoded_rows)
        if step_id is not None:
            for take_id in take_ids.values():
                self.history.add_change(step_id, Field.TAKE_LIVE, take_id, 0, 1)

    def remove_example(self, example_id: int) -> None:
        sql = "SELECT 1 FROM examples JOIN takes ON take = takes.id WHERE examples.id = ? AND "
        if not self.database.query_value(f"{sql} examples.live AND takes.live", example_id):
            raise InputError(f"there is no example {example_id}. It may already be removed.")
        self._edit_rows(f"remove example {example_id}", Field.EXAMPLE_LIVE, 0, "id = ?", example_id)

    def remove_class(self, label: Label) -> None:
        class_id = self._require_class(label)
        self._edit_rows(f"forget {format_label(label)}", Field.TAKE_LIVE, 0, "class = ?", class_id)

    def remove_all_examples(self) -> None:
        if self.example_count:
            self._edit_rows("clear", Field.TAKE_LIVE, 0, "1")

    def delete_take(self, take_id: int) -> None:
        self._require_take(take_id)
        description = f"delete {self.describe_take(take_id)}"
        self._edit_rows(description, Field.TAKE_LIVE, 0, "id = ?", take_id)

    def relabel_take(self, take_id: int, label: Label) -> None:
        self._require_labelled_kind()
        if self._require_take(take_id) != (class_id := self.find_or_create_class(label)):
            description = f"relabel take {take_id} as {format_label(label)}"
            self._edit_rows(description, Field.TAKE_CLASS, class_id, "id = ?", take_id)

    def rename_class(self, old_label: Label, new_label: Label) -> None:
        """If `new_label` exists, the examples join that class and get its number."""
        old_id, new_id = self._require_class(old_label), self._find_class(new_label)
        description = f"rename {format_label(old_label)} to {format_label(new_label)}"
        if new_id is None:
            step_id = self.history.begin_step(description)
            values = json.dumps(self.read_labels()[old_id]), json.dumps(new_label)
            self.history.add_change(step_id, Field.CLASS_LABEL, old_id, *values)
            self.history.apply_step(step_id)
        elif new_id != old_id:
            self._edit_rows(description, Field.TAKE_CLASS, new_id, "class = ?", old_id)

    def delete_model(self) -> None:
        step_id = self.history.begin_step("delete the model")
        self.history.add_matching_changes(step_id, Field.TAKE_LIVE, 0, "1")
        self.history.add_change(step_id, Field.GENERATION, 0, self.generation, step_id)
        self._apply_and_compact(step_id)

    def describe_take(self, take_id: int) -> str:
        sql = "SELECT text, example_count FROM takes LEFT JOIN classes ON class = classes.id"
        [(text, count)] = self.database.query(f"{sql} WHERE takes.id = ?", take_id)
        return f"take{f' of {text}' if text else ''}, {format_count(count, 'example')}"

    def find_or_create_class(self, label: Label | None) -> int:
        if label is None:
            return NO_CLASS
        if (class_id := self._find_class(label)) is not None:
            return class_id
        generation = self.generation
        sql = "SELECT count(*) FROM classes WHERE generation = ?"
        if self.database.query_value(sql, generation) >= MAX_CLASSES:
            raise InputError(
                f"the label {format_label(label)!r:.60} exceeds the limit of {MAX_CLASSES:,} "
                "classes. Check that the labels are classes, not measurements."
            )
        sql = "INSERT INTO classes (generation, text, json) VALUES (?, ?, ?)"
        return self.database.insert_row(sql, generation, format_label(label), json.dumps(label))

    def find_or_create_layout(self, layout: Layout) -> int:
        text = json.dumps(msgspec.structs.asdict(layout))
        layout_id = self.database.query_value("SELECT id FROM layouts WHERE json = ?", text)
        return layout_id or self.database.insert_row("INSERT INTO layouts (json) VALUES (?)", text)

    def insert_take(self, class_id: int, layout_id: int) -> int:
        sql = "INSERT INTO takes (class, layout) VALUES (?, ?)"
        return self.database.insert_row(sql, class_id, layout_id)

    def insert_rows(
        self,
        take_ids: Sequence[int],
        recordings: Sequence[int | None],
        rows: Sequence[EncodedRow],
        example_ids: Sequence[int | None] | None = None,
    ) -> None:
        """Rows with the same value in `recordings`, other than None, are held out together."""
        columns = zip(example_ids or [None] * len(rows), take_ids, recordings, rows, strict=True)
        self.database.execute_many(
            "INSERT INTO examples VALUES (?, 1, ?, ?, ?, ?, ?, ?, ?)",
            [(row_id, take_id, recording, *row) for row_id, take_id, recording, row in columns],
        )
        byte_counts = Counter[int]()
        for take_id, row in zip(take_ids, rows, strict=True):
            byte_counts[take_id] += row.byte_count
        self.database.execute_many(
            "UPDATE takes SET example_count = example_count + ?, byte_count = byte_count + ? "
            "WHERE id = ?",
            [
                (count, byte_counts[take_id], take_id)
                for take_id, count in Counter(take_ids).items()
            ],
        )

    def _find_live_layout_id(self) -> int | None:
        sql = f"SELECT layout FROM takes WHERE {LIVE_TAKE} ORDER BY id LIMIT 1"
        return self.database.query_value(sql) or None

    def _accept_rows(self, layout: Layout, rows: Sequence[EncodedRow]) -> int:
        """Return the layout id for new `rows`, or raise InputError if they cannot be added."""
        sql = "SELECT total(example_count), total(byte_count) FROM totals"
        [(example_count, byte_count)] = self.database.query(sql)
        byte_count += sum(row.byte_count for row in rows)
        if example_count + len(rows) > MAX_LIVE_EXAMPLES or byte_count > MAX_LIVE_BYTES:
            raise InputError(
                f"the model is full, at the limit of {MAX_LIVE_EXAMPLES:,} examples or "
                f"{MAX_LIVE_BYTES >> 30} GB. Delete some takes, or teach under another model name."
            )
        if (current := self.read_layout()) is None:
            return self.find_or_create_layout(layout)
        require_same_kind(current.kind, layout.kind)
        if mismatch := self._find_mismatch(current, layout, rows):
            raise IncompatibleExamplesError(mismatch, "clear")
        return self.find_or_create_layout(layout if layout.has_sounds else current)

    def _find_mismatch(
        self, current: Layout, new: Layout, rows: Sequence[EncodedRow]
    ) -> str | None:
        if current.has_sounds != new.has_sounds:
            return f"learns from {'sounds' if current.has_sounds else 'vectors'} only"
        if current.shape[-1] != new.shape[-1]:
            return f"takes {current.shape[-1]} numbers, but got {new.shape[-1]}"
        if current.output_count != new.output_count:
            return f"has {format_count(current.output_count, 'output')}, but got {new.output_count}"
        if current.columns and new.columns and current.columns != new.columns:
            return f"has the columns {current.columns!s:.200}, but got {new.columns!s:.200}"
        if current.recipe.get("windows_ms") != new.recipe.get("windows_ms"):
            sql = "SELECT 1 FROM examples JOIN takes ON take = takes.id WHERE takes.live AND "
            lacks_audio = self.database.query_value(f"{sql} examples.live AND audio ISNULL")
            if lacks_audio or not all(row.audio for row in rows):
                return "has other analysis windows, and not every sound has audio to analyse again"
        return None

    def _find_class(self, label: Label) -> int | None:
        sql = "SELECT id FROM classes WHERE generation = ? AND text = ?"
        return self.database.query_value(sql, self.generation, format_label(label)) or None

    def _require_labelled_kind(self) -> None:
        if (layout := self.read_layout()) and layout.kind == "regression":
            raise InputError("a regression model has no classes. Use `delete-take` or `clear`.")

    def _require_class(self, label: Label) -> int:
        """Return the id of a class that has live examples."""
        self._require_labelled_kind()
        counts, class_id = self.count_examples(), self._find_class(label)
        if class_id is None or not counts[format_label(label)]:
            labels = ", ".join(text for text, count in counts.items() if count)
            remedy = f"Choose from: {labels:.200}." if labels else "The model has no examples."
            raise InputError(f"there are no examples of {format_label(label)!r}. {remedy}")
        return class_id

    def _require_take(self, take_id: int) -> int:
        """Return the class id of a live take."""
        sql = f"SELECT class FROM takes WHERE id = ? AND {LIVE_TAKE}"
        if (class_id := self.database.query_value(sql, take_id)) is None:
            raise InputError(
                f"there is no take {take_id}. `takes` and `planetree show` list the ids."
            )
        return int(class_id)

    def _edit_rows(
        self, description: str, field: Field, value: int, condition: str, *parameters: object
    ) -> None:
        """In a new step, set `field` to `value` in the live rows that satisfy `condition`."""
        step_id = self.history.begin_step(description)
        self.history.add_matching_changes(step_id, field, value, condition, *parameters)
        self._apply_and_compact(step_id)

    def _apply_and_compact(self, step_id: int) -> None:
        self.history.apply_step(step_id)
        while self._is_history_too_large() and self.history.discard_oldest_removal():
            pass

    def _is_history_too_large(self) -> bool:
        stored_count = self.database.query_value("SELECT count(*) FROM examples")
        is_file_too_large = self.database.get_used_bytes() > MAX_FILE_BYTES
        return is_file_too_large or stored_count - self.example_count > MAX_REMOVED_EXAMPLES
