"""Detection of gestures in blocks of frames, for files and Python callers."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.common.arrays import as_float32, as_points
from planetree_rt.common.errors import InputError
from planetree_rt.common.jit import kernel
from planetree_rt.common.labels import Label
from planetree_rt.core.columns import select_columns
from planetree_rt.core.gestures.arrays import (
    HOLD,
    MAX_LENGTH,
    MIN_DELAY,
    TYPE,
    GestureArrays,
)
from planetree_rt.core.gestures.detection import detect_gesture
from planetree_rt.core.gestures.history import State
from planetree_rt.core.gestures.recordings import validate_sensitivity
from planetree_rt.core.traversal import Floats
from planetree_rt.core.tree import PlaneTree

_FINAL_DELAY_COUNT = 4  # covers a slow window's padding, its stride and its delay


class GestureEvent(NamedTuple):
    frame: int  # the index, from 0, of the frame at which the gesture was reported
    label: Label
    confidence: float
    path: int


class GestureStream:
    """The history of one stream. Its events do not depend on how frames are split into blocks."""

    def __init__(
        self,
        tree: PlaneTree,
        arrays: GestureArrays,
        path_labels: Mapping[int, Label],
        columns: tuple[str, ...] | None,
        sensitivity: float,
    ) -> None:
        self._tree, self._arrays = tree, arrays
        self._path_labels, self._columns = path_labels, columns
        self._sensitivity = validate_sensitivity(sensitivity)
        self._state = np.zeros(arrays.state_size)
        self._frame_count = 0
        self._last_frame = np.empty((0, len(arrays.centre)), np.float32)

    def process_frames(
        self, frames: ArrayLike, times: ArrayLike | None = None
    ) -> list[GestureEvent]:
        """Return the events in `frames` (n, D), whose `times` (n,) are in seconds.

        Without `times`, the frames have the rate of the recordings. Non-finite frames are skipped.
        """
        dimensions = len(self._arrays.centre)
        block = as_float32(select_columns(frames, self._columns), "frames")
        is_column = dimensions == 1 and block.ndim == 1
        block = np.atleast_2d(as_points(block[:, None] if is_column else block, dimensions))
        events = self._detect_events(self._state, block, validate_times(times, len(block)))
        first_frame, self._frame_count = self._frame_count, self._frame_count + len(block)
        finite_rows = np.flatnonzero(np.isfinite(block).all(axis=1))
        if len(finite_rows):
            self._last_frame = block[finite_rows[-1:]]
        return [event._replace(frame=first_frame + event.frame) for event in events]

    def finish_stream(self) -> list[GestureEvent]:
        """Return the events of a movement that ends with the stream, at the last frame's index."""
        table = self._arrays.template_table
        tick_count = _FINAL_DELAY_COUNT * table[:, MIN_DELAY].max()
        block = self._last_frame.repeat(int(tick_count / self._arrays.ticks_per_frame) + 1, axis=0)
        events = self._detect_events(
            self._state.copy(), block, validate_times(None, len(block)), False
        )
        return [event._replace(frame=self._frame_count - 1) for event in events]

    def _detect_events(
        self, state: State, frames: Floats, times: NDArray[np.float64], has_holds: bool = True
    ) -> list[GestureEvent]:
        tree, arrays = self._tree, self._arrays
        if not has_holds:  # the repeated last frame is no evidence of a hold
            table = arrays.template_table.copy()
            table[table[:, TYPE] == HOLD, MAX_LENGTH] = 0
            arrays = arrays._replace(template_table=table)
        leaves, confidences = np.empty(len(frames), np.int64), np.empty(len(frames), np.float32)
        _detect_block(
            tree.planes, tree.children, arrays, state, frames, times, self._sensitivity,
            leaves, confidences,
        )  # fmt: skip
        rows = np.flatnonzero(leaves >= 0)
        return [
            GestureEvent(row, self._path_labels[path], float(confidences[row]), path)
            for row, path in zip(rows.tolist(), tree.leaf_paths[leaves[rows]].tolist(), strict=True)
        ]


def validate_times(times: ArrayLike | None, frame_count: int) -> NDArray[np.float64]:
    if times is None:
        return np.full(frame_count, np.nan)
    try:
        array = np.array(times, np.float64, ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"times must be numbers of seconds ({error})") from None
    if array.shape != (frame_count,):
        raise InputError(f"times has shape {array.shape}; expected ({frame_count},), one per frame")
    return array


@kernel(refcount=False)
def _detect_block(
    planes: Floats,
    children: NDArray[np.int32],
    arrays: GestureArrays,
    state: State,
    frames: Floats,
    times: NDArray[np.float64],
    sensitivity: float,
    leaves: NDArray[np.int64],
    confidences: Floats,
) -> None:
    for row in range(len(frames)):
        leaves[row], confidences[row] = detect_gesture(
            planes, children, arrays, state, frames[row], times[row], sensitivity
        )
