"""One model's tree and examples, as the services use them on the model's disk thread."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import write_atomically
from planetree_rt.common.labels import Label, format_label
from planetree_rt.common.progress import MessageCallback
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.base import Model
from planetree_rt.core.report import ModelReport
from planetree_rt.server.snapshots import ModelContents, ModelSnapshot, TakeSummary
from planetree_rt.server.storage.database import DatabaseError
from planetree_rt.server.storage.example_reading import (
    match_example_ids,
    read_live_examples,
    read_training_examples,
)
from planetree_rt.server.storage.example_rows import ExampleRows, compute_digest
from planetree_rt.server.storage.example_store import ExampleStore, TreeRecord, require_same_kind
from planetree_rt.server.storage.model_files import IMPORTED_TREE, ModelFiles
from planetree_rt.server.storage.schema import ExampleKind, Layout
from planetree_rt.server.storage.show_directory import PREVIOUS_SUFFIX, ShowDirectory
from planetree_rt.server.storage.store_files import create_store
from planetree_rt.server.storage.take_audio import read_take_audio
from planetree_rt.server.storage.take_buffer import TakeBuffer
from planetree_rt.server.storage.tree_file import TreeFile


class TrainingInput(NamedTuple):
    examples: Examples
    previous_model: Model | None  # if its learner and options apply to `examples`
    revision: int  # of the tree to be trained
    position: int  # in the history


class ModelStore:
    def __init__(
        self,
        name: str,
        show: ShowDirectory,
        print_warning: MessageCallback,
        load_kernel: Callable[[int], object],
    ) -> None:
        self.name, self._tree = name, TreeFile(print_warning, load_kernel)
        self.files = ModelFiles(name, show, self._tree, print_warning)
        self._current_take: TakeBuffer | None = None
        self._unsaved_takes: deque[TakeBuffer] = deque()
        self._needs_tree_backup = False
        self.was_last_take_empty = False

    @property
    def model(self) -> Model | None:
        return self._tree.model

    @property
    def model_path(self) -> Path | None:
        return self._tree.path

    @property
    def revision(self) -> int:
        return self._tree.revision

    @property
    def is_recording(self) -> bool:
        return self._current_take is not None

    @property
    def overrides_external_file(self) -> bool:
        """Whether the show has deleted the model or its tree, which a restart must not restore."""
        store = self.files.examples
        return bool(store and (store.generation or store.database.read_fact("tree_discarded")))

    def create_snapshot(self) -> ModelSnapshot:
        model, store, layout = self.model, self.files.examples, self._read_layout()
        counts, example_count, undo_step, redo_step = {}, 0, None, None
        if store is not None:
            counts, example_count = store.count_examples(), store.example_count
            undo_step, redo_step = store.history.find_undo_step(), store.history.find_redo_step()
        elif model is not None:
            texts = map(format_label, model.labels)
            counts = dict(zip(texts, model.examples.counts.tolist(), strict=True))
            example_count = len(model.examples)
        kind, recipe = self._get_kind(), layout.recipe if layout else None
        if model is not None and layout is not None and layout.fits_examples(model.examples):
            recipe = model.recipe
        return ModelSnapshot(
            kernel_model=self._tree.kernel_model,
            output_schema=model.get_output_schema() if model else None,
            revision=self.revision if model else 0,
            dimensions=layout.shape[-1] if layout else 0,
            recipe=recipe,
            label_counts={} if kind == "regression" else counts,
            model=model,
            kind=kind,
            example_count=example_count,
            output_count=layout.output_count if layout else 0,
            is_deleted=store is not None and store.is_deleted and model is None,
            undo_description=undo_step.description if undo_step else None,
            redo_description=redo_step.description if redo_step else None,
        )

    def load_file(self, path: Path) -> None:
        self._tree.load_file(path)

    def set_model(self, model: Model, revision: int) -> None:
        """Serve a model that was made elsewhere and has no file. Call `open_examples` next."""
        self._tree.set_model(model, revision)

    def set_trained_model(
        self, model: Model, revision: int, position: int, keep_previous: bool
    ) -> None:
        """Serve a model that was trained on the examples at `position` in the history."""
        self._tree.set_model(model, revision)
        self.files.tree_record = TreeRecord(position, has_ids=model.examples.ids is not None)
        self._needs_tree_backup |= keep_previous

    def set_report(self, report: ModelReport | None) -> None:
        self._tree.model = self.model and self.model.replace_fields(report=report)

    def save_model(self) -> None:
        if self._needs_tree_backup:
            self._write_previous_tree(self._tree.read_saved_bytes())
            self._needs_tree_backup = False
        self.files.save_model()

    def restore_previous_tree(self) -> None:
        """Exchange the served model with the one that the last training replaced."""
        store = self.files.get_writable_examples()
        if not (path := self.files.get_tree_path(PREVIOUS_SUFFIX)).exists():
            raise InputError("there is no previous tree. `train` keeps the one that it replaces.")
        model, current_content = Model.load(path), self._tree.read_saved_bytes()
        model.notes["revision"] = self.revision + 1
        self._tree.set_model(model, self.revision + 1)
        record = store.find_tree(compute_digest(model.examples))
        self.files.tree_record = record or IMPORTED_TREE._replace(position=-1)
        self.files.save_model()  # first, so that a crash cannot lose the tree being restored
        self._write_previous_tree(current_content)

    def discard_tree(self) -> None:
        """Stop serving the tree, which `restore_previous_tree` can restore."""
        with self.edit_examples() as store:
            store.database.write_fact("tree_discarded", True)
        if self.files.trained_model is not None:
            self.files.save_model()  # backs up any other file of that name
            self._write_previous_tree(self._tree.read_saved_bytes())
            self.files.get_tree_path().unlink()
        self._tree.unload_model()

    def begin_take(self, kind: ExampleKind, label: Label | None) -> None:
        self._current_take = None
        self.require_kind(kind)
        self._current_take = TakeBuffer(kind, label)
        with self.edit_examples():  # reports an unwritable file before anything is recorded
            pass

    def extend_take(self, chunks: list[tuple[ExampleRows, dict[str, Any]]]) -> TakeBuffer | None:
        """Append rows, each with its recipe, to the last take, and return that take.

        The take becomes the last undo step. After a write error, it stays in memory for a retry.
        """
        if (take := self._current_take) is not None:
            if take not in self._unsaved_takes:
                self._unsaved_takes.append(take)
            for rows, recipe in chunks:
                take.add_rows(rows, recipe)
            self.save_takes()
        return take

    def finish_take(self) -> TakeBuffer | None:
        self.was_last_take_empty = False
        try:
            take = self.extend_take([])
            self.was_last_take_empty = take is None or not take.saved_count
            return take
        finally:
            self._current_take = None

    def save_takes(self) -> None:
        while self._unsaved_takes:
            store = self.files.get_writable_examples()
            try:
                self._unsaved_takes[0].save_rows(store)
            except DatabaseError:
                raise
            except InputError:
                self._unsaved_takes.popleft()
                raise
            self._unsaved_takes.popleft()

    def require_kind(self, kind: ExampleKind) -> None:
        require_same_kind(self._get_kind(), kind)

    @contextmanager
    def edit_examples(self) -> Iterator[ExampleStore]:
        """Yield the example store inside one transaction."""
        self.save_takes()
        store = self.files.get_writable_examples()
        with store.database.open_transaction():
            yield store
        self.files.switch_generation()

    def list_takes(self) -> tuple[TakeSummary, ...]:
        with self._open_readable_examples() as store:
            return store.list_takes()

    def read_take_audio(self, take_id: int) -> tuple[NDArray[np.float32], int]:
        with self._open_readable_examples() as store:
            return read_take_audio(store, take_id)

    def read_contents(self) -> ModelContents:
        trained, record = self._get_trained_examples(), self.files.tree_record
        with self._open_readable_examples() as store:
            stored = read_live_examples(store, trained, include_audio=False)
            takes, position = store.list_takes(), store.history.get_position()
        trained_ids = np.full(len(trained or ()), -1, np.int64)
        if stored is None:
            no_ids = np.empty(0, np.int64)
            return ModelContents(
                self.model, None, no_ids, trained_ids, needs_training=bool(trained)
            )
        examples, ids = stored.examples, np.asarray(stored.examples.ids)
        if trained is not None and record.has_ids and trained.ids is not None:
            trained_ids = np.where(np.isin(trained.ids, ids), trained.ids, -1)
        elif trained is not None:
            trained_ids = match_example_ids(replace(trained, audio=None), examples)
        needs_training = trained is None or record.position != position
        return ModelContents(
            self.model, examples, ids, trained_ids, takes, stored.take_ids, needs_training
        )

    def read_training_input(self) -> TrainingInput:
        self.save_takes()
        store = self.files.get_writable_examples()
        examples, previous = read_training_examples(store, self.files.trained_model)
        return TrainingInput(examples, previous, self.revision + 1, store.history.get_position())

    def close(self) -> None:
        """Save everything, in the recovery directory if the show cannot be written."""
        files = self.files
        with closing(files):
            try:
                if files.examples is not None and files.are_files_missing:
                    files.write_recovery_copy(files.describe_missing_files())
                self.save_takes()
                # With no signature, it is a version 1 file that could not be upgraded.
                database = files.examples.database if files.examples else None
                if database and database.verified_signature and database.has_file_changed:
                    files.repair_examples()
            except (InputError, OSError) as error:
                files.write_recovery_copy(f"Saving failed ({error})")
                self.save_takes()

    def _write_previous_tree(self, content: bytes | None) -> None:
        if content is not None:
            path = self.files.get_tree_path(PREVIOUS_SUFFIX)
            with write_atomically(path, mode_source=self._tree.path) as temporary_path:
                temporary_path.write_bytes(content)

    def _get_trained_examples(self) -> Examples | None:
        return model.examples if (model := self.files.trained_model) else None

    @contextmanager
    def _open_readable_examples(self) -> Iterator[ExampleStore]:
        """Before the first teaching, yield a store with the ids that teaching would assign."""
        if self.files.examples is not None:
            yield self.files.examples
        else:
            with closing((store := create_store(self.files.trained_model)).database):
                yield store

    def _read_layout(self) -> Layout | None:
        """Return the layout of the examples or, if there are none, of the tree."""
        layout = self.files.examples.read_layout() if self.files.examples else None
        return layout or (Layout.from_examples(self.model.examples) if self.model else None)

    def _get_kind(self) -> str | None:
        has_examples = self.files.examples is not None and self.files.examples.example_count > 0
        if self.model is not None and not self.model.is_trained and not has_examples:
            return self.model.kind
        return layout.kind if (layout := self._read_layout()) else None
