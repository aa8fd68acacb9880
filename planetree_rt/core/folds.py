"""Cross-validation folds, stratified by class and grouped by take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.sampling import Indices, group_rows_by_class

NEVER_HELD_OUT = -1
# Relative to the distance between random rows of one class:
_MAX_MEAN_STEP = 0.6  # of a feature that changes gradually; it is 1 for independent rows
_MAX_RUN_STEP = 0.4  # within a run
_MIN_STEP_COUNT = 10


class FoldAssignment(NamedTuple):
    folds: Indices  # (n,) the fold of each row, or NEVER_HELD_OUT
    has_split_take: NDArray[np.bool_]  # per class present: whether a take spans several folds


def assign_folds(
    classes: NDArray[np.integer],
    takes: NDArray[np.integer] | None,
    fold_count: int,
    rng: np.random.Generator | None = None,
) -> FoldAssignment:
    """Assign rows to folds such that every class has a row outside every fold.

    The frames of a take are near duplicates, so they share a fold. If that would put a whole class
    in one fold, the class is split into contiguous blocks. A class's only row is never held out.

    With `rng`, the fold sizes are balanced, and rows are shuffled if `takes` is None. Without it,
    each class assigns its takes in rotation, or contiguous blocks if `takes` is None.
    """
    groups = group_rows_by_class(classes)
    folds = np.full(len(classes), NEVER_HELD_OUT)
    has_split_take = np.zeros(len(groups), bool)
    fold_sizes = np.zeros(fold_count, np.int64)
    fold_by_take: dict[int, int] = {}
    for class_index, rows in enumerate(groups):
        if len(rows) < 2:
            continue
        if rng is None:
            fold_order = (class_index + np.arange(fold_count)) % fold_count
        else:
            fold_order = np.argsort(fold_sizes, kind="stable")

        if takes is not None and rng is not None:
            folds[rows] = _balance_takes(takes[rows], fold_by_take, fold_sizes, rng)
        elif takes is not None:
            folds[rows] = fold_order[np.unique(takes[rows], return_inverse=True)[1] % fold_count]
        elif rng is not None:
            folds[rng.permutation(rows)] = fold_order[np.arange(len(rows)) % fold_count]
        if np.ptp(folds[rows]) == 0:  # the class is in one fold, or is still unassigned
            folds[rows] = fold_order[assign_contiguous_blocks(len(rows), fold_count)]
            has_split_take[class_index] = takes is not None
        fold_sizes += np.bincount(folds[rows], minlength=fold_count)
    return FoldAssignment(folds, has_split_take)


def find_near_duplicate_runs(
    points: NDArray[np.float32], classes: NDArray[np.integer]
) -> NDArray[np.int32] | None:
    """Return a run index (n,) that is equal for consecutive, similar rows of one class.

    Return None if consecutive rows are about as different as any others of their class.
    """
    rows = np.flatnonzero(classes[1:] == classes[:-1])
    if len(rows) < _MIN_STEP_COUNT:
        return None
    rng, partners = np.random.default_rng(0), np.arange(len(classes))
    for class_rows in group_rows_by_class(classes):
        partners[class_rows] = rng.permutation(class_rows)
    halved = points / 2  # so that differences fit float32
    spreads = abs(halved - halved[partners]).mean(axis=0, dtype=float)
    steps = abs(halved[rows + 1] - halved[rows])
    is_gradual = steps.mean(axis=0, dtype=float) < _MAX_MEAN_STEP * spreads
    # One gradual feature among several is a clock or a sort key.
    varying_count = np.count_nonzero(spreads)
    if not is_gradual.any() or is_gradual.sum() < max(min(2, varying_count), varying_count / 3):
        return None
    is_start = np.ones(len(classes), bool)
    is_start[rows + 1] = (steps[:, is_gradual] / spreads[is_gradual]).mean(axis=1) > _MAX_RUN_STEP
    return np.cumsum(is_start, dtype=np.int32) - 1


def assign_contiguous_blocks(row_count: int, block_count: int) -> Indices:
    """Return each row's block index. Adjacent frames are separated only at block boundaries."""
    return np.arange(row_count) * min(block_count, row_count) // row_count


def _balance_takes(
    takes: NDArray[np.integer],
    fold_by_take: dict[int, int],
    fold_sizes: Indices,
    rng: np.random.Generator,
) -> Indices:
    """Return the folds of one class's rows, and add its takes to `fold_by_take`.

    In descending order of length, each new take goes to the fold with fewest rows of this class.
    """
    take_ids, take_indices, lengths = np.unique(takes, return_inverse=True, return_counts=True)
    shuffled = rng.permutation(len(take_ids))
    loads = (fold_sizes / (fold_sizes.sum() + 1)).tolist()  # below 1, so they only break ties
    take_folds = np.empty(len(take_ids), np.int64)
    for index in shuffled[np.argsort(-lengths[shuffled], kind="stable")].tolist():
        fold = fold_by_take.setdefault(int(take_ids[index]), loads.index(min(loads)))
        take_folds[index] = fold
        loads[fold] += int(lengths[index])
    return take_folds[take_indices]
