"""Writing of examples in formats that other tools and `read_examples` read."""

import csv
import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError, prefix_errors
from planetree_rt.common.files import PathLike, write_atomically
from planetree_rt.common.labels import format_label
from planetree_rt.core.examples import UNLABELLED, Examples
from planetree_rt.formats.delimited.cells import (
    MAX_EXACT_INTEGER,
    format_exact_cell,
)
from planetree_rt.formats.delimited.metadata import CELL_PREFIX, METADATA_KEY, NO_METADATA, Metadata
from planetree_rt.formats.delimited.printing import format_number_rows
from planetree_trainer.readers.column_names import LITERAL_SUFFIX, TAKE_NAME, implies_role
from planetree_trainer.readers.rows import parse_labels

_TIME_NAME = "elapsed (s)"


def list_output_paths(path: PathLike, examples: Examples | None = None) -> list[Path]:
    """Return the paths that `write_examples` may write. FluCoMa's outputs need a second file."""
    path = Path(path)
    if path.suffix.lower() not in (".csv", ".tsv", ".json", ".npz"):
        raise InputError(
            f"{path}: examples are written as .csv, .tsv, .npz or FluCoMa .json. "
            "Use one of those extensions."
        )
    if path.suffix.lower() != ".json":
        return [path]
    if examples is not None and examples.recipe["kind"] == "gesture":
        raise InputError(f"{path}: a FluCoMa data set cannot store gestures. Use .csv or .npz.")
    noun = "labels" if examples is None or examples.targets is None else "targets"
    return [path, path.with_stem(f"{path.stem}-{noun}")]


def write_examples(examples: Examples, path: PathLike) -> list[Path]:
    """Write `examples` in the format of the extension of `path`, and return the paths written."""
    paths = list_output_paths(path, examples)
    has_labels = bool((examples.classes != UNLABELLED).any())
    has_outputs = has_labels or examples.targets is not None
    suffix = paths[0].suffix.lower()
    with write_atomically(paths[0]) as temporary_path:
        if suffix == ".npz":
            with temporary_path.open("wb") as file:
                np.savez(file, **_build_npz_arrays(examples, has_labels))
        elif suffix == ".json":
            metadata = Metadata(inputs=_build_metadata(examples).inputs)
            _write_text(temporary_path, _format_data_set(examples, examples.points, metadata))
            if has_outputs:  # nested, so that a failure leaves both existing files unchanged
                with write_atomically(paths[1]) as temporary_output_path:
                    _write_text(temporary_output_path, _format_output_set(examples))
        else:
            separator = "," if suffix == ".csv" else "\t"
            with prefix_errors(paths[0]):
                _write_text(temporary_path, _format_table(examples, has_labels, separator))
    return paths if has_outputs else paths[:1]


def _build_metadata(examples: Examples) -> Metadata:
    """Return what reading would not infer from the rows. That is nothing for sorted classes."""
    texts = tuple(map(format_label, examples.labels))
    counts = examples.counts
    has_default_numbers = counts.all() and texts == tuple(map(str, sorted(parse_labels(texts))))
    return Metadata(
        () if has_default_numbers or not counts.any() else texts,
        examples.target_names or (),
        examples.recipe["kind"] == "gesture",
        tuple(examples.recipe.get("inputs", ())),
    )


def _write_text(path: Path, chunks: Iterator[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(chunks)


def _format_labels(examples: Examples) -> list[str]:
    """Return the text of each class. The last entry, at index UNLABELLED, is empty."""
    return [*map(format_label, examples.labels), ""]


def _format_table(examples: Examples, has_labels: bool, separator: str) -> Iterator[str]:
    names = examples.columns or [f"x{number}" for number in range(1, examples.dimensions + 1)]
    target_names = examples.target_names or ()
    header = [
        name + LITERAL_SUFFIX if name in target_names or implies_role(name, has_labels) else name
        for name in names
    ]
    columns: list[Iterator[str]] = [_format_numbers(examples.points, separator)]
    metadata = _build_metadata(examples)
    if metadata.gestures and examples.times is not None:
        header.insert(0, _TIME_NAME)
        columns.insert(0, _format_numbers(examples.times[:, None], separator))
    if examples.targets is not None:
        header += target_names
        columns.append(_format_numbers(examples.targets, separator))
    if examples.takes is not None:
        header.insert(0, TAKE_NAME)
        columns.insert(0, map(str, examples.takes.tolist()))
    if has_labels:
        header.append("label")
        label_cells = list(map(format_exact_cell, _format_labels(examples)))
        columns.append(map(label_cells.__getitem__, examples.classes.tolist()))
    if metadata != NO_METADATA:  # a cell with no column below it, so that the rows stay plain
        header.append(CELL_PREFIX + metadata.format_json())
        if len(header[-1]) > csv.field_size_limit():
            raise InputError("the class or target names are too long for a table. Use .npz.")
    header_line = separator.join(map(format_exact_cell, header))
    if not (header_line + "".join(_format_labels(examples))).isascii():
        yield "\N{BYTE ORDER MARK}"  # without it, Excel does not decode the file as UTF-8
    yield header_line + "\n"
    for row in zip(*columns, strict=True):
        yield separator.join(row) + "\n"


def _format_numbers(values: NDArray[np.float32], separator: str) -> Iterator[str]:
    return chain.from_iterable(format_number_rows(values, separator))


def _build_npz_arrays(examples: Examples, has_labels: bool) -> dict[str, Any]:
    arrays: dict[str, NDArray[Any]] = {"X": examples.points}
    if examples.takes is not None:
        arrays["takes"] = examples.takes
    if has_labels:
        are_integers = UNLABELLED not in examples.classes and all(
            type(label) is int and abs(label) < MAX_EXACT_INTEGER for label in examples.labels
        )
        labels = np.array(examples.labels if are_integers else _format_labels(examples))
        arrays["y"] = labels[examples.classes]
    if examples.targets is not None:
        arrays["y"] = examples.targets
    if (metadata := _build_metadata(examples)) != NO_METADATA:
        arrays[METADATA_KEY] = np.array(metadata.format_json())
    if metadata.gestures and examples.times is not None:
        arrays["times"] = examples.times
    if examples.columns:
        arrays["columns"] = np.array(examples.columns)
    return arrays


def _format_data_set(
    examples: Examples, values: NDArray[np.float32], metadata: Metadata
) -> Iterator[str]:
    rows = (row.replace("NaN", "null") for row in _format_numbers(values, ", "))
    entries = zip(_format_ids(examples), rows, strict=True)
    return _format_flucoma_set(values.shape[1], entries, metadata)


def _format_output_set(examples: Examples) -> Iterator[str]:
    """Return the chunks of a data set of the targets, or of a label set."""
    metadata = _build_metadata(examples)._replace(inputs=())
    if examples.targets is not None:
        return _format_data_set(examples, examples.targets, metadata)
    texts = [json.dumps(format_label(label), ensure_ascii=False) for label in examples.labels]
    pairs = zip(_format_ids(examples), examples.classes.tolist(), strict=True)
    entries = ((row_id, texts[index]) for row_id, index in pairs if index != UNLABELLED)
    return _format_flucoma_set(1, entries, metadata)


def _format_ids(examples: Examples) -> list[str]:
    """Return each row's id as a JSON string: the original ids if all are unique, else indices."""
    names = [] if examples.names is None else examples.names.tolist()
    if all(name.startswith("id ") for name in names) and len(set(names)) == len(examples):
        return [json.dumps(name.removeprefix("id ")) for name in names]
    return [f'"{row}"' for row in range(len(examples))]


def _format_flucoma_set(
    column_count: int, entries: Iterator[tuple[str, str]], metadata: Metadata
) -> Iterator[str]:
    """Yield the JSON of a set. Each of `entries` is an id and its values, already formatted."""
    extra_key = "" if metadata == NO_METADATA else f'"{METADATA_KEY}": {metadata.format_json()}, '
    yield f'{{"cols": {column_count}, {extra_key}"data": {{'
    for index, (row_id, values) in enumerate(entries):
        yield f"{',' if index else ''}\n{row_id}: [{values}]"
    yield "\n}}\n"
