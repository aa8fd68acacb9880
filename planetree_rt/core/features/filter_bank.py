"""A band-pass filter bank that outputs the power of each band once per hop (1 ms).

IIR filters have less latency than an FFT frame. They are designed in hertz for the input's sample
rate, so the input is never resampled.
"""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.core.features.recipe import USABLE_BANDWIDTH_RATIO

HOPS_PER_SECOND = 1000
BAND_COUNT = 24
_MIN_CENTRE_HZ, _MAX_CENTRE_HZ = 60, 13000
_BREAK_HZ = 250  # band spacing is about linear below this frequency and logarithmic above it
CENTRE_FREQUENCIES_HZ = (
    np.geomspace(_MIN_CENTRE_HZ + _BREAK_HZ, _MAX_CENTRE_HZ + _BREAK_HZ, BAND_COUNT) - _BREAK_HZ
)
_BANDWIDTH_TO_SPACING_RATIO = 1.5
_DC_CUTOFF_HZ = 15
_FLUSH_TO_ZERO_AMPLITUDE = 1e-12  # in silence, filter states would decay into slow denormals
_MAX_VALID_AMPLITUDE = 2.0**32  # full scale is 1; a larger sample is corrupt and is read as 0
# A sample is clipped to a multiple of the recent peak, but not below _MIN_LIMIT. This removes an
# isolated spike, which would mask the following seconds, and passes floats at integer scale.
_MIN_LIMIT, _LIMIT_TO_PEAK_RATIO, _LIMIT_DECAY_PER_HOP = 4.0, 4.0, 0.99

# Offsets into one flat state array. Constant offsets let the compiler vectorise across bands.
# Each band is two identical biquads in series, in transposed direct form II, with b1 = 0 and
# b2 = -b0.
_B0, _A1, _A2, _FIRST_Z1, _FIRST_Z2, _SECOND_Z1, _SECOND_Z2, _ENERGY, _DC_OFFSET, _DC_SMOOTHING = (
    row * BAND_COUNT for row in range(10)
)
_LIMIT = _DC_SMOOTHING + 1


def compute_hop_length(sample_rate: int) -> int:
    """Return the number of samples in one hop."""
    return round(sample_rate / HOPS_PER_SECOND)


def create_filter_bank(sample_rate: int, dc_offset: float) -> NDArray[np.float32]:
    """Return the coefficients and zeroed state. `dc_offset` is the DC blocker's first estimate."""
    is_usable = USABLE_BANDWIDTH_RATIO * sample_rate > CENTRE_FREQUENCIES_HZ
    omega = 2 * np.pi * CENTRE_FREQUENCIES_HZ * is_usable / sample_rate
    spacing_hz = np.gradient(CENTRE_FREQUENCIES_HZ)
    alpha = np.tan(np.pi * _BANDWIDTH_TO_SPACING_RATIO * spacing_hz * is_usable / sample_rate)
    bank = np.zeros(_LIMIT + 1, np.float32)
    bank[:_FIRST_Z1] = (np.array([alpha, -2 * np.cos(omega), 1 - alpha]) / (1 + alpha)).ravel()
    bank[_DC_OFFSET], bank[_DC_SMOOTHING] = dc_offset, 2 * np.pi * _DC_CUTOFF_HZ / sample_rate
    return bank


@kernel(fastmath={"contract"})
def compute_band_powers(
    filter_bank: NDArray[np.float32], samples: NDArray[np.float32], hop_length: int
) -> NDArray[np.float64]:
    """Return the powers (hops, BAND_COUNT) of the complete hops in `samples`.

    Updates the state in `filter_bank`, and removes DC and invalid values from `samples` in place.
    """
    bank = filter_bank.copy()  # a copy cannot alias `samples`, so it can stay in registers
    powers = np.empty((len(samples) // hop_length, BAND_COUNT))
    dc_offset, dc_smoothing = bank[_DC_OFFSET], bank[_DC_SMOOTHING]
    limit = bank[_LIMIT]
    for row in range(len(powers)):
        limit = max(limit * np.float32(_LIMIT_DECAY_PER_HOP), np.float32(_MIN_LIMIT))
        for i in range(row * hop_length, (row + 1) * hop_length):
            x = samples[i] - dc_offset if abs(samples[i]) < _MAX_VALID_AMPLITUDE else np.float32(0)
            x = min(max(x, -limit), limit)
            limit = max(limit, np.float32(_LIMIT_TO_PEAK_RATIO) * abs(x))
            dc_offset += dc_smoothing * x
            samples[i] = x
            for band in range(BAND_COUNT):
                b0, a1, a2 = bank[_B0 + band], bank[_A1 + band], bank[_A2 + band]
                y = b0 * x + bank[_FIRST_Z1 + band]
                bank[_FIRST_Z1 + band] = bank[_FIRST_Z2 + band] - a1 * y
                bank[_FIRST_Z2 + band] = -b0 * x - a2 * y
                output = b0 * y + bank[_SECOND_Z1 + band]
                bank[_SECOND_Z1 + band] = bank[_SECOND_Z2 + band] - a1 * output
                bank[_SECOND_Z2 + band] = -b0 * y - a2 * output
                bank[_ENERGY + band] += output * output
        for band in range(BAND_COUNT):
            powers[row, band] = bank[_ENERGY + band] / hop_length
            bank[_ENERGY + band] = 0.0
        for i in range(_FIRST_Z1, _ENERGY):
            bank[i] = bank[i] if abs(bank[i]) > _FLUSH_TO_ZERO_AMPLITUDE else np.float32(0)
        dc_offset = dc_offset if abs(dc_offset) > _FLUSH_TO_ZERO_AMPLITUDE else np.float32(0)
    bank[_DC_OFFSET], bank[_LIMIT] = dc_offset, limit
    for i in range(len(bank)):
        filter_bank[i] = bank[i]
    return powers
