"""Sets of tables that are labelled by their file or directory names."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from planetree_rt.common.errors import InputError
from planetree_rt.common.progress import ignore_message
from planetree_rt.formats.delimited.table import Sample
from planetree_trainer.file_labels import (
    compose_name,
    find_files,
    get_directory_label,
    strip_take_number,
)
from planetree_trainer.readers import column_contents as contents
from planetree_trainer.readers.column_names import is_label_name
from planetree_trainer.readers.column_roles import assign_explicit_roles
from planetree_trainer.readers.rows import ReadOptions
from planetree_trainer.readers.tables import TABLE_SUFFIXES, open_table

_SENSOR_LOGGER_METADATA = "Metadata.csv"


def list_tables(directory: Path) -> list[Path]:
    """Return the tables at any depth in `directory`. A .txt of mostly words is a note."""

    def is_table(path: Path) -> bool:
        suffix = path.suffix.lower()
        if suffix != ".txt":
            return bool(suffix) and suffix in TABLE_SUFFIXES
        layout = open_table(path).layout
        return 2 * len(layout.text_columns) <= layout.column_count > 1

    paths = list(find_files(directory, is_table))
    if metadata_paths := [path for path in paths if path.name == _SENSOR_LOGGER_METADATA]:
        raise InputError(
            f"{metadata_paths[0].parent}: a Sensor Logger export, which has one table per sensor. "
            f"Give the tables of one sensor, such as {directory}/*/Accelerometer.csv."
        )
    return paths


def find_file_labels(
    tables_by_argument: dict[Path, list[Path]], options: ReadOptions
) -> dict[Path, str]:
    """Return each table's label from its path, or nothing if the tables have label columns.

    `tables_by_argument` maps each given file to itself, and each directory to its tables.
    """
    paths = [path for tables in tables_by_argument.values() for path in tables]
    has_directory = any(argument.is_dir() for argument in tables_by_argument)
    if not options.labelled or options.targets or options.label is not None:
        return {}
    if not (has_directory or len(paths) > 1) or _has_label_column(paths, has_directory, options):
        return {}
    label_by_path, loose_paths = {}, []
    for argument, tables in tables_by_argument.items():
        is_class_directory = len(tables_by_argument) > 1 and argument.is_dir()
        for path in tables:
            if len(parts := path.relative_to(argument).parts) > 1:
                label_by_path[path] = compose_name(parts[0])
            elif is_class_directory:
                label_by_path[path] = get_directory_label(argument)
            else:
                loose_paths.append(path)
    return label_by_path | _label_loose_files(loose_paths)


def _label_loose_files(paths: list[Path]) -> dict[Path, str]:
    """Label `flat1.csv` and `flat2.csv` alike, unless only numbers distinguish the files."""
    if len({path.resolve().parent for path in paths}) > 1:  # as from `data/*/*.csv`
        return {path: get_directory_label(path.parent) for path in paths}
    stems = [compose_name(path.stem) for path in paths]
    stripped = list(map(strip_take_number, stems))
    return dict(zip(paths, stripped if len(set(stripped)) > 1 else stems, strict=True))


def _has_label_column(paths: list[Path], has_directory: bool, options: ReadOptions) -> bool:
    quiet_options = replace(options, say=ignore_message)
    blocks, label_texts = [], set[str]()
    for path in paths:
        table = open_table(path)
        sample = table.read_sample()
        roles = assign_explicit_roles(path, table.layout, sample, quiet_options)
        if roles.label in sample.texts_by_column:
            # The same text throughout, such as a device's name, does not distinguish classes.
            label_texts.update(sample.texts_by_column[roles.label])
        elif roles.label is not None or roles.targets:
            return True
        if len(label_texts) > 1 or any(map(is_label_name, table.layout.names)):
            return True
        step = len(paths) * len(sample.values) // Sample.MAX_ROWS + 1
        blocks.append(sample.values[::step, roles.features])
    if len({block.shape[1] for block in blocks}) > 1 or blocks[0].shape[1] < 2:
        return False
    pooled = Sample(np.concatenate(blocks), {})
    *others, last = range(pooled.values.shape[1])
    is_mixed = [len(np.unique(block[:, last])) > 1 for block in blocks]
    if contents.describe_non_label(pooled, last, others):
        # Labels that vary within files, in another column, need `label`; reading reports that.
        alternative = contents.find_label_alternative(pooled, others)
        return alternative is not None and all(np.ptp(block[:, alternative]) for block in blocks)
    if not any(is_mixed) and len(np.unique(pooled.values[:, last])) > 1:
        return contents.has_class_numbers(pooled.values[:, last]) or not has_directory
    if has_directory or options.gestures:
        return all(is_mixed) and contents.is_predictable(pooled, last, others)
    return True
