"""Joins shows, model by model. Nothing is written until every model has been merged and trained."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from planetree_rt.cli.printing import print_line, print_warning
from planetree_rt.common.errors import InputError
from planetree_rt.common.files import write_atomically
from planetree_rt.common.progress import ignore_progress
from planetree_rt.common.text import format_count
from planetree_rt.core.models.base import Model
from planetree_rt.formats.archive import MODEL_SUFFIX
from planetree_rt.server.config import SettingChange, Settings, read_settings
from planetree_rt.server.services.trainer_worker import (
    retrain_model,
    score_model,
)
from planetree_rt.server.services.training_request import TrainingRequest, get_option_overrides
from planetree_rt.server.storage.example_reading import read_training_examples
from planetree_rt.server.storage.example_rows import compute_digest
from planetree_rt.server.storage.example_store import IncompatibleExamplesError, TreeRecord
from planetree_rt.server.storage.merging import merge_stores
from planetree_rt.server.storage.show_directory import (
    PREVIOUS_SUFFIX,
    SETTINGS_FILE_NAME,
    TAKES_SUFFIX,
    ShowDirectory,
    find_backup_path,
)
from planetree_rt.server.storage.show_reading import (
    StoredModel,
    list_model_names,
    read_stored_model,
)
from planetree_rt.server.storage.tree_file import get_stored_revision


class _MergedModel(NamedTuple):
    base: StoredModel  # from the first show that has the model; its store has all the takes
    retrained_model: Model | None


def merge_shows(directories: Sequence[Path], output_directory: Path) -> None:
    """Earlier `directories` have priority, after the output directory if it is one of them."""
    directories_by_name = _group_by_model(
        directories := _order_shows(directories, output_directory)
    )
    is_in_place = directories[0].resolve() == output_directory.resolve()
    settings, setting_changes = _merge_settings(directories)
    with ExitStack() as stack:
        show = (
            stack.enter_context(closing(ShowDirectory(output_directory))) if is_in_place else None
        )
        merged_models = {}
        for name, sources in directories_by_name.items():
            parts = {
                source: stack.enter_context(closing(read_stored_model(source, name)))
                for source in sources
            }
            if not all(part.is_deleted for part in parts.values()):
                merged_models[name] = _merge_model(name, parts, settings)
        show = show or stack.enter_context(closing(ShowDirectory(output_directory)))
        for name, merged in merged_models.items():
            _write_model(merged, output_directory, name, is_in_place)
            store = merged.base.store
            take_count = format_count(len(store.list_takes()), "take")
            print_line(f"{name}: {take_count}, {format_count(store.example_count, 'example')}")
        if not is_in_place and (directories[0] / SETTINGS_FILE_NAME).exists():
            _copy_file(directories[0] / SETTINGS_FILE_NAME, output_directory / SETTINGS_FILE_NAME)
        show.save_settings(setting_changes)
    print_line(f"Wrote {format_count(len(merged_models), 'model')} to {output_directory}.")


def _order_shows(directories: Sequence[Path], output_directory: Path) -> list[Path]:
    """Return the distinct shows, starting with the output if it is one of them."""
    shows = {directory.resolve(): directory for directory in directories}
    if output_show := shows.pop(output_directory.resolve(), None):
        return [output_show, *shows.values()]
    if output_directory.exists() and (
        output_directory.is_file() or any(output_directory.iterdir())
    ):
        raise InputError(
            f"{output_directory}: already exists. Choose a new directory or, to add to that show, "
            "also give it as an input."
        )
    return list(shows.values())


def _group_by_model(directories: list[Path]) -> dict[str, list[Path]]:
    groups, spellings = dict[str, list[Path]](), dict[str, str]()
    for directory in directories:
        for name in list_model_names(directory):
            if (other_name := spellings.setdefault(name.casefold(), name)) != name:
                raise InputError(
                    f"{directory}: the models {name!r} and {other_name!r} would share a file on "
                    "macOS and Windows. Rename the files of one."
                )
            groups.setdefault(name, []).append(directory)
    return groups


def _merge_settings(directories: list[Path]) -> tuple[Settings, list[SettingChange]]:
    """Return the first show's settings, with the model settings that only the others have."""
    settings, *others = (read_settings(path / SETTINGS_FILE_NAME) for path in directories)
    changes = {}
    for other in reversed(others):
        for name, values in other.models.items():
            for key in values.keys() - settings.models.get(name, {}).keys():
                changes[name, key] = SettingChange(name, key, values[key])
    return settings.apply_changes(changes.values()), list(changes.values())


def _merge_model(name: str, parts: dict[Path, StoredModel], settings: Settings) -> _MergedModel:
    for part in parts.values():
        if part.ignored_path is not None:
            print_warning(
                f"{part.ignored_path}: not merged, because {part.model_path} replaces it."
            )
    (_, base), *others = parts.items()
    added_count = 0
    for directory, part in others:
        try:
            description, messages = f"merge {directory.resolve().name}", list[str]()
            added_count += merge_stores(base.store, part.store, description, messages.append)
        except InputError as error:
            cause = error.cause if isinstance(error, IncompatibleExamplesError) else error
            raise InputError(
                f"{directory}: cannot merge {name!r}: {cause} Nothing was written. To keep both "
                "models, rename the files of one."
            ) from None
        for message in messages:
            print_warning(f"{directory}: {name}: {message}")
    if not added_count or not any(part.model for part in parts.values()):
        return _MergedModel(base, None)
    try:
        return _MergedModel(base, _train_model(name, base, settings))
    except InputError as error:
        print_warning(f"{name}: its takes are merged, but training failed: {error}")
        return _MergedModel(base, None)


def _train_model(name: str, base: StoredModel, settings: Settings) -> Model:
    examples, previous_model = read_training_examples(base.store, base.model)
    overrides = get_option_overrides(settings.get_model_settings(name))
    notes = {
        "taught_live": True,
        "revision": get_stored_revision(base.model) + 1 if base.model else 1,
    }
    request = TrainingRequest(examples, previous_model, overrides, notes)
    model, _ = retrain_model(ignore_progress, request)
    record = TreeRecord(base.store.history.get_position(), model.examples.ids is not None)
    with base.store.database.open_transaction():
        base.store.register_tree(compute_digest(model.examples), record)
    return model.replace_fields(report=score_model(ignore_progress, model, overrides))


def _write_model(merged: _MergedModel, directory: Path, name: str, is_in_place: bool) -> None:
    """The .takes file is first, because it accepts both the previous tree and the new one."""
    base, takes_path = merged.base, directory / f"{name}{TAKES_SUFFIX}"
    needs_backup = is_in_place and base.ignored_path is not None and takes_path.exists()
    backup_path = find_backup_path(takes_path) if needs_backup else None
    mode_source = None if takes_path.exists() else base.model_path
    base.store.database.write_file(takes_path, backup_path, mode_source)
    if base.model_path is not None:
        suffix = PREVIOUS_SUFFIX if merged.retrained_model else ""
        _copy_file(base.model_path, directory / f"{name}{MODEL_SUFFIX}{suffix}")
    if merged.retrained_model is not None:
        merged.retrained_model.save(directory / f"{name}{MODEL_SUFFIX}")


def _copy_file(source: Path, target: Path) -> None:
    with write_atomically(target, mode_source=source) as temporary_path:
        shutil.copyfile(source, temporary_path)
