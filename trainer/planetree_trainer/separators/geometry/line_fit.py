"""O'Rourke's online line fit: the longest linearly separable prefix of sorted points."""

import numpy as np

from planetree_trainer.separators.geometry.predicates import compute_orientation
from planetree_trainer.separators.kernels import Float64Array, Int64Array, entry_kernel

# Each row of `hulls` is a deque: its start and stop indices, its support point, then its vertices.
_START, _STOP, _SUPPORT, _VERTICES = range(4)


def allocate_hulls(point_count: int) -> Int64Array:
    return np.empty((2, point_count + _VERTICES), np.int64)


@entry_kernel
def count_line_separable(
    points: Float64Array,
    classes: Int64Array,
    rows: Int64Array,
    is_reversed: bool,
    first_side: int,
    hulls: Int64Array,
    witness: Int64Array,
) -> int:
    """Return the length of the longest separable prefix of sorted `rows`; suffix if `is_reversed`.

    The first point's class must lie on `first_side`, where 0 is left of the scan direction. If the
    result is less than `len(rows)`, `witness` receives three rows that prove it maximal.

    Each side maintains the hull chain that faces the other. The line from the start of the other
    chain through this side's support point is the extreme separating line towards this side.
    """
    count = len(rows)
    for side in range(2):
        hulls[side, _START] = hulls[side, _STOP] = _VERTICES
        hulls[side, _SUPPORT] = -1
    first_class_row, second_class_row = rows[count - 1 if is_reversed else 0], -1
    for length in range(count):
        row = rows[count - 1 - length if is_reversed else length]
        side = first_side
        if classes[row] != classes[first_class_row]:
            side = 1 - first_side
            if second_class_row < 0:
                second_class_row = row
            elif classes[row] != classes[second_class_row]:
                witness[0], witness[1], witness[2] = first_class_row, second_class_row, row
                return length
        opposite, sign = 1 - side, 1 - 2 * side

        if hulls[opposite, _SUPPORT] >= 0:
            base, support = hulls[side, hulls[side, _START]], hulls[opposite, _SUPPORT]
            if sign * compute_orientation(points, base, support, base, row) <= 0:
                witness[0], witness[1], witness[2] = base, support, row
                return length

        start, stop, support = (
            hulls[opposite, _START],
            hulls[opposite, _STOP],
            hulls[side, _SUPPORT],
        )
        if start < stop:
            base = hulls[opposite, start]
            if support >= 0 and sign * compute_orientation(points, base, support, base, row) >= 0:
                continue  # redundant: every separating line classifies it correctly
            while start + 1 < stop:
                next_vertex = hulls[opposite, start + 1]
                if sign * compute_orientation(points, base, row, base, next_vertex) < 0:
                    break
                start += 1
                base = next_vertex
            hulls[opposite, _START], hulls[side, _SUPPORT] = start, row

        stop = hulls[side, _STOP]
        while stop - hulls[side, _START] > 1:
            base = hulls[side, stop - 2]
            if sign * compute_orientation(points, base, hulls[side, stop - 1], base, row) > 0:
                break
            stop -= 1
        hulls[side, stop], hulls[side, _STOP] = row, stop + 1
    return count
