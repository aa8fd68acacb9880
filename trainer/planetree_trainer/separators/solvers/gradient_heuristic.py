"""A soft decision tree, trained by gradient ascent, that orders the branches of an exact search."""

import numpy as np

from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.timer import SearchTimer
from planetree_trainer.separators.trees.directions import compute_feature_scales

STEP_COUNT = 250
LEARNING_RATE = 0.2
MOMENTUM_DECAY, MOMENTUM_GAIN = 0.8, 0.2
VARIANCE_DECAY, VARIANCE_GAIN = 0.9, 0.1
VARIANCE_EPSILON = 1e-12
LEAF_PSEUDOCOUNT = 1e-3
WARM_START_PROBABILITY = 0.6  # that a node starts from its best plane, in odd attempts
WARM_START_DIVISOR = 3  # softens a reused plane

TARGET_ACCURACY = 0.995  # training stops above this
RESTART_ACCURACY = 0.98  # the exact search restarts above this
RESTART_ACCURACY_GAIN = 0.01  # or after a gain larger than this


class GradientHeuristic:
    def __init__(self, points: Float64Array, classes: Int64Array, depth: int) -> None:
        self._centre, self._scales = points.mean(axis=0), compute_feature_scales(points)
        self._inputs = self._standardise_points(points)
        self._classes = np.unique(classes, return_inverse=True)[1]
        self._planes, self._accuracy = np.zeros((2**depth - 1, points.shape[1] + 1)), 0.0
        self._generator = np.random.default_rng(0)

    def improve_planes(self, attempt_count: int, timer: SearchTimer) -> bool:
        """Alternate random and warm starts. Return whether the exact search should restart."""
        previous_accuracy = self._accuracy
        for attempt in range(attempt_count):
            if self._accuracy > TARGET_ACCURACY:
                break
            noise = self._generator.normal(size=self._planes.shape) / np.sqrt(self._planes.shape[1])
            reuse_probability = WARM_START_PROBABILITY * (attempt % 2)
            is_reused = self._generator.random((len(noise), 1)) < reuse_probability
            initial_planes = noise + is_reused * self._planes / WARM_START_DIVISOR
            planes, accuracy = _train_soft_tree(initial_planes, self._inputs, self._classes, timer)
            if accuracy > self._accuracy:
                self._planes, self._accuracy = planes, accuracy
        return self._accuracy > min(previous_accuracy + RESTART_ACCURACY_GAIN, RESTART_ACCURACY)

    def compute_codes(self, points: Float64Array) -> Int64Array:
        """Return the path codes of `points` in the best tree so far."""
        is_left = self._planes @ self._standardise_points(points) > 0
        depth, columns = len(self._planes).bit_length(), np.arange(len(points))
        nodes, codes = np.ones_like(columns), np.full_like(columns, 1 << depth)
        for level in range(depth):
            sides = is_left[nodes - 1, columns]
            nodes, codes = 2 * nodes + sides, codes + (sides << level)
        return codes

    def _standardise_points(self, points: Float64Array) -> Float64Array:
        """Return (D + 1, n) standardised homogeneous coordinates."""
        return np.vstack([((points - self._centre) / self._scales).T, np.ones(len(points))])


def _train_soft_tree(
    planes: Float64Array, inputs: Float64Array, classes: Int64Array, timer: SearchTimer
) -> tuple[Float64Array, float]:
    """Return the trained `planes`, in heap order, and their accuracy.

    Each step updates the planes by Adam and the leaves' class distributions by EM.
    """
    leaf_count = len(planes) + 1
    one_hot = (classes[:, None] == np.arange(classes.max() + 1)).astype(float)
    node_probabilities = np.ones((2 * leaf_count, len(classes)))
    leaf_distributions = np.ones((leaf_count, one_hot.shape[1]))
    momentum, variance = np.zeros_like(planes), np.zeros_like(planes)
    for _ in range(STEP_COUNT):
        timer.check_deadline()
        left_probabilities = (1 + np.tanh(planes @ inputs)) / 2
        for node in range(1, leaf_count):
            left, right = 2 * node + 1, 2 * node
            node_probabilities[left] = node_probabilities[node] * left_probabilities[node - 1]
            node_probabilities[right] = node_probabilities[node] - node_probabilities[left]
        posteriors = node_probabilities * 0
        posteriors[leaf_count:] = node_probabilities[leaf_count:] * leaf_distributions[:, classes]
        likelihoods = posteriors[leaf_count:].sum(axis=0)
        posteriors /= likelihoods
        for node in range(leaf_count - 1, 0, -1):
            posteriors[node] = posteriors[2 * node] + posteriors[2 * node + 1]
        leaf_distributions = posteriors[leaf_count:] @ one_hot + LEAF_PSEUDOCOUNT
        leaf_distributions /= leaf_distributions.sum(axis=1, keepdims=True)
        gradient = (posteriors[3::2] - posteriors[1:leaf_count] * left_probabilities) @ inputs.T
        momentum = MOMENTUM_DECAY * momentum + MOMENTUM_GAIN * gradient
        variance = VARIANCE_DECAY * variance + VARIANCE_GAIN * gradient * gradient
        gradient_scales = np.sqrt(variance.mean(axis=1, keepdims=True) + VARIANCE_EPSILON)
        planes = planes + LEARNING_RATE * momentum / gradient_scales
    return planes, float((likelihoods > 0.5).mean())
