"""Decides whether a tree of a given depth exists, by recursion on each direction of the root.

A sweep line rotates through pi, skipping the directions that known witnesses exclude. Axis-aligned
cuts iterate over the axes. The recursion uses an explicit stack, indexed by the number of levels
remaining, so that the kernel can return to Python and resume later.
"""

import math
from typing import NamedTuple

import numpy as np

from planetree_trainer.separators.geometry.ordering import (
    VERTICAL_LINE,
    rotate_until_overlap,
    sort_by_keys,
    sort_in_sweep_order,
)
from planetree_trainer.separators.geometry.predicates import compute_cross
from planetree_trainer.separators.kernels import (
    WORK_PER_CALL,
    BoolArray,
    Float64Array,
    Int64Array,
    entry_kernel,
    inner_kernel,
)
from planetree_trainer.separators.solvers.axis_step import count_axis_separable
from planetree_trainer.separators.solvers.bisection import (
    CELL_DTYPE,
    choose_probe,
    find_widest_gap,
    narrow_cut_range,
)
from planetree_trainer.separators.solvers.sweep_step import SweepWorkspace, find_root_cut_range
from planetree_trainer.separators.solvers.witness_cache import add_witness, apply_cached_witnesses

FEASIBLE, INFEASIBLE, _UNDECIDED = -1, -2, -3
PREFIX_CODES, SUFFIX_CODES, CELL_CODES = range(3)  # the second index of `SearchStack.codes`
_HINT_COUNT = 4093  # a prime, as the modulus of the path hash
_THRESHOLD = 4  # a hint is a line, or an axis in its first entry, followed by the cut's key
_WORK_PER_ITERATION = 8  # fixed overhead, in point visits


class SearchStack(NamedTuple):
    """The first index of each array is the number of levels remaining."""

    cells: np.ndarray  # of CELL_DTYPE
    rows: Int64Array  # the cell's points, in sweep order
    keys: Float64Array  # the sweep coordinate of each of `rows`
    ranks: Int64Array  # the index of each point in `rows`, or -1
    lines: Float64Array  # (levels, 2, 5) the current direction, and the initial hint
    codes: Int64Array  # (levels, 3, n) of the feasible prefix, the feasible suffix and the cell
    in_witness: BoolArray  # the witness accumulated over the cell's failed directions
    witness_caches: Int64Array  # sets that are infeasible with one level fewer


def create_stack(point_count: int, depth: int, witness_caches: Int64Array) -> SearchStack:
    frame_count = depth + 1
    stack = SearchStack(
        np.zeros(frame_count, CELL_DTYPE),
        np.empty((frame_count, point_count), np.int64),
        np.empty((frame_count, point_count)),
        np.full((frame_count, point_count), -1),
        np.empty((frame_count, 2, _THRESHOLD + 1)),
        np.empty((frame_count, 3, point_count), np.int64),
        np.empty((frame_count, point_count), np.bool_),
        witness_caches,
    )
    stack.rows[depth] = np.arange(point_count)
    stack.cells["row_count"][depth], stack.cells["hint_index"][depth] = point_count, 1
    return stack


def create_hints() -> Float64Array:
    """Return the table of each node's last feasible cut.

    The initial threshold is infinite, so the first probe tests whether a shallower tree exists.
    """
    return np.full((_HINT_COUNT, _THRESHOLD + 1), (*VERTICAL_LINE, math.inf))


@inner_kernel
def _encode_by_class(classes: Int64Array, rows: Int64Array, codes: Int64Array) -> bool:
    """Set the `codes` of a cut between two classes, or of a leaf. Return whether `rows` is pure."""
    is_pure = True
    for i in range(len(rows)):
        codes[rows[i]] = 2 + (classes[rows[i]] != classes[rows[0]])
        is_pure &= codes[rows[i]] == 2
    for i in range(len(rows) if is_pure else 0):
        codes[rows[i]] = 1
    return is_pure


@inner_kernel
def _pop_cell(stack: SearchStack, level: int, is_feasible: bool) -> None:
    """Record the outcome of the cell at `level` in its parent."""
    cell, parent = stack.cells[level], stack.cells[level + 1]
    rows = stack.rows[level]
    if is_feasible:
        for i in range(cell.row_count):
            code = stack.codes[level, CELL_CODES, rows[i]]
            stack.codes[level + 1, parent.probes_suffix, rows[i]] = code
        if parent.probes_suffix:
            parent.feasible_suffix_start = parent.cut
        else:
            parent.feasible_prefix_stop = parent.cut
    else:
        cache = stack.witness_caches[level + 1]
        offset = add_witness(parent, rows[: cell.row_count], stack.in_witness[level], cache)
        narrow_cut_range(parent, offset, cache, stack.ranks[level + 1])
    for i in range(cell.row_count):
        stack.ranks[level, rows[i]] = -1


@inner_kernel
def _push_cell(stack: SearchStack, level: int) -> None:
    """Initialise the cell at `level - 1` with the side that the cell at `level` is probing."""
    cell, child = stack.cells[level], stack.cells[level - 1]
    start = cell.cut if cell.probes_suffix else 0
    child.row_count = cell.row_count - cell.cut if cell.probes_suffix else cell.cut
    child.hint_index = (2 * cell.hint_index + cell.probes_suffix) % _HINT_COUNT
    child.failed_direction_count = child.is_sorted = 0
    for i in range(child.row_count):
        stack.rows[level - 1, i] = stack.rows[level, start + i]


@entry_kernel
def advance_search(
    points: Float64Array,
    classes: Int64Array,
    stack: SearchStack,
    level: int,
    hints: Float64Array,
    sweep: SweepWorkspace | None,
    intervals: Int64Array | None,
) -> int:
    """Search from `level` within the work limit. Return FEASIBLE, INFEASIBLE or the next level.

    Pass `sweep` for lines or `intervals` for axes. numba compiles only the branches for that one.
    """
    work = 0
    while work < WORK_PER_CALL:
        cell = stack.cells[level]
        count = cell.row_count
        rows, keys = stack.rows[level, :count], stack.keys[level, :count]
        line, initial_line = stack.lines[level, 0], stack.lines[level, 1]
        codes, in_witness = stack.codes[level], stack.in_witness[level]
        work += count + _WORK_PER_ITERATION
        outcome = _UNDECIDED

        # Initialise a new cell, and sort the rows for a new direction.
        if not cell.is_sorted and not cell.failed_direction_count:
            if _encode_by_class(classes, rows, codes[CELL_CODES]):
                outcome = FEASIBLE
            for i in range(count):
                in_witness[rows[i]] = False
            for i in range(_THRESHOLD + 1):
                line[i] = initial_line[i] = hints[cell.hint_index, i]
        if outcome != FEASIBLE and not cell.is_sorted:
            if sweep is not None:
                sort_in_sweep_order(points, rows, keys, line)
            if intervals is not None:
                for i in range(count):
                    keys[i] = points[rows[i], int(line[0])]
                sort_by_keys(points, rows, keys, None, 0.0)
            cell.is_sorted, cell.cut = 1, -1
            if level > 2:
                apply_cached_witnesses(cell, rows, stack.ranks[level], stack.witness_caches[level])
                for i in range(0 if cell.failed_direction_count else count):
                    if keys[i] <= initial_line[_THRESHOLD]:
                        cell.cut = i + 1

        # Test the direction: directly for up to two levels, otherwise by recursive probes.
        if outcome == FEASIBLE:
            pass
        elif level <= 2:
            if sweep is not None:
                min_cut, max_cut = find_root_cut_range(
                    points, classes, rows, line, in_witness, sweep
                )
            if intervals is not None:
                # numba would compile one specialisation for each boolean literal.
                forward, backward = np.bool_(False), np.bool_(True)
                max_cut = count_axis_separable(
                    points, classes, rows, forward, in_witness, intervals
                )
                min_cut = count - count_axis_separable(
                    points, classes, rows, backward, in_witness, intervals
                )
            if max_cut == count:
                outcome = FEASIBLE
            elif level == 2 and min_cut <= max_cut:
                cell.cut = find_widest_gap(keys, min_cut, max_cut)
                if intervals is None or keys[cell.cut] > keys[cell.cut - 1]:
                    _encode_by_class(classes, rows[: cell.cut], codes[PREFIX_CODES])
                    _encode_by_class(classes, rows[cell.cut :], codes[SUFFIX_CODES])
                    outcome = FEASIBLE
        elif cell.feasible_prefix_stop >= cell.feasible_suffix_start:
            outcome = FEASIBLE
        elif intervals is None or keys[0] < keys[-1]:
            if choose_probe(cell, keys, np.bool_(intervals is not None)):
                _push_cell(stack, level)
                level -= 1
                continue
            cache = stack.witness_caches[level]
            prefix_witness = cache[cell.prefix_witness + 1 :][: cache[cell.prefix_witness]]
            suffix_witness = cache[cell.suffix_witness + 1 :][: cache[cell.suffix_witness]]
            for i in range(len(prefix_witness)):
                in_witness[prefix_witness[i]] = True
            for i in range(len(suffix_witness)):
                in_witness[suffix_witness[i]] = True
            if sweep is not None:
                rotate_until_overlap(points, prefix_witness, suffix_witness, line)

        # Record a feasible cut, or continue with the next direction.
        if outcome == FEASIBLE and cell.is_sorted and cell.cut > 0:
            for i in range(count):
                side = SUFFIX_CODES if i >= cell.cut else PREFIX_CODES
                code = codes[side, rows[i]]
                codes[CELL_CODES, rows[i]] = 2 * code + side if cell.cut < count else code
            line[_THRESHOLD] = (
                (keys[cell.cut - 1] + keys[cell.cut]) / 2 if cell.cut < count else math.inf
            )
            for i in range(_THRESHOLD + 1):
                hints[cell.hint_index, i] = line[i]
        elif outcome != FEASIBLE:
            cell.failed_direction_count += 1
            cell.is_sorted = 0
            if sweep is not None:
                ax, ay, bx, by = initial_line[0], initial_line[1], initial_line[2], initial_line[3]
                has_next = compute_cross(ax, ay, bx, by, line[0], line[1], line[2], line[3]) > 0
            if intervals is not None:
                line[0] = (int(line[0]) + 1) % len(intervals)
                has_next = cell.failed_direction_count < len(intervals)
            if has_next and level > 1:
                continue
            outcome = INFEASIBLE

        if level == len(stack.cells) - 1:
            return outcome
        _pop_cell(stack, level, outcome == FEASIBLE)
        level += 1
    return level
