"""The feature vector of recipe version 1, computed from a mel spectrogram.

Changing any feature requires a new recipe version. Levels are relative to the sound's own level,
so features are invariant to gain. Features that a short window cannot estimate are zero, so that
all windows have the same columns. Constants named `_RATIO` are power ratios.
"""

import math

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.core.features.boundaries import ATTACK_HOPS
from planetree_rt.core.features.filter_bank import HOPS_PER_SECOND
from planetree_rt.core.features.levels import POWER_EPSILON
from planetree_rt.core.features.spectra import FRAME_STEP_SECONDS, MEL_BAND_COUNT

Spectrogram = NDArray[np.float64]  # (frames, MEL_BAND_COUNT) powers
Cepstra = NDArray[np.float64]  # (frames, _MFCC_COUNT + 1); coefficient 0 is the level
Weights = NDArray[np.float64]  # (frames,)
Features = NDArray[np.float32]  # (FEATURE_COUNT,)

PART_COUNT = 5  # consecutive parts of a window, each with its own MFCCs
BACKGROUND_FRAME_COUNT = 5  # before the onset
_MFCC_COUNT = 16
_PART_MFCC_COUNT, _SHORT_WINDOW_PART_MFCC_COUNT = 12, 7
_STATISTICS_MFCC_COUNT = 6
# Stored column names for the standard deviation, maximum, minimum and log mean absolute delta.
_STATISTIC_NAMES = ("deviation", "top", "bottom", "flutter")
_STATISTIC_COUNT = len(_STATISTIC_NAMES)

FEATURE_NAMES = (
    *(f"mfcc {i + 1}" for i in range(_MFCC_COUNT)),
    *("centroid", "spread", "flatness"),
    *(f"part {part + 1} mfcc {i}" for part in range(PART_COUNT) for i in range(_PART_MFCC_COUNT)),
    *(f"mfcc {i} {name}" for i in range(_STATISTICS_MFCC_COUNT) for name in _STATISTIC_NAMES),
    *("duration", "attack"),
)
FEATURE_COUNT = len(FEATURE_NAMES)
_SPECTRAL_SHAPE_INDEX = FEATURE_NAMES.index("centroid")
_PARTS_INDEX = FEATURE_NAMES.index("part 1 mfcc 0")
_STATISTICS_INDEX = FEATURE_NAMES.index("mfcc 0 deviation")
_DURATION_INDEX = FEATURE_NAMES.index("duration")
ATTACK_INDEX = FEATURE_NAMES.index("attack")  # the attack's level relative to the peak, in dB

# Relative to the strongest band. Detail below these floors would describe the room.
_FIXED_WINDOW_FLOOR_RATIO = 5e-5  # -43 dB
_WHOLE_SOUND_FLOOR_RATIO = 3e-6  # -55 dB
_SUBTRACTION_FLOOR_RATIO = 0.03  # spectral subtraction attenuates by at most 15 dB
_TRIM_RATIO = 1e-3  # leading and trailing frames are trimmed below -30 dB, or the noise floor
_MIN_PEAK_TO_TRIM_RATIO = 30  # but never above -15 dB
_WEIGHT_EXPONENT = 0.35  # compresses a frame's relative power into its weight
_WEIGHT_FLOOR_RATIO = 1e-12
_PART_GAUSSIAN_COEFFICIENT = 3  # a frame's weight is exp(-3 d**2) at a distance of d parts
_DELTA_LOG_OFFSET = 0.05  # in cepstral units
_SMOOTHING_FRAME_COUNT = 3
_ATTACK_FRAME_COUNT = 1 + round(ATTACK_HOPS / HOPS_PER_SECOND / FRAME_STEP_SECONDS)

_DCT_BASIS = math.sqrt(2 / MEL_BAND_COUNT) * np.cos(  # DCT-II
    np.pi / MEL_BAND_COUNT * np.outer(range(_MFCC_COUNT + 1), np.arange(MEL_BAND_COUNT) + 0.5)
)


@kernel
def _compute_mean_spectrum(spectrogram: Spectrogram) -> Spectrogram:
    mean = np.zeros((1, MEL_BAND_COUNT))
    for row in range(len(spectrogram)):
        for band in range(MEL_BAND_COUNT):
            mean[0, band] += spectrogram[row, band] / len(spectrogram)
    return mean


@kernel
def _compute_cepstra(
    spectrogram: Spectrogram, reference_power: float, floor_ratio: float
) -> Cepstra:
    cepstra = np.zeros((len(spectrogram), _MFCC_COUNT + 1))
    for row in range(len(spectrogram)):
        for band in range(MEL_BAND_COUNT):
            log_power = np.log(spectrogram[row, band] / reference_power + floor_ratio)
            for i in range(_MFCC_COUNT + 1):
                cepstra[row, i] += _DCT_BASIS[i, band] * log_power
    return cepstra


@kernel
def _write_spectral_features(
    features: Features, spectrum: Spectrogram, floor_ratio: float
) -> float:
    """Write the MFCCs, centroid, spread and flatness of one frame. Return its peak band power."""
    reference_power = POWER_EPSILON
    for band in range(MEL_BAND_COUNT):
        reference_power = max(reference_power, spectrum[0, band])
    cepstrum = _compute_cepstra(spectrum, reference_power, floor_ratio)
    for i in range(_MFCC_COUNT):
        features[i] = cepstrum[0, i + 1]
    total = first_moment = second_moment = log_sum = 0.0
    for band in range(MEL_BAND_COUNT):
        magnitude = np.sqrt(spectrum[0, band] / reference_power + floor_ratio)
        total += magnitude
        first_moment += magnitude * band
        second_moment += magnitude * band * band
        log_sum += np.log(magnitude)
    centroid = first_moment / total
    features[_SPECTRAL_SHAPE_INDEX] = centroid
    features[_SPECTRAL_SHAPE_INDEX + 1] = np.sqrt(second_moment / total - centroid**2)
    features[_SPECTRAL_SHAPE_INDEX + 2] = log_sum / MEL_BAND_COUNT - np.log(total / MEL_BAND_COUNT)
    return reference_power


@kernel
def _write_part_features(
    features: Features, cepstra: Cepstra, weights: Weights, mfcc_count: int
) -> None:
    """Write the mean of the first `mfcc_count` coefficients in each of the overlapping parts.

    The parts have equal total weight, so a long low-level decay does not shift them.
    """
    total_weight = 0.0
    for weight in weights:
        total_weight += weight
    for part in range(PART_COUNT):
        sums, part_weight, cumulative_weight = np.zeros(mfcc_count), POWER_EPSILON, 0.0
        for row in range(len(weights)):
            position = (cumulative_weight + weights[row] / 2) / total_weight * PART_COUNT
            distance = position - (part + 0.5)
            frame_weight = weights[row] * np.exp(-_PART_GAUSSIAN_COEFFICIENT * distance * distance)
            cumulative_weight += weights[row]
            part_weight += frame_weight
            for i in range(mfcc_count):
                sums[i] += frame_weight * cepstra[row, i]
        for i in range(mfcc_count):
            features[_PARTS_INDEX + part * _PART_MFCC_COUNT + i] = sums[i] / part_weight


@kernel
def _write_temporal_statistics(features: Features, cepstra: Cepstra, weights: Weights) -> None:
    last_row = len(weights) - 1
    for i in range(_STATISTICS_MFCC_COUNT):
        total_weight = value_sum = square_sum = delta_sum = 0.0
        maximum, minimum = -np.inf, np.inf
        for row in range(last_row + 1):
            value, previous = cepstra[row, i], cepstra[max(row - 1, 0), i]
            total_weight += weights[row]
            value_sum += weights[row] * value
            square_sum += weights[row] * value * value
            delta_sum += weights[row] * abs(value - previous)
            following = cepstra[min(row + 1, last_row), i]
            smoothed = (previous + value + following) / _SMOOTHING_FRAME_COUNT
            maximum, minimum = max(maximum, smoothed), min(minimum, smoothed)
        index = _STATISTICS_INDEX + _STATISTIC_COUNT * i
        variance = square_sum / total_weight - (value_sum / total_weight) ** 2
        features[index] = np.sqrt(max(variance, 0.0))
        features[index + 1], features[index + 2] = maximum, minimum
        features[index + 3] = np.log(delta_sum / total_weight + _DELTA_LOG_OFFSET)


@kernel
def _subtract_background(spectrogram: Spectrogram, background: Spectrogram) -> None:
    """Subtract each band's maximum in `background` (room noise or a decaying sound) in place."""
    for band in range(MEL_BAND_COUNT):
        background_power = 0.0
        for row in range(len(background)):
            background_power = max(background_power, background[row, band])
        for row in range(len(spectrogram)):
            power = spectrogram[row, band]
            spectrogram[row, band] = max(power - background_power, _SUBTRACTION_FLOOR_RATIO * power)


@kernel
def compute_fixed_window_features(
    spectrogram: Spectrogram, frame_count: int, subtracts_background: bool, is_long_window: bool
) -> Features:
    """Return the features of a window of fixed length.

    `spectrogram` has BACKGROUND_FRAME_COUNT frames before the window and `frame_count` within it.
    Optionally, another BACKGROUND_FRAME_COUNT frames and one frame over the full window follow.
    """
    stop = BACKGROUND_FRAME_COUNT + frame_count
    frames, optional_frames = spectrogram[BACKGROUND_FRAME_COUNT:stop], spectrogram[stop:]
    full_frame = optional_frames[BACKGROUND_FRAME_COUNT:]
    if subtracts_background:
        _subtract_background(frames, spectrogram[:BACKGROUND_FRAME_COUNT])
        _subtract_background(full_frame, optional_frames[:BACKGROUND_FRAME_COUNT])
    features = np.zeros(FEATURE_COUNT, np.float32)
    spectrum = _compute_mean_spectrum(full_frame if len(full_frame) else frames)
    reference_power = _write_spectral_features(features, spectrum, _FIXED_WINDOW_FLOOR_RATIO)
    cepstra = _compute_cepstra(frames, reference_power, _FIXED_WINDOW_FLOOR_RATIO)
    weights = np.ones(len(frames))
    mfcc_count = _PART_MFCC_COUNT if is_long_window else _SHORT_WINDOW_PART_MFCC_COUNT
    _write_part_features(features, cepstra, weights, mfcc_count)
    if is_long_window:
        _write_temporal_statistics(features, cepstra, weights)
    return features


@kernel
def compute_whole_sound_features(spectrogram: Spectrogram, noise_floor: float) -> Features:
    """Return the features of a sound, after trimming the low-level frames at both ends."""
    powers, peak_power = np.zeros(len(spectrogram)), POWER_EPSILON
    for row in range(len(spectrogram)):
        for band in range(MEL_BAND_COUNT):
            powers[row] += spectrogram[row, band]
        peak_power = max(peak_power, powers[row])
    trim_power = max(
        _TRIM_RATIO * peak_power, min(noise_floor, peak_power / _MIN_PEAK_TO_TRIM_RATIO)
    )
    first, last = 0, len(spectrogram) - 1
    while first < last and powers[first] < trim_power:
        first += 1
    while first < last and powers[last] < trim_power:
        last -= 1
    frames, weights = spectrogram[first : last + 1], powers[first : last + 1]
    attack_ratio, duration = _TRIM_RATIO, 0.0
    for row in range(len(frames)):
        power = weights[row]  # replaced by its weight below
        if row < _ATTACK_FRAME_COUNT:
            attack_ratio = max(attack_ratio, power / peak_power)
        relative_power = max(power - trim_power, 0.0) / peak_power
        weights[row] = (relative_power + _WEIGHT_FLOOR_RATIO) ** _WEIGHT_EXPONENT
        duration += weights[row]
    features = np.zeros(FEATURE_COUNT, np.float32)
    spectrum = _compute_mean_spectrum(frames)
    reference_power = _write_spectral_features(features, spectrum, _WHOLE_SOUND_FLOOR_RATIO)
    cepstra = _compute_cepstra(frames, reference_power, _WHOLE_SOUND_FLOOR_RATIO)
    # An integer literal would compile a second specialisation.
    _write_part_features(features, cepstra, weights, np.int64(_PART_MFCC_COUNT))
    _write_temporal_statistics(features, cepstra, weights)
    features[_DURATION_INDEX] = np.log(duration)
    features[ATTACK_INDEX] = 10 * np.log10(attack_ratio)
    return features
