"""The base case of the planar level search: two levels, for one direction of the root."""

from typing import NamedTuple

import numpy as np

from planetree_trainer.separators.geometry.line_fit import allocate_hulls, count_line_separable
from planetree_trainer.separators.geometry.ordering import rotate_until_overlap, rotate_until_swap
from planetree_trainer.separators.kernels import BoolArray, Float64Array, Int64Array, inner_kernel

ANY_TREE, ZIGZAG, DOUBLE_WEDGE = range(3)
_PREFIX, _SUFFIX, _RELABELLED = range(3)  # rows of `SweepWorkspace.witnesses`
_WITNESS_SIZE = 6  # three rows for each side on which the first class can lie


class SweepWorkspace(NamedTuple):
    shape: int  # the constraint on the lowest two levels
    hulls: Int64Array
    witnesses: Int64Array  # (3, _WITNESS_SIZE)
    lengths: Int64Array  # (2, 2) of the separable prefix and suffix, by the first class's side
    is_marked: BoolArray
    relabelled: Int64Array  # classes, with those on one side of the cut exchanged


def create_sweep_workspace(shape: int, point_count: int) -> SweepWorkspace:
    return SweepWorkspace(
        shape,
        allocate_hulls(point_count),
        np.empty((3, _WITNESS_SIZE), np.int64),
        np.empty((2, 2), np.int64),
        np.zeros(point_count, np.bool_),
        np.empty(point_count, np.int64),
    )


@inner_kernel
def find_root_cut_range(
    points: Float64Array,
    classes: Int64Array,
    rows: Int64Array,
    line: Float64Array,
    in_witness: BoolArray,
    sweep: SweepWorkspace,
) -> tuple[int, int]:
    """Return the minimum and maximum feasible cut of sorted `rows`.

    Both are `len(rows)` if one line suffices. If the range is empty, the witnesses are marked in
    `in_witness`, and `line` is rotated to the next direction that they do not exclude.
    """
    shape, hulls, witnesses, lengths, is_marked, relabelled = sweep
    count = len(rows)
    for end in range(2):
        for side in range(2):
            witness = witnesses[end, 3 * side :]
            lengths[end, side] = count_line_separable(
                points, classes, rows, end == _SUFFIX, side, hulls, witness
            )
            if lengths[end, side] == count:
                return count, count
    min_cut = count - lengths[_SUFFIX, 0 if lengths[_SUFFIX, 0] > lengths[_SUFFIX, 1] else 1]
    max_cut = lengths[_PREFIX, 0 if lengths[_PREFIX, 0] > lengths[_PREFIX, 1] else 1]
    for i in range(2 * _WITNESS_SIZE):
        in_witness[witnesses[i // _WITNESS_SIZE, i % _WITNESS_SIZE]] = True
    if min_cut > max_cut:
        rotate_until_overlap(points, witnesses[_PREFIX], witnesses[_SUFFIX], line)
    if min_cut > max_cut or shape == ANY_TREE:
        return min_cut, max_cut

    for i in range(count):
        is_marked[rows[i]] = False
    for i in range(2 * _WITNESS_SIZE):
        is_marked[witnesses[i // _WITNESS_SIZE, i % _WITNESS_SIZE]] = True
    if shape == ZIGZAG:
        is_mirrored = classes[rows[0]] == classes[rows[-1]]  # a reversed scan exchanges the sides
        for side in range(2):
            if count - lengths[_SUFFIX, side ^ is_mirrored] <= lengths[_PREFIX, side]:
                return count - lengths[_SUFFIX, side ^ is_mirrored], lengths[_PREFIX, side]
    # Exchanging the classes on one side of the cut reduces a double wedge to a line.
    while shape == DOUBLE_WEDGE and min_cut <= max_cut:
        for i in range(count):
            relabelled[rows[i]] = (classes[rows[i]] == classes[rows[0]]) ^ (i < min_cut)
        for side in range(2):
            witness = witnesses[_RELABELLED, 3 * side :]
            length = count_line_separable(
                points, relabelled, rows, np.bool_(False), side, hulls, witness
            )
            if length == count:
                return min_cut, min_cut
        for i in range(_WITNESS_SIZE):
            in_witness[witnesses[_RELABELLED, i]] = is_marked[witnesses[_RELABELLED, i]] = True
        while min_cut < max_cut and not is_marked[rows[min_cut]]:
            min_cut += 1
        min_cut += 1
    rotate_until_swap(points, rows, is_marked, line)
    return count, 0
