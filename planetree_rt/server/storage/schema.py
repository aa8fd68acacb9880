"""Version 2 of the .takes format, which docs/stored-formats.md describes."""

from typing import Any, Literal, Self

import msgspec

from planetree_rt.core.examples import Examples
from planetree_rt.server.storage.database import MirroredDatabase, connect_memory

FORMAT_VERSION = 2
NO_CLASS = 0  # the class id of a take with no label

type ExampleKind = Literal["classifier", "regression", "gesture"]

VECTOR_RECIPE: dict[str, Any] = {"kind": "vectors"}
GESTURE_RECIPE: dict[str, Any] = {"kind": "gesture"}

_SCHEMA = f"""
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE facts (key TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO facts VALUES ('generation', '0'), ('tree_generation', '0'),
    ('store_id', '"' || lower(hex(randomblob(4))) || '"');
CREATE TABLE layouts (id INTEGER PRIMARY KEY, json TEXT NOT NULL UNIQUE);
CREATE TABLE classes (
    id INTEGER PRIMARY KEY, generation INTEGER NOT NULL, text TEXT NOT NULL, json TEXT NOT NULL
);
CREATE INDEX class_texts ON classes (generation, text);
CREATE TABLE takes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, live INTEGER NOT NULL DEFAULT 1,
    class INTEGER NOT NULL, layout INTEGER NOT NULL,
    example_count INTEGER NOT NULL DEFAULT 0, byte_count INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX live_takes ON takes (id) WHERE live AND example_count;
CREATE TABLE examples (
    id INTEGER PRIMARY KEY AUTOINCREMENT, live INTEGER NOT NULL DEFAULT 1, take INTEGER NOT NULL,
    recording INTEGER, name TEXT, time REAL, features BLOB NOT NULL, target BLOB, audio BLOB
);
CREATE INDEX take_examples ON examples (take);
CREATE TABLE steps (
    id INTEGER PRIMARY KEY AUTOINCREMENT, undone INTEGER NOT NULL DEFAULT 0,
    description TEXT NOT NULL
);
CREATE INDEX undone_steps ON steps (undone);
CREATE TABLE changes (
    step INTEGER, field TEXT, row INTEGER, old, new, PRIMARY KEY (step, field, row)
) WITHOUT ROWID;
CREATE TABLE trees (digest TEXT PRIMARY KEY, step INTEGER NOT NULL, has_ids INTEGER NOT NULL);

CREATE TABLE totals (
    class INTEGER PRIMARY KEY, example_count INTEGER NOT NULL, byte_count INTEGER NOT NULL
);
CREATE TRIGGER update_totals AFTER UPDATE ON takes BEGIN
    INSERT INTO totals VALUES
        (old.class, -old.live * old.example_count, -old.live * old.byte_count),
        (new.class, new.live * new.example_count, new.live * new.byte_count)
    ON CONFLICT (class) DO UPDATE SET example_count = example_count + excluded.example_count,
        byte_count = byte_count + excluded.byte_count;
END;
CREATE TRIGGER update_take_size AFTER UPDATE OF live ON examples BEGIN
    UPDATE takes SET example_count = example_count + new.live - old.live,
        byte_count = byte_count + (new.live - old.live)
            * (length(new.features) + ifnull(length(new.target), 0) + ifnull(length(new.audio), 0))
    WHERE id = new.take;
END;
CREATE TRIGGER delete_take_examples AFTER DELETE ON takes BEGIN
    DELETE FROM examples WHERE take = old.id;
END;
"""


class Layout(msgspec.Struct, frozen=True):
    """What the examples of a take contain."""

    kind: ExampleKind
    shape: tuple[int, ...]  # (D,), or (W, D) for a sound's features at each analysis window
    recipe: dict[str, Any]
    columns: tuple[str, ...] | None = None
    output_count: int = 0
    target_names: tuple[str, ...] | None = None

    @classmethod
    def from_examples(cls, examples: Examples) -> Self:
        kind: ExampleKind = "classifier" if examples.targets is None else "regression"
        if examples.recipe.get("kind") == GESTURE_RECIPE["kind"]:
            kind = "gesture"
        features = examples.points if examples.windows is None else examples.windows
        names = examples.target_names
        return cls(
            kind, features.shape[1:], examples.recipe, examples.columns, len(names or ()), names
        )

    @property
    def has_sounds(self) -> bool:
        return len(self.shape) == 2

    def fits_examples(self, examples: Examples) -> bool:
        """Return whether `examples` have the same kind, type of input and width."""
        other = self.from_examples(examples)
        is_same_type = (other.kind, other.has_sounds) == (self.kind, self.has_sounds)
        return is_same_type and other.shape[-1] == self.shape[-1]


def create_database() -> MirroredDatabase:
    """Return an empty database in memory."""
    connection = connect_memory()
    connection.executescript(_SCHEMA)
    return MirroredDatabase(connection)
