"""A sample of a model's examples, laid out for SIMD, and the confidence kernel."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.core.neighbours.class_distances import (
    AXIS_LANES,
    BLOCK_ROWS,
    MASK_LANES,
    QUERY,
    SCALED_POINT,
    WORK_SIZE,
    add_error_margin,
    compute_dot_product,
    compute_hull_distance,
    estimate_squared_distances,
    find_lane_minima,
    find_neighbours,
)
from planetree_rt.core.neighbours.metric import MAX_AXES, Doubles, FittedMetric
from planetree_rt.core.sampling import Indices
from planetree_rt.core.simd import find_smallest_lane
from planetree_rt.core.traversal import Floats

MAX_COMPETING_CLASSES = 31  # compared with the predicted class in one query
_AMBIGUITY_GAIN = 8  # of the outlier term, when a competing class is as near
_MIN_DISTANCE_FLOOR = 1e-9
_COORDINATE_ERROR = 2.0**-21  # of two float32 distances, relative to the largest norm of an example
_CACHE_LINE_BYTES = 64

# Offsets in the float32 work array, which starts with the query.
_COMPETITOR_MINIMA = MAX_AXES
_ESTIMATES = _COMPETITOR_MINIMA + MAX_COMPETING_CLASSES + 1


class ConfidenceIndex(NamedTuple):
    """The arrays that the kernel uses. Every instance has the same numba type."""

    centre: Doubles  # this and the next two fields define the metric; see metric.py
    weights: Doubles
    axes: Doubles  # (A, padded A)
    points: Doubles  # (n, padded A) transformed examples, sorted by class
    blocks: Floats  # (blocks, A, BLOCK_ROWS) `points` in transposed blocks
    absolute_error: float  # exceeds the error of two distances that are computed from `blocks`
    starts: Indices  # (labels + 1,) the first row of each class
    competitors: Indices  # (labels, R) each class's nearest other classes, nearest first
    outlier_distances: Doubles  # (labels,) beyond this distance from a class, a point is an outlier
    distance_floor: float  # a floor on distances
    falloff_exponent: float  # the exponent by which confidence falls with distance
    work: Doubles  # the kernel overwrites this field and the next
    float32_work: Floats

    def copy_for_thread(self) -> ConfidenceIndex:
        """Return an index that shares all but the work arrays."""
        return ConfidenceIndex(*self[:-2], *_allocate_work_arrays(len(self.points)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_index, tuple(self)


def _restore_index(*fields: Any) -> ConfidenceIndex:
    """Copy the arrays: pickle loses their alignment, and joblib restores them read-only."""
    copies: list[Any] = [_copy_aligned(field) if np.ndim(field) else field for field in fields]
    return ConfidenceIndex(*copies)


def create_index(metric: FittedMetric, whitened: Doubles, starts: Indices) -> ConfidenceIndex:
    """Return an index whose confidence is 1 / (1 + distance to the predicted class).

    `whitened` (n, A) has the examples in the coordinates of `metric`, sorted by class.
    """
    (row_count, axis_count), label_count = whitened.shape, len(starts) - 1
    width = axis_count + -axis_count % AXIS_LANES
    axes = _allocate_aligned((axis_count, width), np.float64)
    points = _allocate_aligned((row_count, width), np.float64)
    axes[:, :axis_count], points[:, :axis_count] = metric.axes, whitened
    blocks = _allocate_aligned(
        (math.ceil(row_count / BLOCK_ROWS), axis_count, BLOCK_ROWS), np.float32
    )
    block_indices, lanes = np.divmod(np.arange(row_count), BLOCK_ROWS)
    blocks[block_indices, :, lanes] = whitened
    work, float32_work = _allocate_work_arrays(row_count)
    return ConfidenceIndex(
        centre=metric.centre,
        weights=metric.weights,
        axes=axes,
        points=points,
        blocks=blocks,
        absolute_error=_COORDINATE_ERROR * float(np.linalg.norm(whitened, axis=1).max(initial=1)),
        starts=starts,
        competitors=np.zeros((label_count, 0), np.int64),
        outlier_distances=np.ones(label_count),
        distance_floor=_MIN_DISTANCE_FLOOR,
        falloff_exponent=1.0,
        work=work,
        float32_work=float32_work,
    )


def _allocate_work_arrays(row_count: int) -> tuple[Doubles, Floats]:
    return np.zeros(WORK_SIZE), np.zeros(_ESTIMATES + row_count + MASK_LANES, np.float32)


def _allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros that start on a cache line, so that no vector load spans two."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE_BYTES)


def _copy_aligned(array: NDArray[Any]) -> NDArray[Any]:
    copy = _allocate_aligned(array.shape, array.dtype)
    copy[:] = array
    return copy


def compute_confidences(
    index: ConfidenceIndex, points: Floats, classes: NDArray[np.int32]
) -> Floats:
    """Return the confidence that each of `points` (n, D) has its class. Thread-safe."""
    confidences = np.empty(len(points), np.float32)
    write_confidences(index.copy_for_thread(), points.ravel(), classes, confidences)
    return confidences


@kernel(refcount=False)
def write_confidences(
    index: ConfidenceIndex, coordinates: Floats, classes: NDArray[np.int32], confidences: Floats
) -> None:
    """Write the confidence, from 0 to 1, of each point in the flat array `coordinates`.

    It is 0 for a non-finite point or a class with no examples, and 1 if `index` has no examples.
    Only one thread may use `index`.
    """
    starts = index.starts
    for row in range(len(classes)):
        dimensions, class_index = len(coordinates) // len(classes), np.int64(classes[row])
        point, is_finite = coordinates[row * dimensions : (row + 1) * dimensions], True
        for i in range(dimensions):
            is_finite &= math.isfinite(point[i])
        if not is_finite or not len(index.points):
            confidences[row] = is_finite
        elif 0 <= class_index < len(starts) - 1 and starts[class_index] < starts[class_index + 1]:
            _write_query(index, point)
            own_distance, other_distance = _measure_distances(index, class_index)
            confidences[row] = _compute_score(index, class_index, own_distance, other_distance)
        else:
            confidences[row] = 0


@kernel(inline="always")
def _write_query(index: ConfidenceIndex, point: Floats) -> None:
    """Write `point` in the coordinates of the metric to both work arrays."""
    work, (axis_count, width) = index.work, index.axes.shape
    for axis in range(axis_count):
        work[SCALED_POINT + axis] = (point[axis] - index.centre[axis]) * index.weights[axis]
    for i in range(axis_count, len(point)):
        work[SCALED_POINT + i % MAX_AXES] += (point[i] - index.centre[i]) * index.weights[i]
    for axis in range(axis_count):
        value = compute_dot_product(
            index.axes[axis], np.int64(0), work, np.int64(SCALED_POINT), width
        )
        work[QUERY + axis] = index.float32_work[axis] = value


@kernel(inline="always")
def _measure_distances(index: ConfidenceIndex, class_index: int) -> tuple[float, float]:
    """Return the hull distance to the class, and to the competitor with the nearest example."""
    starts, competitors, query = index.starts, index.competitors[class_index], index.float32_work
    minima, estimates = query[_COMPETITOR_MINIMA:], query[_ESTIMATES:]
    # Rank -1 is the predicted class. If all classes compete, one scan covers them.
    is_one_scan = len(competitors) == len(starts) - 2
    for rank in range(-1, 0 if is_one_scan else len(competitors)):
        label = class_index if rank < 0 else competitors[rank]
        start, stop = (0, len(index.points)) if is_one_scan else (starts[label], starts[label + 1])
        estimate_squared_distances(index.blocks, start, stop, query, estimates)

    max_estimate = np.float32(np.inf)
    for rank in range(len(competitors)):
        start, stop = starts[competitors[rank]], starts[competitors[rank] + 1]
        minima[rank] = minimum = find_smallest_lane(find_lane_minima(estimates, start, stop))
        max_estimate = minimum if minimum < max_estimate else max_estimate
    max_estimate = add_error_margin(max_estimate, index.absolute_error)

    points, work = index.points, index.work
    own_distance = other_distance = min_square = np.inf
    for rank in range(-1, len(competitors)):
        if rank < 0 or minima[rank] <= max_estimate:
            label = class_index if rank < 0 else competitors[rank]
            count, free_slot, square = find_neighbours(
                points, estimates, starts[label], starts[label + 1], index.absolute_error, work
            )
            distance = compute_hull_distance(
                work, points.shape[1], count, free_slot, index.distance_floor
            )
            if rank < 0:
                own_distance = distance
            elif square < min_square:
                min_square, other_distance = square, distance
    return own_distance, other_distance


@kernel(inline="always")
def _compute_score(
    index: ConfidenceIndex, class_index: int, own_distance: float, other_distance: float
) -> float:
    distance = own_distance if own_distance < other_distance else other_distance
    outlier_score = (distance / index.outlier_distances[class_index]) ** index.falloff_exponent
    if not index.competitors.shape[1]:
        return 1 / (1 + outlier_score)
    ambiguity = (own_distance / other_distance) ** (index.falloff_exponent / 2)
    # A nearby competing class amplifies the outlier term and adds a term of its own. That term
    # grows slowly once the competitor is nearer, so that a misclassified in-distribution input
    # still ranks above an out-of-distribution one.
    gain, term = (ambiguity, ambiguity**4) if ambiguity < 1 else (1.0, ambiguity)
    penalty = 2 * outlier_score * (1 + _AMBIGUITY_GAIN * gain) + term / 2
    return 1 / (1 + penalty * math.sqrt(penalty))
