"""NumPy .npy and .npz files. Messages number their rows from 0, as NumPy does."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.arrays import as_float32
from planetree_rt.common.errors import InputError, ParameterError, prefix_errors
from planetree_rt.common.files import require_file
from planetree_rt.common.labels import format_label
from planetree_rt.common.text import format_name_list
from planetree_rt.formats.array_files import (
    check_archive,
    read_archived_array,
    report_invalid_arrays,
    require_real_numbers,
)
from planetree_rt.formats.delimited.layout import MAX_COLUMNS, Layout
from planetree_rt.formats.delimited.metadata import METADATA_KEY, NO_METADATA, Metadata
from planetree_rt.formats.delimited.table import Sample
from planetree_trainer.readers.column_roles import assign_column_roles
from planetree_trainer.readers.label_column import MAX_LABEL_VARIANTS, apply_label_column
from planetree_trainer.readers.precision import warn_about_merged_values
from planetree_trainer.readers.rows import ReadOptions, Rows
from planetree_trainer.readers.selectors import exclude_features, resolve_selector, select_targets

_POINT_ARRAY_NAMES = ("x", "points", "features", "data")
_LABEL_ARRAY_NAMES = ("y", "labels", "label", "target", "targets", "classes")


def convert_array(
    path: Path, array: NDArray[Any], outputs: NDArray[Any] | None, options: ReadOptions
) -> Rows:
    """Return the rows of `array` with `outputs` (labels or targets). None makes it a table."""
    require_real_numbers(array, path)
    if array.ndim == 1 and (outputs is not None or options.model_dimensions == 1):
        array = array[:, None]
    elif array.shape == (options.model_dimensions,):
        array = array[None]
    if array.ndim != 2 or not 0 < array.shape[1] <= MAX_COLUMNS:
        raise InputError(
            f"{path}: the array has shape {array.shape}. Save one of shape (rows, features), with "
            f"1 to {MAX_COLUMNS:,} columns."
        )
    if outputs is None:
        return _convert_table(path, array, options)
    rows = _select_features(path, array, list(range(array.shape[1])), options)
    selectors = [selector for selector in options.targets if not Path(selector).suffix]
    return exclude_features(_assign_outputs(rows, outputs, options, selectors), options)


def read_npz(path: Path, options: ReadOptions) -> Rows:
    arrays = _read_npz_arrays(require_file(path))
    points = arrays.pop(_find_point_array(path, arrays))
    columns, takes, times = (arrays.pop(name, None) for name in ("columns", "takes", "times"))
    with prefix_errors(path):
        metadata = Metadata.parse_json(str(arrays.pop(METADATA_KEY, "{}")))
    outputs = _find_outputs(path, arrays, points, options)
    if outputs is None:
        rows = convert_array(path, points, None, options)
    else:
        rows = convert_array(path, points, outputs, replace(options, labelled=False, exclude=()))
        selectors = [selector for selector in options.targets if selector not in arrays]
        rows = _assign_outputs(rows, outputs, options, selectors, metadata)
    if columns is not None and columns.shape == rows.points.shape[1:]:
        rows = replace(rows, columns=tuple(map(str, columns.tolist())))
    if takes is not None:
        if takes.shape != (len(rows.points),):
            raise InputError(f"{path}: `takes` has shape {takes.shape}. Save one take per row.")
        rows = replace(rows, takes=np.unique(takes, return_inverse=True)[1].astype(np.int32))
    if metadata.gestures and options.labelled:
        has_times = times is not None and times.shape == rows.keys.shape and times.dtype.kind == "f"
        rows = replace(
            rows, recipe=rows.recipe | {"kind": "gesture"}, times=times if has_times else None
        )
    return (
        rows if outputs is None else exclude_features(rows.connect_inputs(metadata.inputs), options)
    )


def _assign_outputs(
    rows: Rows,
    outputs: NDArray[Any],
    options: ReadOptions,
    target_selectors: list[str],
    metadata: Metadata = NO_METADATA,
) -> Rows:
    """Return `rows` with `outputs` as labels, or with its selected columns as targets."""
    path, row_count = rows.path, len(rows.points)
    if not options.labelled:
        return rows
    has_targets = bool(options.targets or metadata.targets)
    if has_targets and outputs.shape[:1] == (row_count,) and outputs.ndim <= 2 and outputs.size:
        targets = as_float32(require_real_numbers(outputs, path).reshape(row_count, -1))
        return select_targets(rows, targets, metadata.targets, target_selectors)
    if outputs.shape not in ((row_count,), (row_count, 1)):
        raise InputError(
            f"{path}: the labels have shape {outputs.shape}; expected ({row_count},). "
            "Save one label per row."
        )
    rows = rows.assign_labels(*_encode_label_array(path, outputs.reshape(-1)))
    return rows.reorder_classes(metadata.classes)


def _read_npz_arrays(path: Path) -> dict[str, NDArray[Any]]:
    with (
        path.open("rb") as file,
        report_invalid_arrays(path, ".npz archive", "numpy.savez"),
        zipfile.ZipFile(file) as archive,
    ):
        check_archive(archive)
        members = (name for name in archive.namelist() if name.endswith(".npy"))
        names = sorted({member.removesuffix(".npy") for member in members})
        return {name: read_archived_array(archive, name) for name in names}


def _find_point_array(path: Path, arrays: dict[str, NDArray[Any]]) -> str:
    """Return the name of the feature array: a conventional name, or the only numeric matrix."""
    candidates = [name for name in arrays if name.lower() in _POINT_ARRAY_NAMES] or [
        name for name, array in arrays.items() if array.ndim == 2 and array.dtype.kind in "biuf"
    ]
    if len(candidates) != 1:
        raise InputError(
            f"{path}: cannot identify the feature array among {format_name_list(list(arrays))}. "
            "Save it with numpy.savez(file, X=features, y=labels)."
        )
    return candidates[0]


def _find_outputs(
    path: Path, arrays: dict[str, NDArray[Any]], points: NDArray[Any], options: ReadOptions
) -> NDArray[Any] | None:
    """Return the label or target array: the selected one, a conventional name, or the only fit."""
    candidates = [name for name in arrays if name.lower() in _LABEL_ARRAY_NAMES] or [
        name for name, array in arrays.items() if array.shape[:1] == points.shape[:1]
    ]
    if not candidates:
        return None
    names = tuple(arrays)
    if options.label is not None:
        return arrays[names[resolve_selector(path, options.label, "label", names, "array")]]
    if selected := [arrays[selector] for selector in options.targets if selector in arrays]:
        if len({array.shape[:1] for array in selected}) > 1 or max(map(np.ndim, selected)) > 2:
            raise InputError(
                f"{path}: the target arrays differ in shape. Save one row per example."
            )
        return np.column_stack([require_real_numbers(array, path) for array in selected])
    if len(candidates) > 1 and options.labelled:
        raise ParameterError(
            f"{path}: the labels could be {format_name_list(candidates)}. Select one with `label`.",
            "label",
        )
    return arrays[candidates[0]]


def _convert_table(path: Path, array: NDArray[Any], options: ReadOptions) -> Rows:
    layout = Layout(array.shape[1])
    sample = Sample(array[: Sample.get_row_limit(layout.column_count)].astype(float), {})
    roles = assign_column_roles(path, layout, sample, options)
    options.log(roles.format_decision(path, layout))
    rows = replace(
        _select_features(path, array, roles.features, options), recipe=roles.build_recipe(layout)
    )
    if options.labelled and roles.targets:
        return replace(rows, targets=as_float32(array[:, roles.targets]))
    if not options.labelled or roles.label is None:
        return rows
    texts, codes = _encode_label_array(path, array[:, roles.label], MAX_LABEL_VARIANTS)
    return apply_label_column(rows, texts, codes, layout.describe_column(roles.label))


def _select_features(
    path: Path, array: NDArray[Any], columns: list[int], options: ReadOptions
) -> Rows:
    is_contiguous = columns[-1] - columns[0] == len(columns) - 1  # a slice avoids a copy
    selected = array[:, columns[0] : columns[-1] + 1] if is_contiguous else array[:, columns]
    rows = Rows(
        path,
        as_float32(selected),
        np.arange(len(array)),
        "row",
        describe_feature=lambda feature: f"column {columns[feature]} (counting from 0)",
    )
    warn_about_merged_values(path, selected, rows.describe_feature, options)
    return rows


def _encode_label_array(
    path: Path, labels: NDArray[Any], max_count: int | None = None
) -> tuple[list[str], NDArray[np.int64]]:
    """Return the text of up to `max_count` distinct labels, and each row's index among them all.

    The text of NaN and infinity is empty.
    """
    if labels.dtype.kind not in "biufSU":
        raise InputError(
            f"{path}: the labels have dtype {labels.dtype}. Save them as text or numbers."
        )
    values, codes = np.unique(labels, return_inverse=True)
    values = values[:max_count]
    if values.dtype.kind == "f":  # converted through text, so that a float32 0.1 stays 0.1
        texts = [format_label(float(text)) for text in values.astype(str)]
        return ["" if text in ("nan", "inf", "-inf") else text for text in texts], codes
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "utf-8", "replace")
    return list(map(str, values.tolist())), codes
