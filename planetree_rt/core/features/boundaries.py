"""Segment boundaries, from the power envelope and the onsets of a stream.

A segment ends at a pause. A percussive segment is also split at a later percussive onset, whereas
the syllables of a word, whose attacks are slow, stay in one segment.

Times are in hops of 1 ms. Constants named `_RATIO` are power ratios.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.core.features.onsets import (
    MIN_INTERVAL_HOPS,
    NO_ONSET,
    NOISE_FLOOR_COLUMN,
    ONSET_COLUMN,
    POWER_COLUMN,
    REPLACEMENT_ONSET,
    SOFT_ONSET,
    Envelope,
)
from planetree_rt.core.features.recipe import MAX_WINDOW_MS, PAUSE_MS

# Event types. SEGMENT_SPLIT means that the latest INNER_ONSET started a new segment.
SEGMENT_START, INNER_ONSET, SEGMENT_END, SEGMENT_SPLIT = range(4)
_NO_EVENT = -1

PAUSE_HOPS = PAUSE_MS
ATTACK_HOPS = 30

# A hop is silent unless its power exceeds both of these.
_SILENCE_TO_PEAK_RATIO = 3e-4  # -35 dB
_SILENCE_TO_NOISE_FLOOR_RATIO = 2

REFINEMENT_DELAY_HOPS = 2  # onset refinement needs samples after the onset
_SPLIT_DECISION_HOPS = 20  # an inner onset's peak is measured for this long
_MIN_SPLIT_HOPS = 135  # the duration of the shortest segment that can be split
_PEAK_DELAY_HOPS = 8  # the peak is delayed by one to two of these, to exclude the inner onset
_MIN_HOPS_PER_EVENT, _EXTRA_EVENT_COUNT = 8, 3  # bound the size of the event array

# The conditions for a split. Each is the ratio of the segment's peak to another power.
_MIN_PEAK_TO_TROUGH_RATIO = 2
_DEEP_PEAK_TO_TROUGH_RATIO = 10
_MAX_PEAK_TO_ATTACK_RATIO = 4
_MAX_PEAK_TO_ONSET_RATIO_IF_IMPULSIVE = 300  # the segment peaked within ATTACK_HOPS
_MAX_PEAK_TO_ONSET_RATIO = 10
# A louder onset than this, early or without a deep trough, is a vowel after its consonant.
_MAX_ONSET_TO_PEAK_RATIO = 6

_BOUNDARY_STATE = [
    ("hop", "i8"),
    ("is_in_segment", "i8"),
    ("start_hop", "i8"),
    ("last_active_hop", "i8"),
    ("onset_hop", "i8"),
    ("onset_type", "i8"),
    ("attack_power", "f8"),
    ("peak_power", "f8"),
    ("sampled_peak_power", "f8"),
    ("delayed_peak_power", "f8"),
    ("trough_power", "f8"),  # the minimum since the peak
    ("onset_power", "f8"),  # the maximum since the latest onset
    ("min_split_power", "f8"),
    ("max_split_power", "f8"),
]


def create_boundary_state() -> NDArray[Any]:
    """Return the initial `states` for `detect_boundaries`."""
    states = np.zeros(1, _BOUNDARY_STATE)
    states["onset_hop"] = -PAUSE_HOPS
    return states


@kernel
def _start_segment(state: Any, power: float) -> None:
    state.is_in_segment, state.start_hop, state.last_active_hop = 1, state.onset_hop, state.hop
    state.attack_power = state.peak_power = state.trough_power = power
    state.sampled_peak_power = state.delayed_peak_power = power
    state.min_split_power = np.inf


@kernel
def _update_split_range(state: Any) -> None:
    """Set the range of `onset_power` within which the latest onset splits the segment."""
    peak, duration = state.delayed_peak_power, state.hop - state.start_hop
    state.min_split_power = state.max_split_power = np.inf
    if duration >= MAX_WINDOW_MS - PAUSE_HOPS:
        state.min_split_power = 0.0
    elif (
        state.onset_type != SOFT_ONSET
        and duration >= _MIN_SPLIT_HOPS
        and state.trough_power < peak / _MIN_PEAK_TO_TROUGH_RATIO
    ):
        if state.attack_power >= peak:
            state.min_split_power = peak / _MAX_PEAK_TO_ONSET_RATIO_IF_IMPULSIVE
        elif state.attack_power >= peak / _MAX_PEAK_TO_ATTACK_RATIO:
            state.min_split_power = peak / _MAX_PEAK_TO_ONSET_RATIO
        if duration < PAUSE_HOPS or state.trough_power > peak / _DEEP_PEAK_TO_TROUGH_RATIO:
            state.max_split_power = _MAX_ONSET_TO_PEAK_RATIO * peak


@kernel
def detect_boundaries(states: Any, envelope: Envelope, split_at_onsets: bool) -> NDArray[np.int64]:
    """Return one row per event: its row in `envelope`, the event type and the onset type."""
    state = states[0]
    events = np.empty((len(envelope) // _MIN_HOPS_PER_EVENT + _EXTRA_EVENT_COUNT, 3), np.int64)
    event_count = 0
    for row in range(len(envelope)):
        power, event = envelope[row, POWER_COLUMN], _NO_EVENT
        state.hop += 1
        if envelope[row, ONSET_COLUMN] != NO_ONSET:
            state.onset_hop, state.onset_type = state.hop, int(envelope[row, ONSET_COLUMN])
            state.onset_power = 0.0
            _update_split_range(state)
        state.onset_power = max(state.onset_power, power)
        hops_since_onset = state.hop - state.onset_hop
        if hops_since_onset == REFINEMENT_DELAY_HOPS:
            replaces_start = (
                state.onset_type == REPLACEMENT_ONSET
                and state.onset_hop - state.start_hop < MIN_INTERVAL_HOPS
            )
            event = INNER_ONSET if state.is_in_segment and not replaces_start else SEGMENT_START
            if event == SEGMENT_START:
                _start_segment(state, power)
        elif state.is_in_segment:
            may_split = split_at_onsets and hops_since_onset == _SPLIT_DECISION_HOPS
            silence_threshold = max(
                _SILENCE_TO_PEAK_RATIO * state.peak_power,
                _SILENCE_TO_NOISE_FLOOR_RATIO * envelope[row, NOISE_FLOOR_COLUMN],
            )
            if may_split and state.min_split_power <= state.onset_power <= state.max_split_power:
                event = SEGMENT_SPLIT
                _start_segment(state, state.onset_power)
            elif power > silence_threshold or hops_since_onset < _SPLIT_DECISION_HOPS:
                state.last_active_hop = state.hop
            elif state.hop - state.last_active_hop >= PAUSE_HOPS:
                event, state.is_in_segment = SEGMENT_END, 0
        if state.hop % _PEAK_DELAY_HOPS == 0:
            if state.sampled_peak_power > state.delayed_peak_power:
                state.trough_power = power
            state.delayed_peak_power = state.sampled_peak_power
            state.sampled_peak_power = state.peak_power
        state.peak_power = max(state.peak_power, power)
        state.trough_power = min(state.trough_power, power)
        if state.hop - state.start_hop <= ATTACK_HOPS:
            state.attack_power = state.peak_power
        if event != _NO_EVENT:
            events[event_count, 0], events[event_count, 1] = row, event
            events[event_count, 2] = state.onset_type
            event_count += 1
    return events[:event_count]
