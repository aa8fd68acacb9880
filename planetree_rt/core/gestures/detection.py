"""The kernel that turns frames into gesture events, for training, files and the server alike.

The tree classifies windows of several lengths that end at the present. Many overlapping windows
match one performance, so the best of them is held as pending, and becomes the event after a delay
in which no better one follows. The delay extends from `MIN_DELAY` up to `MAX_DELAY` while the
movement continues, which lets a long gesture replace a short one that it contains.
"""

import math

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.core.gestures.arrays import (
    CHANNEL_COUNT,
    CLASS_FEATURE,
    CURRENT,
    DISPLACEMENT,
    EVENT_CLASS_FEATURE,
    EVENT_END,
    HOLD,
    HOLD_DISPLACEMENT,
    HOLD_DISTANCE,
    HOLD_LENGTH,
    HOLD_POSE,
    LOG_CLASS_AMPLITUDE,
    LOG_CLASS_LENGTH,
    MAX_DELAY,
    MEANS,
    MIN_DELAY,
    OSCILLATION,
    PENDING_END,
    PENDING_LEAF,
    PENDING_LENGTH,
    PENDING_SCORE,
    PENDING_TEMPLATE,
    PREVIOUS_TIME,
    RING,
    RING_ROW_SIZE,
    SENSITIVITY_FEATURE,
    SQUARES,
    STROKE,
    TICK_COUNT,
    TYPE,
    GestureArrays,
)
from planetree_rt.core.gestures.history import (
    State,
    append_frame,
    compute_interval_mean,
    measure_period_ratio,
)
from planetree_rt.core.gestures.recordings import DEFAULT_SENSITIVITY
from planetree_rt.core.gestures.windows import (
    compute_distance,
    compute_features,
    compute_shape,
    is_window_due,
)
from planetree_rt.core.traversal import Floats, compute_plane_sum, find_leaf

SENSITIVITY_WEIGHT = 8.0  # the change in a window's log odds from sensitivity 0 to 1
_MAX_OVERLAP = 0.3  # the fraction of a window that the previous gesture may cover
_LENGTH_PREFERENCE = 4.0  # log odds per log length ratio, between overlapping gestures
_CONTINUATION_SCORE = -3.0  # the log odds above which an oscillation or a hold continues
_MAX_CONTINUATION_LENGTH = 1.3  # in class lengths; a longer window could span a pause
_MIN_HOLD_DISPLACEMENT = 0.3  # within one window
_MIN_HOLD_SPEED = 0.4  # the fraction of the distance from the previous hold, within one window
# A weak match is often part of another gesture, so its delay also extends during movement.
_WEAK_SCORE, _WEAK_DELAY_FACTOR = 2.5, 6.0
_STILL_FRACTION = 0.15  # of a gesture's amplitude


@kernel(refcount=False)
def detect_gesture(
    planes: Floats,
    children: NDArray[np.int32],
    arrays: GestureArrays,
    state: State,
    frame: Floats,
    time: float,
    sensitivity: float,
) -> tuple[int, float]:
    """Append `frame` (D,) to a stream. Return its event's leaf and confidence, or -1 and 0.

    `state` has `arrays.state_size` values, initially zero. `time` is in seconds, or NaN. A frame
    with NaN or infinity is skipped.
    """
    for i in range(frame.size):
        if not np.isfinite(frame[i]):
            return -1, 0.0
    table, ring_length = arrays.template_table, arrays.ring_length
    event = -1, 0.0
    period_ratio = measure_period_ratio(state, time, arrays.frame_period)
    if period_ratio < 0:
        event, period_ratio = _emit_pending(state, table), 1.0
        for i in range(RING + RING_ROW_SIZE):
            state[i] = 0
        state[PREVIOUS_TIME] = time
    previous_tick = int(state[TICK_COUNT])
    duration = period_ratio * arrays.ticks_per_frame
    append_frame(state, ring_length, arrays.centre, arrays.projection, frame, duration)
    tick = int(state[TICK_COUNT])

    features = state[RING + ring_length * RING_ROW_SIZE :].view(np.float32)[: planes.shape[1] // 2]
    features[SENSITIVITY_FEATURE] = sensitivity - DEFAULT_SENSITIVITY
    for index in range(arrays.window_lengths.size):
        length = np.float64(arrays.window_lengths[index])
        if not is_window_due(length, previous_tick, tick):
            continue
        compute_shape(state, ring_length, length, arrays.amplitude_floor)
        template = compute_features(
            state, arrays.templates, table, arrays.amplitude_floor, length, np.int64(-1), features
        )
        if length == state[HOLD_LENGTH]:
            distance = compute_distance(state, np.int64(CURRENT), np.int64(HOLD_POSE))
            state[HOLD_DISTANCE] = max(state[HOLD_DISTANCE], distance)
            state[HOLD_DISPLACEMENT] = max(state[HOLD_DISPLACEMENT], state[DISPLACEMENT])
        if template < 0:
            continue
        leaf = find_leaf(planes, children, features)
        node = arrays.leaf_nodes[leaf]
        if node < 0:
            continue
        log_odds = np.float64(compute_plane_sum(planes, node, features))
        if not _is_new_gesture(state, table[template], length, log_odds):
            continue
        if children[node, 0] != ~leaf:
            continue
        score = log_odds - SENSITIVITY_WEIGHT * features[SENSITIVITY_FEATURE]
        if state[PENDING_LEAF] and _follows_pending(state, table[template], leaf, length):
            event = _emit_pending(state, table)
        if not state[PENDING_LEAF] or _is_better(state, table, template, score):
            state[PENDING_LEAF], state[PENDING_TEMPLATE] = leaf + 1, template
            state[PENDING_SCORE], state[PENDING_END], state[PENDING_LENGTH] = score, tick, length
    if event[0] < 0 and state[PENDING_LEAF] and _has_delay_elapsed(state, ring_length, table):
        event = _emit_pending(state, table)
    return event


@kernel(refcount=False, python_callable=False)
def _follows_pending(state: State, row: Floats, leaf: int, length: float) -> bool:
    """Return whether a window is a later gesture than the pending one, and not its rival."""
    if row[TYPE] == OSCILLATION and leaf + 1 == state[PENDING_LEAF]:
        return False
    return state[TICK_COUNT] - (1 - _MAX_OVERLAP) * length >= state[PENDING_END]


@kernel(refcount=False, python_callable=False)
def _is_new_gesture(state: State, row: Floats, length: float, log_odds: float) -> bool:
    """Return whether a window is distinct from the latest event, which it may extend instead."""
    tick = state[TICK_COUNT]
    if state[EVENT_END] and tick - (1 - _MAX_OVERLAP) * length < state[EVENT_END]:
        is_same = row[TYPE] != STROKE and row[CLASS_FEATURE] == state[EVENT_CLASS_FEATURE]
        is_short = math.log(length / _MAX_CONTINUATION_LENGTH) < row[LOG_CLASS_LENGTH]
        if is_same and is_short and log_odds > _CONTINUATION_SCORE:
            state[EVENT_END] = tick
        return False
    if row[TYPE] != HOLD:
        return True
    # Two holds must be separated by a movement that is not a slow drift.
    min_displacement = max(_MIN_HOLD_DISPLACEMENT, _MIN_HOLD_SPEED * state[HOLD_DISTANCE])
    has_moved = state[HOLD_LENGTH] == 0 or state[HOLD_DISPLACEMENT] > min_displacement
    return tick >= length and has_moved


@kernel(refcount=False, python_callable=False)
def _is_better(state: State, table: Floats, template: int, score: float) -> bool:
    """Return whether a window with log odds `score` replaces the pending one that it overlaps."""
    pending = int(state[PENDING_TEMPLATE])
    if table[template, TYPE] == HOLD and table[pending, TYPE] != HOLD:
        return False
    log_length_ratio = table[template, LOG_CLASS_LENGTH] - table[pending, LOG_CLASS_LENGTH]
    return score + _LENGTH_PREFERENCE * log_length_ratio > state[PENDING_SCORE]


@kernel(refcount=False, python_callable=False)
def _has_delay_elapsed(state: State, ring_length: int, table: Floats) -> bool:
    row, age = table[int(state[PENDING_TEMPLATE])], state[TICK_COUNT] - state[PENDING_END]
    factor = _WEAK_DELAY_FACTOR if state[PENDING_SCORE] < _WEAK_SCORE else 1.0
    if age < row[MIN_DELAY] or age >= max(row[MAX_DELAY], factor * row[MIN_DELAY]):
        return age >= row[MIN_DELAY]
    # Constants are converted, since each distinct literal argument compiles a kernel again.
    half, first, second = np.float64(row[MIN_DELAY]) / 2, np.int64(MEANS), np.int64(SQUARES)
    compute_interval_mean(state, ring_length, half, half, np.int64(0), first)
    compute_interval_mean(state, ring_length, 0.0, half, np.int64(0), second)
    movement = compute_distance(state, first, second)
    return movement < _STILL_FRACTION * math.exp(row[LOG_CLASS_AMPLITUDE])


@kernel(refcount=False, python_callable=False)
def _emit_pending(state: State, table: Floats) -> tuple[int, float]:
    """Return the pending leaf, or -1, and its confidence. Record it as the latest event."""
    leaf, row = int(state[PENDING_LEAF]) - 1, table[int(state[PENDING_TEMPLATE])]
    if leaf < 0:
        return -1, 0.0
    # An oscillation may have continued throughout its delay.
    state[EVENT_END] = state[TICK_COUNT] if row[TYPE] == OSCILLATION else state[PENDING_END]
    state[EVENT_CLASS_FEATURE] = row[CLASS_FEATURE]
    state[PENDING_LEAF] = state[HOLD_DISPLACEMENT] = state[HOLD_DISTANCE] = 0
    state[HOLD_LENGTH] = state[PENDING_LENGTH] if row[TYPE] == HOLD else 0.0
    for channel in range(CHANNEL_COUNT):
        state[HOLD_POSE + channel] = state[CURRENT + channel]
    return leaf, 1 / (1 + math.exp(-state[PENDING_SCORE]))
