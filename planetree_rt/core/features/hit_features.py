"""The feature vector of a hit model: the spectra just before and after an onset candidate.

Changing any feature requires a new recipe version. Levels are logarithms relative to the strongest
band after the onset, so features are invariant to gain. There are as many columns as in
descriptors.py, so that all audio examples have one width.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.core.features.levels import POWER_EPSILON, Samples
from planetree_rt.core.features.spectra import BandAnalyser, create_taper, plan_frames

HIT_BAND_COUNT = 32
_BREAK_HZ = 120  # band spacing is about linear below this frequency and logarithmic above it
_MIN_BAND_SPACING_HZ = 35
_BACKGROUND_SECONDS = 0.02  # also the minimum FFT length, so bins are the same at any sample rate
_FLOOR_RATIO = 3e-5  # -45 dB
_ONSET_TAPER, _BACKGROUND_TAPER, _PART_TAPER = (0.1, 0.4), (0.3, 0.2), (0.3, 0.3)  # rise, fall
_PART_COUNT = 3
_MAX_CONTEXT_RATIO = 1e3
_FRAME_COUNT = 2 + _PART_COUNT
_WINDOW, _BACKGROUND, _EARLY, _MIDDLE, _LATE = range(_FRAME_COUNT)

# The edges of the groups of bands whose powers are summed. Short frames do not resolve low bands.
_SINGLE_BAND_GROUPS = np.arange(HIT_BAND_COUNT + 1)
_RISE_GROUPS = np.r_[0:16, 16:33:2]
_COARSE_GROUPS = np.array([0, 2, 4, 6, 9, 12, 15, 18, 21, 24, 27, 30, 32])
_EDGE_PART_GROUPS = np.array([0, 5, 8, 11, 14, 17, 20, 22, 24, 26, 28, 30, 32])
_MIDDLE_PART_GROUPS = np.array([0, 5, 8, 11, 15, 19, 23, 26, 29, 32])

_GROUPS = {
    "level": _SINGLE_BAND_GROUPS,
    "rise": _RISE_GROUPS,
    "background": _COARSE_GROUPS,
    "early": _EDGE_PART_GROUPS,
    "middle": _MIDDLE_PART_GROUPS,
    "late": _EDGE_PART_GROUPS,
}
HIT_FEATURE_NAMES = (
    *(f"{name} {number}" for name, edges in _GROUPS.items() for number in range(1, len(edges))),
    *("short-term flux", "flux", "context level"),
    "class number",  # 0 here; HitModel sets it to select the subtree of one instrument
)
_FEATURE_COUNT = len(HIT_FEATURE_NAMES)


class HitFeatureExtractor:
    def __init__(self, sample_rate: int, max_frequency_hz: float, window_ms: float) -> None:
        self.window_length = length = round(window_ms * sample_rate / 1000)
        self.pre_roll_length = pre_roll = round(_BACKGROUND_SECONDS * sample_rate)
        edge_count = HIT_BAND_COUNT + 2
        edges_hz = np.geomspace(_BREAK_HZ, _BREAK_HZ + max_frequency_hz, edge_count) - _BREAK_HZ
        edges_hz = np.maximum(edges_hz, _MIN_BAND_SPACING_HZ * np.arange(edge_count))
        self._analyser = BandAnalyser(sample_rate, edges_hz, max(length, pre_roll))
        part_length = length // _PART_COUNT
        self._plan = plan_frames(
            (0, create_taper(length, *_ONSET_TAPER)),
            (-pre_roll, create_taper(pre_roll, *_BACKGROUND_TAPER)),
            (0, create_taper(part_length, *_ONSET_TAPER)),
            (np.arange(1, _PART_COUNT) * part_length, create_taper(part_length, *_PART_TAPER)),
        )

    def extract_features(
        self, samples: Samples, onsets: NDArray[np.int64], evidence: NDArray[np.float64]
    ) -> NDArray[np.float32]:
        """Return the features (n, FEATURE_COUNT) at the indices `onsets` (n,) of `samples`.

        `evidence` (n, 3) has each candidate's columns of the envelope, from CANDIDATE_COLUMN.
        """
        powers = self._analyser.compute_spectrogram(samples, self._plan, onsets)
        return _compute_hit_features(powers, evidence)


get_hit_feature_extractor = lru_cache(maxsize=16)(HitFeatureExtractor)


@kernel(python_callable=False)
def _sum_group(powers: NDArray[np.float64], groups: NDArray[np.int64], index: int) -> float:
    total = 0.0
    for band in range(groups[index], groups[index + 1]):
        total += powers[band]
    return total


@kernel(python_callable=False)
def _write_group_levels(
    features: NDArray[np.float32], powers: NDArray[np.float64], groups: NDArray[np.int64]
) -> NDArray[np.float32]:
    """Write the level of each group to the start of `features`, and return the remainder."""
    for index in range(len(groups) - 1):
        features[index] = np.log(_sum_group(powers, groups, index))
    return features[len(groups) - 1 :]


@kernel
def _compute_hit_features(
    spectrogram: NDArray[np.float64], evidence: NDArray[np.float64]
) -> NDArray[np.float32]:
    """`spectrogram` has _FRAME_COUNT rows per candidate, and is normalised in place."""
    points = np.zeros((len(evidence), _FEATURE_COUNT), np.float32)
    for row in range(len(points)):
        powers, peak_power = spectrogram[row * _FRAME_COUNT : (row + 1) * _FRAME_COUNT], 0.0
        for band in range(HIT_BAND_COUNT):
            peak_power = max(peak_power, powers[_WINDOW, band])
        for frame in range(_FRAME_COUNT):
            for band in range(HIT_BAND_COUNT):
                relative_power = powers[frame, band] / (peak_power + POWER_EPSILON)
                powers[frame, band] = relative_power + _FLOOR_RATIO
        window, background = powers[_WINDOW], powers[_BACKGROUND]
        features = _write_group_levels(points[row], window, _SINGLE_BAND_GROUPS)
        for index in range(len(_RISE_GROUPS) - 1):
            power = _sum_group(window, _RISE_GROUPS, index)
            features[index] = np.log(max(power / _sum_group(background, _RISE_GROUPS, index), 1.0))
        features = features[len(_RISE_GROUPS) - 1 :]
        features = _write_group_levels(features, background, _COARSE_GROUPS)
        features = _write_group_levels(features, powers[_EARLY], _EDGE_PART_GROUPS)
        features = _write_group_levels(features, powers[_MIDDLE], _MIDDLE_PART_GROUPS)
        features = _write_group_levels(features, powers[_LATE], _EDGE_PART_GROUPS)
        features[0], features[1] = np.log(1 + evidence[row, 0]), np.log(1 + evidence[row, 1])
        features[2] = np.log(min(max(evidence[row, 2], 1 / _MAX_CONTEXT_RATIO), _MAX_CONTEXT_RATIO))
    return points


@kernel
def compute_onset_spectrum(features: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return the relative band powers after the onset, without the background."""
    powers = np.empty(HIT_BAND_COUNT)
    for index in range(len(_RISE_GROUPS) - 1):
        onset_fraction = 1 - np.exp(-features[HIT_BAND_COUNT + index])
        for band in range(_RISE_GROUPS[index], _RISE_GROUPS[index + 1]):
            powers[band] = np.exp(features[band]) * onset_fraction
    return powers


def compute_window_spectra(points: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the relative band powers after the onset, including the background."""
    return np.exp(points[:, :HIT_BAND_COUNT])
