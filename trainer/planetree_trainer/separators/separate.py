"""The public entry points: argument validation, and the cases that need no search."""

import math
from dataclasses import replace
from difflib import get_close_matches
from numbers import Real

import numpy as np
from numba.core.event import install_listener
from numpy.typing import ArrayLike

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.common.progress import ProgressCallback, ignore_progress
from planetree_rt.core.columns import get_frame_columns
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_trainer.separators.duplicates import find_duplicates
from planetree_trainer.separators.engine import find_class_representatives
from planetree_trainer.separators.kinds import KIND_BY_NAME, KINDS
from planetree_trainer.separators.result import Separation
from planetree_trainer.separators.search import SeparatorSearch
from planetree_trainer.separators.timer import SearchTimer


def separate(
    X: ArrayLike,
    y: ArrayLike,
    kind: str,
    time_limit: float | None = None,
    progress: ProgressCallback = ignore_progress,
    *,
    max_size: int | None = None,
) -> Separation:
    """Separate the points `X` (n, D), rounded to float32, by their labels `y` (n,).

    After `time_limit` seconds, or on Ctrl-C, the result has the best tree found and the proven
    lower bound. A kind that minimises returns a witness if its size would exceed `max_size`.
    """
    if isinstance(X, list | tuple) and not X:
        X = np.empty((0, 2))
    examples = Examples.from_labels(X, y, columns=get_frame_columns(X))
    return separate_examples(examples, kind, time_limit, progress, max_size=max_size)


def separate_examples(
    examples: Examples,
    kind: str,
    time_limit: float | None = None,
    progress: ProgressCallback = ignore_progress,
    *,
    max_size: int | None = None,
) -> Separation:
    """Like `separate`, for `examples`. Unlabelled examples are ignored."""
    _validate_arguments(examples, kind, time_limit, max_size)
    timer = SearchTimer(time_limit, progress)
    with install_listener("numba:compiler_lock", timer.compile_listener):
        result = _compute_separation(examples, kind, timer, max_size)
    if result.model is None:
        return result
    return replace(result, model=replace(result.model, notes={"learner": f"{kind} separator"}))


def _validate_arguments(
    examples: Examples, kind: str, time_limit: float | None, max_size: int | None
) -> None:
    if kind not in KINDS:
        matches = get_close_matches(str(kind).lower(), KINDS, 1)
        suggestion = f"Did you mean {matches[0]}? " if matches else ""
        raise InputError(
            f"unknown separator kind {kind!r:.60}. {suggestion}Choose from {', '.join(KINDS)}."
        )
    if KIND_BY_NAME[kind].is_planar and examples.dimensions != 2:
        alternatives = ", ".join(name for name in KINDS if not KIND_BY_NAME[name].is_planar)
        raise InputError(
            f"the {kind} separator needs 2 dimensions, but the examples have "
            f"{examples.dimensions}. Select two features, or choose from {alternatives}."
        )
    if time_limit is not None and not (
        isinstance(time_limit, Real) and 0 <= time_limit <= math.inf
    ):
        raise ParameterError(
            f"`time_limit` is {time_limit!r:.60}; expected zero or more seconds, or None.",
            "time_limit",
        )
    if max_size is not None:
        if not isinstance(max_size, int | np.integer) or max_size < 1:
            raise InputError(f"max_size is {max_size!r:.60}; expected a positive integer, or None.")
        if kind == "ham-sandwich" or not KIND_BY_NAME[kind].unit:
            raise InputError(f"the {kind} separator does not minimise a size. Omit max_size.")


def _compute_separation(
    examples: Examples, kind_name: str, timer: SearchTimer, max_size: int | None
) -> Separation:
    """Decide the trivial cases, or search on distinct points with at least two classes."""
    kind, classes = KIND_BY_NAME[kind_name], examples.classes
    points, is_selected = examples.points, classes >= 0
    if not is_selected.all():
        points, classes = points[is_selected], classes[is_selected]
    if (classes == classes[:1]).all():
        model = ClassifierModel.from_constant(int(classes[0]), examples) if len(classes) else None
        size = 0 if kind.unit else None
        return Separation(
            kind_name, found=True, size=size, optimal=size == 0, lower_bound=size, model=model
        )

    duplicates, originals = find_duplicates(points)
    if len(duplicates):
        rows = np.flatnonzero(is_selected)
        if len(conflicts := np.flatnonzero(classes[duplicates] != classes[originals])):
            witness = rows[[originals[conflicts[0]], duplicates[conflicts[0]]]]
            return Separation(kind_name, found=False, witness=witness, irreducible=True)
        is_selected[rows[duplicates]] = False
        points, classes = np.delete(points, duplicates, axis=0), np.delete(classes, duplicates)

    if max_size is not None:
        kind = kind._replace(max_size=min(kind.max_size, int(max_size)))
    search = SeparatorSearch(kind_name, kind, examples, is_selected, points, classes, timer)
    if len(representatives := find_class_representatives(classes)) > kind.max_labels:
        return search.build_inseparable_result(representatives[: kind.max_labels + 1])
    return search.run_solver()
