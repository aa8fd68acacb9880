"""Matching a table's columns to a model's features by name."""

from collections import Counter
from typing import Any

from planetree_rt.common.errors import InputError
from planetree_rt.common.text import format_name_list
from planetree_rt.formats.delimited.cells import normalize_name


def get_frame_columns(points: Any) -> tuple[str, ...] | None:
    """Return the column names of `points` if it is a data frame whose names are all strings."""
    names = tuple(getattr(points, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def select_columns(points: Any, expected_names: tuple[str, ...] | None) -> Any:
    """Return the columns `expected_names` of a data frame, or `points` if it has none of them."""
    if (
        expected_names
        and (names := get_frame_columns(points))
        and (indices := match_columns("the data frame", names, expected_names))
    ):
        return points[[names[index] for index in indices]]
    return points


def match_columns(
    source: object, names: tuple[str, ...], expected_names: tuple[str, ...]
) -> list[int] | None:
    """Return the index in `names` of each of `expected_names`, or None if no name matches."""
    keys = [normalize_name(name) for name in names]
    name_counts, key_counts = Counter(names), Counter(keys)
    index_by_name = {name: index for index, name in enumerate(names)}
    index_by_key = {key: index for index, key in enumerate(keys)}
    indices = [
        index_by_name.get(name, index_by_key.get(normalize_name(name), -1))
        for name in expected_names
    ]
    if max(indices) < 0:
        return None
    match_counts = Counter(indices)
    missing = [
        name
        for name, index in zip(expected_names, indices, strict=True)
        if index < 0 or (match_counts[index] > 1 and name not in name_counts)
    ]
    if missing:
        raise InputError(
            f"{source}: no column is called {format_name_list(missing)}. Columns are matched by "
            "name: add or rename them."
        )
    duplicates = [
        name
        for name in expected_names
        if (name_counts[name] or key_counts[normalize_name(name)]) > 1
    ]
    if duplicates:
        raise InputError(
            f"{source}: two columns are called {format_name_list(duplicates)}. Rename one."
        )
    return indices
