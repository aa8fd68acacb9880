"""Resolution of the names and numbers by which options select a column, array or output."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import ParameterError
from planetree_rt.common.text import format_name_list
from planetree_rt.formats.delimited.cells import normalize_name
from planetree_trainer.readers.rows import ReadOptions, Rows

MAX_LISTED_CHOICES = 12  # names quoted in a message


def resolve_selector(
    path: Path, selector: str, parameter_name: str, names: Sequence[str], item_noun: str = "column"
) -> int:
    """Return the index of the item that `selector` identifies by name, or by number from 1.

    `names` has "" for an unnamed item. An exact name precedes one that differs in case.
    """
    key = normalize_name(selector)
    matches = [index for index, name in enumerate(names) if name and name == selector] or [
        index for index, name in enumerate(names) if name and normalize_name(name) == key
    ]
    if len(matches) == 1:
        return matches[0]
    if not matches and selector in map(str, range(1, len(names) + 1)):
        return int(selector) - 1
    subject = f"{len(matches)} {item_noun}s are" if matches else f"no {item_noun} is"
    choices = f"one of {format_name_list(names, MAX_LISTED_CHOICES)}, or " if any(names) else ""
    raise ParameterError(
        f"{path}: {subject} called {selector!r}. Set `{parameter_name}` to {choices}a number from "
        f"1 to {len(names)}.",
        parameter_name,
    )


def select_targets(
    rows: Rows, targets: NDArray[np.float32], names: Sequence[str] | None, selectors: Sequence[str]
) -> Rows:
    """Return `rows` with the columns of `targets` (n, K) that `selectors` identify, or with all."""
    if names is None or len(names) != targets.shape[1]:
        names = [f"value{number + 1}" for number in range(targets.shape[1])]
    indices = [resolve_selector(rows.path, each, "target", names, "target") for each in selectors]
    indices = list(dict.fromkeys(indices or range(len(names))))
    target_names = tuple(names[index] for index in indices)
    return replace(rows, targets=targets[:, indices], target_names=target_names)


def exclude_features(rows: Rows, options: ReadOptions) -> Rows:
    """Return `rows` without `options.exclude`, for a source whose columns are all features."""
    if not options.exclude:
        return rows
    names = rows.columns or ("",) * rows.points.shape[1]
    excluded = {resolve_selector(rows.path, each, "exclude", names) for each in options.exclude}
    kept = [index for index in range(len(names)) if index not in excluded]
    if not kept or rows.recipe["kind"] == "audio":
        cause = "audio features cannot be excluded" if kept else "no feature would remain"
        raise ParameterError(f"{rows.path}: {cause}. Omit `exclude`.", "exclude")
    # These entries refer to the former column numbers.
    stale_keys = ("inputs", "target_inputs", "ignored_columns", "label_column")
    inputs = rows.recipe.get("inputs", ())
    return replace(
        rows,
        points=rows.points.take(kept, axis=1),
        columns=rows.columns and tuple(names[index] for index in kept),
        recipe={key: value for key, value in rows.recipe.items() if key not in stale_keys},
        describe_feature=lambda feature: rows.describe_feature(kept[feature]),
    ).connect_inputs([number for number, index in enumerate(kept, 1) if index + 1 in inputs])
