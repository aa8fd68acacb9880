"""A greedy tree with pure leaves: bisect the class changes along the direction with the fewest."""

import numpy as np

from planetree_rt.common.limits import MAX_CLASSES, MAX_DEPTH
from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.trees.directions import CandidateDirections

WORK_PER_LEVEL = 200_000  # points times directions
MIN_DIRECTIONS, MAX_DIRECTIONS = 3, 80  # evaluated per level
_CLASS_BITS = (MAX_CLASSES - 1).bit_length()


def grow_until_pure(
    directions: CandidateDirections, classes: Int64Array, codes: Int64Array
) -> Int64Array | None:
    """Return `codes` with impure leaves split until pure, or None if that exceeds `MAX_DEPTH`."""
    codes, rows = codes.copy(), np.arange(len(codes))
    sentinel_bits = np.int64(1) << (np.frexp(codes)[1] - 1)
    cells = np.unique(codes, return_inverse=True)[1]
    while True:
        reference_classes = np.empty(cells.max() + 1, np.int64)
        reference_classes[cells] = classes[rows]
        is_impure = np.bincount(cells, classes[rows] != reference_classes[cells]) > 0
        is_active = is_impure[cells]
        rows, cells = rows[is_active], (np.cumsum(is_impure) - 1)[cells[is_active]]
        if not len(rows):
            return codes
        if sentinel_bits[rows].max() >> MAX_DEPTH:
            return None
        best_costs, is_left = np.full(is_impure.sum(), np.inf), np.zeros(len(rows), bool)
        direction_budget = np.clip(WORK_PER_LEVEL // len(rows), MIN_DIRECTIONS, MAX_DIRECTIONS)
        for direction_count, ranks in enumerate(directions.generate_ranks(rows, cells), 1):
            costs, thresholds = _find_balanced_cuts(cells, ranks, classes[rows])
            is_left = np.where((costs < best_costs)[cells], ranks > thresholds[cells], is_left)
            best_costs = np.minimum(best_costs, costs)
            if direction_count >= direction_budget and np.isfinite(best_costs).all():
                break
        codes[rows] += sentinel_bits[rows] * (1 + is_left)
        sentinel_bits[rows] *= 2
        cells = 2 * cells + is_left


def _find_balanced_cuts(
    cells: Int64Array, ranks: Int64Array, classes: Int64Array
) -> tuple[Float64Array, Int64Array]:
    """Return, for each cell, the cost of its best cut and the last rank before that cut.

    A side costs its class changes plus its points that tie with another class. A cut costs the
    maximum of its two sides.
    """
    cell_count, rank_count = cells.max() + 1, ranks.max() + 1
    keys = np.sort((cells * rank_count + ranks) << _CLASS_BITS | classes)  # faster than lexsort
    # A group is a run of keys with the same cell and rank.
    starts = np.flatnonzero(np.diff(keys >> _CLASS_BITS, prepend=-1))
    stops = np.append(starts[1:], len(keys))
    group_cells, group_ranks = np.divmod(keys[starts] >> _CLASS_BITS, rank_count)
    is_impure = keys[starts] != keys[stops - 1]
    differs_from_next = (np.diff(keys[starts] % MAX_CLASSES) != 0) | is_impure[1:] | is_impure[:-1]
    has_change = np.append((np.diff(group_cells) == 0) & differs_from_next, False)
    group_costs = is_impure * (stops - starts) + has_change
    totals, cuts = np.bincount(group_cells, group_costs), np.flatnonzero(has_change)
    cut_cells = group_cells[cuts]
    prefix_costs = np.cumsum(group_costs)[cuts] - (np.cumsum(totals) - totals)[cut_cells]
    cut_costs = np.maximum(prefix_costs - 1, totals[cut_cells] - prefix_costs)
    costs, thresholds = np.full(cell_count, np.inf), np.zeros(cell_count, np.int64)
    np.minimum.at(costs, cut_cells, cut_costs)
    best_cuts = cuts[cut_costs == costs[cut_cells]]
    thresholds[group_cells[best_cuts]] = group_ranks[best_cuts]
    return costs, thresholds
