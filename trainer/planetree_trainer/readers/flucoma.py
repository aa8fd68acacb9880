"""FluCoMa JSON (data sets, label sets, kNN models), and SP-Tools classifiers that embed it."""

import math
from array import array
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.arrays import as_float32
from planetree_rt.common.errors import InputError, prefix_errors
from planetree_rt.common.labels import format_label
from planetree_rt.common.text import format_name_list
from planetree_rt.formats.array_files import read_json
from planetree_rt.formats.delimited.metadata import METADATA_KEY, NO_METADATA, Metadata
from planetree_trainer.readers.precision import warn_about_merged_values
from planetree_trainer.readers.rows import MAX_ID_LENGTH, ReadOptions, Rows


@dataclass(frozen=True, eq=False)
class DataSet:
    ids: list[str]  # not truncated, unlike `rows.keys`
    rows: Rows
    metadata: Metadata = NO_METADATA


@dataclass(frozen=True, eq=False)
class LabelSet:
    path: Path
    label_by_id: dict[str, str]
    metadata: Metadata = NO_METADATA


def read_flucoma(path: Path, options: ReadOptions) -> Rows | DataSet | LabelSet:
    """Return rows if the file has both features and labels; otherwise the one set that it has."""
    document = read_json(path)
    keys = set(document) if isinstance(document, dict) else set()
    if {"dataset", "labelset"} <= keys:
        data_set = _parse_data_set(path, document["dataset"], "SP-Tools", options)
        rows = join_labels(data_set, _parse_label_set(path, document["labelset"]), options)
        return _reorder_classes(rows, _get_nested(document, "meta", "info", "class_names"))
    if {"labels", "tree"} <= keys:
        if not _get_nested(document, "tree", "data"):
            raise InputError(
                f"{path}: an empty FluCoMa model, saved before it was fitted. Fit it to examples "
                "and save it again."
            )
        data_set = _parse_data_set(path, document["tree"], "FluCoMa", options)
        return join_labels(data_set, _parse_label_set(path, document["labels"]), options)
    if "cols" in keys and ("data" in keys or keys <= {"cols", "rows", "ids", "tree"}):
        with prefix_errors(path):
            metadata = Metadata.from_dict(document.get(METADATA_KEY, {}))
        if _is_label_set(document):
            return replace(_parse_label_set(path, document), metadata=metadata)
        data_set = _parse_data_set(path, document, "FluCoMa", options)
        rows = data_set.rows.connect_inputs(metadata.inputs)
        return replace(data_set, rows=rows, metadata=metadata)
    raise InputError(f"{path}: {_describe_unsupported_document(document)}")


def join_labels(data_set: DataSet, label_set: LabelSet, options: ReadOptions) -> Rows:
    """Return the rows of `data_set` with their labels, matched by id and never by position."""
    if not options.labelled:
        return data_set.rows
    label_by_id = label_set.label_by_id
    rows, ids = match_ids(data_set, label_by_id, label_set.path, "label", options)
    code_by_label: dict[str, int] = {}
    codes = [code_by_label.setdefault(label_by_id[row_id], len(code_by_label)) for row_id in ids]
    rows = rows.assign_labels(list(code_by_label), np.array(codes, np.int64))
    return rows.reorder_classes(label_set.metadata.classes)


def match_ids(
    data_set: DataSet, other_ids: Collection[str], other_path: Path, noun: str, options: ReadOptions
) -> tuple[Rows, list[str]]:
    """Return the rows and ids of `data_set` that have a `noun` (label or output) in another set."""
    rows, data_ids = data_set.rows, set(data_set.ids)
    unmatched_ids = [row_id for row_id in data_set.ids if row_id not in other_ids]
    if unknown_ids := [row_id for row_id in other_ids if row_id not in data_ids]:
        detail = f", and {format_name_list(unmatched_ids)} have no {noun}" if unmatched_ids else ""
        raise InputError(
            f"{other_path}: the ids {format_name_list(unknown_ids)} are not in the data set "
            f"({rows.path}){detail}. Check that the {noun} set belongs to this data set."
        )
    if unmatched_ids:
        options.say(
            f"{rows.path}: ignored the ids {format_name_list(unmatched_ids)}, which have no {noun}."
        )
        rows = rows.select_rows(np.array([row_id in other_ids for row_id in data_set.ids]))
    return rows, [row_id for row_id in data_set.ids if row_id in other_ids]


def _get_nested(document: Any, *keys: str) -> Any:
    """Return the value at the key path `keys`, or None if it is absent."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _unwrap_label(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _is_label_set(document: dict[str, Any]) -> bool:
    data = document.get("data")
    first_value = next(iter(data.values()), None) if isinstance(data, dict) else None
    return isinstance(_unwrap_label(first_value), str)


def _parse_data_set(path: Path, document: Any, source: str, options: ReadOptions) -> DataSet:
    data, ids, column_count = (_get_nested(document, key) for key in ("data", "ids", "cols"))
    if not data:
        raise InputError(f"{path}: the {source} set is empty. Add examples and save it again.")
    if isinstance(data, dict):
        ids, data = list(data), list(data.values())
    elif isinstance(data, list) and isinstance(ids, list) and len(ids) == len(data):
        ids = list(map(str, ids))
    else:
        raise InputError(f"{path}: `data` does not have an id for each row. Save it again.")
    if len(set(ids)) < len(ids):
        raise InputError(f"{path}: two rows have the same id. Save it again.")
    if type(column_count) not in (int, float) or not column_count >= 1:
        raise InputError(
            f"{path}: `cols` is {column_count!r:.40}; expected the number of columns. Correct it."
        )
    for row_id, row in zip(ids, data, strict=True):
        if not isinstance(row, list) or len(row) != column_count:
            raise InputError(
                f"{path}: id {row_id!r:.60} is not a list of {column_count} numbers, the value of "
                "`cols`. Correct or remove it."
            )
    keys = np.array([row_id[:MAX_ID_LENGTH] for row_id in ids], str)
    recipe = {"kind": "vectors", "source": source}
    points = _parse_points(path, ids, data)
    rows = Rows(path, as_float32(points), keys, "id", recipe=recipe)
    warn_about_merged_values(path, points, rows.describe_feature, options)
    return DataSet(ids, rows)


def _parse_points(path: Path, ids: list[str], data: list[list[Any]]) -> NDArray[np.float64]:
    values = array("d")
    for row_id, row in zip(ids, data, strict=True):
        try:
            values.fromlist(row)
        except TypeError, OverflowError:
            values.extend(
                _parse_value(path, row_id, column_number, value)
                for column_number, value in enumerate(row, 1)
            )
    return np.frombuffer(values).reshape(len(ids), -1)


def _parse_value(path: Path, row_id: str, column_number: int, value: Any) -> float:
    try:
        return math.nan if value is None else value + 0.0  # FluCoMa writes NaN as null
    except TypeError, OverflowError:
        raise InputError(
            f"{path}: id {row_id!r:.60}, column {column_number}: {value!r:.40} is not a number in "
            "the range of a float. Correct or remove it."
        ) from None


def _parse_label_set(path: Path, document: Any) -> LabelSet:
    data = _get_nested(document, "data")
    if not isinstance(data, dict) or not data:
        raise InputError(f"{path}: the label set is empty. Label the examples and save it again.")
    label_by_id = {}
    for row_id, value in data.items():
        if not isinstance(label := _unwrap_label(value), str | int | float):
            raise InputError(
                f"{path}: id {row_id!r:.60} has {value!r:.40}; expected one label. Correct it."
            )
        label_by_id[row_id] = format_label(label)
    return LabelSet(path, label_by_id)


def _reorder_classes(rows: Rows, class_names: Any) -> Rows:
    """Number the classes in the order of `class_names`, if it lists exactly the same labels."""
    label_texts = list(map(format_label, rows.labels))
    ordered_texts = list(map(format_label, class_names)) if isinstance(class_names, list) else []
    return rows.reorder_classes(
        ordered_texts if sorted(ordered_texts) == sorted(label_texts) else ()
    )


def _describe_unsupported_document(document: Any) -> str:
    """Return the cause and remedy for a JSON document that contains no examples."""
    header = _get_nested(document, "meta", "header")
    remedy = "Give a classifier file instead, whose header is 'Classifier Training Analysis'."
    if header == "Setup Training":
        return f"an SP-Tools setup file, which has scaling data and no labels. {remedy}"
    if isinstance(header, str):
        return f"an SP-Tools {header!r:.60} file with no labelled examples. {remedy}"
    if isinstance(document, list):
        return (
            "a JSON list, such as a tree's frames, and not a set of examples. Give a FluCoMa "
            "data set or an SP-Tools classifier, or save the rows as CSV."
        )
    if _get_nested(document, "mlp") or _get_nested(document, "layers"):
        return (
            "a FluCoMa neural network, which stores no examples. Give the data set and label set "
            "that it was trained on."
        )
    is_object = isinstance(document, dict)
    detail = f" (its keys are {format_name_list(list(document))})" if is_object else ""
    return (
        f"this JSON is not a FluCoMa data set, label set or kNN model{detail}, nor an SP-Tools "
        "classifier. Give one of those, or a CSV table."
    )
