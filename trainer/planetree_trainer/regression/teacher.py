"""Kernel ridge regression with a Matérn 3/2 kernel, tuned by two-fold cross-validation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

_LENGTH_SCALES = (4.0, 2.0, 1.0, 0.5, 0.25)  # in RMS distances of the inputs from their mean
# The longest scale within this error of the best is chosen: it interpolates best between takes.
_ERROR_TOLERANCE = 0.005  # mean absolute error, as a fraction of the output range
_RIDGES = np.array([1e-3, 1e-2, 1e-1, 1.0, 10.0])
# With fewer rows, cross-validation would prefer the mean to any mapping, so they are interpolated.
_MIN_TUNING_ROWS = 24
_MAX_TUNING_ROWS, _MAX_CENTRES = 300, 1000  # both steps take cubic time
_INTERPOLATION_SETTINGS = 1.0, 1e-4  # length scale and ridge


class KernelRidge(NamedTuple):
    centres: Doubles  # (m, d)
    length_scale: float
    coefficients: Doubles  # (m, K)
    means: Doubles  # (K,)

    def predict(self, points: Doubles) -> Doubles:
        distances = compute_distances(points, self.centres).astype(np.float32)
        return _apply_kernel(distances, self.length_scale) @ self.coefficients + self.means


def compute_distances(points: Doubles, others: Doubles) -> Doubles:
    """Return the Euclidean distances (n, m) between two sets of standardised points."""
    squares = points @ (-2 * others.T)
    squares += (points**2).sum(axis=1)[:, None]
    squares += (others**2).sum(axis=1)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def fit_kernel_ridge(
    points: Doubles, targets: Doubles, is_first_fold: NDArray[np.bool_]
) -> KernelRidge:
    """Fit `targets` (m, K), which are scaled to 0..1 and have no missing value."""
    length_scale, ridge = _INTERPOLATION_SETTINGS
    rows = _select_evenly(len(points), _MAX_TUNING_ROWS)
    if len(rows) >= _MIN_TUNING_ROWS and 0 < is_first_fold[rows].sum() < len(rows):
        distances = compute_distances(points[rows], points[rows])
        errors = [
            _compute_fold_errors(
                _apply_kernel(distances, scale), targets[rows], is_first_fold[rows]
            )
            for scale in _LENGTH_SCALES
        ]
        scale_errors = np.min(errors, axis=1) / targets[rows].size
        scale_index = int(np.argmax(scale_errors <= scale_errors.min() + _ERROR_TOLERANCE))
        length_scale, ridge = _LENGTH_SCALES[scale_index], _RIDGES[errors[scale_index].argmin()]
    rows, means = _select_evenly(len(points), _MAX_CENTRES), targets.mean(axis=0)
    centres = points[rows]
    system = _apply_kernel(compute_distances(centres, centres), length_scale)
    system += ridge * np.eye(len(rows))
    return KernelRidge(centres, length_scale, np.linalg.solve(system, targets[rows] - means), means)


def _select_evenly(row_count: int, max_count: int) -> NDArray[np.int64]:
    count = min(row_count, max_count)
    return np.arange(count) * row_count // count


def _apply_kernel(distances: NDArray[np.floating], length_scale: float) -> NDArray[np.floating]:
    scaled = distances * (3**0.5 / length_scale)
    return (1 + scaled) * np.exp(-scaled)


def _compute_fold_errors(
    gram: NDArray[np.floating], targets: Doubles, is_first_fold: NDArray[np.bool_]
) -> Doubles:
    """Return the total absolute error at each of `_RIDGES`, predicting each fold from the other."""
    errors, means = np.zeros(len(_RIDGES)), targets.mean(axis=0)
    for is_train in (is_first_fold, ~is_first_fold):
        eigenvalues, eigenvectors = np.linalg.eigh(gram[is_train][:, is_train])
        basis = gram[~is_train][:, is_train] @ eigenvectors
        projections = eigenvectors.T @ (targets[is_train] - means)
        for index, ridge in enumerate(_RIDGES):
            predictions = basis @ (projections / (eigenvalues + ridge)[:, None]) + means
            errors[index] += np.abs(predictions.clip(0, 1) - targets[~is_train]).sum()
    return errors
