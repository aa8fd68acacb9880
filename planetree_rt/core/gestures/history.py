"""Kernels that append frames to a stream's history: a ring buffer of cumulative sums per tick."""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.core.gestures.arrays import (
    CHANNEL_COUNT,
    CURRENT,
    HAS_ORIGIN,
    MEAN_PERIOD,
    ORIGIN,
    PERIOD_COUNT,
    PREVIOUS,
    PREVIOUS_TIME,
    RING,
    RING_ROW_SIZE,
    TICK_COUNT,
    TICK_FRACTION,
    TICK_SUM,
)
from planetree_rt.core.traversal import Floats

State = NDArray[np.float64]

_MAX_CHANNEL_VALUE = 1000.0  # a larger outlier would cost the cumulative sums their precision
_PERIOD_AVERAGE_COUNT = 32  # in frames; smooths the jitter and bursts of a network
_MIN_GAP_SECONDS, _MIN_GAP_PERIODS = 0.5, 8  # an interval above both interrupts the stream
_MIN_SENSOR_PERIOD = 0.0005  # in seconds
_REPLAY_RATE_RATIO = 8
_MAX_PERIOD_RATIO = 32.0  # bounds the work per frame


@kernel(refcount=False, python_callable=False)
def measure_period_ratio(state: State, time: float, frame_period: float) -> float:
    """Return the stream's mean frame period divided by `frame_period`, or -1 after a gap.

    The ratio is 1 if either period is unknown, or if frames arrive faster than a sensor sends them.
    """
    interval = time - state[PREVIOUS_TIME]
    state[PREVIOUS_TIME] = time
    if frame_period == 0 or state[HAS_ORIGIN] == 0 or not np.isfinite(interval):
        return 1.0
    if abs(interval) > max(_MIN_GAP_SECONDS, _MIN_GAP_PERIODS * frame_period):
        return -1.0
    state[PERIOD_COUNT] = min(state[PERIOD_COUNT] + 1, float(_PERIOD_AVERAGE_COUNT))
    state[MEAN_PERIOD] += (max(interval, 0.0) - state[MEAN_PERIOD]) / state[PERIOD_COUNT]
    if state[MEAN_PERIOD] < min(_MIN_SENSOR_PERIOD, frame_period / _REPLAY_RATE_RATIO):
        return 1.0
    return min(state[MEAN_PERIOD] / frame_period, _MAX_PERIOD_RATIO)


@kernel(refcount=False, python_callable=False)
def append_frame(
    state: State,
    ring_length: int,
    centre: Floats,
    projection: Floats,
    frame: Floats,
    duration: float,
) -> None:
    """Append a finite `frame` that spans `duration` ticks.

    Shorter frames are averaged, and longer ones are interpolated from the previous frame.
    """
    for channel in range(CHANNEL_COUNT):
        value = 0.0
        for i in range(frame.size):
            value += (np.float64(frame[i]) - centre[i]) * projection[i, channel]
        value = min(max(value, -_MAX_CHANNEL_VALUE), _MAX_CHANNEL_VALUE)
        if state[HAS_ORIGIN] == 0:
            state[ORIGIN + channel] = value
        state[PREVIOUS + channel] = state[CURRENT + channel]
        state[CURRENT + channel] = value - state[ORIGIN + channel]
    state[HAS_ORIGIN] = 1

    remaining = duration
    while remaining > 0:
        step = min(remaining, 1 - state[TICK_FRACTION])
        remaining -= step
        for channel in range(CHANNEL_COUNT):
            change = state[CURRENT + channel] - state[PREVIOUS + channel]
            value = state[CURRENT + channel] - change * remaining / duration
            state[TICK_SUM + channel] += step * value
        state[TICK_FRACTION] += step
        if state[TICK_FRACTION] > 1 - 1e-9:
            tick = int(state[TICK_COUNT])
            source = RING + (tick & (ring_length - 1)) * RING_ROW_SIZE
            target = RING + ((tick + 1) & (ring_length - 1)) * RING_ROW_SIZE
            for channel in range(CHANNEL_COUNT):
                value, square = state[TICK_SUM + channel], CHANNEL_COUNT + channel
                state[target + channel] = state[source + channel] + value
                state[target + square] = state[source + square] + value * value
                state[TICK_SUM + channel] = 0
            state[TICK_COUNT], state[TICK_FRACTION] = tick + 1, 0


@kernel(refcount=False, python_callable=False, forceinline=True)
def compute_interval_mean(
    state: State, ring_length: int, age: float, length: float, column: int, target: int
) -> None:
    """Write the mean of `length` ticks that ended `age` ticks ago to the channels at `target`.

    `column` is 0 for the channels or `CHANNEL_COUNT` for their squares. Ticks before the start of
    the stream equal its first frame.
    """
    end = max(state[TICK_COUNT] - age, 0.0)
    start = max(end - length, 0.0)
    mask, first = ring_length - 1, RING + column
    end_tick, start_tick = int(end), int(start)
    end_fraction, start_fraction = end - end_tick, start - start_tick
    # Unsigned indices skip numba's wraparound check.
    end_low = np.uint64(first + (end_tick & mask) * RING_ROW_SIZE)
    end_high = np.uint64(first + ((end_tick + 1) & mask) * RING_ROW_SIZE)
    start_low = np.uint64(first + (start_tick & mask) * RING_ROW_SIZE)
    start_high = np.uint64(first + ((start_tick + 1) & mask) * RING_ROW_SIZE)
    factor = 1 / length
    for index in range(CHANNEL_COUNT):
        channel = np.uint64(index)
        end_sum, start_sum = state[end_low + channel], state[start_low + channel]
        end_sum += end_fraction * (state[end_high + channel] - end_sum)
        start_sum += start_fraction * (state[start_high + channel] - start_sum)
        state[np.uint64(target) + channel] = (end_sum - start_sum) * factor
