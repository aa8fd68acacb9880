"""Causal onset detection by spectral flux with a maximum filter.

Each band's power is compared with a reference: its own recent maximum plus a masking threshold.
The flux is the excess in decibels, summed over the bands. Noise, a decaying cymbal and glottal
pulses seldom exceed their recent maximum; a new sound does, at any gain. A fast detection function
finds percussive onsets within 1 or 2 ms, and a slow one finds soft onsets. Every peak of a third,
whose reference is only 20 ms long, is a candidate for a hit model: it also finds the strokes of a
roll and those under a cymbal, but most of its peaks are spurious.

Times are in hops of 1 ms. Constants named `_RATIO` are power ratios.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.core.features.filter_bank import (
    BAND_COUNT,
    CENTRE_FREQUENCIES_HZ,
    HOPS_PER_SECOND,
    compute_band_powers,
)
from planetree_rt.core.features.levels import POWER_EPSILON, Samples
from planetree_rt.core.features.recipe import MAX_WINDOW_MS

Envelope = NDArray[np.float64]  # (hops, 6), with these columns:
POWER_COLUMN, NOISE_FLOOR_COLUMN, ONSET_COLUMN = range(3)
# These are 0 except CANDIDATE_DELAY_HOPS after a candidate. They have its short-term flux, its
# fast flux, and the ratio of the maximum power 64 to 320 ms earlier to the present power.
CANDIDATE_COLUMN, _FAST_FLUX_COLUMN, _CONTEXT_COLUMN = range(3, 6)
# The values in ONSET_COLUMN. A replacement onset shows that the previous one was a false trigger.
NO_ONSET, PERCUSSIVE_ONSET, SOFT_ONSET, REPLACEMENT_ONSET = range(4)

MIN_INTERVAL_HOPS = 45  # between onsets
WARM_UP_HOPS = 150  # a new stream reports no onsets while its background is estimated

# The reference power of a band
_MAXIMUM_MARGIN_RATIO = 1.3  # times the band's recent maximum
_ADJACENT_BAND_RATIO = 0.3  # times an adjacent band's maximum, so that a glide is not an onset
_SIMULTANEOUS_MASKING_RATIO = 3e-3  # times the maximum of any band
_MASKING_DECAY_PER_BAND = 0.7
_FORWARD_MASKING_RATIO = 3e-6  # times the maximum of all bands
_FORWARD_MASKING_DECAY_PER_HOP = 0.999  # a time constant of 1 s
_ABSOLUTE_THRESHOLD_POWER = 2e-10  # -97 dBFS
_HISTORY_BLOCK_COUNT = 10
_SKIPPED_BLOCK_COUNT = 2  # the newest blocks may contain the onset itself

# The detection functions
_FAST, _SLOW, _SHORT_TERM = range(3)
_BLOCK_HOPS = (4, 32, 2)  # of each detection function's maximum filter
_TIME_CONSTANT_HOPS = (4, 16, 2)  # of its power smoothing; at least half a period of the band
_MAX_BAND_EXCESS_RATIO = 1e3  # one band adds at most 30 dB of flux

# The adaptive threshold for percussive onsets
_PERCUSSIVE_THRESHOLD_DB = 21.0
_MEAN_FLUX_DELAY_HOPS = 10  # so that an onset does not raise its own threshold
_MEAN_FLUX_SMOOTHING_PER_HOP = 0.01
_MEAN_FLUX_CLIP_DB = 15.0
_THRESHOLD_GROWTH_PER_DB = 0.3  # relative increase for each decibel of mean flux
_NEAR_NOISE_FLOOR_RATIO, _NEAR_NOISE_FLOOR_THRESHOLD_FACTOR = 1.5, 1.6
_PERCUSSIVE_REARM_FRACTION = 0.5  # of the threshold

# Soft onsets
_SOFT_THRESHOLD_DB = 36.0
_SOFT_MIN_INTERVAL_HOPS = 250
_SOFT_REARM_DB, _SOFT_REARM_HOPS = 9.0, 90
_TIMBRE_CHANGE_FLUX_FACTOR = 0.5  # without a rise in total power, flux may be a change of vowel

# A candidate is the maximum of the short-term flux over _PEAK_HOPS, of which the delay follows it.
_CANDIDATE_THRESHOLD_DB = 2.5
CANDIDATE_DELAY_HOPS, _PEAK_HOPS = 4, 17

# A sound that is this much later and louder overrides MIN_INTERVAL_HOPS.
_REPLACEMENT_MIN_DELAY_HOPS, _REPLACEMENT_MIN_RATIO = 20, 300

# The power envelope and the noise floor
_ENVELOPE_SMOOTHING_PER_HOP = 0.12
_NOISE_BLOCK_HOPS, _NOISE_BLOCK_COUNT = 128, 24  # 3 s in total
DIGITAL_SILENCE_POWER = 1e-20
# After leading digital silence, a stationary signal below MAX_NOISE_POWER is the noise floor.
MAX_NOISE_POWER, _STATIONARY_MAX_TO_MIN_RATIO = 1e-4, 2
_FIRST_NOISE_BLOCK_COUNT = 3  # it must be stationary within this many blocks
_MIN_PRIMING_HOPS = 3 * _NOISE_BLOCK_HOPS

_COLUMN_COUNT = _CONTEXT_COLUMN + 1
_ENVELOPE_HISTORY_HOPS = MAX_WINDOW_MS + 300  # the longest sound, and its onset's delay

_FLUX_STATE = np.dtype(
    [
        ("block_hops", "i8"),
        ("smoothing", "f8", BAND_COUNT),
        ("power", "f8", BAND_COUNT),
        ("max_power", "f8", BAND_COUNT),  # in the current block
        ("block_maxima", "f8", (_HISTORY_BLOCK_COUNT, BAND_COUNT)),
        ("masker_power", "f8", BAND_COUNT),
        ("inverse_reference", "f8", BAND_COUNT),
        ("forward_masker_power", "f8"),
        ("summed_maxima", "f8"),
    ]
)
_DETECTOR_STATE = np.dtype(
    [
        ("hop", "i8"),
        ("last_onset_hop", "i8"),
        ("is_percussive_armed", "i8"),
        ("is_soft_suppressed", "i8"),
        ("power", "f8"),
        ("last_onset_power", "f8"),
        ("noise_floor", "f8"),
        ("signal_block_count", "i8"),  # of the blocks that were not digital silence
        ("mean_flux", "f8"),
        ("threshold_factor", "f8"),
        ("short_term_flux", "f8", _PEAK_HOPS),
        ("fast_flux", "f8", _PEAK_HOPS),
        ("delayed_flux", "f8", _MEAN_FLUX_DELAY_HOPS),
        ("block_maxima", "f8", _NOISE_BLOCK_COUNT),
        ("envelope_history", "f8", (_ENVELOPE_HISTORY_HOPS, _COLUMN_COUNT)),  # a ring buffer
    ]
)


class OnsetDetector:
    def __init__(self) -> None:
        self._state = np.zeros(1, _DETECTOR_STATE)
        self._state["last_onset_hop"] = -_SOFT_MIN_INTERVAL_HOPS
        self._state["block_maxima"] = np.inf
        self.set_threshold_factor(1.0)
        self._flux_states = np.zeros(len(_BLOCK_HOPS), _FLUX_STATE)
        self._flux_states["block_hops"] = _BLOCK_HOPS
        half_period_hops = HOPS_PER_SECOND / 2 / CENTRE_FREQUENCIES_HZ
        time_constants = np.maximum.outer(_TIME_CONSTANT_HOPS, half_period_hops)
        self._flux_states["smoothing"] = 1 - np.exp(-1 / time_constants)
        # numba takes several microseconds to type a record array, and none to type bytes.
        self._memory, self._flux_memory = (
            self._state.view(np.uint8),
            self._flux_states.view(np.uint8),
        )

    def set_threshold_factor(self, factor: float) -> None:
        """Multiply the threshold of every detection function by `factor`."""
        self._state["threshold_factor"] = factor

    def analyse_samples(
        self, filter_bank: NDArray[np.float32], samples: Samples, hop_length: int
    ) -> tuple[Envelope, int]:
        """Return the envelope of the complete hops in `samples`, and its number of candidates.

        The arguments are those of `compute_band_powers`.
        """
        return _analyse_samples(self._memory, self._flux_memory, filter_bank, samples, hop_length)

    def read_envelope_history(self, max_hop_count: int) -> Envelope:
        """Return the latest rows of the envelope."""
        state, hop_count = self._state[0], min(max_hop_count, _ENVELOPE_HISTORY_HOPS)
        return state["envelope_history"].take(
            state["hop"] + np.arange(-hop_count, 0), 0, mode="wrap"
        )

    def prime_state(self, background_powers: NDArray[np.float64]) -> None:
        """Initialise the state as if `background_powers` (hops, BAND_COUNT) preceded the input."""
        hop_count = max(len(background_powers), _MIN_PRIMING_HOPS)
        band_powers = np.resize(background_powers, (hop_count, BAND_COUNT))
        _detect_onsets(self._memory, self._flux_memory, band_powers)
        self._state["last_onset_hop"] = -_SOFT_MIN_INTERVAL_HOPS
        self._state["short_term_flux"] = 0


@kernel
def _update_references(state: Any, block_index: int) -> None:
    """Store the maxima of the completed block, and recompute each band's reference power."""
    maxima = state.max_power
    for band in range(BAND_COUNT):
        state.block_maxima[block_index % _HISTORY_BLOCK_COUNT, band] = maxima[band]
        maxima[band] = 0.0
    for age in range(_SKIPPED_BLOCK_COUNT, _HISTORY_BLOCK_COUNT):
        block = (block_index + _HISTORY_BLOCK_COUNT - age) % _HISTORY_BLOCK_COUNT
        for band in range(BAND_COUNT):
            maxima[band] = max(maxima[band], state.block_maxima[block, band])
    state.forward_masker_power *= _FORWARD_MASKING_DECAY_PER_HOP**state.block_hops
    state.summed_maxima = masker = 0.0
    for band in range(BAND_COUNT):
        state.forward_masker_power = max(state.forward_masker_power, maxima[band])
        state.summed_maxima += maxima[band]
        state.masker_power[band] = masker = max(masker * _MASKING_DECAY_PER_BAND, maxima[band])
    for band in range(BAND_COUNT - 1, -1, -1):
        masker = max(masker * _MASKING_DECAY_PER_BAND, state.masker_power[band])
        adjacent_maximum = max(maxima[max(band - 1, 0)], maxima[min(band + 1, BAND_COUNT - 1)])
        maximum = max(maxima[band], _ADJACENT_BAND_RATIO * adjacent_maximum)
        masking_threshold = (
            _SIMULTANEOUS_MASKING_RATIO * masker
            + _FORWARD_MASKING_RATIO * state.forward_masker_power
            + _ABSOLUTE_THRESHOLD_POWER
        )
        state.inverse_reference[band] = 1 / (_MAXIMUM_MARGIN_RATIO * maximum + masking_threshold)
    for band in range(BAND_COUNT):
        maxima[band] = 0.0


@kernel
def _compute_flux(state: Any, band_powers: NDArray[np.float64], row: int, hop: int) -> float:
    """Return the excess of the bands over their references, in summed decibels."""
    product = 1.0
    for band in range(BAND_COUNT):
        previous_power = state.power[band]
        power = previous_power + state.smoothing[band] * (band_powers[row, band] - previous_power)
        state.power[band] = power + POWER_EPSILON
        state.max_power[band] = max(state.max_power[band], power)
        product *= min(max(power * state.inverse_reference[band], 1.0), _MAX_BAND_EXCESS_RATIO)
    if (hop + 1) % state.block_hops == 0:
        _update_references(state, hop // state.block_hops)
    return 10 * np.log10(product) if product > 1 else 0.0


@kernel
def _replace_leading_silence(state: Any, latest_block: int) -> None:
    """A noise floor of zero would hide every pause until it left the history."""
    latest, previous = state.block_maxima[latest_block], state.block_maxima[latest_block - 1]
    if DIGITAL_SILENCE_POWER < latest < np.inf:
        state.signal_block_count += 1
        low, high = min(latest, previous), max(latest, previous)
        is_noise = high < min(MAX_NOISE_POWER, _STATIONARY_MAX_TO_MIN_RATIO * low)
        if is_noise and state.signal_block_count <= _FIRST_NOISE_BLOCK_COUNT:
            for index in range(_NOISE_BLOCK_COUNT):
                if state.block_maxima[index] <= DIGITAL_SILENCE_POWER:
                    state.block_maxima[index] = low


@kernel
def _update_envelope(state: Any, power: float) -> None:
    """Smooth `power`, and estimate the noise floor as the minimum of its recent block maxima."""
    state.power += _ENVELOPE_SMOOTHING_PER_HOP * (power - state.power) + POWER_EPSILON
    block = state.hop // _NOISE_BLOCK_HOPS % _NOISE_BLOCK_COUNT
    if state.hop % _NOISE_BLOCK_HOPS == 0:
        _replace_leading_silence(state, (block - 1) % _NOISE_BLOCK_COUNT)
        state.noise_floor = state.block_maxima[0]
        for index in range(_NOISE_BLOCK_COUNT):
            state.noise_floor = min(state.noise_floor, state.block_maxima[index])
        state.block_maxima[block] = 0.0
    state.block_maxima[block] = max(state.block_maxima[block], state.power)


@kernel
def _is_candidate(state: Any) -> bool:
    """Return whether the short-term flux had a peak CANDIDATE_DELAY_HOPS ago."""
    peak = state.short_term_flux[(state.hop - CANDIDATE_DELAY_HOPS) % _PEAK_HOPS]
    if peak <= _CANDIDATE_THRESHOLD_DB * state.threshold_factor or state.hop < WARM_UP_HOPS:
        return False
    for age in range(_PEAK_HOPS):
        flux = state.short_term_flux[(state.hop - age) % _PEAK_HOPS]
        if flux > peak or (flux == peak and age > CANDIDATE_DELAY_HOPS):
            return False
    return True


@kernel
def _detect_onsets(
    memory: NDArray[np.uint8], flux_memory: NDArray[np.uint8], band_powers: NDArray[np.float64]
) -> tuple[Envelope, int]:
    state, flux_states = memory.view(_DETECTOR_STATE)[0], flux_memory.view(_FLUX_STATE)
    envelope, candidate_count = np.zeros((len(band_powers), _COLUMN_COUNT)), 0
    for row in range(len(band_powers)):
        total_power = 0.0
        for band in range(BAND_COUNT):
            total_power += band_powers[row, band]
        _update_envelope(state, total_power)
        fast_flux = _compute_flux(flux_states[_FAST], band_powers, row, state.hop)
        slow_flux = _compute_flux(flux_states[_SLOW], band_powers, row, state.hop)

        short_term_flux = _compute_flux(flux_states[_SHORT_TERM], band_powers, row, state.hop)
        state.short_term_flux[state.hop % _PEAK_HOPS] = short_term_flux
        state.fast_flux[state.hop % _PEAK_HOPS] = fast_flux
        if _is_candidate(state):
            candidate_count += 1
            peak_index = (state.hop - CANDIDATE_DELAY_HOPS) % _PEAK_HOPS
            envelope[row, CANDIDATE_COLUMN] = state.short_term_flux[peak_index]
            for flux in state.fast_flux:
                envelope[row, _FAST_FLUX_COLUMN] = max(envelope[row, _FAST_FLUX_COLUMN], flux)
            envelope[row, _CONTEXT_COLUMN] = flux_states[_SLOW].summed_maxima / state.power

        # The threshold is higher in a fluctuating signal and near the noise floor.
        delay_index = state.hop % _MEAN_FLUX_DELAY_HOPS
        deviation = min(state.delayed_flux[delay_index], _MEAN_FLUX_CLIP_DB) - state.mean_flux
        state.mean_flux += _MEAN_FLUX_SMOOTHING_PER_HOP * deviation + POWER_EPSILON
        state.delayed_flux[delay_index] = fast_flux
        threshold = _PERCUSSIVE_THRESHOLD_DB * (1 + _THRESHOLD_GROWTH_PER_DB * state.mean_flux)
        threshold *= state.threshold_factor
        slow_flux /= state.threshold_factor
        if state.power < _NEAR_NOISE_FLOOR_RATIO * state.noise_floor:
            threshold *= _NEAR_NOISE_FLOOR_THRESHOLD_FACTOR
        if state.power < flux_states[_SLOW].summed_maxima:
            slow_flux *= _TIMBRE_CHANGE_FLUX_FACTOR

        onset_type, interval = NO_ONSET, state.hop - state.last_onset_hop
        if state.hop >= WARM_UP_HOPS:
            is_percussive, is_soft = fast_flux > threshold, slow_flux > _SOFT_THRESHOLD_DB
            if is_percussive and state.is_percussive_armed and interval >= MIN_INTERVAL_HOPS:
                onset_type = PERCUSSIVE_ONSET
            elif is_percussive and _REPLACEMENT_MIN_DELAY_HOPS <= interval < MIN_INTERVAL_HOPS:
                if state.power > _REPLACEMENT_MIN_RATIO * state.last_onset_power:
                    onset_type = REPLACEMENT_ONSET
            elif is_soft and not state.is_soft_suppressed and interval >= _SOFT_MIN_INTERVAL_HOPS:
                onset_type = SOFT_ONSET
        if onset_type != NO_ONSET:
            state.last_onset_hop, state.last_onset_power = state.hop, 0.0
            state.is_soft_suppressed = 1
        elif slow_flux < _SOFT_REARM_DB and interval >= _SOFT_REARM_HOPS:
            state.is_soft_suppressed = 0
        if state.hop - state.last_onset_hop < _REPLACEMENT_MIN_DELAY_HOPS:
            state.last_onset_power = max(state.last_onset_power, state.power)
        if fast_flux > threshold:
            state.is_percussive_armed = 0
        elif fast_flux < threshold * _PERCUSSIVE_REARM_FRACTION:
            state.is_percussive_armed = 1
        envelope[row, POWER_COLUMN] = state.power
        envelope[row, NOISE_FLOOR_COLUMN] = state.noise_floor
        envelope[row, ONSET_COLUMN] = onset_type
        for column in range(_COLUMN_COUNT):
            state.envelope_history[state.hop % _ENVELOPE_HISTORY_HOPS, column] = envelope[
                row, column
            ]
        state.hop += 1
    return envelope, candidate_count


@kernel
def _analyse_samples(
    memory: NDArray[np.uint8],
    flux_memory: NDArray[np.uint8],
    filter_bank: NDArray[np.float32],
    samples: Samples,
    hop_length: int,
) -> tuple[Envelope, int]:
    """For a short block, a second call from Python would cost more than the analysis."""
    return _detect_onsets(
        memory, flux_memory, compute_band_powers(filter_bank, samples, hop_length)
    )
