"""Pairing of FluCoMa data sets with their label sets or output data sets."""

from collections.abc import Iterator

import numpy as np

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.common.labels import format_label
from planetree_rt.common.text import format_count
from planetree_trainer.readers.column_contents import has_integers
from planetree_trainer.readers.flucoma import DataSet, LabelSet, join_labels, match_ids
from planetree_trainer.readers.rows import UNLABELLED_REMEDY, ReadOptions, Rows
from planetree_trainer.readers.selectors import select_targets


def pair_sets(sets: list[DataSet | LabelSet], options: ReadOptions) -> Iterator[Rows | None]:
    """Yield an entry for each of `sets`: its rows, or None for a set of labels or targets."""
    label_sets = [each for each in sets if isinstance(each, LabelSet)]
    data_sets = [each for each in sets if isinstance(each, DataSet)]
    if label_sets and not data_sets:
        raise InputError(
            f"{label_sets[0].path}: a FluCoMa label set, which has no features. Also give its "
            "data set."
        )
    rows_by_set: dict[DataSet | LabelSet, Rows] = {}
    if pairs := [] if label_sets else _find_data_set_pairs(data_sets, options):
        rows_by_set = {inputs: _join_outputs(inputs, outputs, options) for inputs, outputs in pairs}
    elif not options.labelled:
        rows_by_set = {data_set: data_set.rows for data_set in data_sets}
    else:
        _check_label_sets(data_sets, label_sets)
        for data_set, label_set in zip(data_sets, label_sets, strict=True):
            options.log(f"{data_set.rows.path}: features, with the labels in {label_set.path}.")
            rows_by_set[data_set] = join_labels(data_set, label_set, options)
    return map(rows_by_set.get, sets)


def _find_data_set_pairs(
    data_sets: list[DataSet], options: ReadOptions
) -> list[tuple[DataSet, DataSet]]:
    """Return successive data sets as inputs and outputs, or nothing if they are all inputs."""
    if len(data_sets) % 2:
        return []
    pairs = []
    for first, second in zip(data_sets[::2], data_sets[1::2], strict=True):
        first_width, second_width = first.rows.points.shape[1], second.rows.points.shape[1]
        if not options.labelled and first_width == second_width:
            return []
        if set(first.ids).isdisjoint(second.ids):
            return []
        is_reversed = not options.targets and _has_numeric_labels(first) and second_width > 1
        pairs.append((second, first) if is_reversed else (first, second))
    return pairs


def _has_numeric_labels(data_set: DataSet) -> bool:
    """Return whether `data_set` is one column of repeated integers."""
    values = data_set.rows.points.astype(float)
    is_column = values.shape[1] == 1 and bool(np.isfinite(values).all())
    return is_column and has_integers(values) and len(np.unique(values)) < len(values)


def _join_outputs(inputs: DataSet, outputs: DataSet, options: ReadOptions) -> Rows:
    path, values = outputs.rows.path, outputs.rows.points
    if not options.labelled:
        return inputs.rows
    if not options.targets and not outputs.metadata.targets and _has_numeric_labels(outputs):
        options.log(f"{inputs.rows.path}: features, with the numeric labels in {path}.")
        label_by_id = dict(zip(outputs.ids, map(format_label, values[:, 0].tolist()), strict=True))
        return join_labels(inputs, LabelSet(path, label_by_id), options)
    index_by_id = {row_id: index for index, row_id in enumerate(outputs.ids)}
    rows, ids = match_ids(inputs, index_by_id, path, "output", options)
    options.log(f"{rows.path}: features, with the targets in {path}.")
    targets = values[[index_by_id[row_id] for row_id in ids]]
    selectors = [selector for selector in options.targets if selector != str(path)]
    return select_targets(rows, targets, outputs.metadata.targets, selectors)


def _check_label_sets(data_sets: list[DataSet], label_sets: list[LabelSet]) -> None:
    if len(data_sets) == len(label_sets):
        return
    if label_sets:
        raise InputError(
            f"got {format_count(len(data_sets), 'FluCoMa data set')} and "
            f"{format_count(len(label_sets), 'label set')}. Give each data set followed by "
            "its own label set."
        )
    raise ParameterError(
        f"{data_sets[0].rows.path}: a FluCoMa data set, which has no labels. Also give its label "
        f"set or its output data set, or {UNLABELLED_REMEDY}.",
        "clusters",
    )
