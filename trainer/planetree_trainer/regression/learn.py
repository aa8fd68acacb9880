"""Trains a `RegressionModel`: fits the teacher, labels synthetic samples, and grows the tree."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_DEPTH
from planetree_rt.common.progress import ProgressCallback, ignore_progress
from planetree_rt.core.blending import AffineLeaves
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.regression import RegressionModel
from planetree_rt.core.tree import PlaneTree
from planetree_trainer.learners.array_ops import limit_blas_threads
from planetree_trainer.regression.growth import grow_tree
from planetree_trainer.regression.teacher import Doubles, fit_kernel_ridge

REGRESSION_MAX_DEPTH = 6
_MAX_ROWS = 5000  # a larger training set is sampled
_MAX_COMPONENTS = 32  # wider input is projected onto this many principal components
_SAMPLE_COUNT = 5000
_SEGMENT_FRACTION = 0.6  # of the samples lie between two examples; the rest lie around one
_NOISE_SCALES = (0.03, 0.1, 0.2)  # in standard deviations of the inputs
_INPUT_MARGIN = 0.25  # inputs are clipped this far outside their training range, as a fraction
_TARGET_OVERSHOOT = 0.1  # lets the blended leaves reach the ends of the output range
_FOLD_BLOCK_COUNT = 20  # without takes, the folds alternate between this many runs of rows


class InputTransform(NamedTuple):
    """Standardises and projects inputs, so that their RMS distance from their mean is 1."""

    centre: Doubles  # (D,)
    matrix: Doubles  # (D, d)
    inverse_matrix: Doubles  # (d, D)

    @classmethod
    def fit(cls, points: NDArray[np.float32]) -> Self:
        centre = points.mean(axis=0, dtype=np.float64).astype(np.float32).astype(np.float64)
        deviations = (points - centre).std(axis=0)
        factors = 1 / np.where(deviations > 1e-30, deviations, np.inf)
        standardised = (points - centre) * factors
        step = len(points) // 500 + 1  # enough rows for the leading components
        axes = np.linalg.svd(standardised[::step], full_matrices=False)[2][:_MAX_COMPONENTS].T
        radius = np.sqrt(((standardised @ axes) ** 2).sum(axis=1).mean()) or 1.0
        return cls(centre, factors[:, None] * axes / radius, axes.T * deviations * radius)

    def apply(self, points: NDArray[np.float32]) -> Doubles:
        return (points - self.centre) @ self.matrix


def learn_regression(
    examples: Examples,
    max_depth: int = REGRESSION_MAX_DEPTH,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> RegressionModel:
    """Return a model of `examples.targets`. An output with no known value is constantly 0."""
    if not 1 <= max_depth <= MAX_DEPTH:
        raise InputError(f"max_depth is {max_depth}; expected 1 to {MAX_DEPTH}")
    if examples.targets is None or np.isnan(examples.targets).all():
        raise InputError("the examples have no target values. Record or add some, then train.")
    random = np.random.default_rng(seed)
    output_bounds = compute_output_bounds(examples.targets)
    output_ranges = np.ptp(output_bounds, axis=0)
    training_set = examples.select_rows(_sample_known_rows(examples.targets, random))
    assert training_set.targets is not None
    targets = (training_set.targets - output_bounds[0]) / np.where(output_ranges, output_ranges, 1)

    with limit_blas_threads():
        transform = InputTransform.fit(training_set.points)
        points = transform.apply(training_set.points)
        samples = _generate_samples(points, random)
        sample_targets = _label_samples(samples, points, targets, training_set.takes, progress)
        progress("Growing the tree", 0.5)
        grown = grow_tree(samples, sample_targets, max_depth)

    # The transform and the output scaling are folded into the planes and the leaves.
    normals = grown.normals @ transform.matrix.T
    offsets = transform.centre + grown.offsets @ transform.inverse_matrix
    tree, leaf_order = PlaneTree.from_nodes(np.hstack([offsets, normals]), grown.children)
    slopes, intercepts = np.split(grown.leaf_weights[leaf_order] * output_ranges, [-1], axis=1)
    weights = np.hstack([transform.matrix @ slopes, intercepts + output_bounds[0]])
    low, high = examples.points.min(axis=0), examples.points.max(axis=0)
    margin = _INPUT_MARGIN * (high.astype(np.float64) - low)
    largest = np.finfo(np.float32).max
    arrays = [low - margin, high + margin], transform.centre, weights, output_bounds
    leaves = AffineLeaves(
        *(np.clip(each, -largest, largest).astype(np.float32, "C") for each in arrays)
    )
    notes = {"learner": "regression", "seed": seed}
    return RegressionModel(tree, leaves, examples, notes=notes)


def compute_output_bounds(targets: NDArray[np.float32]) -> Doubles:
    """Return each output's minimum and maximum (2, K), ignoring missing values."""
    return np.nan_to_num([np.fmin.reduce(targets), np.fmax.reduce(targets)]).astype(np.float64)


def _sample_known_rows(targets: NDArray[np.float32], random: np.random.Generator) -> NDArray:
    rows = np.flatnonzero(~np.isnan(targets).all(axis=1))
    return np.sort(random.choice(rows, _MAX_ROWS, replace=False)) if len(rows) > _MAX_ROWS else rows


def _generate_samples(points: Doubles, random: np.random.Generator) -> Doubles:
    """Return points near the examples and on the segments between them, where performers move."""
    starts, ends = points[random.integers(len(points), size=(2, _SAMPLE_COUNT))]
    is_on_segment = random.random((_SAMPLE_COUNT, 1)) < _SEGMENT_FRACTION
    samples = starts + random.random((_SAMPLE_COUNT, 1)) * is_on_segment * (ends - starts)
    noise_scales = random.choice(_NOISE_SCALES, (_SAMPLE_COUNT, 1)) / np.sqrt(points.shape[1])
    return samples + noise_scales * random.normal(size=samples.shape)


def _label_samples(
    samples: Doubles,
    points: Doubles,
    targets: Doubles,
    takes: NDArray[np.int32] | None,
    progress: ProgressCallback,
) -> Doubles:
    """Fit one teacher for each group of outputs that are known on the same rows."""
    is_first_fold, is_known = _split_folds(takes, len(points)), ~np.isnan(targets)
    groups: dict[bytes, list[int]] = {}
    for output in np.flatnonzero(is_known.any(axis=0)).tolist():
        groups.setdefault(is_known[:, output].tobytes(), []).append(output)
    sample_targets = np.zeros((len(samples), targets.shape[1]))
    for index, outputs in enumerate(groups.values()):
        progress("Fitting the teacher", 0.5 * index / len(groups))
        rows = is_known[:, outputs[0]]
        teacher = fit_kernel_ridge(points[rows], targets[rows][:, outputs], is_first_fold[rows])
        sample_targets[:, outputs] = teacher.predict(samples)
    return sample_targets.clip(-_TARGET_OVERSHOOT, 1 + _TARGET_OVERSHOOT)


def _split_folds(takes: NDArray[np.int32] | None, row_count: int) -> NDArray[np.bool_]:
    """Return a mask of the first half of each take. Single-frame takes alternate."""
    if takes is None:
        takes = (np.arange(row_count) * _FOLD_BLOCK_COUNT // 2 // row_count).astype(np.int32)
    _, take_indices, counts = np.unique(takes, return_inverse=True, return_counts=True)
    ranks = (
        np.argsort(np.argsort(take_indices, kind="stable"))
        - (counts.cumsum() - counts)[take_indices]
    )
    return ranks < (counts[take_indices] + take_indices % 2) // 2
