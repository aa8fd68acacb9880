"""Candidate split directions for a greedy tree."""

from collections.abc import Iterator

import numpy as np

from planetree_trainer.separators.kernels import Float64Array, Int64Array

MAX_FITTED_CELLS = 256  # with more cells, fitting a direction to each is too slow
MAX_SAMPLE_ROWS = 1000
RANDOM_DIRECTION_COUNT = 24
QUANTISATION_STEPS = 2**20  # along an oblique direction; float32 cannot represent a finer cut
RELATIVE_RIDGE = 1e-6  # of the scatter matrix's mean eigenvalue
MIN_RIDGE = 1e-100


class CandidateDirections:
    def __init__(self, points: Float64Array, classes: Int64Array, is_oblique: bool) -> None:
        self._points, self._classes, self._is_oblique = points, classes, is_oblique
        sample = _subsample_rows(np.arange(len(points)))
        self._scales = compute_feature_scales(points[sample])
        means = _compute_class_means(points[sample] / self._scales, classes[sample])[0]
        self._axes = np.argsort(-means.var(axis=0))
        self._axis_ranks: dict[int, Int64Array] = {}

    def generate_ranks(self, rows: Int64Array, cells: Int64Array) -> Iterator[Int64Array]:
        """Yield, for each direction, integer keys that order `rows` within each of their `cells`.

        Fitted directions are first, then the axes by between-class variance, then random ones.
        """
        if self._is_oblique and cells.max() < MAX_FITTED_CELLS:
            ranks = np.empty_like(rows)
            order = np.argsort(cells.astype(np.int16), kind="stable")
            for cell in np.split(order, np.cumsum(np.bincount(cells))[:-1]):
                ranks[cell] = self._quantise_projections(self._fit_normal(rows[cell]), rows[cell])
            yield ranks
        for axis in self._axes:
            if axis not in self._axis_ranks:
                self._axis_ranks[axis] = np.unique(self._points[:, axis], return_inverse=True)[1]
            yield self._axis_ranks[axis][rows]
        generator = np.random.default_rng(0)
        for _ in range(RANDOM_DIRECTION_COUNT * self._is_oblique):
            yield self._quantise_projections(generator.normal(size=len(self._axes)), rows)

    def _fit_normal(self, rows: Int64Array) -> Float64Array:
        """Return the ridge regression onto each class's rank along the means' principal axis."""
        rows = _subsample_rows(rows)
        points = self._points[rows] / self._scales
        points -= points.mean(axis=0)
        means, classes = _compute_class_means(points, self._classes[rows])
        scores = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[0][:, 0]
        targets = scores.argsort().argsort()[classes]
        is_dual = points.shape[1] > len(points)  # selects the smaller system
        scatter = points @ points.T if is_dual else points.T @ points
        ridge = RELATIVE_RIDGE * scatter.trace() / len(scatter) + MIN_RIDGE
        scatter.flat[:: len(scatter) + 1] += ridge
        right_hand_side = targets - targets.mean() if is_dual else targets @ points
        solution = np.linalg.solve(scatter, right_hand_side).astype(np.float64)
        return solution @ points if is_dual else solution

    def _quantise_projections(self, normal: Float64Array, rows: Int64Array) -> Int64Array:
        differences = self._points.take(rows, axis=0) - self._points[rows[0]]
        projections = differences @ (normal / self._scales)
        projections -= projections.min()
        # The irrational offset keeps tied points, as on a grid, away from step boundaries.
        steps = projections * (QUANTISATION_STEPS / (projections.max() or 1)) + 1 / np.pi
        return steps.astype(np.int64)


def compute_feature_scales(points: Float64Array) -> Float64Array:
    """Return each feature's standard deviation, or 1 for a constant feature."""
    return np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1)


def _subsample_rows(rows: Int64Array) -> Int64Array:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_SAMPLE_ROWS)).astype(int)]


def _compute_class_means(
    points: Float64Array, classes: Int64Array
) -> tuple[Float64Array, Int64Array]:
    """Return the mean of each class that is present, and each point's index into the means."""
    _, inverse, counts = np.unique(classes, return_inverse=True, return_counts=True)
    return (inverse == np.arange(len(counts))[:, None]) @ points / counts[:, None], inverse
