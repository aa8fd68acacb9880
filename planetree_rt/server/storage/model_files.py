"""Keeps one model's .ptree and .takes files consistent with each other, and with memory."""

from pathlib import Path

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import FileSignature, read_signature, sync_directory
from planetree_rt.common.progress import MessageCallback
from planetree_rt.core.models.base import Model
from planetree_rt.formats.archive import MODEL_SUFFIX
from planetree_rt.server.storage.example_rows import compute_digest
from planetree_rt.server.storage.example_store import ExampleStore, TreeRecord
from planetree_rt.server.storage.show_directory import TAKES_SUFFIX, ShowDirectory, move_to_backup
from planetree_rt.server.storage.store_files import create_store, read_store, save_migrated_store
from planetree_rt.server.storage.tree_file import TreeFile

IMPORTED_TREE = TreeRecord(position=0, has_ids=False)


class ModelFiles:
    """Only `has_changed_files` may be called outside the model's disk thread."""

    def __init__(
        self, name: str, show: ShowDirectory, tree: TreeFile, print_warning: MessageCallback
    ) -> None:
        self._name, self._show, self._print_warning = name, show, print_warning
        self.tree = tree
        self.tree_record = IMPORTED_TREE  # relates `tree.model` to `examples`
        self.examples: ExampleStore | None = None  # None until the model is first taught
        self.external_path: Path | None = None  # of a file that was named on the command line
        self.recovery_directory: Path | None = None  # replaces the show, if that became unusable
        self._polled_signatures: tuple[FileSignature | None, ...] = ()
        self._stable_poll_count = 0

    @property
    def trained_model(self) -> Model | None:
        return self.tree.model if self.tree.model and self.tree.model.is_trained else None

    @property
    def are_files_missing(self) -> bool:
        """Whether another program has deleted or moved the directory or the .takes file."""
        path = self.examples.database.path if self.examples else None
        is_show_missing = self.recovery_directory is None and self._show.is_missing
        return is_show_missing or (path is not None and not path.exists())

    def has_changed_files(self) -> bool:
        """Report a change once, when two polls agree on it, because not all writers are atomic."""
        if self.recovery_directory or self._show.is_missing:
            return False
        paths, expected = [self._find_tree_path()], [self.tree.synced_signature]
        if (examples := self.examples) is not None:
            paths.append(examples.database.path)
            expected.append(examples.database.verified_signature)
        signatures = tuple(read_signature(path) if path else None for path in paths)
        is_stable, self._polled_signatures = signatures == self._polled_signatures, signatures
        self._stable_poll_count = self._stable_poll_count + 1 if is_stable else 0
        pairs = zip(signatures, expected, strict=True)
        has_changed = any(actual not in (None, known) for actual, known in pairs)
        return has_changed and self._stable_poll_count == 1

    def reload_changed_files(self) -> bool:
        """Return whether another model was loaded."""
        path = self._find_tree_path()
        if path is None or read_signature(path) in (None, self.tree.synced_signature):
            self.repair_examples()
            return False
        self.tree.load_file(path)
        self.open_examples()
        return True

    def open_examples(self) -> None:
        """Open the .takes file. If the served model does not belong to it, rename it instead."""
        self.repair_examples()
        self.tree_record = IMPORTED_TREE
        if self.examples is None:
            if (path := self._show.find_files(TAKES_SUFFIX).get(self._name)) is None:
                return
            self.examples = read_store(path, self.trained_model)
            try:
                save_migrated_store(self.examples, path)
            except InputError as error:  # a read-only show is still served
                self._print_warning(f"{error} It will be upgraded when the model is taught.")
            self.switch_generation()
        if (model := self.trained_model) is None:
            return
        if record := self.examples.find_tree(compute_digest(model.examples)):
            self.tree_record = record
            return
        if (path := self.examples.database.path) is not None:
            if not path.exists():
                self.examples.database.write_file(path)
            self._print_warning(
                f"{self.tree.path or self._name} has other examples or class numbers than those "
                f"taught in this show. The taught examples were moved to {move_to_backup(path)}."
            )
        self.close()

    def get_writable_examples(self) -> ExampleStore:
        if self.examples is None:
            self.open_examples()
        directory = self._prepare_directory()
        if self.examples is None:
            path = directory / f"{self._name}{TAKES_SUFFIX}"
            if path.exists():  # a case-insensitive match, on macOS and Windows
                raise InputError(
                    f"{path}: the file name differs from the model name in letter case. Rename it."
                )
            if self.tree.path is None or self.tree.path.parent != directory:
                self.save_model()
            examples = create_store(self.trained_model)
            tree_path = directory / f"{self._name}{MODEL_SUFFIX}"  # which has the same examples
            examples.database.write_file(path, mode_source=tree_path)
            self.examples, self.tree_record = examples, IMPORTED_TREE
        if self.examples.database.has_file_changed:
            self.repair_examples()
        return self.examples

    def repair_examples(self) -> None:
        """Restore the .takes file from memory, if another program has replaced it."""
        if self.examples is None or self.are_files_missing:
            return
        if backup_path := self.examples.database.repair_file():
            self._print_warning(
                f"{self.examples.database.path} differed from what this server has acknowledged, "
                f"so it was written again. The other version is in {backup_path}."
            )

    def save_model(self) -> None:
        """Write the model to the show. A file served from another directory is not modified."""
        if (model := self.trained_model) is None:
            return
        path = self.get_tree_path()
        if self.examples is None:
            self.tree.save_model(model, path)
            return
        examples, digest = self.get_writable_examples(), compute_digest(model.examples)
        if examples.find_tree(digest) != self.tree_record:
            try:
                with examples.database.open_transaction():
                    examples.register_tree(digest, self.tree_record)
            except InputError as error:
                raise InputError(f"{path}: not saved, because of this error: {error}") from None
        self.tree.save_model(model, path)
        examples.unregister_imported_trees(retained_digest=digest)

    def get_tree_path(self, extra_suffix: str = "") -> Path:
        """Return the path of the model in the show, which is created if necessary."""
        return self._prepare_directory() / f"{self._name}{MODEL_SUFFIX}{extra_suffix}"

    def switch_generation(self) -> None:
        """After `delete`, or its undo, exchange the .ptree file for that of the new generation.

        Each rename is followed by a commit, so that the exchange can resume after a crash.
        """
        if (examples := self.examples) is None:
            return
        database, generation = examples.database, examples.generation
        if (previous_generation := database.read_fact("tree_generation")) == generation:
            return
        self.tree.unload_model()
        path, store_id = self.get_tree_path(), database.read_fact("store_id")

        def commit_rename(source: Path, target: Path, tree_generation: int | None) -> None:
            if source.exists():
                source.replace(target)
                sync_directory(path.parent)
            with database.open_transaction():
                database.write_fact("tree_generation", tree_generation)

        if previous_generation is not None:
            deleted_path = self.get_tree_path(f".{store_id}-{previous_generation}.deleted")
            commit_rename(path, deleted_path, None)
        commit_rename(self.get_tree_path(f".{store_id}-{generation}.deleted"), path, generation)
        if source := path if path.exists() else self.external_path if generation == 0 else None:
            self.tree.load_file(source)
            self.open_examples()

    def write_recovery_copy(self, cause: str) -> None:
        """Write both files to the recovery directory, which is used from now on."""
        directory = self._show.prepare_recovery_directory()
        if self.examples is not None:
            self.examples.database.write_file(directory / f"{self._name}{TAKES_SUFFIX}")
        self.recovery_directory = directory
        self._print_warning(f"{cause}, so {self._name!r} is now saved in {directory}")
        self.save_model()

    def describe_missing_files(self) -> str:
        path = self.examples.database.path if self.examples else None
        return f"{self._show.path if self._show.is_missing else path} was moved or deleted"

    def close(self) -> None:
        examples, self.examples = self.examples, None
        if examples is not None:
            examples.database.close()

    def _prepare_directory(self) -> Path:
        if self.are_files_missing:
            self.write_recovery_copy(self.describe_missing_files())
        return self.recovery_directory or self._show.prepare_for_writing()

    def _find_tree_path(self) -> Path | None:
        show_path = self._show.path and self._show.path / f"{self._name}{MODEL_SUFFIX}"
        return show_path if show_path and show_path.exists() else self.tree.path
