"""Builds the templates, and the window lengths at which they are compared with a stream."""

import numpy as np

from planetree_rt.core.gestures import arrays as layout
from planetree_rt.core.gestures.arrays import CHANNEL_COUNT, SEGMENT_COUNT, GestureArrays
from planetree_rt.core.traversal import Floats
from planetree_trainer.gestures.candidates import Window, describe_window
from planetree_trainer.gestures.preparation import GestureClass, TrainingSet
from planetree_trainer.gestures.signals import Doubles

# A template has one segment of stillness at each end, which fixes the position of a straight line.
PADDING_FRACTION = 1 / (SEGMENT_COUNT - 2)
WINDOW_FACTOR = 1 + 2 * PADDING_FRACTION
DELAY_FRACTION = 0.12  # of a window's length
MAX_TEMPLATES_PER_CLASS = 8
_SPEED_RANGE = 2.2  # the largest factor between the lengths of a window and its template's class
_LENGTH_RATIO = 2 ** (1 / 3)  # between successive window lengths
_MIN_WINDOW_LENGTH = 3.0
_MIN_OSCILLATION_ACTIVITY = 0.38  # of the squared amplitude; about three cycles of a sine


def select_template_recordings(gesture: GestureClass) -> list[int]:
    """Return the indices of the recordings that become templates, spread over all of them."""
    count = min(len(gesture.paths), MAX_TEMPLATES_PER_CLASS)
    return np.linspace(0, len(gesture.paths) - 1, count).round().astype(int).tolist()


def build_templates(training_set: TrainingSet) -> GestureArrays:
    """Return `training_set.arrays` with windows, and the templates of each class in order."""
    arrays, classes = training_set.arrays, training_set.classes
    lengths = [each.length * WINDOW_FACTOR for each in classes]
    shortest = max(_MIN_WINDOW_LENGTH, min(lengths) / _SPEED_RANGE * _LENGTH_RATIO**0.5)
    grid = np.exp(
        np.arange(np.log(shortest), np.log(max(lengths) * _SPEED_RANGE), np.log(_LENGTH_RATIO))
    ).astype(np.float32)
    templates, tables = [], []
    for index, (gesture, length) in enumerate(zip(classes, lengths, strict=True)):
        windows = [
            _describe_recording(arrays, gesture.paths[recording])
            for recording in select_template_recordings(gesture)
        ]
        shapes, table = create_template_rows(arrays, windows, index, length)
        activity = (shapes[:, SEGMENT_COUNT * CHANNEL_COUNT :] ** 2).sum(axis=1).mean()
        if gesture.is_hold:
            table[:, layout.TYPE] = layout.HOLD
            hold_length = grid[np.searchsorted(grid, length)]
            table[:, [layout.MIN_LENGTH, layout.MAX_LENGTH]] = hold_length
        elif activity > _MIN_OSCILLATION_ACTIVITY:
            table[:, layout.TYPE] = layout.OSCILLATION
        templates.append(shapes)
        tables.append(table)
    table = np.vstack(tables)
    is_used = (table[:, [layout.MIN_LENGTH]] <= grid) & (grid <= table[:, [layout.MAX_LENGTH]])
    return arrays._replace(
        window_lengths=grid[is_used.any(axis=0)],
        templates=np.vstack(templates),
        template_table=table,
    ).derive_state_size(0)


def create_template_rows(
    arrays: GestureArrays, windows: list[Window], class_position: int, length: float
) -> tuple[Floats, Floats]:
    """Return the templates and table rows of one class of strokes, `length` ticks long."""
    amplitudes = np.array([window.amplitude for window in windows])
    table = np.zeros((len(windows), layout.COLUMN_COUNT), np.float32)
    table[:, layout.CLASS_FEATURE] = layout.FIRST_CLASS_FEATURE + class_position
    table[:, layout.TYPE] = layout.STROKE
    table[:, layout.LOG_AMPLITUDE] = np.log(amplitudes)
    table[:, layout.LOG_CLASS_AMPLITUDE] = np.log(amplitudes).mean()
    table[:, layout.LOG_CLASS_LENGTH] = np.log(length)
    table[:, layout.MIN_LENGTH] = length / _SPEED_RANGE
    table[:, layout.MAX_LENGTH] = length * _SPEED_RANGE
    table[:, layout.FLOOR_COMPONENT] = arrays.amplitude_floor / amplitudes
    table[:, [layout.MIN_DELAY, layout.MAX_DELAY]] = max(DELAY_FRACTION * length, 2)
    table[:, layout.POSE :] = [window.pose for window in windows]
    return np.array([window.shape / window.amplitude for window in windows], np.float32), table


def _describe_recording(arrays: GestureArrays, path: Doubles) -> Window:
    """Repeating each tick leaves the shape unchanged, and makes the padding a whole number."""
    repeat_count = SEGMENT_COUNT - 2
    ticks = np.pad(path.repeat(repeat_count, axis=0), ((len(path), len(path)), (0, 0)), "edge")
    return describe_window(arrays, ticks, len(ticks))
