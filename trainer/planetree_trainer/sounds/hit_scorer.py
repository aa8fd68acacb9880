"""A piecewise linear function per instrument, fitted by gradient descent.

An instrument's log-odds are a linear term plus a few rectified linear units, a form that
hit_tree.py converts to a subtree without approximation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from planetree_rt.core.hit_selection import compute_sigmoid
from planetree_trainer.learners.array_ops import Bools, Floats

_BATCH_SIZE = 256
_LEARNING_RATE, _WARM_UP_STEP_COUNT, _WEIGHT_DECAY = 0.01, 30, 0.01
_MOMENTUM_RATE, _VARIANCE_RATE, _ADAM_EPSILON = 0.1, 0.01, 1e-8
_INPUT_NOISE = 0.45  # in standard deviations; prevents memorising the few clips
_NOISE_ROW_COUNT = 4096
_MIN_SCALE = 0.1  # of a feature, which is a natural logarithm
_INITIAL_INPUT_NORM, _INITIAL_OUTPUT_WEIGHT, _INITIAL_LOG_ODDS = 0.5, 0.3, -2
_STEPS_PER_CALLBACK = 100


class HitScorer(NamedTuple):
    centre: Floats  # (D,) subtracted from the features
    # (D + 1, instruments, units + 1). The last row is the bias; the last unit is not rectified.
    weights: Floats
    unit_weights: Floats  # (instruments, units)

    def compute_log_odds(self, features: Floats) -> Floats:
        """Return the log-odds (n, instruments) for `features` (n, D)."""
        values = np.tensordot(features - self.centre, self.weights[:-1], 1) + self.weights[-1]
        return (np.maximum(values[..., :-1], 0) * self.unit_weights).sum(axis=2) + values[..., -1]

    def rescale_log_odds(self, slope: float, intercept: float) -> HitScorer:
        weights = self.weights.copy()
        weights[..., -1] *= slope
        weights[-1, :, -1] += intercept
        return HitScorer(self.centre, weights, slope * self.unit_weights)


def fit_hit_scorer(
    features: Floats,
    targets: Bools,
    unit_count: int,
    step_count: int,
    rng: np.random.Generator,
    on_progress: Callable[[float], None],
) -> HitScorer:
    """Minimise the cross-entropy of `targets` (n, instruments) with AdamW."""
    centre, scale = features.mean(axis=0), np.maximum(features.std(axis=0), _MIN_SCALE)
    inputs = np.column_stack([(features - centre) / scale, np.ones(len(features), np.float32)])
    width, instrument_count = inputs.shape[1], targets.shape[1]
    noise = _INPUT_NOISE * rng.standard_normal((_NOISE_ROW_COUNT + _BATCH_SIZE, width), np.float32)
    noise[:, -1] = 0

    # Units come first in these shapes, and rows last, so that sums over units are contiguous.
    weights = rng.standard_normal((unit_count + 1, instrument_count, width), np.float32)
    weights *= _INITIAL_INPUT_NORM / width**0.5
    weights[..., -1], weights[-1, :, -1] = 0, _INITIAL_LOG_ODDS
    unit_weights = rng.standard_normal((unit_count, instrument_count, 1), np.float32)
    unit_weights *= _INITIAL_OUTPUT_WEIGHT
    optimisers = _AdamW(weights), _AdamW(unit_weights)
    for step in range(1, step_count + 1):
        if step % _STEPS_PER_CALLBACK == 0:
            on_progress(step / step_count)
        rows = rng.integers(len(inputs), size=_BATCH_SIZE)
        batch = inputs[rows] + noise[rng.integers(_NOISE_ROW_COUNT) :][:_BATCH_SIZE]
        values = (weights.reshape(-1, width) @ batch.T).reshape(-1, instrument_count, _BATCH_SIZE)
        activations = np.maximum(values[:-1], 0)
        log_odds = (activations * unit_weights).sum(axis=0) + values[-1]
        errors = (compute_sigmoid(log_odds) - targets[rows].T) / _BATCH_SIZE
        values[:-1], values[-1] = (activations > 0) * unit_weights * errors, errors
        gradients = values.reshape(-1, _BATCH_SIZE) @ batch, (activations * errors).sum(axis=2)
        rate = _LEARNING_RATE * min(step / _WARM_UP_STEP_COUNT, 1 - step / step_count)
        for optimiser, gradient in zip(optimisers, gradients, strict=True):
            optimiser.apply_gradient(gradient, rate, step)
    weights[..., :-1] *= (np.ptp(features, axis=0) > 0) / scale
    return HitScorer(centre, weights.T, unit_weights[..., 0].T)


class _AdamW:
    def __init__(self, parameters: Floats) -> None:
        self._parameters = parameters
        self._momentum, self._variance = np.zeros_like(parameters), np.zeros_like(parameters)

    def apply_gradient(self, gradient: Floats, rate: float, step: int) -> None:
        # The offset keeps the averages of an inactive unit out of the slow subnormal range.
        gradient = gradient.reshape(self._parameters.shape) + _ADAM_EPSILON**2
        self._momentum += _MOMENTUM_RATE * (gradient - self._momentum)
        self._variance += _VARIANCE_RATE * (gradient * gradient - self._variance)
        deviation = np.sqrt(self._variance / (1 - (1 - _VARIANCE_RATE) ** step)) + _ADAM_EPSILON
        self._parameters -= rate * (self._momentum / deviation + _WEIGHT_DECAY * self._parameters)
