"""The held-out error of a regression learner, beside that of 1-NN."""

from collections.abc import Callable

import numpy as np

from planetree_rt.common.progress import ProgressCallback, ignore_progress
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.base import Model
from planetree_rt.core.report import RegressionReport
from planetree_trainer.regression.learn import InputTransform, compute_output_bounds
from planetree_trainer.regression.teacher import Doubles, compute_distances

_FOLD_COUNT = 5
_BLOCK_COUNT = 20  # without takes, runs of consecutive rows are held out together
_MAX_ROWS = 4000  # a larger set is scored on evenly spaced rows


def score_regression(
    examples: Examples,
    fit: Callable[[Examples], Model],
    progress: ProgressCallback = ignore_progress,
) -> RegressionReport | None:
    """Cross-validate `fit`, holding out whole takes. Return None with fewer than three rows."""
    assert examples.targets is not None
    output_ranges = np.ptp(compute_output_bounds(examples.targets), axis=0)
    rows = np.flatnonzero(~np.isnan(examples.targets).all(axis=1))
    if len(rows) < 3:
        return None
    examples = examples.select_rows(rows[:: len(rows) // _MAX_ROWS + 1])
    targets, groups = np.asarray(examples.targets, np.float64), examples.takes
    if groups is None or np.ptp(groups) == 0:
        groups = (np.arange(len(examples)) * _BLOCK_COUNT // len(examples)).astype(np.int32)
    folds = np.unique(groups, return_inverse=True)[1] % _FOLD_COUNT
    fold_count = int(folds.max()) + 1

    predictions = np.empty((2, *targets.shape))
    for fold in range(fold_count):
        progress("Scoring on held-out takes", fold / fold_count)
        training_set, held_out_points = (
            examples.select_rows(folds != fold),
            examples.points[folds == fold],
        )
        predictions[0, folds == fold] = fit(training_set).predict(held_out_points)
        predictions[1, folds == fold] = _predict_nearest(training_set, held_out_points)
    errors = np.abs(predictions - targets) / np.where(output_ranges, output_ranges, np.inf)
    known_counts = np.maximum((~np.isnan(targets)).sum(axis=0), 1)
    output_errors, neighbour_errors = (np.nansum(errors, axis=1) / known_counts).clip(0, 1)
    return RegressionReport(
        float(output_errors.mean()),
        float(neighbour_errors.mean()),
        output_errors.tolist(),
        fold_count,
    )


def _predict_nearest(training_set: Examples, points: np.ndarray) -> Doubles:
    """Return each output's value at the nearest example that has one."""
    assert training_set.targets is not None
    transform = InputTransform.fit(training_set.points)
    distances = compute_distances(transform.apply(points), transform.apply(training_set.points))
    values = np.nan_to_num(training_set.targets[distances.argmin(axis=1)]).astype(np.float64)
    for output in np.flatnonzero(np.isnan(training_set.targets).any(axis=0)):
        if (is_known := ~np.isnan(training_set.targets[:, output])).any():
            nearest_rows = distances[:, is_known].argmin(axis=1)
            values[:, output] = training_set.targets[is_known, output][nearest_rows]
    return values
