"""Converts recordings to trimmed paths in the model's channels and ticks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import Label
from planetree_rt.core.examples import Examples
from planetree_rt.core.gestures.arrays import CHANNEL_COUNT, SEGMENT_COUNT, GestureArrays
from planetree_rt.core.gestures.recordings import Recording
from planetree_trainer.gestures.signals import (
    Doubles,
    estimate_noise,
    find_movement,
    measure_amplitude,
    resample_frames,
)

_MIN_TIMED_SECONDS = 0.1  # shorter takes were sent in a batch, so their times are no sensor's rate
_SHORTEST_CLASS_TICKS = 24  # longer recordings are downsampled to this resolution
_MAX_CLASS_TICKS = 512
_MIN_TICKS = 3
_MAX_LENGTH_RATIO = 100
_NOISE_WEIGHT = 4.0  # in an input's scale, so that an input with only noise is not amplified
_HOLD_AMPLITUDE = 0.15  # of the largest class; a smaller movement is a hold, unless it repeats
_MIN_MOVING_AMPLITUDE = 0.2  # of the spread of all frames; if every class is smaller, all are holds
_MIN_REPEATABILITY = 0.6
_MAX_AMPLITUDE_FLOOR = 0.1


@dataclass(frozen=True)
class GestureClass:
    class_index: int  # into the examples' labels
    paths: list[Doubles]  # (ticks, channels) per recording
    is_hold: bool = False

    @property
    def length(self) -> float:
        return float(np.exp(np.median([np.log(len(path)) for path in self.paths])))

    @property
    def amplitude(self) -> float:
        return float(np.median([measure_amplitude(path) for path in self.paths]))


class TrainingSet(NamedTuple):
    """The largest gesture has an amplitude of about 1."""

    classes: list[GestureClass]  # the holds are last
    background_paths: list[Doubles]
    noise: Doubles  # (channels,) the standard deviation at rest
    typical_length: float  # of a moving gesture, in ticks
    arrays: GestureArrays  # without windows and templates

    @property
    def moving_classes(self) -> list[GestureClass]:
        return [each for each in self.classes if not each.is_hold]


def measure_frame_periods(examples: Examples, recordings: list[Recording]) -> tuple[Doubles, float]:
    """Return each recording's frame period divided by the median, and that median or 0."""
    if examples.times is not None:
        durations = np.array([np.ptp(examples.times[each.rows]) for each in recordings], float)
        periods = durations / [len(each.rows) - 1 for each in recordings]
        if (is_timed := durations >= _MIN_TIMED_SECONDS).mean() >= 0.5:
            median = float(np.median(periods[is_timed]))
            return np.where(is_timed, periods / median, 1), median
    return np.ones(len(recordings)), 0.0


def prepare_training_set(examples: Examples, recordings: list[Recording]) -> TrainingSet:
    period_ratios, frame_period = measure_frame_periods(examples, recordings)
    members: dict[int, list[int]] = {}
    for index, recording in enumerate(recordings):
        if not recording.is_background:
            members.setdefault(recording.class_index, []).append(index)
    groups = list(members.values())
    frames = [examples.points[recording.rows].astype(np.float64) for recording in recordings]
    centre, projection = _fit_projection([[frames[i] for i in group] for group in groups])
    paths = [(each - centre) @ projection for each in frames]

    # The tick depends on the trimmed lengths, which are in frames of the median period.
    noise = estimate_noise([paths[i] for group in groups for i in group])
    trimmed = [path[find_movement(path, noise)] for path in paths]
    holds, unit = _find_holds([[trimmed[i] for i in group] for group in groups], noise)
    for group, is_hold in zip(groups, holds, strict=True):
        for i in group:
            paths[i] = paths[i] if is_hold else trimmed[i]
    lengths = period_ratios * [len(path) for path in paths]
    class_lengths = np.array([np.median(lengths[group]) for group in groups])
    moving_lengths = class_lengths if holds.all() else class_lengths[~holds]
    typical_length = float(np.median(moving_lengths))
    labels = [examples.labels[index] for index in members]
    _validate_lengths([labels[i] for i in np.flatnonzero(holds.all() | ~holds)], moving_lengths)
    frames_per_tick = max(
        1.0, moving_lengths.min() / _SHORTEST_CLASS_TICKS, moving_lengths.max() / _MAX_CLASS_TICKS
    )

    def convert_path(index: int, length: float, max_ticks: float = _MAX_CLASS_TICKS) -> Doubles:
        tick_count = round(min(max(length / frames_per_tick, _MIN_TICKS), max_ticks))
        return resample_frames(paths[index], tick_count) / unit

    classes = []
    for class_index, group, is_hold, length in zip(
        members, groups, holds, class_lengths, strict=True
    ):
        # A pause that is shorter than a gesture is never a hold.
        hold_length = max(length, typical_length)
        class_paths = [convert_path(i, hold_length if is_hold else lengths[i]) for i in group]
        classes.append(GestureClass(class_index, class_paths, bool(is_hold)))
    classes.sort(key=lambda each: each.is_hold)
    background_paths = [
        convert_path(index, lengths[index], 32 * len(paths[index]))
        for index, recording in enumerate(recordings)
        if recording.is_background
    ]
    amplitudes = [each.amplitude for each in classes if not each.is_hold]
    arrays = GestureArrays.create_empty()._replace(
        centre=centre.astype(np.float32),
        projection=_pad_channels(projection / unit),
        ticks_per_frame=float(1 / frames_per_tick),
        frame_period=frame_period,
        amplitude_floor=min([_MAX_AMPLITUDE_FLOOR, *(each / 3 for each in amplitudes)]),
    )
    tick_noise = noise / unit / np.sqrt(frames_per_tick)
    typical_ticks = max(typical_length / frames_per_tick, _MIN_TICKS)
    return TrainingSet(classes, background_paths, tick_noise, typical_ticks, arrays)


def _validate_lengths(labels: list[Label], lengths: Doubles) -> None:
    """Raise InputError if the longest gesture's tick is too coarse for the shortest gesture."""
    longest, shortest = lengths.argmax(), lengths.argmin()
    if lengths[longest] > _MAX_LENGTH_RATIO * max(lengths[shortest], _SHORTEST_CLASS_TICKS):
        raise InputError(
            f"the gesture {labels[longest]!r:.40} has {lengths[longest]:,.0f} frames, more than "
            f"{_MAX_LENGTH_RATIO} times the {lengths[shortest]:,.0f} of {labels[shortest]!r:.40}. "
            "Record one performance per take, and delete any take that was not stopped in time."
        )


def _pad_channels(projection: Doubles) -> NDArray[np.float32]:
    padding = (0, 0), (0, CHANNEL_COUNT - projection.shape[1])
    return np.pad(projection, padding).astype(np.float32, "C")


def _fit_projection(groups: list[list[Doubles]]) -> tuple[Doubles, Doubles]:
    """Return a centre (D,) and a matrix (D, channels) that give the frames a total variance of 1.

    Inputs may have different units, so each is standardised, but a small input is amplified fully
    only if it repeats between the recordings of a gesture.
    """
    recordings = [frames for group in groups for frames in group]
    samples = np.vstack([resample_frames(frames, 2 * SEGMENT_COUNT) for frames in recordings])
    centre = samples.mean(axis=0).astype(np.float32).astype(np.float64)
    stacked = np.vstack(recordings)
    is_varying = np.ptp(stacked, axis=0) > 1e-30
    if not is_varying.any():
        raise InputError(
            "every frame of the gesture recordings has the same values. Check that the sensor is "
            "sending, and record the gestures again."
        )
    deviations = np.maximum(samples.std(axis=0), stacked.std(axis=0) / 2) * is_varying
    scales = np.hypot(deviations, _NOISE_WEIGHT * estimate_noise(recordings))
    repeatability = np.maximum(*(_measure_repeatability(groups, flag, 0) for flag in (True, False)))
    weights = np.maximum(
        np.sqrt(deviations / deviations.max()), repeatability / max(repeatability.max(), 0.3)
    )
    factors = weights / np.where(is_varying, scales, np.inf)
    if is_varying.sum() <= CHANNEL_COUNT:
        axes = (np.arange(len(factors))[:, None] == np.flatnonzero(is_varying)).astype(float)
    else:
        rows = (samples[:: len(samples) // 1000 + 1] - centre) * factors
        axes = np.linalg.svd(rows, full_matrices=False)[2][:CHANNEL_COUNT].T
    projection = factors[:, None] * axes
    spread = max(measure_amplitude(samples @ projection), 1e-3)
    return centre, projection / spread


def _measure_repeatability(
    groups: list[list[Doubles]], is_centred: bool, axis: int | None
) -> Doubles:
    """Return the fraction of variance that the recordings of each group share, from 0 to 1.

    The result is per input if `axis` is 0, and overall if it is None. Single recordings give 0.
    """
    shapes = [
        np.array([resample_frames(frames, SEGMENT_COUNT) for frames in group])
        for group in groups
        if len(group) > 1
    ]
    if not shapes:
        return np.zeros(1)
    if is_centred:
        shapes = [each - each.mean(axis=1, keepdims=True) for each in shapes]
    residual = np.mean([each.var(axis=0, ddof=1).mean(axis=0) for each in shapes], axis=0)
    total = np.concatenate(shapes).var(axis=(0, 1))
    if axis is None:
        residual, total = residual.sum(keepdims=True), total.sum(keepdims=True)
    return np.clip((total - residual) / np.maximum(total, 1e-300), 0, 1)


def _find_holds(groups: list[list[Doubles]], noise: Doubles) -> tuple[NDArray[np.bool_], float]:
    """Return which groups of recordings are still poses, and the largest moving amplitude or 1."""
    amplitudes = np.array([GestureClass(0, group).amplitude for group in groups])
    is_repeatable = np.array(
        [_measure_repeatability([group], True, None)[0] > _MIN_REPEATABILITY for group in groups]
    )
    is_repeatable &= amplitudes > 3 * np.linalg.norm(noise)
    is_moving = is_repeatable | (amplitudes > _MIN_MOVING_AMPLITUDE)
    if not is_moving.any():
        return ~is_moving, 1.0
    unit = float(amplitudes[is_moving].max())
    return ~is_repeatable & (amplitudes < _HOLD_AMPLITUDE * unit), unit
