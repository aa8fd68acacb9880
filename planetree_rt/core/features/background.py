"""Estimates of the signal that preceded a recording. Constants named `_RATIO` are power ratios."""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.features.levels import Samples
from planetree_rt.core.features.onsets import WARM_UP_HOPS

_DC_MAX_SAMPLE_COUNT, _DC_MIN_SAMPLE_COUNT = 2000, 200
_DC_MAX_AMPLITUDE = 2  # full scale is 1

# The moving average of the power spans an eighth of the input, within these limits.
_AVERAGE_LENGTH_DIVISOR = 8
_MIN_AVERAGE_HOPS, _MAX_AVERAGE_HOPS = 20, 2 * WARM_UP_HOPS

_MIN_UNTRIMMED_HOPS = 900  # a shorter clip is assumed to be trimmed to its sound
_STATIONARY_MAX_TO_MIN_RATIO = 4  # 6 dB
_SILENCE_TO_MAX_RATIO = 1e-3  # -30 dB
_NOISE_TO_MAX_RATIO, _NOISE_TO_MIN_RATIO = 0.05, 2  # -13 dB and 3 dB
_SHORT_SILENCE_HOPS = 30
_TRIMMED_BACKGROUND_RATIO = 0.01  # -20 dB, because the minimum of a trimmed clip is not noise


def estimate_dc_offset(samples: Samples) -> float:
    """Return the median of `samples`. The mean of a short low-frequency transient is biased."""
    values = samples[:: len(samples) // _DC_MAX_SAMPLE_COUNT + 1]
    values = np.sort(values[np.abs(values) < _DC_MAX_AMPLITUDE])
    return float(values[len(values) // 2]) if len(values) > _DC_MIN_SAMPLE_COUNT else 0.0


def estimate_background(band_powers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the band powers that probably preceded `band_powers` (hops, bands)."""
    hop_count = len(band_powers)
    length = max(_MIN_AVERAGE_HOPS, min(hop_count // _AVERAGE_LENGTH_DIVISOR, _MAX_AVERAGE_HOPS))
    length = min(hop_count, length)
    cumulative_energy = np.concatenate([[0], np.cumsum(band_powers.sum(axis=1))])
    mean_powers = (cumulative_energy[length:] - cumulative_energy[:-length]) / length
    min_index = mean_powers.argmin()
    initial_power, min_power, max_power = mean_powers[0], mean_powers[min_index], mean_powers.max()
    is_trimmed = hop_count < _MIN_UNTRIMMED_HOPS
    if not is_trimmed and max_power < _STATIONARY_MAX_TO_MIN_RATIO * min_power:
        return band_powers
    silence_power = _SILENCE_TO_MAX_RATIO * max_power
    noise_power = min(_NOISE_TO_MAX_RATIO * max_power, _NOISE_TO_MIN_RATIO * min_power)
    if initial_power < max(silence_power, noise_power):
        return band_powers[:length]
    if cumulative_energy[min(_SHORT_SILENCE_HOPS, length)] / _SHORT_SILENCE_HOPS < silence_power:
        return band_powers[:_SHORT_SILENCE_HOPS]
    gain = _TRIMMED_BACKGROUND_RATIO if is_trimmed else 1
    return band_powers[min_index : min_index + length] * gain
