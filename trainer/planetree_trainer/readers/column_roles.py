"""Assignment of a role to each column of a table or array, from names and contents together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.common.text import format_name_list
from planetree_rt.core.columns import match_columns
from planetree_rt.formats.delimited.cells import normalize_name
from planetree_rt.formats.delimited.layout import Layout
from planetree_rt.formats.delimited.line_syntax import LineSyntax
from planetree_rt.formats.delimited.table import Sample
from planetree_trainer.readers import column_contents as contents
from planetree_trainer.readers import column_names
from planetree_trainer.readers.label_detection import (
    find_explicit_label,
    find_positional_label,
    select_model_inputs,
)
from planetree_trainer.readers.rows import ReadOptions
from planetree_trainer.readers.selectors import MAX_LISTED_CHOICES, resolve_selector


@dataclass
class ColumnRoles:
    """Column indices by role. A column without a role is ignored."""

    features: list[int]
    label: int | None = None
    id: int | None = None
    take: int | None = None
    targets: list[int] = field(default_factory=list)
    times: list[int] = field(default_factory=list)

    def build_recipe(self, layout: Layout) -> dict[str, object]:
        """Return the feature recipe, which lets `classify` skip the same unnamed columns."""
        recipe: dict[str, object] = {"kind": "vectors", "source": "table"}
        ignored = sorted(set(range(layout.column_count)).difference(self.features))
        has_only_trailing_label = ignored == [self.label] == [len(self.features)]
        if not layout.header and ignored and not has_only_trailing_label:
            recipe["ignored_columns"] = [column + 1 for column in ignored]
        return recipe

    def format_decision(self, path: Path, layout: Layout) -> str:
        """Return a line that lists the columns of each role, by name or by number from 1."""
        roles: dict[str, Sequence[int | None]] = {
            "label": [self.label],
            "targets": self.targets,
            "take": [self.take],
            "id": [self.id],
        }
        columns_by_role = {
            role: [column for column in columns if column is not None]
            for role, columns in roles.items()
        }
        columns_by_role["features"] = self.features
        used = set().union(*columns_by_role.values())
        columns_by_role["ignored"] = sorted(set(range(layout.column_count)) - used)
        parts = []
        for role, columns in columns_by_role.items():
            names = [layout.names[column] or column + 1 for column in columns]
            noun = "" if layout.header else "column " if len(columns) == 1 else "columns "
            parts += [f"{role}: {noun}{format_name_list(names, MAX_LISTED_CHOICES)}"] * bool(names)
        return f"{path}: {'; '.join(parts)}"


def assign_column_roles(
    path: Path, layout: Layout, sample: Sample, options: ReadOptions, has_labels: bool = True
) -> ColumnRoles:
    """Return the roles. `has_labels` is false if the path of the file provides its label."""
    if features := _match_model_columns(path, layout, options):
        id_columns = [each for each in _find_id_columns(layout, sample) if each not in features]
        times = [
            column
            for column, name in enumerate(layout.names if options.gestures else ())
            if column not in features and _is_time_column(name, sample, column)
        ]
        return ColumnRoles(features, id=next(iter(id_columns), None), times=times)
    options = replace(options, labelled=options.labelled and has_labels)
    roles = assign_explicit_roles(path, layout, sample, options)
    if not has_labels:
        roles.label = None
    if options.model_dimensions is not None:
        roles.features = select_model_inputs(path, layout, sample, roles.features, options)
    elif options.labelled and not roles.targets and roles.label is None and roles.features:
        roles.label = find_positional_label(path, layout, sample, roles.features)
        roles.features.remove(roles.label)
    if not roles.features:
        raise InputError(
            f"{path}: no feature columns. Each row needs numbers followed by a label, separated "
            "by commas, semicolons, tabs or spaces."
        )
    return roles


def assign_explicit_roles(
    path: Path, layout: Layout, sample: Sample, options: ReadOptions
) -> ColumnRoles:
    """Return the roles that options, names and text determine. Other columns are features."""
    names = layout.names
    excluded = {resolve_selector(path, each, "exclude", names) for each in options.exclude}
    roles = ColumnRoles([column for column in range(len(names)) if column not in excluded])

    def remove_features(columns: list[int]) -> list[int]:
        removed = [column for column in dict.fromkeys(columns) if column in roles.features]
        roles.features = sorted(set(roles.features).difference(removed))
        return removed

    if options.label is not None:
        roles.label = resolve_selector(path, options.label, "label", names)
        remove_features([roles.label])
    selectors = options.targets or (layout.metadata.targets if roles.label is None else ())
    targets = [resolve_selector(path, each, "target", names) for each in selectors]
    if conflicts := excluded.intersection([roles.label, *targets]):
        description = layout.describe_column(min(conflicts))
        raise ParameterError(
            f"{path}: {description} is selected, so omit it from `exclude`.", "exclude"
        )
    roles.targets = remove_features(targets)
    roles.take = next(iter(remove_features(_find_take_columns(layout, sample))), None)
    undecided = [c for c in roles.features if names[c] not in options.feature_names]
    roles.times = remove_features([c for c in undecided if _is_time_column(names[c], sample, c)])
    id_columns = remove_features(_find_id_columns(layout, sample))
    if roles.label is None:
        options = replace(options, labelled=options.labelled and not roles.targets)
        roles.label, aliases = find_explicit_label(
            path, layout, sample, roles.features, id_columns, options
        )
        remove_features(aliases)
    id_columns = [column for column in id_columns if column != roles.label]
    if roles.targets:
        roles.label = None
    if roles.take is None and options.gestures:
        roles.take = next((c for c in id_columns if contents.has_runs(sample.values[:, c])), None)
    roles.id = next((column for column in id_columns if column != roles.take), None)
    if not roles.features:  # the only input is not ignored, whatever its name
        roles.features, roles.times = [c for c in roles.times if c not in layout.text_columns], []
    for column in roles.times:
        options.say(
            f"{path}: ignored {layout.describe_column(column)}, which is a time or counter."
        )
    if roles.label is not None or roles.targets:
        for column in remove_features([c for c in roles.features if contents.has_words(sample, c)]):
            options.say(f"{path}: ignored {layout.describe_column(column)}, which has only text.")
    return roles


def _match_model_columns(path: Path, layout: Layout, options: ReadOptions) -> list[int] | None:
    """Return the column of each of the model's features, or None if names do not identify them."""
    if not (layout.header and options.model_columns):
        return None
    columns = match_columns(path, layout.header, options.model_columns)
    if columns is None:
        options.say(
            f"{path}: no column name matches the model's features "
            f"({format_name_list(options.model_columns)}), so columns are matched by position."
        )
    return columns


def _find_id_columns(layout: Layout, sample: Sample) -> list[int]:
    has_key = layout.dialect.syntax is LineSyntax.MAX_COLL
    has_index = has_key or (layout.header is not None and not layout.header[0])
    return [
        column
        for column, name in enumerate(layout.names)
        if (has_index and not column)
        or column_names.is_id_name(name)
        or (contents.has_file_names(sample, column) and not column_names.is_label_name(name))
    ]


def _find_take_columns(layout: Layout, sample: Sample) -> list[int]:
    """Return the take columns, the one with the most distinct values first."""
    columns = [
        column
        for column, name in enumerate(layout.names)
        if normalize_name(name) == column_names.TAKE_NAME
        or (column_names.is_take_name(name) and contents.has_integers(sample.values[:, column]))
    ]
    return sorted(columns, key=lambda column: -len(set(sample.values[:, column].tolist())))


def _is_time_column(name: str, sample: Sample, column: int) -> bool:
    values = sample.values[:, column]
    if column_names.is_certain_time_name(name):
        return True
    if (texts := sample.texts_by_column.get(column)) is not None:
        is_date = column_names.is_time_name(name) and any(map(str.isdigit, "".join(texts)))
        has_timestamps = contents.has_timestamps(sample, column)
        return is_date or (has_timestamps and not column_names.is_label_name(name))
    if column_names.is_counter_name(name):  # `index` may also be a finger
        return contents.is_counter(values)
    # A later column with a unit of time is more likely a duration.
    is_named = column_names.is_time_name(name) or (not column and column_names.has_time_unit(name))
    return is_named and contents.is_counting(values)
