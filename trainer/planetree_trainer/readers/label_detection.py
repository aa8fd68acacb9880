"""Detection of a table's label column when no option selects it."""

from pathlib import Path

import numpy as np

from planetree_rt.common.errors import ParameterError
from planetree_rt.common.labels import format_label
from planetree_rt.common.text import format_name_list
from planetree_rt.formats.delimited.layout import Layout
from planetree_rt.formats.delimited.table import Sample
from planetree_trainer.readers import column_contents as contents
from planetree_trainer.readers.column_names import (
    is_label_name,
    is_probable_label_name,
    is_source_name,
)
from planetree_trainer.readers.rows import UNLABELLED_REMEDY, ReadOptions


def find_explicit_label(
    path: Path,
    layout: Layout,
    sample: Sample,
    columns: list[int],
    id_columns: list[int],
    options: ReadOptions,
) -> tuple[int | None, list[int]]:
    """Return the label that a name or text identifies, and the columns that cannot be features.

    The label is one of `columns` or, for a table such as `x,y,name`, one of `id_columns`.
    """
    names = layout.names
    if named := [column for column in columns if is_label_name(names[column])]:
        label = max(named, key=lambda column: (column in layout.text_columns, column))
        return label, [each for each in named if each == label or _is_alias(sample, each, label)]
    candidates = _list_label_candidates(layout, sample, columns, id_columns, options.labelled)
    if len(candidates) > 1 and options.labelled:
        choices = format_name_list([names[column] or column + 1 for column in candidates])
        raise ParameterError(
            f"{path}: the labels could be in the columns {choices}. Select one with `label`.",
            "label",
        )
    return (candidates[-1], candidates[-1:]) if candidates else (None, [])


def _list_label_candidates(
    layout: Layout, sample: Sample, columns: list[int], id_columns: list[int], is_labelled: bool
) -> list[int]:
    """Return the columns with the strongest evidence, short of a header such as `label`."""
    names, values, last_columns = layout.names, sample.values, columns[-1:]
    if not columns or columns[-1] in layout.nominal_values:
        return last_columns
    texts = [
        column
        for column in columns
        if contents.has_words(sample, column)
        or (column in layout.text_columns and column == layout.column_count - 1)
    ]
    # Text that differs in every row is an id or a comment. Constant text may be a device's name.
    varying_texts = [
        column
        for column in texts
        if len(sample.texts_by_column[column]) > 1 and not contents.is_unique(values[:, column])
    ]
    probable = [column for column in columns if is_probable_label_name(names[column])]
    if probable_texts := [column for column in probable if column in texts]:
        return probable_texts
    if varying_texts[-1:] == last_columns:
        return last_columns
    if not is_labelled:  # other numbers are features, for clustering or for a model's inputs
        probable = [column for column in probable if names[column].lower() == "target"]
    if probable := [column for column in probable if _has_classes_or_blanks(values[:, column])]:
        return probable
    is_last_constant = texts[-1:] == last_columns and len(sample.texts_by_column[texts[-1]]) == 1
    numbers = [column for column in columns if column not in layout.text_columns]
    if is_last_constant and not varying_texts and is_labelled:
        # Either a file of one class, or numbered classes followed by a device's name.
        alternative = contents.find_label_alternative(sample, numbers)
        return last_columns if alternative is None else [alternative, *last_columns]
    has_numeric_label = len(numbers) > 1 and contents.has_classes(values[:, numbers[-1]])
    is_source = varying_texts and all(is_source_name(names[column]) for column in varying_texts)
    if is_source and has_numeric_label and is_labelled:
        return varying_texts + numbers[-1:]
    if varying_texts or is_last_constant:
        return varying_texts + last_columns * is_last_constant
    if texts:
        is_positional = texts[-1:] == last_columns and not contents.is_unique(values[:, texts[-1]])
        return numbers[-1:] if has_numeric_label and is_labelled and not is_positional else texts
    return [
        column
        for column in id_columns
        if column in layout.text_columns
        and (column == layout.column_count - 1 or not layout.header)
        and not contents.has_file_names(sample, column)
        and not (has_numeric_label and contents.is_unique(values[:, column]))
    ]


def find_positional_label(path: Path, layout: Layout, sample: Sample, columns: list[int]) -> int:
    """Return the last of `columns`. Raise ParameterError if its values do not look like labels."""
    *others, label = columns
    others = [column for column in others if column not in layout.text_columns]
    if not others or not (content := contents.describe_non_label(sample, label, others)):
        return label
    remedy = "Add a label column, select one with `label`"
    if (alternative := contents.find_label_alternative(sample, others)) is not None:
        description = layout.describe_column(alternative)
        remedy = f"Use `label` {alternative + 1} for the labels in {description}"
    examples = list(map(format_label, dict.fromkeys(sample.values[:, label].tolist())))
    raise ParameterError(
        f"{path}: {layout.describe_column(label)} contains {content} "
        f"({format_name_list(examples, 3)}), apparently not labels. {remedy}, select continuous "
        f"outputs with `target`, or {UNLABELLED_REMEDY}.",
        "label",
        "target",
        "clusters",
    )


def select_model_inputs(
    path: Path, layout: Layout, sample: Sample, columns: list[int], options: ReadOptions
) -> list[int]:
    """Return `columns` without those that are clearly not inputs of the model in `options`."""
    dimensions, values = options.model_dimensions or 0, sample.values
    if len(columns) <= dimensions:
        return columns
    if layout.header:
        columns = [c for c in columns if layout.header[c] not in options.model_target_names]
    first_values, last_values = values[:, columns[0]], values[:, columns[-1]]
    last_texts = map(format_label, last_values.tolist())
    has_known_labels = set(last_texts) <= options.model_labels
    has_extra_index = contents.is_row_index(first_values) and not options.model_has_row_index
    ignored = options.model_ignored_columns
    if not layout.header and ignored and layout.column_count == dimensions + len(ignored):
        stored = [column for column in columns if column + 1 not in ignored]
        if not (has_extra_index and columns[0] in stored):
            return stored
    if len(columns) != dimensions + 1:
        return columns
    if has_known_labels or (contents.has_classes(last_values) and not has_extra_index):
        return columns[:-1]
    if has_extra_index and not contents.has_classes(last_values):
        options.say(f"{path}: ignored {layout.describe_column(columns[0])}, which is a row index.")
        return columns[1:]
    raise ParameterError(
        f"{path}: rows have {len(columns)} numbers, but the model takes {dimensions}, and no "
        "column is clearly the label. Select the extra column with `label` or `exclude`.",
        "label",
        "exclude",
    )


def _has_classes_or_blanks(values: contents.Values) -> bool:
    """Ignore missing values, so that they are reported as missing labels."""
    return contents.has_classes(values[~np.isnan(values)])


def _is_alias(sample: Sample, column: int, label: int) -> bool:
    """Return whether `column` has repeated values that correspond one to one with the labels."""
    pairs = np.unique(sample.values[:, [column, label]], axis=0)
    is_one_to_one = all(len(np.unique(side)) == len(pairs) for side in pairs.T)
    return is_one_to_one and (len(pairs) < len(sample.values) or contents.has_integers(pairs))
