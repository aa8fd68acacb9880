"""The rules that turn per-instrument probabilities into hits."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.features.settings import DEFAULT_SENSITIVITY, ResolvedSettings

MIN_PROBABILITY = 0.15  # below this, the leaf of a hit model is "no hit"
MIN_LOG_ODDS = math.log(MIN_PROBABILITY / (1 - MIN_PROBABILITY))
DEFAULT_HIT_PROBABILITY = 0.42  # the F-measure peaks at a threshold of half its value
_MAX_HIT_PROBABILITY = 0.95  # required at sensitivity 0
_SIMULTANEOUS_SECONDS = 0.03  # other instruments this soon after a hit are part of its stroke


class InstrumentResults(NamedTuple):
    """Both arrays are (points, instruments)."""

    leaves: NDArray[np.int32]
    probabilities: NDArray[np.float64]


def compute_sigmoid(log_odds: NDArray[Any]) -> NDArray[Any]:
    return (1 + np.tanh(log_odds / 2)) / 2


class HitSelector:
    """Selects the hits of consecutive onsets."""

    def __init__(self, settings: ResolvedSettings) -> None:
        self.set_settings(settings)
        self._stroke_time = -math.inf
        self._hit_times: dict[int, float] = {}  # of each instrument's latest hit

    def set_settings(self, settings: ResolvedSettings) -> None:
        self._min_interval_seconds = settings.min_interval_ms / 1000
        probabilities = [_MAX_HIT_PROBABILITY, DEFAULT_HIT_PROBABILITY, MIN_PROBABILITY]
        self._hit_probability = float(
            np.interp(settings.sensitivity, [0, DEFAULT_SENSITIVITY, 1], probabilities)
        )

    def select_instruments(self, time: float, probabilities: Sequence[float]) -> list[int]:
        """Return the indices into `probabilities` of the hits at `time`, most probable first."""
        possible = [index for index, value in enumerate(probabilities) if value > MIN_PROBABILITY]
        possible.sort(key=probabilities.__getitem__, reverse=True)
        # Similar instruments share the probability of a hit, so the first needs only their sum.
        if sum(probabilities[index] for index in possible) < self._hit_probability:
            return []
        others = [index for index in possible[1:] if probabilities[index] >= self._hit_probability]
        return self.apply_min_interval(time, [possible[0], *others])

    def apply_min_interval(self, time: float, instruments: list[int]) -> list[int]:
        """Return the `instruments` that may sound at `time`, and record their hits."""
        interval = time - self._stroke_time
        if _SIMULTANEOUS_SECONDS < interval < self._min_interval_seconds:
            return []
        max_previous_time = time - self._min_interval_seconds
        accepted = [
            index
            for index in instruments
            if self._hit_times.get(index, -math.inf) <= max_previous_time
        ]
        if accepted and interval >= self._min_interval_seconds:
            self._stroke_time = time
        self._hit_times |= dict.fromkeys(accepted, time)
        return accepted
