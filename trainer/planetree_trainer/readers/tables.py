"""Text tables: CSV, TSV, ARFF, Max coll, Pd text and logs of Arduino's serial monitor."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.formats.delimited.layout import Layout
from planetree_rt.formats.delimited.line_syntax import LineSyntax
from planetree_rt.formats.delimited.table import Table, TextColumn
from planetree_trainer.readers.arff import WEKINATOR_COLUMNS, open_arff
from planetree_trainer.readers.column_roles import ColumnRoles, assign_column_roles
from planetree_trainer.readers.label_column import MAX_LABEL_VARIANTS, apply_label_column
from planetree_trainer.readers.precision import warn_about_merged_values
from planetree_trainer.readers.rows import MAX_ID_LENGTH, ReadOptions, Rows, get_unique_names
from planetree_trainer.readers.times import parse_time_column

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".log", ".coll", ".arff", "")


def open_table(path: Path) -> Table:
    return open_arff(path) if path.suffix.lower() == ".arff" else Table.open(path)


def read_table(path: Path, options: ReadOptions, file_label: str | None = None) -> Rows:
    """Return the rows of a table. `file_label` labels them all, and makes them one take."""
    table = open_table(path)
    layout, sample = table.layout, table.read_sample()
    if not len(sample.values) and not layout.header:
        table.read([])  # raises the error for a malformed first record
        raise InputError(f"{path}: the file is empty. Check that it was saved completely.")
    _check_not_wekinator_data(path, layout, options)
    if layout.dialect.syntax is LineSyntax.SERIAL_MONITOR:
        options.say(f"{path}: ignored the serial monitor's time at the start of each line.")
    if layout.metadata.gestures and options.labelled and not options.targets:
        options = replace(options, gestures=True)
    roles = assign_column_roles(path, layout, sample, options, has_labels=file_label is None)
    rows = _read_columns(table, roles, options)
    if not options.exclude:  # otherwise the stored numbers refer to other columns
        rows = rows.connect_inputs(layout.metadata.inputs)
    warn_about_merged_values(path, sample.values[:, roles.features], rows.describe_feature, options)
    decision = roles.format_decision(path, layout)
    if file_label is not None:
        codes = np.zeros(len(rows.points), np.int32)
        rows = rows.assign_labels([file_label], codes)
        rows = replace(rows, takes=codes if rows.takes is None else rows.takes)
        decision += f"; label: {file_label!r:.40}, from the path"
    options.log(decision)
    if options.labelled and _resembles_audacity_labels(layout, rows.points):
        options.say(
            f"{path}: read as a table of two features, but it looks like an Audacity label file. "
            "If it is one, also give its recording."
        )
    return rows


def _read_columns(table: Table, roles: ColumnRoles, options: ReadOptions) -> Rows:
    layout, feature_count = table.layout, len(roles.features)
    label, targets = (roles.label, roles.targets) if options.labelled else (None, [])
    id_column = roles.id if options.ids else None
    time_columns = roles.times if options.gestures else []
    text_columns = [c for c in (id_column, roles.take, label, *time_columns) if c is not None]
    data = table.read(roles.features + targets, text_columns)
    text_by_column = dict(zip(text_columns, data.text_columns, strict=True))
    times = (parse_time_column(layout.names[c], text_by_column[c]) for c in time_columns)
    rows = Rows(
        table.path,
        np.ascontiguousarray(data.numbers[:, :feature_count]),
        data.line_numbers,
        takes=None if roles.take is None else text_by_column[roles.take].codes,
        columns=get_unique_names([layout.names[column] for column in roles.features]),
        recipe=roles.build_recipe(layout) | ({"kind": "gesture"} if options.gestures else {}),
        describe_feature=lambda feature: layout.describe_column(roles.features[feature]),
        ids=None if id_column is None else _parse_ids(text_by_column[id_column]),
        times=next((seconds for seconds in times if seconds is not None), None),
    )
    if targets:
        names = get_unique_names([layout.names[column] for column in targets])
        return replace(rows, targets=data.numbers[:, feature_count:], target_names=names)
    if label is None:
        return rows
    texts = text_by_column[label].parse_values(MAX_LABEL_VARIANTS)
    if layout.dialect.syntax is LineSyntax.ARFF:
        texts = ["" if text == "?" else text for text in texts]
    rows = apply_label_column(
        rows, texts, text_by_column[label].codes, layout.describe_column(label)
    )
    is_exported_label = label == layout.column_count - 1
    declared = layout.metadata.classes if is_exported_label else ()
    return rows.reorder_classes(layout.nominal_values.get(label, declared))


def _parse_ids(column: TextColumn) -> NDArray[np.str_]:
    return np.array([text[:MAX_ID_LENGTH] for text in column.parse_values()], str)[column.codes]


def _check_not_wekinator_data(path: Path, layout: Layout, options: ReadOptions) -> None:
    """Reject a project's ARFF file on its own, in which other outputs would become features."""
    is_selected = options.label is not None or options.targets or options.model_columns
    if layout.names[: len(WEKINATOR_COLUMNS)] == WEKINATOR_COLUMNS and not is_selected:
        raise ParameterError(
            f"{path}: Wekinator's ARFF file does not specify which columns are inputs. Give the "
            "project directory, or select an output with `label` or `target` and list the other "
            "outputs in `exclude`.",
            "label",
            "target",
            "exclude",
        )


def _resembles_audacity_labels(layout: Layout, points: NDArray[np.float32]) -> bool:
    if layout.header or layout.dialect.separator != "\t" or points.shape[1] != 2:
        return False
    starts, ends = points.T
    return bool((starts <= ends).all() and (starts[:-1] <= starts[1:]).all())
