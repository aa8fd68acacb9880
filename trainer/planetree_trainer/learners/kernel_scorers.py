"""The base classifiers of the teacher ensemble that use a radial kernel."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_lapack_funcs

from planetree_rt.core.sampling import sample_stratified
from planetree_trainer.learners.array_ops import Floats, Ints, iterate_batches, map_batches
from planetree_trainer.learners.distances import (
    augment_queries,
    augment_references,
)
from planetree_trainer.learners.kernels import apply_radial_kernel
from planetree_trainer.learners.training_set import TrainingSet

_MAX_EXACT_ROWS = 4000  # exact kernel ridge is cubic in the rows; above this it is approximated
_NYSTROEM_CENTRES = 2000
_NYSTROEM_JITTER = 0.01  # on the diagonal of the centres' Gram matrix
_NYSTROEM_VALUES_PER_ROW = 64  # understated, because large batches make the products faster
_MAX_REGRESSION_ROWS = 25_000
_MIN_RELATIVE_BANDWIDTH = 1e-4  # of the metric's largest entry
_MIN_SQUARED_DISTANCE = 1e-3  # the Laplacian kernel has no gradient at distance 0
_CHOLESKY_JITTERS = np.logspace(-5, 0, 6)  # relative to the mean of the diagonal
_VARIANCE_FLOOR = np.float32(0.01)  # of a Gaussian process, whose prior variance is 1


class RadialKernel(NamedTuple):
    """The kernel exp(-gamma * distance ** power), and the ridge penalty that is used with it."""

    power: int  # 1 for Laplacian, 2 for Gaussian
    gamma: float
    ridge: float

    def evaluate_in_place(self, squared_distances: Floats) -> Floats:
        """Overwrite C-ordered float32 `squared_distances` with kernel values, and return it."""
        apply_radial_kernel(squared_distances.reshape(-1), self.power == 1, np.float32(self.gamma))
        return squared_distances


class KernelBasis:
    """The training points under `metric`, scaled to unit bandwidth. Several kernels share it."""

    def __init__(self, training_set: TrainingSet, metric: Floats) -> None:
        rows = sample_stratified(training_set.classes, _MAX_REGRESSION_ROWS)
        points, classes = training_set.points[rows] @ metric, training_set.classes[rows]
        # Scale to a mean squared distance of 1, unless the points are nearly identical.
        min_bandwidth = _MIN_RELATIVE_BANDWIDTH * np.abs(metric).max()
        bandwidth = np.sqrt(2 * points.var(0).sum()) + min_bandwidth + np.float32(1e-20)
        points /= bandwidth
        self.metric, self.classes, self.queries = (
            metric / bandwidth,
            classes,
            augment_queries(points),
        )
        self.priors = (training_set.class_counts / len(training_set.classes)).astype(np.float32)
        self.is_exact = len(points) <= _MAX_EXACT_ROWS
        if not self.is_exact:
            points = points[sample_stratified(classes, _NYSTROEM_CENTRES, np.random.default_rng(0))]
        self.centres, self.references = points, augment_references(points)


class _KernelScorer:
    def __init__(self, basis: KernelBasis, kernel: RadialKernel) -> None:
        self.metric, self.kernel, self.priors = basis.metric, kernel, basis.priors
        self.centres, self.references = basis.centres, basis.references

    def _compute_kernel_matrix(self, queries: Floats) -> Floats:
        return self.kernel.evaluate_in_place(queries @ self.references)

    def _map_kernel_rows(self, function: Callable[[Floats], Floats], points: Floats) -> Floats:
        """Return `function` of the kernel values (n, centres) of `points`, computed in batches."""
        return map_batches(
            lambda queries: function(self._compute_kernel_matrix(queries)),
            augment_queries(points @ self.metric),
            len(self.centres),
        )

    def _compute_weighted_gradients(self, points: Floats, coefficients: Floats) -> Floats:
        """Return each point's gradient of its kernel values, weighted by `coefficients`."""
        scaled_points = points @ self.metric
        squared_distances = augment_queries(scaled_points) @ self.references
        coefficients = coefficients * (self.kernel.power * self.kernel.gamma)
        if self.kernel.power == 1:
            coefficients /= np.sqrt(np.maximum(squared_distances, _MIN_SQUARED_DISTANCE))
        coefficients *= self.kernel.evaluate_in_place(squared_distances)
        gradients = coefficients @ self.centres - coefficients.sum(1, keepdims=True) * scaled_points
        return gradients @ self.metric.T


class KernelRidge(_KernelScorer):
    """Kernel ridge regression on one-hot classes."""

    def __init__(self, basis: KernelBasis, kernel: RadialKernel) -> None:
        super().__init__(basis, kernel)
        if basis.is_exact:
            gram = self._compute_kernel_matrix(basis.queries)
            np.fill_diagonal(gram, 1 + kernel.ridge)
            self.weights = _solve_positive_definite(gram, self._encode_targets(basis.classes))
        else:
            self.weights = self._fit_nystroem(basis.queries, basis.classes)

    def _encode_targets(self, classes: Ints) -> Floats:
        return (classes[:, None] == np.arange(len(self.priors))) - self.priors

    def _fit_nystroem(self, queries: Floats, classes: Ints) -> Floats:
        """Return weights that fit every row, with basis functions only at the centres."""
        gram = self._compute_kernel_matrix(augment_queries(self.centres))
        np.fill_diagonal(gram, 1 + _NYSTROEM_JITTER)
        normal_matrix = self.kernel.ridge * gram.astype(np.float64)
        moments = np.zeros((len(gram), len(self.priors)))
        for batch in iterate_batches(len(queries), _NYSTROEM_VALUES_PER_ROW):
            design_matrix = self._compute_kernel_matrix(queries[batch]).astype(np.float64)
            normal_matrix += design_matrix.T @ design_matrix
            moments += design_matrix.T @ self._encode_targets(classes[batch])
        return _solve_positive_definite(normal_matrix, moments)

    def compute_scores(self, points: Floats) -> Floats:
        return self._map_kernel_rows(lambda values: values @ self.weights, points) + self.priors

    def compute_gradients(self, points: Floats, class_weights: Floats) -> Floats:
        return self._compute_weighted_gradients(points, class_weights @ self.weights.T)


class KernelSubspace(_KernelScorer):
    """Scores a class by the negative log variance of a Gaussian process on its examples alone.

    The variance is low on the curved surface through the examples. `basis` must be exact.
    """

    def __init__(self, basis: KernelBasis, kernel: RadialKernel) -> None:
        super().__init__(basis, kernel)
        self.memberships = np.eye(len(basis.priors), dtype=np.float32)[basis.classes]
        gram = self._compute_kernel_matrix(basis.queries)
        gram *= basis.classes[:, None] == basis.classes
        np.fill_diagonal(gram, 1 + kernel.ridge)
        self.precision = _solve_positive_definite(gram, np.eye(len(gram), dtype=np.float32))

    def _compute_variances(self, values: Floats) -> Floats:
        explained = (values @ self.precision * values) @ self.memberships
        return np.maximum(1 - explained, 0) + _VARIANCE_FLOOR

    def compute_scores(self, points: Floats) -> Floats:
        return -np.log(self._map_kernel_rows(self._compute_variances, points))

    def compute_gradients(self, points: Floats, class_weights: Floats) -> Floats:
        values = self._compute_kernel_matrix(augment_queries(points @ self.metric))
        factors = 2 * class_weights / self._compute_variances(values) @ self.memberships.T
        return self._compute_weighted_gradients(points, factors * (values @ self.precision))


def _solve_positive_definite(matrix: Floats, right_side: Floats) -> Floats:
    """Solve by Cholesky factorisation, adding jitter to `matrix` if rounding made it indefinite."""
    solve = get_lapack_funcs("posv", dtype=matrix.dtype)
    for relative_jitter in _CHOLESKY_JITTERS:
        _, solution, status = solve(matrix.T, right_side, lower=True)
        if not status:
            break
        matrix[np.diag_indices_from(matrix)] += relative_jitter * matrix.diagonal().mean()
    return solution.astype(np.float32)
