"""Selection of the reader for each path, and pairing of feature files with label files."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.common.files import PathLike, require_file
from planetree_rt.common.progress import MessageCallback
from planetree_rt.common.text import format_name_list
from planetree_rt.core.examples import UNLABELLED
from planetree_rt.core.features.suffixes import is_audio_file
from planetree_rt.formats.archive import MODEL_SUFFIX
from planetree_rt.formats.array_files import read_npy
from planetree_rt.formats.wekinator_project import find_wekinator_project
from planetree_trainer.readers.arrays import convert_array, read_npz
from planetree_trainer.readers.class_tables import find_file_labels, list_tables
from planetree_trainer.readers.flucoma import DataSet, LabelSet, read_flucoma
from planetree_trainer.readers.flucoma_pairs import pair_sets
from planetree_trainer.readers.rows import UNLABELLED_REMEDY, ReadOptions, Rows
from planetree_trainer.readers.selectors import exclude_features, select_targets
from planetree_trainer.readers.tables import TABLE_SUFFIXES, read_table
from planetree_trainer.readers.wekinator import read_project_rows
lazy from planetree_rt.core.models.base import Model

type _Content = Rows | DataSet | LabelSet | NDArray[Any]

_VECTOR_SUFFIXES = (".csv", ".tsv", ".arff", ".json", ".npy", ".npz", MODEL_SUFFIX)
_SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
_AUDIO_REMEDY = (
    "Use `planetree train` or, in Python, planetree_trainer.sounds.material.read_sounds."
)


def is_vector_source(path: Path) -> bool:
    """Return whether `path` is certainly feature data. A .txt may be a recording's label file."""
    if find_wekinator_project(path):
        return True
    return not path.is_dir() and path.suffix.lower() in _VECTOR_SUFFIXES


def read_rows(paths: Iterable[PathLike], options: ReadOptions) -> Iterator[Rows]:
    """Yield the rows of each source, in the given order."""
    arguments = list(map(Path, paths))
    tables_by_argument = {path: tables for path in arguments if (tables := _find_tables(path))}
    label_by_path = find_file_labels(tables_by_argument, options)
    sources: list[tuple[Path, _Content]] = []
    table_options = replace(options, say=_omit_repeats(options.say), log=_omit_repeats(options.log))
    for argument in arguments:
        if argument not in tables_by_argument:
            sources.append((argument, _read_source(argument, options)))
        for path in tables_by_argument.get(argument, ()):
            sources.append((path, read_table(path, table_options, label_by_path.get(path))))
    sets = [content for _, content in sources if isinstance(content, DataSet | LabelSet)]
    paired_rows = pair_sets(sets, options)
    while sources:
        path, content = sources.pop(0)
        if isinstance(content, Rows):
            yield content
        elif isinstance(content, np.ndarray):
            has_output_file = bool(sources) and _is_output_array(sources[0], content, options)
            outputs: Any = sources.pop(0)[1] if has_output_file else None
            yield convert_array(path, content, outputs, options)
        elif rows := next(paired_rows):
            yield exclude_features(rows, options)


def _omit_repeats(callback: MessageCallback) -> MessageCallback:
    """Return a callback that omits a message if only its leading path is new."""
    seen_texts = set()

    def forward_message(message: str) -> None:
        if (text := message.partition(": ")[2]) not in seen_texts:
            seen_texts.add(text)
            callback(message)

    return forward_message


def _find_tables(path: Path) -> list[Path]:
    """Return `path` if it is a table, or the tables in it if it is a directory."""
    if find_wekinator_project(path):
        return []
    if path.is_dir():
        return [] if any(map(is_audio_file, path.rglob("*"))) else list_tables(path)
    return [require_file(path)] if path.suffix.lower() in TABLE_SUFFIXES else []


def _is_output_array(
    source: tuple[Path, _Content], points: NDArray[Any], options: ReadOptions
) -> bool:
    """Return whether `source` has the labels or targets of `points`, as in `X.npy y.npy`."""
    path, content = source
    is_outputs = isinstance(content, np.ndarray) and (
        content.ndim == 1 or str(path) in options.targets
    )
    return is_outputs and points.ndim == 2


def _read_source(path: Path, options: ReadOptions) -> _Content:
    suffix = path.suffix.lower()
    if project_directory := find_wekinator_project(path):
        return read_project_rows(project_directory, options)
    if path.is_dir():
        raise InputError(f"{path}: {_describe_unsupported_directory(path)}")
    require_file(path)
    if is_audio_file(path):
        raise InputError(f"{path}: an audio file, not rows of numbers. {_AUDIO_REMEDY}")
    if suffix == ".npz":
        return read_npz(path, options)
    if suffix == ".npy":
        return read_npy(path)
    if suffix not in (".json", MODEL_SUFFIX):
        raise InputError(f"{path}: {_describe_unsupported_suffix(suffix)}")
    if options.label is not None and options.labelled:
        options.say(f"{path}: has one set of labels, so label={options.label!r} is ignored.")
    content = read_flucoma(path, options) if suffix == ".json" else _read_model_rows(path, options)
    return exclude_features(content, options) if isinstance(content, Rows) else content


def _describe_unsupported_directory(directory: Path) -> str:
    if any(map(is_audio_file, directory.rglob("*"))):
        return f"this directory contains audio files, not rows of numbers. {_AUDIO_REMEDY}"
    cause = "this directory is not a Wekinator project and contains no audio files or tables."
    if names := [path.name for path in sorted(directory.iterdir()) if is_vector_source(path)]:
        return f"{cause} Give the files to read, among {format_name_list(names)}."
    return f"{cause} Give the files to read."


def _describe_unsupported_suffix(suffix: str) -> str:
    if suffix in _SPREADSHEET_SUFFIXES:
        return 'spreadsheet formats are not supported. Save it as "CSV UTF-8".'
    return (
        "not a supported format for examples. Give .csv, .tsv, .txt, .arff, .npy, .npz, "
        "FluCoMa or SP-Tools .json, .ptree, a Wekinator project, or audio files."
    )


def _read_model_rows(path: Path, options: ReadOptions) -> Rows:
    """Return the training examples that are stored in a .ptree file."""
    examples = Model.load(path).examples
    rows = Rows(
        path,
        examples.points,
        np.arange(1, len(examples) + 1) if examples.names is None else examples.names,
        "example" if examples.names is None else "",
        takes=examples.takes,
        windows=examples.windows,
        columns=examples.columns,
        recipe=examples.recipe,
        times=examples.times,
        audio=examples.audio,
    )
    if not options.labelled:
        return rows
    if examples.targets is not None:
        return select_targets(rows, examples.targets, examples.target_names, options.targets)
    if (examples.classes == UNLABELLED).any():
        raise ParameterError(
            f"{path}: some of its examples have no label, so {UNLABELLED_REMEDY}.", "clusters"
        )
    return replace(rows, labels=examples.labels, classes=examples.classes)
