"""The velocity of a hit: its loudness within the range of its class's training examples."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.common.jit import kernel
from planetree_rt.core.examples import Examples
from planetree_rt.core.features.clip_analysis import iterate_clips
from planetree_rt.core.features.clips import find_attack_index
from planetree_rt.core.features.hit_features import compute_onset_spectrum, compute_window_spectra
from planetree_rt.core.features.levels import POWER_EPSILON, compute_loudness
from planetree_rt.core.features.recipe import MAX_WINDOW_MS, Recipe

LoudnessRanges = list[list[float]]  # per label: the minimum and maximum dBFS, or no values
LOUDNESS_RANGES_KEY = "loudness_ranges_db"  # in a model's notes

_MAX_ATTACK_DELAY_SECONDS = 0.15
_RANGE_WITHOUT_AUDIO_DB = (-60.0, 0.0)
_SOFTEST_MARGIN_DB = 6  # velocity 0 is this far below the softest example,
_MIN_RANGE_DB = 24  # and at least this far below the loudest
_MAX_MEASURED_CLIP_COUNT = 64  # per class
_SEPARATION_ITERATION_COUNT = 8
_MIN_POWER_FRACTION = 1e-3


def measure_loudness_ranges(examples: Examples) -> LoudnessRanges:
    """Return each label's range of loudness in the analysis window. `examples` have audio."""
    seconds = (Recipe.from_dict(examples.recipe).listen_ms or MAX_WINDOW_MS) / 1000
    ranges_db: LoudnessRanges = []
    for index in range(len(examples.labels)):
        rows = np.flatnonzero(examples.classes == index)
        sample = examples.select_rows(rows[:: len(rows) // _MAX_MEASURED_CLIP_COUNT + 1])
        levels = []
        for clip in iterate_clips(sample, _MAX_ATTACK_DELAY_SECONDS + seconds):
            window = clip.samples[find_attack_index(clip) :][: round(seconds * clip.sample_rate)]
            levels.append(round(compute_loudness(window, clip.sample_rate), 1))
        ranges_db.append([min(levels), max(levels)] if levels else [])
    return ranges_db


class VelocityScale:
    def __init__(self, notes: dict[str, Any]) -> None:
        try:
            stored = msgspec.convert(notes.get(LOUDNESS_RANGES_KEY, []), LoudnessRanges)
        except msgspec.ValidationError as error:
            raise InputError(
                f"the model's loudness ranges are invalid ({error}). Train it again."
            ) from None
        self._ranges_db = {
            index: (min(min(levels) - _SOFTEST_MARGIN_DB, max(levels) - _MIN_RANGE_DB), max(levels))
            for index, levels in enumerate(stored)
            if levels
        }

    def compute_velocity(self, class_index: int, loudness: float) -> float:
        minimum, maximum = self._ranges_db.get(class_index, _RANGE_WITHOUT_AUDIO_DB)
        return min(max((loudness - minimum) / (maximum - minimum), 0.0), 1.0)


class LevelSeparator:
    """Divides an onset's power among its instruments, given the examples of a hit model."""

    def __init__(self, examples: Examples) -> None:
        spectra = compute_window_spectra(examples.points)
        spectra /= spectra.sum(axis=1, keepdims=True)
        templates = np.zeros((len(examples.labels), spectra.shape[1]))
        is_labelled = examples.classes >= 0
        np.add.at(templates, examples.classes[is_labelled], spectra[is_labelled])
        templates += POWER_EPSILON
        self._templates = templates / templates.sum(axis=1, keepdims=True)
        self.estimate_levels(np.zeros(examples.dimensions, np.float32), [])  # loads the kernel

    def estimate_levels(self, features: NDArray[np.float32], classes: list[int]) -> list[float]:
        """Return the level of each of `classes` in decibels, relative to the whole onset."""
        return _estimate_levels(self._templates, np.array(classes, np.int64), features).tolist()


@kernel
def _estimate_levels(
    templates: NDArray[np.float64], classes: NDArray[np.int64], features: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Fit the weights of a mixture of `templates` by expectation-maximisation."""
    onset_powers, weights = compute_onset_spectrum(features), np.ones(len(classes))
    ratios, total_power = np.empty(len(onset_powers)), 0.0
    for _ in range(_SEPARATION_ITERATION_COUNT if len(classes) > 1 else 1):
        for band in range(len(ratios)):
            mixture_power = POWER_EPSILON
            for index in range(len(classes)):
                mixture_power += weights[index] * templates[classes[index], band]
            ratios[band] = onset_powers[band] / mixture_power
        for index in range(len(classes)):
            factor = 0.0
            for band in range(len(ratios)):
                factor += templates[classes[index], band] * ratios[band]
            weights[index] *= factor
    for band in range(len(ratios)):
        total_power += np.exp(features[band])
    for index in range(len(classes)):
        weights[index] = 10 * np.log10(max(weights[index] / total_power, _MIN_POWER_FRACTION))
    return weights
