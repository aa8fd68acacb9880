"""The arrays that the gesture kernels read, and the layout of a stream's state.

Inputs are projected onto `CHANNEL_COUNT` channels and resampled to ticks, the model's unit of
time. A window is the latest `length` ticks. Its shape is a vector of each channel's mean in
`SEGMENT_COUNT` segments, less the window's mean (its pose), then each channel's activity in
`GROUP_COUNT` groups of segments. A template is the normalised shape of one recording.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.traversal import Floats

CHANNEL_COUNT = 8
SEGMENT_COUNT = 16
GROUP_COUNT = 4
SHAPE_SIZE = (SEGMENT_COUNT + GROUP_COUNT) * CHANNEL_COUNT
CONTEXT_SEGMENT_COUNT = 4  # the segments before a window that its features also depend on
MAX_WINDOW_LENGTH = 4096  # in ticks

# The values in the TYPE column. A stroke is a path. An oscillation, such as a shake, can match at
# any phase. A hold is a still pose. A background template suppresses the windows nearest to it.
STROKE, OSCILLATION, HOLD, BACKGROUND = range(4)

# The columns of `GestureArrays.template_table`. Lengths and delays are in ticks.
CLASS_FEATURE = 0  # the index of the feature that is 1 when this template is the nearest
TYPE = 1
LOG_AMPLITUDE = 2
LOG_CLASS_AMPLITUDE = 3
LOG_CLASS_LENGTH = 4
MIN_LENGTH, MAX_LENGTH = 5, 6  # of the windows that are compared with this template
FLOOR_COMPONENT = 7  # `amplitude_floor` divided by the amplitude: the shape's last component
MIN_DELAY, MAX_DELAY = 8, 9  # from the best window to its event; see `detection.py`
POSE = 10  # the first of `CHANNEL_COUNT` columns
COLUMN_COUNT = POSE + CHANNEL_COUNT

# The tree's input is the sensitivity, the window's descriptors, then one indicator per class.
SENSITIVITY_FEATURE = 0
DESCRIPTOR_COUNT = 16
(
    SIMILARITY_DESCRIPTOR,  # minus the logarithm of the shape distance to the nearest template
    DISTANCE_DESCRIPTOR,
    MARGIN_DESCRIPTOR,  # how much nearer that template is than any of another class
    GAIN_DESCRIPTOR,  # the logarithm of the amplitude, relative to the class
    SQUARED_GAIN_DESCRIPTOR,
    LENGTH_DESCRIPTOR,  # the logarithm of the window's length, relative to the class
    SQUARED_LENGTH_DESCRIPTOR,
    POSE_DESCRIPTOR,  # the logarithm of the distance to the template's pose
    CONTEXT_DESCRIPTOR,  # the movement before the window, relative to the amplitude
    END_DESCRIPTOR,  # the movement in the last segment
    DISPLACEMENT_DESCRIPTOR,  # from the first segment to the last
    ACTIVITY_DESCRIPTOR,
    SLOWNESS_DESCRIPTOR,  # how much slower the movement is than the class, as a logarithm
    JUMP_DESCRIPTOR,  # the largest movement between two segments
    LEAD_IN_DESCRIPTOR,  # the movement before the window in the direction of the displacement
    LEAD_OUT_DESCRIPTOR,  # the same in the last segment; both are large within a long drift
) = range(DESCRIPTOR_COUNT)
FIRST_CLASS_FEATURE = 1 + DESCRIPTOR_COUNT

# Indices into a stream's float64 state. All zeros is the initial state.
HAS_ORIGIN = 0
TICK_COUNT = 1
TICK_FRACTION = 2  # the completed part of the current tick
PREVIOUS_TIME = 3
MEAN_PERIOD, PERIOD_COUNT = 4, 5  # the running mean of the seconds between frames
PENDING_LEAF = 6  # the leaf of the window that awaits its event, plus one; 0 for none
PENDING_TEMPLATE, PENDING_SCORE, PENDING_END, PENDING_LENGTH = range(7, 11)
EVENT_END, EVENT_CLASS_FEATURE = 11, 12  # of the latest event; 0 before the first
# If the latest event was a hold: its window length (otherwise 0) and, since then, the largest
# displacement within such a window and the largest distance from its pose.
HOLD_LENGTH, HOLD_DISPLACEMENT, HOLD_DISTANCE = 13, 14, 15
AMPLITUDE, DISPLACEMENT = 16, 17  # of the latest window
HOLD_POSE = 18
ORIGIN = HOLD_POSE + CHANNEL_COUNT  # the first frame's channels, subtracted from all others
CURRENT = ORIGIN + CHANNEL_COUNT
PREVIOUS = CURRENT + CHANNEL_COUNT
TICK_SUM = PREVIOUS + CHANNEL_COUNT
WINDOW_POSE = TICK_SUM + CHANNEL_COUNT
SQUARES = WINDOW_POSE + CHANNEL_COUNT
MEANS = SQUARES + CHANNEL_COUNT  # a row per segment, then one for the earliest context segment
SHAPE = MEANS + (SEGMENT_COUNT + 1) * CHANNEL_COUNT  # viewed as float32
RING = SHAPE + SHAPE_SIZE // 2  # a row per tick; the float32 features follow the last row
RING_ROW_SIZE = 2 * CHANNEL_COUNT  # cumulative sums of the channels, then of their squares


class GestureArrays(NamedTuple):
    """Every instance has the same numba type."""

    centre: Floats  # (D,)
    projection: Floats  # (D, CHANNEL_COUNT) applied after subtracting `centre`
    ticks_per_frame: float  # at the frame rate of the recordings; at most 1
    frame_period: float  # of the recordings, in seconds; 0 if unknown
    amplitude_floor: float  # a shape component that makes all still windows similar
    window_lengths: Floats  # (W,) in ticks, ascending
    templates: Floats  # (T, SHAPE_SIZE)
    template_table: Floats  # (T, COLUMN_COUNT)
    # The fields below are derived from those above and from the tree; see `derive_state_size`.
    leaf_nodes: NDArray[np.int32] = np.empty(0, np.int32)  # a leaf's class plane, or -1
    ring_length: int = 0  # a power of two
    state_size: int = 0

    @classmethod
    def create_empty(cls) -> GestureArrays:
        shapes = (0,), (0, CHANNEL_COUNT), (0,), (0, SHAPE_SIZE), (0, COLUMN_COUNT)
        centre, projection, *others = (np.empty(shape, np.float32) for shape in shapes)
        return cls(centre, projection, 1.0, 0.0, 1.0, *others)  # type: ignore[arg-type]

    def derive_state_size(self, feature_count: int) -> GestureArrays:
        """Return a copy with the sizes of a state that holds the longest window and its context."""
        span = float(self.window_lengths.max()) * (1 + CONTEXT_SEGMENT_COUNT / SEGMENT_COUNT)
        ring_length = 1 << int(span + 2).bit_length()
        state_size = RING + ring_length * RING_ROW_SIZE + (feature_count + 1) // 2
        return self._replace(ring_length=ring_length, state_size=state_size)
