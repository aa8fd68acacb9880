"""Reads the models of a show without modifying it, also while a server is using it."""

from dataclasses import dataclass
from pathlib import Path

from planetree_rt.common.errors import InputError
from planetree_rt.core.models.base import Model
from planetree_rt.formats.archive import MODEL_SUFFIX
from planetree_rt.server.storage.example_rows import compute_digest
from planetree_rt.server.storage.example_store import ExampleStore
from planetree_rt.server.storage.show_directory import TAKES_SUFFIX, find_model_files
from planetree_rt.server.storage.store_files import create_store, read_store


@dataclass(frozen=True)
class StoredModel:
    """A model as a server would open it. Changes to `store` stay in memory."""

    model: Model | None
    model_path: Path | None
    store: ExampleStore
    ignored_path: Path | None = None  # of a .takes file to which `model` does not belong

    @property
    def is_deleted(self) -> bool:
        return self.store.is_deleted and self.model is None

    @property
    def needs_training(self) -> bool:
        record = self.model and self.store.find_tree(compute_digest(self.model.examples))
        return not record or record.position != self.store.history.get_position()

    def close(self) -> None:
        self.store.database.close()


def list_model_names(directory: Path) -> list[str]:
    if not directory.is_dir():
        raise InputError(f"{directory}: not a directory. Give the directory of a show.")
    names = find_model_files(directory, TAKES_SUFFIX) | find_model_files(directory, MODEL_SUFFIX)
    if not names:
        raise InputError(
            f"{directory}: has no {MODEL_SUFFIX} or {TAKES_SUFFIX} file. Give the directory of a "
            "show in which something was taught."
        )
    return sorted(names)


def read_stored_model(directory: Path, name: str) -> StoredModel:
    if name not in (names := list_model_names(directory)):
        raise InputError(
            f"{directory}: has no model {name!r:.60}. Choose from: {', '.join(names):.400}."
        )
    model_path = find_model_files(directory, MODEL_SUFFIX).get(name)
    model = Model.load(model_path) if model_path else None
    if (takes_path := find_model_files(directory, TAKES_SUFFIX).get(name)) is None:
        return StoredModel(model, model_path, create_store(model))
    store = read_store(takes_path, model)
    store.database.path = None
    if model is None or store.database.read_fact("tree_generation") not in (store.generation, None):
        return StoredModel(None, None, store)  # a crash may have interrupted `delete`
    if store.find_tree(compute_digest(model.examples)):
        return StoredModel(model, model_path, store)
    store.database.close()
    return StoredModel(model, model_path, create_store(model), takes_path)
