"""Metric spaces: how the items of each metric are validated, stored and compared."""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from planetree_rt.common.errors import InputError
from planetree_rt.common.jit import Kernel
from planetree_rt.core.neighbours.distances import (
    CHEBYSHEV,
    EUCLIDEAN,
    MANHATTAN,
    Doubles,
    Indices,
    compute_edit_distance,
    get_interpreted_kernel,
)
from planetree_rt.core.neighbours.search import FLOAT64_TOLERANCE

Metric = str | Callable[[Any, Any], float]

_MAX_MAGNITUDE = 1e150  # its square is finite
_CHORD_TOLERANCE = 2e-15  # rounding error of a chord between unit vectors


class MetricSpace:
    metric: Any  # the kernels' first argument
    leaf_size: int  # a range of at most this many items is scanned instead of split
    tolerance: float  # relative rounding error to allow for in the bounds

    def prepare_items(self, values: Any) -> Any:
        return self.prepare_queries(values)

    def prepare_queries(self, values: Any) -> Any:
        if hasattr(values, "columns"):  # a data frame iterates over its names
            values = np.asarray(values)
        return [values] if isinstance(values, str | bytes) else list(values)

    def reorder_items(self, items: Any, order: Indices) -> Any:
        return [items[row] for row in order]

    def resolve_kernel(self, compiled: Kernel) -> Kernel:
        return get_interpreted_kernel(compiled)

    def to_internal_distance(self, radius: float) -> float:
        """Convert a distance in the caller's metric to the metric that the tree uses."""
        return radius

    def to_external_distances(self, distances: Doubles) -> Doubles:
        return distances


class CallableSpace(MetricSpace):
    leaf_size = 1  # a call may be costly, so every item gets bounds
    tolerance = 1e-6  # the callable may compute in float32

    def __init__(self, function: Callable[[Any, Any], float]) -> None:
        self._function = function
        self.metric = self._compute_distance

    def _compute_distance(self, item: Any, other: Any) -> float:
        distance = float(self._function(item, other))
        if not 0 <= distance < math.inf:
            raise InputError(
                f"metric returned {distance} for {item!r:.40} and {other!r:.40}; "
                "expected a finite distance, zero or more"
            )
        return distance


class EditSpace(MetricSpace):
    leaf_size = 4
    tolerance = 0.0

    def __init__(self) -> None:
        self._codes: dict[Hashable, int] = {}
        self.metric = self._compute_distance

    def _compute_distance(self, item: Indices, other: Indices) -> float:
        return float(compute_edit_distance(item, other))

    def prepare_items(self, values: Any) -> list[Indices]:
        return self._encode_sequences(
            values, lambda symbol: self._codes.setdefault(symbol, len(self._codes))
        )

    def prepare_queries(self, values: Any) -> list[Indices]:
        return self._encode_sequences(values, lambda symbol: self._codes.get(symbol, -1))

    def _encode_sequences(
        self, sequences: Iterable[Any], encode: Callable[[Hashable], int]
    ) -> list[Indices]:
        try:
            return [
                np.fromiter(map(encode, sequence), np.int64)
                for sequence in super().prepare_queries(sequences)
            ]
        except TypeError as error:
            raise InputError(
                f"edit distance requires strings, or sequences of hashable values ({error})"
            ) from None


class VectorSpace(MetricSpace):
    leaf_size = 32
    tolerance = FLOAT64_TOLERANCE

    def __init__(self, metric: int) -> None:
        self.metric = metric
        self._dimensions = 0  # unknown until there are items

    def prepare_items(self, values: Any) -> Doubles:
        rows = self._validate_rows(values, "items")
        self._dimensions = rows.shape[1] if len(rows) else 0
        return rows

    def prepare_queries(self, values: Any) -> Doubles:
        return self._validate_rows(values, "queries")

    def _validate_rows(self, values: Any, parameter_name: str) -> Doubles:
        try:
            rows = np.require(values, np.float64, ["C", "W", "A", "E"])
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{parameter_name} must be numbers in rows of equal distance ({error}). "
                'For other objects, give metric="edit" or a callable.'
            ) from None
        width = self._dimensions
        if rows.ndim < 2:  # one point, or else a batch of one-dimensional points
            rows = rows.reshape(-1, (width or 1) if rows.size in (0, width) else 1)
        if rows.ndim != 2 or not rows.shape[1] or width not in (0, rows.shape[1]):
            raise InputError(
                f"{parameter_name} has shape {np.shape(values)}; expected shape (n, {width or 'D'})"
            )
        if rows.size and not -_MAX_MAGNITUDE <= rows.min() <= rows.max() <= _MAX_MAGNITUDE:
            row = np.argwhere(~(np.abs(rows) <= _MAX_MAGNITUDE))[0, 0]
            raise InputError(
                f"row {row} of the {parameter_name} (counting from 0) has NaN, infinity or "
                f"a magnitude above "
                f"{_MAX_MAGNITUDE:g}. Correct or remove it."
            )
        return rows

    def reorder_items(self, items: Doubles, order: Indices) -> Doubles:
        return items.take(order, axis=0)

    def resolve_kernel(self, compiled: Kernel) -> Kernel:
        return compiled


class AngularSpace(VectorSpace):
    """Uses the chord distance between unit vectors: it is monotonic in the angle, and cheaper."""

    def _validate_rows(self, values: Any, parameter_name: str) -> Doubles:
        rows = super()._validate_rows(values, parameter_name)
        max_magnitudes = np.abs(rows).max(axis=1, keepdims=True)
        if not max_magnitudes.all():
            raise InputError(
                f"row {max_magnitudes.argmin()} of the {parameter_name} (counting from 0) is all "
                "zeros, so it has no angle. Remove it, or use another metric."
            )
        rows = rows / max_magnitudes
        rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
        return rows

    def to_internal_distance(self, radius: float) -> float:
        return 2 * math.sin(radius / 2) + _CHORD_TOLERANCE if radius < math.pi else math.inf

    def to_external_distances(self, distances: Doubles) -> Doubles:
        return 2 * np.arcsin(np.minimum(distances / 2, 1))


_SPACE_FACTORIES: dict[str, Callable[[], MetricSpace]] = {
    "euclidean": lambda: VectorSpace(EUCLIDEAN),
    "manhattan": lambda: VectorSpace(MANHATTAN),
    "chebyshev": lambda: VectorSpace(CHEBYSHEV),
    "angular": lambda: AngularSpace(EUCLIDEAN),
    "edit": EditSpace,
    "levenshtein": EditSpace,
}


def create_space(metric: Metric) -> MetricSpace:
    if callable(metric):
        return CallableSpace(metric)
    if (name := str(metric).lower()) not in _SPACE_FACTORIES:
        raise InputError(
            f"metric is {metric!r}; expected {', '.join(_SPACE_FACTORIES)} or a callable"
        )
    return _SPACE_FACTORIES[name]()
