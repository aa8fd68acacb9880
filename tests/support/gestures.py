"""Synthetic gestures, and streams that contain them."""

import numpy as np
from scipy.interpolate import CubicSpline

from planetree_trainer.gestures.api import train_gestures
from planetree_trainer.gestures.scoring import ExpectedEvent, count_matches

NOISE = 0.01


def create_polyline(*corners):
    """Return a function from phases (n,), 0 to 1, to frames on the lines between `corners`."""
    knots, columns = np.linspace(0, 1, len(corners)), np.array(corners, float).T
    return lambda phases: np.column_stack([np.interp(phases, knots, each) for each in columns])


def create_spline(random, dimensions, knot_count=6):
    knots = random.normal(0, 0.5, (knot_count, dimensions))
    return CubicSpline(np.linspace(0, 1, knot_count), knots, bc_type="clamped")


def trace_circle(phases):
    return 0.5 * np.column_stack([np.cos(2 * np.pi * phases), np.sin(2 * np.pi * phases)])


# label: (path, length in frames)
SHAPES = {
    "circle": (trace_circle, 50),
    "zigzag": (create_polyline((0, 1), (1, 0.7), (0, 0.3), (1, 0)), 50),
    "vee": (create_polyline((0, 1), (0.5, 0), (1, 1)), 40),
}
RAMPS = {"rise": (create_polyline([0], [1]), 30), "fall": (create_polyline([1], [0]), 30)}


def perform_gesture(gesture, random, speed=1.0, size=1.0, offset=0.0):
    """Return the frames of one performance, with a random tempo, time warp, size and noise."""
    path, length = gesture
    phases = np.linspace(0, 1, round(length / speed * random.uniform(0.9, 1.1)))
    frames = path(phases + random.uniform(-0.06, 0.06) * np.sin(np.pi * phases))
    return offset + size * random.uniform(0.9, 1.1) * frames + random.normal(0, NOISE, frames.shape)


def create_rest(pose, length, random):
    return pose + random.normal(0, NOISE, (length, len(pose)))


def create_drift(start, end, length, random):
    fractions = (1 - np.cos(np.linspace(0, np.pi, length)))[:, None] / 2
    return create_rest(start, length, random) + fractions * (end - start)


def create_idle_stream(dimensions, frame_count, random, drift_length=300):
    """Return rests and slow drifts between random poses."""
    poses = random.uniform(-0.5, 1.5, (frame_count // (2 * drift_length) + 1, dimensions))
    parts = []
    for start, end in zip(poses, np.roll(poses, -1, axis=0), strict=True):
        parts.append(create_rest(start, drift_length, random))
        parts.append(create_drift(start, end, drift_length, random))
    return np.vstack(parts)[:frame_count]


def record_gestures(gestures, count, random):
    """Return `count` recordings of each gesture, and their labels."""
    labels = [label for label in gestures for _ in range(count)]
    return [perform_gesture(gestures[label], random) for label in labels], labels


def train_synthetic_model(gestures, count=3, seed=0):
    return train_gestures(*record_gestures(gestures, count, np.random.default_rng(seed)))


def render_performances(gestures, count, random, **variation):
    """Return a stream with `count` performances of each gesture, and the expected events."""
    parts, expected, pose = [], [], None
    rest_length = max(length for _, length in gestures.values())
    for label in random.permutation(list(gestures) * count).tolist():
        frames = perform_gesture(gestures[label], random, **variation)
        pose = frames[0] if pose is None else pose
        parts.append(create_drift(pose, frames[0], 4 * rest_length, random))
        parts += [create_rest(frames[0], rest_length, random), frames]
        end, pose = sum(map(len, parts)), frames[-1]
        parts.append(create_rest(pose, rest_length, random))
        expected.append(ExpectedEvent(end - len(frames) // 2, end + rest_length, label))
    return np.vstack(parts), expected


def compute_f_measure(expected, events):
    return 2 * count_matches(expected, events) / (len(expected) + len(events))
