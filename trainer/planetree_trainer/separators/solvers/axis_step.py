"""The base case of the axis-aligned level search: the longest prefix that one cut separates."""

import numpy as np

from planetree_trainer.separators.kernels import BoolArray, Float64Array, Int64Array, inner_kernel

# Each row of `intervals` has the extreme rows of both classes along one axis, then that axis.
_FIRST_MIN, _FIRST_MAX, _SECOND_MIN, _SECOND_MAX, _AXIS = range(5)


def allocate_intervals(dimensions: int) -> Int64Array:
    return np.empty((dimensions, _AXIS + 1), np.int64)


@inner_kernel
def count_axis_separable(
    points: Float64Array,
    classes: Int64Array,
    rows: Int64Array,
    is_reversed: bool,
    in_witness: BoolArray,
    intervals: Int64Array,
) -> int:
    """Return the length of the longest prefix of `rows` that one axis-aligned cut separates.

    With `is_reversed`, use the suffix. The rows that prove it maximal are marked in `in_witness`.
    """
    count, feasible_count = len(rows), len(intervals)
    first_class_row, second_class_row = rows[count - 1 if is_reversed else 0], -1
    for k in range(feasible_count):
        intervals[k, _FIRST_MIN] = intervals[k, _FIRST_MAX] = first_class_row
        intervals[k, _AXIS] = k
    for length in range(1, count):
        row = rows[count - 1 - length if is_reversed else length]
        min_column = _FIRST_MIN if classes[row] == classes[first_class_row] else _SECOND_MIN
        if min_column == _SECOND_MIN and second_class_row < 0:
            second_class_row = row
            for k in range(feasible_count):
                intervals[k, _SECOND_MIN] = intervals[k, _SECOND_MAX] = row
        elif min_column == _SECOND_MIN and classes[row] != classes[second_class_row]:
            in_witness[first_class_row] = in_witness[second_class_row] = in_witness[row] = True
            return length
        for k in range(feasible_count - 1, -1, -1):
            axis = intervals[k, _AXIS]
            if points[row, axis] < points[intervals[k, min_column], axis]:
                intervals[k, min_column] = row
            elif points[row, axis] > points[intervals[k, min_column + 1], axis]:
                intervals[k, min_column + 1] = row
            elif row != second_class_row:
                continue
            if (
                second_class_row >= 0
                and points[intervals[k, _FIRST_MIN], axis]
                <= points[intervals[k, _SECOND_MAX], axis]
                and points[intervals[k, _SECOND_MIN], axis]
                <= points[intervals[k, _FIRST_MAX], axis]
            ):
                feasible_count -= 1
                for column in range(_AXIS):
                    in_witness[intervals[k, column]] = True
                    intervals[k, column] = intervals[feasible_count, column]
                intervals[k, _AXIS] = intervals[feasible_count, _AXIS]
        if not feasible_count:
            return length
    return count
