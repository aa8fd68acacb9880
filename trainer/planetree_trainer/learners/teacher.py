"""The teacher for distillation: an accurate but slow ensemble, selected by cross-validation."""

from typing import NamedTuple

import numpy as np

from planetree_rt.common.progress import ProgressCallback
from planetree_rt.core.folds import NEVER_HELD_OUT, assign_folds
from planetree_rt.core.sampling import sample_stratified
from planetree_trainer.learners.array_ops import Floats, Ints, compute_softmax
from planetree_trainer.learners.candidates import (
    LINEAR_CANDIDATES,
    Candidate,
    MetricSet,
    list_nonlinear_candidates,
)
from planetree_trainer.learners.scorers import LinearDiscriminant, Scorer
from planetree_trainer.learners.training_set import TrainingSet

_TASK = "Selecting the teacher model"
_VALIDATION_PROGRESS, _FITTING_PROGRESS = 0.2, 0.3  # fractions of the whole training run

_MAX_VALIDATION_CLASSES = 64
_VALIDATION_ROW_RANGE = 1200, 3000  # bounds on a fifth of the rows
_MAX_FIVE_FOLD_ROWS = 600  # larger samples use three folds

_LOGIT_SCALES = 1.5 ** np.arange(-2, 10, dtype=np.float32)  # divided by a scorer's mean margin
_DEFAULT_LOGIT_SCALE = 0.02  # when no row can be held out
# An error-free scorer is calibrated to this Brier loss, so that its probabilities do not saturate.
_MIN_CALIBRATED_LOSS = 0.02
_SELECTION_SCALE = 3.0  # a candidate's logit falls by this per standard error of its loss
_LOSS_VARIANCE_FLOOR = 0.01
# With fewer held-out rows, a linear classifier usually beats the ensemble only by chance.
_MIN_LINEAR_SELECTION_ROWS = 150
_MAX_NEARLY_LINEAR_LOSS = 0.03  # of the best linear classifier
# The teacher is uninformative if, on enough rows, it has nearly the loss of the class frequencies.
_MIN_UNINFORMATIVE_ROWS, _MIN_UNINFORMATIVE_LOSS_RATIO = 100, 0.96


class EnsembleMember(NamedTuple):
    scorer: Scorer
    logit_scale: float  # the inverse temperature, which converts scores to logits
    weight: float

    def compute_probabilities(self, points: Floats) -> Floats:
        return compute_softmax(self.logit_scale * self.scorer.compute_scores(points))


class Teacher(NamedTuple):
    members: list[EnsembleMember]
    min_margin: float = 0.0  # the least held-out probability margin; 0 if any row was misclassified
    is_uninformative: bool = False  # whether held-out predictions were hardly better than chance
    is_nearly_linear: bool = False  # whether a linear classifier made very few held-out errors

    @property
    def linear_scorer(self) -> LinearDiscriminant | None:
        """The only member's scorer if it is linear, otherwise None."""
        scorer = self.members[0].scorer
        return scorer if len(self.members) == 1 and isinstance(scorer, LinearDiscriminant) else None

    def compute_probabilities(self, points: Floats) -> Floats:
        terms = [member.weight * member.compute_probabilities(points) for member in self.members]
        return np.sum(terms, 0)

    def compute_boundary_normals(self, points: Floats) -> Floats:
        """Return each point's unit gradient of the score difference of its top two classes."""
        ranking = np.argsort(self.compute_probabilities(points), axis=1)
        classes = np.arange(ranking.shape[1])
        is_first, is_second = ranking[:, -1:] == classes, ranking[:, -2:-1] == classes
        class_weights = is_first.astype(np.float32) - is_second
        gradients = np.zeros(points.shape)
        for scorer, logit_scale, weight in self.members:
            gradients += weight * logit_scale * scorer.compute_gradients(points, class_weights)
        return gradients / (np.linalg.norm(gradients, axis=1, keepdims=True) + 1e-30)


class _ValidationResult(NamedTuple):
    candidate: Candidate
    logit_scale: float
    errors: Floats  # flattened probabilities minus targets; the squared norm is the Brier loss
    min_margin: float

    @property
    def loss(self) -> float:
        return float(self.errors @ self.errors)

    def fit_member(self, metrics: MetricSet, weight: float) -> EnsembleMember:
        return EnsembleMember(self.candidate(metrics), self.logit_scale, weight)


def select_teacher(
    training_set: TrainingSet, rng: np.random.Generator, progress: ProgressCallback
) -> Teacher:
    """Return one linear classifier if it validates as well as the ensemble, else the ensemble."""
    metrics, sample = MetricSet(training_set), _sample_validation_set(training_set, rng)
    fold_count = 5 if len(sample.classes) <= _MAX_FIVE_FOLD_ROWS else 3
    folds = assign_folds(sample.classes, sample.takes, fold_count, rng).folds
    held_out_folds = folds[folds != NEVER_HELD_OUT]
    if not len(held_out_folds):  # one example per class, for which LDA is 1-NN
        return Teacher([EnsembleMember(LINEAR_CANDIDATES[0](metrics), _DEFAULT_LOGIT_SCALE, 1.0)])
    splits = [
        (MetricSet(sample.select_rows(folds != fold)), np.flatnonzero(folds == fold))
        for fold in np.unique(held_out_folds)
    ]
    results = [_cross_validate(candidate, sample, splits) for candidate in LINEAR_CANDIDATES]
    best_linear = min(results, key=lambda result: result.loss)
    linear_teacher = Teacher([best_linear.fit_member(metrics, 1.0)], best_linear.min_margin)
    if best_linear.min_margin:
        return linear_teacher

    candidates = list_nonlinear_candidates(training_set)
    for index, candidate in enumerate(candidates):
        progress(_TASK, _VALIDATION_PROGRESS * index / len(candidates))
        results.append(_cross_validate(candidate, sample, splits))
    # Each member scores every synthetic sample, at a cost that grows with the training rows.
    row_count = len(training_set.classes)
    ensemble_size = 8 if row_count <= 500 else 4 if row_count <= 2000 else 3
    weights, ensemble_loss = _select_ensemble(results, len(held_out_folds), ensemble_size)
    prior_loss = 1 - np.sum((sample.class_counts / len(sample.classes)) ** 2)
    is_uninformative = len(held_out_folds) >= _MIN_UNINFORMATIVE_ROWS and bool(
        min(best_linear.loss, ensemble_loss) > _MIN_UNINFORMATIVE_LOSS_RATIO * prior_loss
    )
    if best_linear.loss <= ensemble_loss and len(held_out_folds) >= _MIN_LINEAR_SELECTION_ROWS:
        return linear_teacher._replace(is_uninformative=is_uninformative)
    selected = np.flatnonzero(weights)
    members: list[EnsembleMember] = []
    for index in selected.tolist():
        progress(_TASK, _VALIDATION_PROGRESS + _FITTING_PROGRESS * len(members) / len(selected))
        members.append(results[index].fit_member(metrics, float(weights[index])))
    min_margin = min(results[index].min_margin for index in selected)
    is_nearly_linear = best_linear.loss <= _MAX_NEARLY_LINEAR_LOSS
    return Teacher(members, min_margin, is_uninformative, is_nearly_linear)


def _sample_validation_set(training_set: TrainingSet, rng: np.random.Generator) -> TrainingSet:
    """Return a sample of the largest classes, small enough to cross-validate every candidate."""
    classes = np.argsort(-training_set.class_counts, kind="stable")[:_MAX_VALIDATION_CLASSES]
    rows = np.flatnonzero(np.isin(training_set.classes, classes))
    sample_size = int(np.clip(len(rows) // 5, *_VALIDATION_ROW_RANGE))
    rows = rows[sample_stratified(training_set.classes[rows], sample_size, rng)]
    return training_set.select_rows(rows)


def _cross_validate(
    candidate: Candidate, sample: TrainingSet, splits: list[tuple[MetricSet, Ints]]
) -> _ValidationResult:
    """Score and calibrate `candidate`. A split holds its training metrics and its test rows."""
    scores = np.concatenate(
        [candidate(metrics).compute_scores(sample.points[rows]) for metrics, rows in splits]
    )
    classes = np.concatenate([sample.classes[rows] for _, rows in splits])
    targets = classes[:, None] == np.arange(scores.shape[1])
    top_two = np.sort(scores, axis=1)[:, -2:]
    logit_scales = _LOGIT_SCALES / (np.mean(top_two[:, 1] - top_two[:, 0]) + np.float32(1e-6))
    probabilities = compute_softmax(logit_scales[:, None, None] * scores)
    losses = ((probabilities - targets) ** 2).sum(2).mean(1)
    scale_index = np.argmax(losses <= max(losses.min(), _MIN_CALIBRATED_LOSS))
    calibrated = probabilities[scale_index]
    margins = calibrated[targets] - np.where(targets, 0, calibrated).max(1)
    errors = (probabilities[losses.argmin()] - targets).ravel() / len(classes) ** 0.5
    min_margin = max(0.0, float(margins.min()))
    return _ValidationResult(candidate, float(logit_scales[scale_index]), errors, min_margin)


def _select_ensemble(
    results: list[_ValidationResult], row_count: int, ensemble_size: int
) -> tuple[Floats, float]:
    """Return each candidate's ensemble weight, and the Brier loss of the ensemble.

    The target weights are a softmax of the losses in units of their standard error, so that a
    chance advantage on a few rows counts for little. Greedy selection with replacement then
    approximates the prediction of that weighted average with `ensemble_size` members.
    """
    errors = np.array([result.errors for result in results], np.float64)
    gram = errors @ errors.T
    losses = gram.diagonal()
    inverse_standard_error = np.sqrt(row_count / (losses.min() + _LOSS_VARIANCE_FLOOR))
    target_weights = compute_softmax(-_SELECTION_SCALE * losses * inverse_standard_error)
    counts = np.zeros(len(results))
    for size in range(1, ensemble_size + 1):
        counts[np.argmin(losses + 2 * gram @ (counts - size * target_weights))] += 1
    return counts / ensemble_size, float(counts @ gram @ counts) / ensemble_size**2
