"""Runs the stream's feature kernels over paths that are already in channels and ticks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.core.gestures.arrays import (
    AMPLITUDE,
    CHANNEL_COUNT,
    FIRST_CLASS_FEATURE,
    RING,
    SHAPE,
    WINDOW_POSE,
    GestureArrays,
)
from planetree_rt.core.gestures.history import State, append_frame
from planetree_rt.core.gestures.windows import compute_features, compute_shape, is_window_due
from planetree_rt.core.traversal import Floats
from planetree_trainer.gestures.signals import Doubles

_BLOCK_TICKS = 4096  # bounds the size of the kernel's output
_TEMPLATE, _END, _LENGTH = range(FIRST_CLASS_FEATURE, FIRST_CLASS_FEATURE + 3)


class Candidates(NamedTuple):
    """The windows that are near a template, in order of `ends`."""

    descriptors: Floats  # (n, DESCRIPTOR_COUNT)
    templates: NDArray[np.int64]  # the nearest
    ends: Floats  # in ticks
    lengths: Floats

    def select_rows(self, mask: NDArray[np.bool_]) -> Candidates:
        return Candidates(
            self.descriptors[mask], self.templates[mask], self.ends[mask], self.lengths[mask]
        )


class Window(NamedTuple):
    shape: Floats
    amplitude: float
    pose: Doubles


def find_candidates(
    arrays: GestureArrays, ticks: Doubles, excluded_templates: NDArray[np.int64] | None = None
) -> Candidates:
    """A window ignores the template that `excluded_templates` has at its middle tick."""
    if excluded_templates is None:
        excluded_templates = np.full(len(ticks), -1)
    rows = _scan_ticks(arrays, np.zeros(arrays.state_size), ticks, excluded_templates)
    templates = rows[:, _TEMPLATE].astype(np.int64)
    return Candidates(rows[:, 1:FIRST_CLASS_FEATURE], templates, rows[:, _END], rows[:, _LENGTH])


def describe_window(arrays: GestureArrays, ticks: Doubles, length: float) -> Window:
    """Return the window of `length` ticks at the end of `ticks`."""
    arrays = arrays._replace(window_lengths=np.array([length], np.float32)).derive_state_size(0)
    state = np.zeros(arrays.state_size)
    _scan_ticks(arrays, state, ticks[-int(length) - 2 :], np.full(int(length) + 2, -1))
    pose = state[WINDOW_POSE : WINDOW_POSE + CHANNEL_COUNT]
    return Window(state[SHAPE:RING].view(np.float32), state[AMPLITUDE], pose)


def _scan_ticks(
    arrays: GestureArrays, state: State, ticks: Doubles, excluded_templates: NDArray[np.int64]
) -> Floats:
    frames, channel_count = ticks.astype(np.float32, "C"), ticks.shape[1]
    arrays = arrays._replace(
        centre=np.zeros(channel_count, np.float32),
        projection=np.eye(channel_count, CHANNEL_COUNT, dtype=np.float32),
    )
    blocks = []
    for start in range(0, len(frames), _BLOCK_TICKS):
        end = min(start + _BLOCK_TICKS, len(frames))
        rows = np.empty(((end - start) * len(arrays.window_lengths), _LENGTH + 1), np.float32)
        blocks.append(
            rows[: _scan_block(arrays, state, frames, excluded_templates, start, end, rows)]
        )
    return np.concatenate(blocks)


@kernel(refcount=False)
def _scan_block(
    arrays: GestureArrays,
    state: State,
    frames: Floats,
    excluded_templates: NDArray[np.int64],
    start: int,
    end: int,
    rows: Floats,
) -> int:
    """Write a row per candidate, and return their count. All windows are due at the last frame."""
    row_count, floor = 0, arrays.amplitude_floor
    for tick in range(start, end):
        append_frame(state, arrays.ring_length, arrays.centre, arrays.projection, frames[tick], 1.0)
        for index in range(arrays.window_lengths.size):
            length = np.float64(arrays.window_lengths[index])
            if tick + 1 < len(frames) and not is_window_due(length, tick, tick + 1):
                continue
            compute_shape(state, arrays.ring_length, length, floor)
            row, excluded = rows[row_count], excluded_templates[max(tick - int(length / 2), 0)]
            template = compute_features(
                state, arrays.templates, arrays.template_table, floor, length, excluded, row
            )
            row[_TEMPLATE], row[_END], row[_LENGTH] = template, tick + 1, length
            row_count += template >= 0
    return row_count
