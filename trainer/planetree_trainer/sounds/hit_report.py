"""Scores and calibration of a hit model, from performances of held-out clips."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planetree_rt.core.examples import Examples
from planetree_rt.core.features.recipe import Recipe
from planetree_rt.core.hit_selection import MIN_PROBABILITY, HitSelector, compute_sigmoid
from planetree_rt.core.models.hit_model import HitReport
from planetree_trainer.learners.array_ops import Bools, Floats, Ints
from planetree_trainer.learners.distances import find_nearest_neighbours
from planetree_trainer.sounds.observations import Observations
from planetree_trainer.sounds.rendering import Note

_TOLERANCE_SECONDS = 0.03
_MAX_THRESHOLD_LOSS = 0.02  # of the F-measure, at the suggested confidence threshold
_THRESHOLDS = np.arange(0, 91, 5) / 100
_CALIBRATION_ITERATION_COUNT = 12
_CALIBRATION_PRIOR_WEIGHT = 20  # of slope 1 and intercept 0, which separable data would leave
_MAX_NEIGHBOUR_ROW_COUNT = 3000
_MIN_MISLABEL_FRACTION, _MIN_MISLABEL_COUNT = 0.6, 3  # of a clip's notes, heard as one other class


class Detection(NamedTuple):
    time: float
    class_index: int
    confidence: float


class FoldResult(NamedTuple):
    notes: list[Note]
    detections: list[Detection]


def fit_calibration(log_odds: Floats, targets: Bools) -> tuple[float, float]:
    """Return the slope and intercept that calibrate `log_odds` (Platt scaling)."""
    inputs = np.column_stack([log_odds.ravel(), np.ones(log_odds.size)])
    prior = np.array([1.0, 0.0])
    parameters = np.zeros(2)  # Newton's method can diverge from overconfident parameters
    for _ in range(_CALIBRATION_ITERATION_COUNT):
        probabilities = compute_sigmoid(inputs @ parameters)
        gradient = inputs.T @ (probabilities - targets.ravel())
        gradient += _CALIBRATION_PRIOR_WEIGHT * (parameters - prior)
        hessian = inputs.T * (probabilities * (1 - probabilities)) @ inputs
        parameters -= np.linalg.solve(hessian + _CALIBRATION_PRIOR_WEIGHT * np.eye(2), gradient)
    return float(parameters[0]), float(parameters[1])


def select_detections(observations: Observations, probabilities: Floats) -> FoldResult:
    """Apply the rules of live detection to `probabilities` (candidates, classes)."""
    selector, detections = HitSelector(Recipe().resolve_settings()), []
    for row in np.flatnonzero(probabilities.max(axis=1) > MIN_PROBABILITY):
        time, values = float(observations.times[row]), probabilities[row].tolist()
        indices = selector.select_instruments(time, values)
        detections += [Detection(time, index, values[index]) for index in indices]
    return FoldResult(observations.notes, detections)


def predict_by_neighbour(training: Observations, test: Observations, window: int) -> FoldResult:
    """Give each candidate the labels of the nearest standardised training candidate."""
    rows = slice(None, None, len(training.targets) // _MAX_NEIGHBOUR_ROW_COUNT + 1)
    references = training.features[window, rows]
    scale = references.std(axis=0) + np.finfo(np.float32).eps
    nearest = find_nearest_neighbours(test.features[window] / scale, references / scale, 1)[:, 0]
    return select_detections(test, training.targets[rows][nearest].astype(float))


def compute_f_measure(results: Sequence[FoldResult], min_confidence: float = 0.0) -> float:
    match_count = total_count = 0
    for notes, detections in results:
        confident = [each for each in detections if each.confidence >= min_confidence]
        matches = _find_near_pairs(notes, confident) & _find_same_class_pairs(notes, confident)
        match_count += int(min(matches.any(axis=0).sum(), matches.any(axis=1).sum()))
        total_count += len(notes) + len(confident)
    return float(2 * match_count / total_count)


def build_hit_report(
    results: Sequence[FoldResult],
    neighbour_results: Sequence[FoldResult],
    examples: Examples,
    classes: Ints,
    is_optimistic: bool,
) -> HitReport:
    """`classes` maps the class indices in the results to those of `examples`."""
    score = compute_f_measure(results)
    threshold = max(
        each
        for each in _THRESHOLDS.tolist()
        if compute_f_measure(results, each) >= score - _MAX_THRESHOLD_LOSS
    )
    predictions = Counter(pair for result in results for pair in _attribute_detections(result))
    note_counts = Counter(note.row for result in results for note in result.notes)
    confusion = np.zeros((len(examples.labels),) * 2, int)
    doubtful = []
    for (row, index), count in predictions.most_common():
        true_class, predicted_class = examples.classes[row], int(classes[index])
        confusion[true_class, predicted_class] += count
        min_count = max(_MIN_MISLABEL_COUNT, _MIN_MISLABEL_FRACTION * note_counts[row])
        if predicted_class != true_class and count >= min_count:
            doubtful.append([row, predicted_class])
    return HitReport(
        accuracy=score,
        neighbour_accuracy=compute_f_measure(neighbour_results),
        folds=len(results),
        confusion=confusion.tolist(),
        doubtful=doubtful,
        flatters=is_optimistic,
        suggested_confidence=threshold,
    )


def _attribute_detections(result: FoldResult) -> list[tuple[int, int]]:
    """Return (example row, detected class) for each note that was detected as some class."""
    notes, detections = result
    is_near = _find_near_pairs(notes, detections)
    matches = is_near & _find_same_class_pairs(notes, detections)
    substitutions = is_near & ~matches.any(axis=0)
    pairs = []
    for note, is_match, is_substitution in zip(notes, matches, substitutions, strict=True):
        if is_match.any():
            pairs.append((note.row, note.class_index))
        elif is_substitution.any():
            pairs.append((note.row, detections[is_substitution.argmax()].class_index))
    return pairs


def _find_near_pairs(notes: list[Note], detections: list[Detection]) -> Bools:
    delays = np.subtract.outer([note.time for note in notes], [each.time for each in detections])
    return np.abs(delays) <= _TOLERANCE_SECONDS


def _find_same_class_pairs(notes: list[Note], detections: list[Detection]) -> Bools:
    return np.equal.outer(
        [note.class_index for note in notes], [each.class_index for each in detections]
    )
