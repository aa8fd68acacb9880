"""Renders a training stream: varied copies of the recordings between rests and other movement."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_trainer.gestures.preparation import TrainingSet
from planetree_trainer.gestures.signals import (
    Doubles,
    interpolate_frames,
    measure_amplitude,
    resample_frames,
    smooth_frames,
)

_MIN_PERFORMANCE_COUNT = 240
_MIN_PERFORMANCES_PER_CLASS = 16
# Standard deviations of logarithms; each performance uses one of the values.
_SPEED_DEVIATIONS = (0.15, 0.15, 0.4)
_GAIN_DEVIATIONS = (0.2, 0.2, 0.5)
_WARP_DEVIATION = 0.2
_DISTORTION = 0.15  # of the shape, as a fraction of its amplitude
_SINGLE_RECORDING_DISTORTION = 0.3  # replaces the variation between recordings
_POSE_DEVIATIONS = (0.1, 0.5, 1.5, 4.0)
_MAX_EXTRA_NOISE = 0.05
_DISTRACTOR_PROBABILITY = 0.3
_BACKGROUND_PROBABILITY = 0.4
_TRANSITIONS = {"drift": 0.65, "jump": 0.1, "continuous": 0.15, "repeated": 0.1}  # probabilities
_SHORTCUT_PROBABILITY, _SHORTCUT_JUMP_PROBABILITY = 0.65, 0.4
_LINEAR_DRIFT_PROBABILITY = 0.3
_DRIFT_LENGTHS, _SHORTCUT_LENGTHS = (1.7, 4.0), (1.8, 3.0)  # in gesture lengths


class TrainingStream(NamedTuple):
    """The arrays other than `ticks` have one entry per performance, in order."""

    ticks: Doubles  # (n, channels)
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    classes: NDArray[np.int64]  # indices into `TrainingSet.classes`
    recordings: NDArray[np.int64]  # indices into the class's paths


class StreamBuilder:
    """Concatenates movements, rests and drifts, each starting at the end pose of the last."""

    def __init__(self, pose: Doubles, random: np.random.Generator) -> None:
        self.pose, self.length = pose, 0
        self.noise = np.zeros(len(pose))  # the standard deviation during rests and drifts
        self._random = random
        self._parts: list[Doubles] = []

    def add_movement(self, frames: Doubles) -> None:
        self._parts.append(frames)
        self.pose, self.length = frames[-1], self.length + len(frames)

    def add_drift(self, target: Doubles, length: float, is_linear: bool = False) -> None:
        ramp = np.linspace(0, 1, int(length))[:, None]
        fractions = ramp if is_linear else ramp**2 * (3 - 2 * ramp)
        frames = self.pose + fractions * (target - self.pose)
        self._parts.append(frames + self.noise * self._random.normal(size=frames.shape))
        self.pose, self.length = target, self.length + len(frames)

    def add_rest(self, length: float) -> None:
        self.add_drift(self.pose, length)

    def build_frames(self) -> Doubles:
        return np.vstack(self._parts)


def render_training_stream(
    training_set: TrainingSet, random: np.random.Generator
) -> TrainingStream:
    """Render the moving classes, of which there must be at least one."""
    classes, noise = training_set.moving_classes, training_set.noise
    builder = StreamBuilder(classes[0].paths[0][0], random)
    round_count = max(_MIN_PERFORMANCES_PER_CLASS, _MIN_PERFORMANCE_COUNT // len(classes))
    performances = []
    for round_index in range(round_count):
        for position in random.permutation(len(classes)).tolist():
            gesture = classes[position]
            recording = round_index % len(gesture.paths)
            length = max(training_set.typical_length, gesture.length)
            extra_noise = _MAX_EXTRA_NOISE * random.random() ** 2 / np.sqrt(len(noise))
            builder.noise = np.hypot(noise * random.uniform(0, 2), extra_noise)
            path = _vary_path(gesture.paths[recording], len(gesture.paths) == 1, random)
            path += builder.noise * random.random() * random.normal(size=path.shape)
            _add_other_movement(builder, training_set, length, random)
            if random.random() < _SHORTCUT_PROBABILITY:
                _add_shortcut(builder, path, gesture.length, length, random)
            start = _add_performance(builder, path, length, random)
            performances.append((start, start + len(path), position, recording))
    builder.add_rest(training_set.typical_length)
    return TrainingStream(builder.build_frames(), *np.array(performances).T)


def _add_shortcut(
    builder: StreamBuilder,
    path: Doubles,
    class_length: float,
    length: float,
    random: np.random.Generator,
) -> None:
    """Append a jump or a drift between the end poses of `path`.

    These differ from a straight gesture only in their speed.
    """
    builder.add_drift(path[0], 2 * length)
    builder.add_rest(length / 2)
    is_jump = random.random() < _SHORTCUT_JUMP_PROBABILITY
    _add_random_drift(builder, path[-1], 0 if is_jump else class_length, _SHORTCUT_LENGTHS, random)
    builder.add_rest(length * random.random())


def _add_performance(
    builder: StreamBuilder, path: Doubles, length: float, random: np.random.Generator
) -> int:
    """Append `path` with the transitions before and after it, and return its start."""
    transition = random.choice(list(_TRANSITIONS), p=list(_TRANSITIONS.values()))
    if transition == "continuous":
        path = path - path[0] + builder.pose
    elif transition == "repeated":  # the input jumps back from the end pose, as on a touch screen
        builder.add_drift(path[-1], 2 * length)
    else:
        drift_length = length if transition == "drift" else 0
        _add_random_drift(builder, path[0], drift_length, _DRIFT_LENGTHS, random)
        builder.add_rest(length * random.uniform(0, 0.7))
    start = builder.length
    builder.add_movement(path)
    if transition == "repeated" and random.random() < 0.5:
        builder.add_drift(path[0], 0)
    builder.add_rest(length * max(random.uniform(-0.1, 1), 0))
    return start


def _add_random_drift(
    builder: StreamBuilder,
    target: Doubles,
    length: float,
    factor_range: tuple[float, float],
    random: np.random.Generator,
) -> None:
    factor = np.exp(random.uniform(*np.log(factor_range)))
    builder.add_drift(target, length * factor, random.random() < _LINEAR_DRIFT_PROBABILITY)


def _vary_path(path: Doubles, is_only_recording: bool, random: np.random.Generator) -> Doubles:
    """Return `path` with a random speed, time warp, size, distortion and pose."""
    channel_count = path.shape[1]
    unit = channel_count**-0.5  # gives a random vector an RMS norm of 1
    length_factor = np.exp(random.normal() * random.choice(_SPEED_DEVIATIONS)).clip(0.45, 2.2)
    length = max(3, round(len(path) * length_factor))
    knots = np.cumulative_sum(np.exp(random.normal(0, _WARP_DEVIATION, 4)), include_initial=True)
    warp = np.interp(np.linspace(0, 4, length), np.arange(5), knots / knots[-1])
    varied = interpolate_frames(path, warp * (len(path) - 1))
    pose = varied.mean(axis=0)
    distortion = unit * (_SINGLE_RECORDING_DISTORTION if is_only_recording else _DISTORTION)
    mixing = np.eye(channel_count) + random.normal(0, distortion, (channel_count,) * 2)
    deviations = random.normal(0, distortion * measure_amplitude(path), (6, channel_count))
    gain = np.exp(random.normal() * random.choice(_GAIN_DEVIATIONS))
    offset = random.normal(0, random.choice(_POSE_DEVIATIONS) * unit, channel_count)
    return gain * ((varied - pose) @ mixing + resample_frames(deviations, length)) + pose + offset


def _add_other_movement(
    builder: StreamBuilder, training_set: TrainingSet, length: float, random: np.random.Generator
) -> None:
    """Sometimes append a random smooth movement, and an excerpt of a background recording."""
    movements = []
    if random.random() < _DISTRACTOR_PROBABILITY:
        channel_count, tick_count = len(builder.pose), int(length * random.uniform(1, 3))
        deviation = np.exp(random.uniform(-2, 0)) / np.sqrt(channel_count)
        knots = random.normal(0, deviation, (random.integers(3, 10), channel_count))
        movements.append(smooth_frames(resample_frames(knots, tick_count), tick_count // 20))
    if training_set.background_paths and random.random() < _BACKGROUND_PROBABILITY:
        path = training_set.background_paths[random.integers(len(training_set.background_paths))]
        start = random.integers(max(len(path) - int(2 * length), 1))
        movements.append(path[start : start + int(3 * length)] * np.exp(random.normal(0, 0.2)))
    for movement in movements:
        builder.add_movement(movement - movement[0] + builder.pose)
        builder.add_rest(length * random.uniform(0, 0.5))
