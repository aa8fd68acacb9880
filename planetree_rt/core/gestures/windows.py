"""Kernels that compute the features of a window. Their cost is independent of its length."""

import math

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_rt.core.gestures import arrays as layout
from planetree_rt.core.gestures.arrays import (
    AMPLITUDE,
    CHANNEL_COUNT,
    CLASS_FEATURE,
    CONTEXT_SEGMENT_COUNT,
    DISPLACEMENT,
    FIRST_CLASS_FEATURE,
    FLOOR_COMPONENT,
    GROUP_COUNT,
    HOLD,
    LOG_AMPLITUDE,
    LOG_CLASS_AMPLITUDE,
    LOG_CLASS_LENGTH,
    MAX_LENGTH,
    MEANS,
    MIN_LENGTH,
    ORIGIN,
    POSE,
    RING,
    SEGMENT_COUNT,
    SHAPE,
    SHAPE_SIZE,
    SQUARES,
    TYPE,
    WINDOW_POSE,
)
from planetree_rt.core.gestures.history import State, compute_interval_mean
from planetree_rt.core.traversal import Floats

_GROUP_SIZE = SEGMENT_COUNT // GROUP_COUNT
_ACTIVITY_START = SEGMENT_COUNT * CHANNEL_COUNT  # in a shape
_LAST_SEGMENT = MEANS + (SEGMENT_COUNT - 1) * CHANNEL_COUNT  # in a state
_CONTEXT_SEGMENT = _LAST_SEGMENT + CHANNEL_COUNT
_STEPS_PER_WINDOW = 12  # a window is evaluated at least this many times per window length
# The weights of the terms that are added to the shape distance to select the nearest template.
_POSE_WEIGHT, _HOLD_POSE_WEIGHT, _GAIN_WEIGHT, _STRETCH_WEIGHT = 0.15, 0.75, 0.1, 0.05
_MAX_COST = 0.9  # a window further from every template has no features
_DISTANCE_FLOOR = 0.03  # limits the effect of very small distances on their logarithm


@kernel(refcount=False, python_callable=False, forceinline=True)
def is_window_due(length: float, previous_tick: int, tick: int) -> bool:
    """Return whether to evaluate the window of `length` ticks, on advancing to `tick`."""
    stride = max(1, int(length / _STEPS_PER_WINDOW))
    return tick // stride != previous_tick // stride


@kernel(refcount=False, python_callable=False)
def compute_shape(state: State, ring_length: int, length: float, amplitude_floor: float) -> None:
    """Write the means, pose, shape and amplitude of the latest `length` ticks to `state`.

    The activity is the RMS of the variation within and between segments. Unlike the means, it does
    not depend on the phase of an oscillation.
    """
    shape = state[SHAPE:RING].view(np.float32)
    segment_length = length / SEGMENT_COUNT
    for segment in range(SEGMENT_COUNT + 1):
        position = segment if segment < SEGMENT_COUNT else -CONTEXT_SEGMENT_COUNT
        age, target = (SEGMENT_COUNT - 1 - position) * segment_length, segment * CHANNEL_COUNT
        compute_interval_mean(state, ring_length, age, segment_length, np.int64(0), MEANS + target)
    for channel in range(CHANNEL_COUNT):
        pose = 0.0
        for segment in range(SEGMENT_COUNT):
            pose += state[MEANS + segment * CHANNEL_COUNT + channel] / SEGMENT_COUNT
        for segment in range(SEGMENT_COUNT):
            index = segment * CHANNEL_COUNT + channel
            shape[index] = (state[MEANS + index] - pose) * SEGMENT_COUNT**-0.5
        state[WINDOW_POSE + channel] = pose + state[ORIGIN + channel]
    group_length = length / GROUP_COUNT
    for group in range(GROUP_COUNT):
        age = (GROUP_COUNT - 1 - group) * group_length
        compute_interval_mean(
            state, ring_length, age, group_length, np.int64(CHANNEL_COUNT), np.int64(SQUARES)
        )
        for channel in range(CHANNEL_COUNT):
            variance = _GROUP_SIZE * state[SQUARES + channel]
            for segment in range(group * _GROUP_SIZE, (group + 1) * _GROUP_SIZE):
                mean = state[MEANS + segment * CHANNEL_COUNT + channel]
                change = mean - state[MEANS + max(segment - 1, 0) * CHANNEL_COUNT + channel]
                variance += 0.5 * change * change - mean * mean
            index = _ACTIVITY_START + group * CHANNEL_COUNT + channel
            shape[index] = math.sqrt(np.float32(max(variance, 0.0) / SEGMENT_COUNT))
    state[AMPLITUDE] = math.sqrt(_compute_dot_product(shape, shape) + amplitude_floor**2)


@kernel(refcount=False, python_callable=False, fastmath={"reassoc", "contract"})
def _compute_dot_product(first: Floats, second: Floats) -> np.float32:
    total = np.float32(0)
    for i in range(SHAPE_SIZE):
        total += first[i] * second[i]
    return total


@kernel(refcount=False, python_callable=False)
def compute_distance(state: State, first: int, second: int) -> float:
    """Return the Euclidean distance between the channels at two indices of `state`."""
    total = 0.0
    for channel in range(CHANNEL_COUNT):
        difference = state[first + channel] - state[second + channel]
        total += difference * difference
    return math.sqrt(total)


@kernel(refcount=False, python_callable=False)
def compute_features(
    state: State,
    templates: Floats,
    table: Floats,
    amplitude_floor: float,
    length: float,
    excluded_template: int,
    features: Floats,
) -> int:
    """Write the descriptors and class indicators of the window that `compute_shape` described.

    Return the index of the nearest template, or -1, leaving `features` unchanged, if none is near.
    """
    shape, amplitude = state[SHAPE:RING].view(np.float32), state[AMPLITUDE]
    log_amplitude, log_length = math.log(amplitude), math.log(length)
    state[DISPLACEMENT] = compute_distance(state, np.int64(MEANS), np.int64(_LAST_SEGMENT))

    nearest, nearest_class = -1, -1.0
    cost, rival_cost, distance, pose_distance = 1.0, 1.0, 1.0, 1.0
    for template in range(len(templates)):
        row = table[template]
        if template == excluded_template or not row[MIN_LENGTH] <= length <= row[MAX_LENGTH]:
            continue
        gain, stretch = log_amplitude - row[LOG_AMPLITUDE], log_length - row[LOG_CLASS_LENGTH]
        product = _compute_dot_product(shape, templates[template])
        new_distance = max(1 - (product + amplitude_floor * row[FLOOR_COMPONENT]) / amplitude, 0.0)
        new_cost = new_distance + _GAIN_WEIGHT * gain * gain + _STRETCH_WEIGHT * stretch * stretch
        if new_cost >= rival_cost:
            continue
        squares = 0.0
        for channel in range(CHANNEL_COUNT):
            difference = state[WINDOW_POSE + channel] - row[POSE + channel]
            squares += difference * difference
        weight = _HOLD_POSE_WEIGHT if row[TYPE] == HOLD else _POSE_WEIGHT
        new_cost += weight * squares / (1 + squares)
        if row[CLASS_FEATURE] != nearest_class:
            rival_cost = min(rival_cost, max(cost, new_cost))
        if new_cost < cost:
            nearest, nearest_class = template, row[CLASS_FEATURE]
            cost, distance, pose_distance = new_cost, new_distance, squares
    if cost >= _MAX_COST:
        return -1

    gain = log_amplitude - table[nearest, LOG_CLASS_AMPLITUDE]
    stretch = log_length - table[nearest, LOG_CLASS_LENGTH]
    # The factors give the descriptors similar ranges, since one penalty applies to all weights.
    descriptors = features[1:]
    descriptors[layout.SIMILARITY_DESCRIPTOR] = -math.log(distance + _DISTANCE_FLOOR)
    descriptors[layout.DISTANCE_DESCRIPTOR] = 2 * distance
    cost_ratio = (rival_cost + _DISTANCE_FLOOR) / (cost + _DISTANCE_FLOOR)
    descriptors[layout.MARGIN_DESCRIPTOR] = math.log(cost_ratio)
    descriptors[layout.GAIN_DESCRIPTOR] = gain
    descriptors[layout.SQUARED_GAIN_DESCRIPTOR] = gain * gain
    descriptors[layout.LENGTH_DESCRIPTOR] = 2 * stretch
    descriptors[layout.SQUARED_LENGTH_DESCRIPTOR] = 4 * stretch * stretch
    descriptors[layout.SLOWNESS_DESCRIPTOR] = 2 * max(stretch - gain, 0.0)
    descriptors[layout.POSE_DESCRIPTOR] = 0.5 * math.log(pose_distance + 0.01)
    _describe_movement(state, shape, descriptors)
    for i in range(FIRST_CLASS_FEATURE, features.size):
        features[i] = i == nearest_class
    return nearest


@kernel(refcount=False, python_callable=False)
def _describe_movement(state: State, shape: Floats, descriptors: Floats) -> None:
    """Write the descriptors that do not depend on a template, relative to the amplitude."""
    activity = 0.0
    for i in range(_ACTIVITY_START, SHAPE_SIZE):
        activity += shape[i] * shape[i]
    step = largest_step = 0.0
    for first in range(MEANS, _LAST_SEGMENT, CHANNEL_COUNT):
        step = compute_distance(state, first, first + CHANNEL_COUNT)
        largest_step = max(largest_step, step)
    lead_in = lead_out = 0.0
    for channel in range(CHANNEL_COUNT):
        start, end = state[MEANS + channel], state[_LAST_SEGMENT + channel]
        lead_in += (end - start) * (start - state[_CONTEXT_SEGMENT + channel])
        lead_out += (end - start) * (end - state[_LAST_SEGMENT - CHANNEL_COUNT + channel])
    context = compute_distance(state, np.int64(MEANS), np.int64(_CONTEXT_SEGMENT))
    unit = 1 / state[AMPLITUDE]
    descriptors[layout.CONTEXT_DESCRIPTOR] = min(context * unit, 3.0)
    descriptors[layout.END_DESCRIPTOR] = 2 * min(step * unit, 3.0)
    descriptors[layout.DISPLACEMENT_DESCRIPTOR] = 0.5 * min(state[DISPLACEMENT] * unit, 3.0)
    descriptors[layout.ACTIVITY_DESCRIPTOR] = 2 * math.sqrt(activity) * unit
    descriptors[layout.JUMP_DESCRIPTOR] = largest_step * unit
    descriptors[layout.LEAD_IN_DESCRIPTOR] = min(max(0.5 * lead_in * unit * unit, 0.0), 2.0)
    descriptors[layout.LEAD_OUT_DESCRIPTOR] = min(max(2 * lead_out * unit * unit, 0.0), 2.0)
