"""Dynamic time warping (DTW) distances in Wekinator's units, for patches that read them.

A distance is the sum of the Euclidean frame distances along the best alignment, with no scaling.
The alignment is exact; Wekinator's FastDTW gives the same distance or a slightly larger one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.common.arrays import as_float32
from planetree_rt.common.errors import InputError
from planetree_rt.common.jit import kernel
from planetree_rt.core.traversal import Floats


@dataclass(frozen=True)
class DtwSettings:
    """The defaults are Wekinator's. Lengths count the frames that downsampling retains."""

    downsample_max_length: int | None = 10  # None selects `downsample_factor`
    downsample_factor: int = 1
    min_length: int | None = 5  # None selects the length of the shortest recording
    hop_size: int = 1  # between the lengths of the compared histories

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and value < 1:
                raise InputError(f"the DTW setting {name} is {value}; expected at least 1")


class DtwMatcher:
    """The distance from one stream's latest frames to the nearest recording of each gesture."""

    def __init__(
        self,
        recordings: Sequence[ArrayLike],
        gesture_indices: Sequence[int],
        gesture_count: int,
        settings: DtwSettings = DtwSettings(),
        selected_inputs: Sequence[int] | None = None,
        inactive_gestures: Sequence[int] = (),
    ) -> None:
        """`recordings` are (n, D) each. Gestures and inputs count from 0.

        The recordings of `inactive_gestures` are not matched but, as in Wekinator, still determine
        the downsampling factor and the history lengths.
        """
        arrays = [as_float32(recording, "recordings") for recording in recordings]
        self._gestures = np.array(gesture_indices, np.int64)
        if len({array.shape[1:] for array in arrays}) > 1 or any(
            array.ndim != 2 or not array.size for array in arrays
        ):
            raise InputError("recordings must be non-empty arrays (n, D) with equal D")
        if len(arrays) != len(self._gestures) or not all(
            0 <= index < gesture_count for index in gesture_indices
        ):
            raise InputError(
                f"gesture_indices must have {len(arrays)} values from 0 to {gesture_count - 1}"
            )
        self._gesture_count, self._hop_size = gesture_count, settings.hop_size
        self._dimensions = arrays[0].shape[1] if arrays else None
        inputs = range(self._dimensions or 0) if selected_inputs is None else selected_inputs
        self._inputs = np.array(inputs if arrays else [], np.int64)
        if not set(self._inputs.tolist()) <= set(range(self._dimensions or 0)):
            raise InputError(f"selected_inputs has an index outside the {self._dimensions} inputs")

        self._factor = settings.downsample_factor
        if settings.downsample_max_length is not None:
            longest = max(map(len, arrays), default=0)
            self._factor = max(1, longest // settings.downsample_max_length)
        templates = [array[:: self._factor, self._inputs] for array in arrays]
        lengths = [len(template) for template in templates]
        is_active = ~np.isin(self._gestures, inactive_gestures)
        templates, self._gestures = list(compress(templates, is_active)), self._gestures[is_active]
        self._frames = as_float32(np.vstack(templates) if templates else np.empty((0, 0)))
        self._offsets = np.cumsum([0, *map(len, templates)], dtype=np.int64)
        max_length = max(lengths, default=1)
        self._min_length = min(settings.min_length or min(lengths, default=1), max_length)
        self._history = np.zeros((max_length, len(self._inputs)), np.float32)  # oldest first
        self._costs = np.empty(max_length)
        self.reset()

    def reset(self) -> None:
        """Clear the history."""
        self._frame_count = self._history_length = 0

    def process_frame(self, frame: ArrayLike) -> Floats | None:
        """Return a distance per gesture, or None if `frame` (D,) is skipped or not finite.

        The distance is infinity for a gesture with no recording, and until the history has
        `min_length` frames.
        """
        self._frame_count += 1
        if (self._frame_count - 1) % self._factor:
            return None
        if not len(rows := self._select_inputs([frame])):
            return None
        history = self._history
        history[:-1], history[-1] = history[1:], rows[0]
        self._history_length = min(self._history_length + 1, len(history))
        return self._compute_distances(history[-self._history_length :], self._min_length)

    def match_recording(self, frames: ArrayLike) -> Floats:
        """Return a distance per gesture from the whole of `frames` (n, D)."""
        rows = self._select_inputs(frames, self._factor)
        return self._compute_distances(rows, len(rows))

    def _select_inputs(self, frames: ArrayLike | list[ArrayLike], step: int = 1) -> Floats:
        array = as_float32(frames, "frames")  # type: ignore[arg-type]
        if not len(array):
            return self._history[:0]
        if array.ndim != 2 or self._dimensions not in (None, array.shape[1]):
            raise InputError(f"a frame has shape {array.shape[1:]}; expected ({self._dimensions},)")
        rows = array[::step].take(self._inputs, axis=1)
        return rows[np.isfinite(rows).all(axis=1)]

    def _compute_distances(self, history: Floats, min_length: int) -> Floats:
        distances = np.full(self._gesture_count, np.inf, np.float32)
        _update_min_distances(
            self._frames, self._offsets, self._gestures, history, min_length, self._hop_size,
            self._costs, distances,
        )  # fmt: skip
        return distances


@kernel(refcount=False)
def _update_min_distances(
    frames: Floats,
    offsets: NDArray[np.int64],
    gestures: NDArray[np.int64],
    history: Floats,
    min_length: int,
    hop_size: int,
    costs: NDArray[np.float64],
    distances: Floats,
) -> None:
    """Update `distances` with the minimum over each gesture's recordings and history suffixes.

    All suffixes end at the newest frame, so one backward pass per recording aligns them all.
    """
    for recording in range(gestures.size):
        end, size = offsets[recording + 1], offsets[recording + 1] - offsets[recording]
        for column in range(size):
            costs[column] = np.inf
        for length in range(1, len(history) + 1):
            diagonal, left = 0.0 if length == 1 else np.inf, np.inf
            for column in range(size):
                squares = 0.0
                for i in range(history.shape[1]):
                    difference = np.float64(history[-length, i]) - frames[end - 1 - column, i]
                    squares += difference * difference
                above = costs[column]
                left = math.sqrt(squares) + min(diagonal, min(above, left))
                costs[column], diagonal = left, above
            if length >= min_length and (len(history) - length) % hop_size == 0:
                distances[gestures[recording]] = min(distances[gestures[recording]], left)
