"""Fits one plane per gesture that separates its windows from all others, and builds the tree."""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.gestures.arrays import (
    FIRST_CLASS_FEATURE,
    SENSITIVITY_FEATURE,
    SIMILARITY_DESCRIPTOR,
)
from planetree_rt.core.gestures.detection import SENSITIVITY_WEIGHT
from planetree_rt.core.tree import PlaneTree
from planetree_trainer.gestures.candidates import Candidates
from planetree_trainer.gestures.signals import Doubles
from planetree_trainer.gestures.synthesis import TrainingStream
from planetree_trainer.gestures.templates import PADDING_FRACTION

Indices = NDArray[np.int64]

_POSITIVE_OVERLAP, _NEGATIVE_OVERLAP = 0.65, 0.3  # intersection over union with a performance
_POSITIVES_PER_PERFORMANCE = 3
_SHARED_PENALTY, _CLASS_PENALTY = 0.1, 0.3
_NEWTON_STEP_COUNT = 10
# A class's intercept is raised, within these log odds, to accept this fraction of its performances.
_BIAS_RANGE, _MIN_RECALL = (0.5, 1.5), 0.85


def find_performances(stream: TrainingStream, candidates: Candidates) -> Indices:
    """Return the index of the performance that is nearest to the middle of each candidate."""
    boundaries = (stream.ends[:-1] + stream.starts[1:]) / 2
    return np.searchsorted(boundaries, candidates.ends - candidates.lengths / 2)


def compute_log_odds(weights: Doubles, classes: Indices, candidates: Candidates) -> Doubles:
    return np.vecdot(candidates.descriptors, weights[classes, :-1]) + weights[classes, -1]


def fit_planes(
    stream: TrainingStream,
    candidates: Candidates,
    classes: Indices,
    class_count: int,
    block_length: float,
) -> Doubles:
    """Return each class's weights (classes, DESCRIPTOR_COUNT + 1), with the intercept last.

    `classes` has each candidate's nearest class. Only the best window in a neighbourhood becomes
    an event, so the fit uses the best few per performance, and the best false one per class in each
    `block_length` ticks. A second fit selects them by the log odds of the first.
    """
    performances = find_performances(stream, candidates)
    padding = PADDING_FRACTION * (stream.ends - stream.starts)
    starts, ends = (stream.starts - padding)[performances], (stream.ends + padding)[performances]
    window_starts = candidates.ends - candidates.lengths
    intersections = np.minimum(ends, candidates.ends) - np.maximum(starts, window_starts)
    overlaps = intersections / (ends - starts + candidates.lengths - intersections.clip(0))
    overlaps *= stream.classes[performances] == classes
    positives = np.flatnonzero(overlaps > _POSITIVE_OVERLAP)
    negatives = np.flatnonzero(overlaps < _NEGATIVE_OVERLAP)
    blocks = (candidates.ends // block_length).astype(np.int64) * class_count + classes

    scores = candidates.descriptors[:, SIMILARITY_DESCRIPTOR].astype(np.float64)
    hard_negatives = np.empty(0, np.int64)
    for negative_weight in (1.0, 0.7):
        best = _select_best(positives, performances, scores, _POSITIVES_PER_PERFORMANCE)
        hard_negatives = np.union1d(hard_negatives, _select_best(negatives, blocks, scores, 1))
        rows = np.r_[best, hard_negatives]
        targets = np.arange(len(rows)) < len(best)
        row_weights = np.where(targets, 1 / _POSITIVES_PER_PERFORMANCE, negative_weight)
        inputs = np.c_[candidates.descriptors[rows], np.ones(len(rows))]
        weights = _fit_logistic_models(inputs, classes[rows], class_count, targets, row_weights)
        scores = compute_log_odds(weights, classes, candidates)
    best = _select_best(positives, performances, scores, 1)
    for index in np.unique(classes[best]):
        shortfall = -np.quantile(scores[best[classes[best] == index]], 1 - _MIN_RECALL)
        weights[index, -1] += np.clip(shortfall, *_BIAS_RANGE)
    return weights


def _select_best(rows: Indices, groups: Indices, scores: Doubles, count: int) -> Indices:
    """Return the `count` of `rows` with the highest scores in each group."""
    ordered = rows[np.lexsort((-scores[rows], groups[rows]))]
    ranks = np.arange(len(ordered)) - np.searchsorted(groups[ordered], groups[ordered])
    return ordered[ranks < count]


def _fit_logistic_models(
    inputs: Doubles,
    classes: Indices,
    class_count: int,
    targets: NDArray[np.bool_],
    row_weights: Doubles,
) -> Doubles:
    """Fit logistic regressions whose weights are a shared vector plus a deviation per class."""
    size = inputs.shape[1]
    identity = np.eye(size)
    class_rows = [np.flatnonzero(classes == index) for index in range(class_count)]
    weights, shared = np.zeros((class_count, size)), np.zeros(size)
    for _ in range(_NEWTON_STEP_COUNT):
        log_odds = np.vecdot(inputs, weights[classes]).clip(-30, 30)
        probabilities = 1 / (1 + np.exp(-log_odds))
        curvatures = row_weights * probabilities * (1 - probabilities)
        responses = curvatures * log_odds + row_weights * (targets - probabilities)
        hessians = np.array([(inputs[r].T * curvatures[r]) @ inputs[r] for r in class_rows])
        moments = np.array([responses[r] @ inputs[r] for r in class_rows])
        # Eliminating each class's weights from the Newton system leaves one for the shared vector.
        inverses = np.linalg.inv(hessians + _CLASS_PENALTY * identity)
        matrix = (identity - _CLASS_PENALTY * inverses).sum(axis=0)
        matrix += _SHARED_PENALTY / _CLASS_PENALTY * identity
        shared = np.linalg.solve(matrix, np.matvec(inverses, moments).sum(axis=0))
        weights = np.matvec(inverses, moments + _CLASS_PENALTY * shared)
    return weights


def build_tree(weights: Doubles, class_indices: list[int]) -> tuple[PlaneTree, NDArray[np.int32]]:
    """Return the tree, and each leaf's entry of `class_indices`, or -1 for no gesture.

    The upper nodes bisect the class indicators, and then a class's own plane accepts or rejects the
    window. The root rejects a window whose nearest template is background, the last indicator.
    """
    feature_count = FIRST_CLASS_FEATURE + len(weights) + 1
    normals: list[Doubles] = []
    children: list[list[int]] = []
    no_gesture = ~0  # leaf values are class indices plus one

    def add_node() -> tuple[int, Doubles, Doubles]:
        normals.append(normal := np.zeros(feature_count))
        children.append([no_gesture, no_gesture])
        return len(normals) - 1, normal, normal[FIRST_CLASS_FEATURE:]

    def add_subtree(start: int, end: int) -> int:
        node, normal, indicator_weights = add_node()
        if end - start == 1:
            normal[SENSITIVITY_FEATURE] = SENSITIVITY_WEIGHT
            normal[1:FIRST_CLASS_FEATURE] = weights[start, :-1]
            indicator_weights[start] = weights[start, -1]
            children[node][0] = ~(class_indices[start] + 1)
        else:
            middle = (start + end) // 2
            indicator_weights[start:middle], indicator_weights[middle:end] = 1, -1
            children[node] = [add_subtree(start, middle), add_subtree(middle, end)]
        return node

    root, _, indicator_weights = add_node()
    indicator_weights[:-1], indicator_weights[-1] = 1, -1
    children[root][0] = add_subtree(0, len(weights))
    tree, values = PlaneTree.from_nodes(np.hstack([np.zeros_like(normals), normals]), children)
    return tree, values - 1
