"""Undo and redo. A step is a set of changes, each with the old and new value of one field."""

import json
from enum import StrEnum
from typing import NamedTuple

from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import format_label
from planetree_rt.server.storage.database import MirroredDatabase


class Field(StrEnum):
    TAKE_LIVE = "takes.live"
    TAKE_CLASS = "takes.class"
    EXAMPLE_LIVE = "examples.live"
    CLASS_LABEL = "classes.json"
    GENERATION = "facts.generation"


class Step(NamedTuple):
    id: int
    description: str


_COLUMN_FIELDS = (Field.TAKE_LIVE, Field.TAKE_CLASS, Field.EXAMPLE_LIVE)


class History:
    """Call the methods that modify it inside a transaction."""

    def __init__(self, database: MirroredDatabase) -> None:
        self._database = database

    def find_undo_step(self) -> Step | None:
        return self._find_step("undone = 0 ORDER BY id DESC")

    def find_redo_step(self) -> Step | None:
        return self._find_step("undone = 1 ORDER BY id")

    def get_position(self) -> int:
        """Return a number that identifies the current examples: the last applied step's id."""
        return step.id if (step := self.find_undo_step()) else 0

    def has_change(self, step_id: int, field: Field) -> bool:
        sql = "SELECT 1 FROM changes WHERE step = ? AND field = ?"
        return bool(self._database.query_value(sql, step_id, field))

    def begin_step(self, description: str) -> int:
        """Create a step, which discards the redo history, and return its id."""
        if step := self.find_redo_step():
            self._discard_steps("step >= ?", step.id, unreachable_value="old")
        return self._database.insert_row("INSERT INTO steps (description) VALUES (?)", description)

    def add_change(self, step_id: int, field: Field, row_id: int, old: object, new: object) -> None:
        sql = "INSERT INTO changes VALUES (?, ?, ?, ?, ?)"
        self._database.execute(sql, step_id, field, row_id, old, new)

    def add_matching_changes(
        self, step_id: int, field: Field, new: int, condition: str, *parameters: object
    ) -> None:
        """Add a change of `field` to `new` for each live row that satisfies `condition`."""
        table, column = field.split(".")
        sql = (
            f"INSERT INTO changes SELECT ?, ?, id, {column}, ? FROM {table} "
            f"WHERE live AND {condition}"
        )
        self._database.execute(sql, step_id, field, new, *parameters)

    def delete_step(self, step_id: int) -> None:
        """Remove a step from the history, without reverting it."""
        self._database.execute("DELETE FROM changes WHERE step = ?", step_id)
        self._database.execute("DELETE FROM steps WHERE id = ?", step_id)

    def undo_step(self) -> str:
        """Revert the last applied step, and return its description."""
        if (step := self.find_undo_step()) is None:
            raise InputError("there is nothing to undo.")
        self.apply_step(step.id, is_undone=True)
        return step.description

    def redo_step(self) -> str:
        if (step := self.find_redo_step()) is None:
            raise InputError("there is nothing to redo. `redo` applies only directly after `undo`.")
        self.apply_step(step.id)
        return step.description

    def apply_step(self, step_id: int, is_undone: bool = False) -> None:
        """Write the new value of each of the step's changes or, if `is_undone`, the old one."""
        database, value_column = self._database, "old" if is_undone else "new"
        database.execute("UPDATE steps SET undone = ? WHERE id = ?", is_undone, step_id)
        for field in _COLUMN_FIELDS:
            table, column = field.split(".")
            source = "FROM changes WHERE step = ? AND field = ?"
            sql = (  # UPDATE FROM would raise the minimum SQLite version from 3.24 to 3.33
                f"UPDATE {table} SET {column} = (SELECT {value_column} {source} "
                f"AND row = {table}.id) WHERE id IN (SELECT row {source})"
            )
            database.execute(sql, step_id, field, step_id, field)
        sql = f"SELECT row, {value_column} FROM changes WHERE step = ? AND field = ?"
        for class_id, label_json in database.query(sql, step_id, Field.CLASS_LABEL):
            self._set_label(class_id, label_json)
        for _, generation in database.query(sql, step_id, Field.GENERATION):
            database.write_fact("generation", generation)

    def discard_oldest_removal(self) -> bool:
        """Discard the history up to the oldest step that removed examples, except the last step.

        Return False if there is no such step.
        """
        sql = "SELECT min(step) FROM changes WHERE field IN (?, ?) AND new = 0 AND step < ?"
        fields = Field.TAKE_LIVE, Field.EXAMPLE_LIVE
        if (step_id := self._database.query_value(sql, *fields, self.get_position())) is None:
            return False
        self._discard_steps("step <= ?", step_id, unreachable_value="new")
        return True

    def _find_step(self, clause: str) -> Step | None:
        rows = self._database.query(f"SELECT id, description FROM steps WHERE {clause} LIMIT 1")
        return Step(*rows[0]) if rows else None

    def _discard_steps(self, condition: str, step_id: int, unreachable_value: str) -> None:
        """Delete the matching steps, and the rows that only those steps could make live again."""
        execute = self._database.execute
        for field in (Field.TAKE_LIVE, Field.EXAMPLE_LIVE):
            sql = (
                f"DELETE FROM {field.split('.')[0]} WHERE id IN (SELECT row FROM changes "
                f"WHERE {condition} AND field = ? AND {unreachable_value} = 0)"
            )
            execute(sql, step_id, field)
        execute(f"DELETE FROM changes WHERE {condition}", step_id)
        execute(f"DELETE FROM steps WHERE {condition.replace('step', 'id')}", step_id)

    def _set_label(self, class_id: int, label_json: str) -> None:
        """Undo does not remove classes, so a later, empty one may have the label: exchange them."""
        database, text = self._database, format_label(json.loads(label_json))
        sql = "SELECT text, json, generation FROM classes WHERE id = ?"
        [previous] = database.query(sql, class_id)
        sql = "UPDATE classes SET text = ?, json = ? WHERE generation = ? AND text = ?"
        database.execute(sql, *previous, text)
        sql = "UPDATE classes SET text = ?, json = ? WHERE id = ?"
        database.execute(sql, text, label_json, class_id)
