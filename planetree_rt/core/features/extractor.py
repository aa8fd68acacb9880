"""Feature extraction for one analysis window. The frame layout is part of recipe version 1."""

from bisect import bisect_right
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.core.features.descriptors import (
    BACKGROUND_FRAME_COUNT,
    PART_COUNT,
    Features,
    Spectrogram,
    compute_fixed_window_features,
    compute_whole_sound_features,
)
from planetree_rt.core.features.levels import Samples
from planetree_rt.core.features.recipe import MAX_WINDOW_MS, WHOLE_SOUND, Recipe
from planetree_rt.core.features.spectra import (
    FRAME_SECONDS,
    FRAME_STEP_SECONDS,
    MEL_BAND_COUNT,
    MelAnalyser,
    create_taper,
    plan_frames,
)

_PRE_ROLL_SECONDS = 0.03
_MIN_LONG_WINDOW_MS = 50  # a long window also has temporal statistics
_MAX_SINGLE_FRAME_MS = 1000 * FRAME_SECONDS + 0.01  # with a tolerance for rounding
_FULL_FRAME_RISE_FRACTION, _FULL_FRAME_FALL_FRACTION = 0.1, 0.4
_CACHED_EXTRACTOR_COUNT = 64
_FRAMES_PER_BATCH = 4

NO_ROWS = np.empty((0, MEL_BAND_COUNT))


class FeatureExtractor:
    """Computes the features of a window of `window_ms`, which may be WHOLE_SOUND.

    With `subtracts_background`, the pre-roll's spectrum is subtracted from a fixed window.
    """

    def __init__(
        self,
        sample_rate: int,
        max_frequency_hz: float,
        window_ms: float,
        subtracts_background: bool,
    ) -> None:
        self._analyser = MelAnalyser(sample_rate, max_frequency_hz)
        self._window_ms, self._subtracts_background = window_ms, subtracts_background
        self._pre_roll_length = pre_roll = compute_pre_roll_length(sample_rate)
        length = compute_window_length(window_ms, sample_rate)
        self._max_sample_count = pre_roll + length
        self._frame_step = FRAME_STEP_SECONDS * sample_rate
        self._is_long_window = window_ms >= _MIN_LONG_WINDOW_MS
        frame_length = min(self._analyser.max_frame_length, length // 2)
        hann = create_taper(frame_length)
        # The second half of a frame that is centred on the onset, which excludes the pre-roll.
        attack_frame = (pre_roll, hann[frame_length // 2 :])
        if window_ms == WHOLE_SOUND:
            starts = pre_roll + np.arange(0, length, self._frame_step)
            self._plan = plan_frames(attack_frame, (starts, hann))
            return
        self._frame_count = PART_COUNT
        groups: list[tuple[ArrayLike, NDArray[np.float64]]] = [
            (np.linspace(0, pre_roll - frame_length, BACKGROUND_FRAME_COUNT), hann)
        ]
        if self._is_long_window:
            self._frame_count += int(window_ms / 1000 / FRAME_STEP_SECONDS)
            groups.append(attack_frame)
        hann_frame_count = self._frame_count - self._is_long_window
        groups.append((pre_roll + np.linspace(0, length - frame_length, hann_frame_count), hann))
        if window_ms <= _MAX_SINGLE_FRAME_MS:  # a frame over the full window resolves low pitches
            full_length = min(length, self._analyser.max_frame_length)
            taper = create_taper(full_length, _FULL_FRAME_RISE_FRACTION, _FULL_FRAME_FALL_FRACTION)
            background_starts = np.linspace(0, pre_roll - full_length, BACKGROUND_FRAME_COUNT)
            groups += [(background_starts, taper), (pre_roll, taper)]
        self._plan = plan_frames(*groups)

    @cached_property
    def _frame_stops(self) -> list[int]:
        """The number of samples that completes each frame and all frames before it."""
        return np.maximum.accumulate(self._plan.frames[:, :2].sum(axis=1)).tolist()

    def extend_spectrogram(self, samples: Samples, known_rows: Spectrogram) -> Spectrogram:
        """Append to `known_rows` the frames that `samples` complete, once they fill a batch."""
        frame_count = bisect_right(self._frame_stops, min(len(samples), self._max_sample_count))
        if frame_count - len(known_rows) < _FRAMES_PER_BATCH:
            return known_rows
        return self._append_frames(samples, known_rows, frame_count)

    def extract_features(
        self, samples: Samples, noise_floor: float, known_rows: Spectrogram = NO_ROWS
    ) -> Features:
        """Return the features of `samples`, which start with the pre-roll.

        `noise_floor` is the power below which the ends of a whole sound are trimmed. `known_rows`
        is a result of `extend_spectrogram` for samples with the same start.
        """
        samples = samples[: self._max_sample_count]
        known_rows = known_rows[: bisect_right(self._frame_stops, len(samples))]
        if self._window_ms == WHOLE_SOUND:
            frame_count = max(int((len(samples) - self._pre_roll_length) / self._frame_step) + 1, 1)
            spectrogram = self._append_frames(samples, known_rows, frame_count)
            return compute_whole_sound_features(spectrogram, noise_floor)
        spectrogram = self._append_frames(samples, known_rows, len(self._plan.frames))
        return compute_fixed_window_features(
            spectrogram, self._frame_count, self._subtracts_background, self._is_long_window
        )

    def _append_frames(
        self, samples: Samples, known_rows: Spectrogram, frame_count: int
    ) -> Spectrogram:
        plan = self._plan.select_frames(len(known_rows), frame_count)
        rows = self._analyser.compute_spectrogram(samples, plan)
        return np.concatenate([known_rows, rows]) if len(known_rows) else rows


_get_cached_extractor = lru_cache(maxsize=_CACHED_EXTRACTOR_COUNT)(FeatureExtractor)


def get_feature_extractor(sample_rate: int, recipe: Recipe, window_ms: float) -> FeatureExtractor:
    return _get_cached_extractor(sample_rate, recipe.top_hz, window_ms, recipe.mode != "continuous")


def extract_windows(
    samples: Samples, sample_rate: int, recipe: Recipe, noise_floor: float
) -> NDArray[np.float32]:
    """Return the features (W, D) at each window of `recipe`. `samples` start with the pre-roll."""
    extractors = (get_feature_extractor(sample_rate, recipe, each) for each in recipe.windows_ms)
    return np.array([each.extract_features(samples, noise_floor) for each in extractors])


def compute_window_length(window_ms: float, sample_rate: int) -> int:
    """Return the maximum number of samples in a window of `window_ms`."""
    return round((window_ms or MAX_WINDOW_MS) * sample_rate / 1000)


def compute_pre_roll_length(sample_rate: int) -> int:
    """Return the number of samples before the onset that feature extraction needs."""
    return round(_PRE_ROLL_SECONDS * sample_rate)
