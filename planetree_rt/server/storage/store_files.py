"""Creates an example store from a .takes file of any version, or from a trained model."""

from contextlib import closing
from pathlib import Path

from planetree_rt.common.errors import InputError, NewerFormatError
from planetree_rt.core.models.base import Model
from planetree_rt.server.storage.database import (
    MirroredDatabase,
    copy_to_memory,
    create_damage_error,
    translate_errors,
)
from planetree_rt.server.storage.example_rows import compute_digest
from planetree_rt.server.storage.example_store import ExampleStore, TreeRecord
from planetree_rt.server.storage.migration import migrate_version_1
from planetree_rt.server.storage.schema import FORMAT_VERSION


def read_store(path: Path, model: Model | None) -> ExampleStore:
    """Return the store in `path`, which is not modified. `model` is the trained model beside it.

    For a version 1 file, the store is only in memory: its `database.path` is None.
    """
    database = MirroredDatabase(copy_to_memory(path), path)
    try:
        with translate_errors(path):
            version = database.query_value("PRAGMA user_version")
            if version > FORMAT_VERSION:
                raise NewerFormatError(path, version, FORMAT_VERSION)
            if version < FORMAT_VERSION:
                with closing(database):
                    store = migrate_version_1(database, model)
            else:
                store = ExampleStore(database)
            store.read_labels()  # raises for invalid metadata now, not at the first command
            store.read_layout()
    except Exception as error:
        database.close()
        if isinstance(error, InputError):
            raise
        raise create_damage_error(path, error) from None
    return store


def create_store(model: Model | None) -> ExampleStore:
    """Return a store in memory, with the examples of the trained `model` if there is one."""
    store = ExampleStore()
    with store.database.open_transaction():
        if model is not None:
            store.import_examples(model.examples, model.examples.takes)
            digest = compute_digest(model.examples)
            store.register_tree(digest, TreeRecord(0, has_ids=False))
            store.database.write_fact("origins", [digest])
    return store


def save_migrated_store(store: ExampleStore, path: Path) -> None:
    """If `store` was migrated from `path`, replace that file atomically, and keep a copy of it."""
    if store.database.path is None:
        store.database.path = path  # if the write fails, the first commit repeats it
        store.database.write_file(path, backup_path=path.with_name(f"{path.name}.v1"))
