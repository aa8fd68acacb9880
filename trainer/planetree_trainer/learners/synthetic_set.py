"""The data that the tree is fitted to: real and synthetic points, labelled by the teacher."""

from typing import NamedTuple

import numpy as np

from planetree_rt.common.progress import ProgressCallback
from planetree_rt.core.covariance import compute_principal_axes
from planetree_rt.core.sampling import group_rows_by_class, sample_stratified, sort_rows_by_class
from planetree_trainer.learners.array_ops import Floats, Ints, iterate_batches, map_batches
from planetree_trainer.learners.augmentation import draw_samples
from planetree_trainer.learners.teacher import Teacher
from planetree_trainer.learners.training_set import TrainingSet

_TASK = "Labelling synthetic samples"
_PROGRESS_START, _PROGRESS_SPAN = 0.5, 0.2  # fractions of the whole training run
_MIN_VALUES_PER_ROW = 64  # bounds the batch size when there are few classes

_MAX_SOURCE_ROWS = 5000
_SAMPLES_PER_EXAMPLE, _SMALL_SET_SAMPLES_PER_EXAMPLE, _WIDE_SAMPLES_PER_EXAMPLE = 400, 360, 240
_MAX_NARROW_FEATURES = 64  # a sample's cost grows with its features
_MIN_EXAMPLE_COUNT = 50  # a smaller training set gets the samples of this many examples
_MAX_SAMPLES = 80_000
_LINEAR_SAMPLES_PER_CLASS = 3000  # a linear teacher's few planes need no more
_UNINFORMATIVE_SAMPLES = 4000  # a closer fit to such a teacher would be no more accurate

_MARGIN_EXPONENT = 0.75  # a point's weight is its probability margin to this power
_GAP_EXPONENT = 4  # further reduces the weight below the teacher's `min_margin`
_MIN_WEIGHT = 1e-4
_REAL_WEIGHT_FRACTION = 0.1  # the total weight of the real examples, relative to the synthetic
_MIN_REAL_WEIGHT = 3.0  # per real example, in synthetic samples

_MAX_NORMALS, _SAMPLES_PER_NORMAL = 1500, 15  # samples at which a boundary normal is computed
_VALUES_PER_NORMAL = 1024
# The projection's rank is nearest to the preferred one that retains a fraction, within this range,
# of the boundary normals' variance. An axis is scaled by its relative variance to the exponent.
_PREFERRED_RANK = 31
_RETAINED_RANGE, _AXIS_SCALE_EXPONENT = (0.995, 0.995), 0.7
_SMALL_SET_RETAINED_RANGE, _SMALL_SET_AXIS_SCALE_EXPONENT = (0.98, 0.998), 0.5
_VARIANCE_FLOOR = 1e-4


class SyntheticSet(NamedTuple):
    """Weighted points, sorted by class."""

    points: Floats  # (n, r) float32, after `projection`
    classes: Ints  # (n,) predicted by the teacher
    weights: Floats  # (n,) float32 misclassification costs, with mean 1
    exemplar_rows: Ints  # each class's correctly predicted real example with the largest margin
    projection: Floats  # (d, r) from the coordinates of the training set


def build_synthetic_set(
    training_set: TrainingSet,
    teacher: Teacher,
    rng: np.random.Generator,
    progress: ProgressCallback,
) -> SyntheticSet:
    real_count = len(training_set.classes)
    source_rows = sample_stratified(training_set.classes, _MAX_SOURCE_ROWS, rng)
    sample_count = _choose_sample_count(training_set, teacher)
    samples, importances = draw_samples(training_set.select_rows(source_rows), sample_count, rng)
    normal_count = min(_MAX_NORMALS, len(samples) // _SAMPLES_PER_NORMAL)
    projection = _fit_boundary_projection(teacher, samples[:normal_count], training_set.is_small)
    points = np.vstack([training_set.points, samples])
    classes, margins = _label_points(teacher, points, len(training_set.class_counts), progress)

    weights = margins**_MARGIN_EXPONENT
    if teacher.min_margin:  # no example lies between the classes, so precision there matters little
        weights *= np.minimum(margins / np.float32(teacher.min_margin), 1) ** _GAP_EXPONENT
    weights += _MIN_WEIGHT
    weights[:real_count] *= max(_MIN_REAL_WEIGHT, _REAL_WEIGHT_FRACTION * len(samples) / real_count)
    weights[real_count:] *= importances
    weights /= weights.mean()

    exemplars = _find_exemplars(training_set.classes, classes[:real_count], margins[:real_count])
    order = sort_rows_by_class(classes)
    exemplar_rows = np.flatnonzero(np.isin(order, exemplars))
    projected = (points @ projection).take(order, 0)
    return SyntheticSet(projected, classes[order], weights[order], exemplar_rows, projection)


def _choose_sample_count(training_set: TrainingSet, teacher: Teacher) -> int:
    if teacher.is_uninformative:
        return _UNINFORMATIVE_SAMPLES
    example_count, feature_count = training_set.points.shape
    rate = _SMALL_SET_SAMPLES_PER_EXAMPLE if training_set.is_small else _SAMPLES_PER_EXAMPLE
    if feature_count > _MAX_NARROW_FEATURES:
        rate = _WIDE_SAMPLES_PER_EXAMPLE
    count = min(rate * example_count, _MAX_SAMPLES)
    if teacher.linear_scorer or teacher.is_nearly_linear:
        count = min(count, _LINEAR_SAMPLES_PER_CLASS * len(training_set.class_counts))
    return max(count, rate * _MIN_EXAMPLE_COUNT)


def _label_points(
    teacher: Teacher, points: Floats, class_count: int, progress: ProgressCallback
) -> tuple[Ints, Floats]:
    """Return each point's predicted class, and its probability margin over the second class."""
    classes, margins = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
    for batch in iterate_batches(len(points), max(_MIN_VALUES_PER_ROW, class_count)):
        progress(_TASK, _PROGRESS_START + _PROGRESS_SPAN * batch.start / len(points))
        probabilities = teacher.compute_probabilities(points[batch])
        rows = np.arange(len(probabilities))
        classes[batch] = predictions = probabilities.argmax(1)
        margins[batch] = probabilities[rows, predictions]
        probabilities[rows, predictions] = 0
        margins[batch] -= probabilities.max(1)
    return classes, margins


def _find_exemplars(classes: Ints, predictions: Ints, margins: Floats) -> Ints:
    """Return the correctly predicted row with the largest margin, for each class that has one."""
    scores = np.where(predictions == classes, margins, -1)
    best_rows = np.array([rows[scores[rows].argmax()] for rows in group_rows_by_class(classes)])
    return best_rows[scores[best_rows] >= 0]


def _fit_boundary_projection(teacher: Teacher, points: Floats, is_small_set: bool) -> Floats:
    """Return the principal axes of the teacher's boundary normals, scaled by their variance.

    The scaling biases the regularised splits towards the directions that the teacher uses.
    """
    variances, axes = compute_principal_axes(points - points.mean(0), points.shape[1])
    deviations = np.sqrt(variances + _VARIANCE_FLOOR)
    normals = (
        map_batches(teacher.compute_boundary_normals, points, _VALUES_PER_NORMAL)
        @ axes
        * deviations
    )
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    eigenvalues, directions = compute_principal_axes(normals, normals.shape[1])
    if not len(eigenvalues):  # the teacher's prediction is constant
        return np.zeros((points.shape[1], 1), np.float32)
    retained_range, exponent = _RETAINED_RANGE, _AXIS_SCALE_EXPONENT
    if is_small_set:
        retained_range, exponent = _SMALL_SET_RETAINED_RANGE, _SMALL_SET_AXIS_SCALE_EXPONENT
    fractions = np.cumsum(eigenvalues) / eigenvalues.sum()
    min_rank, max_rank = np.searchsorted(fractions, retained_range) + 1
    rank = np.clip(_PREFERRED_RANK, min_rank, max_rank)
    scaled = directions[:, :rank] * (eigenvalues[:rank] / eigenvalues[0]) ** exponent
    return (axes / deviations @ scaled).astype(np.float32)
