"""What a trained gesture model detects and ignores, on synthetic gestures."""

from itertools import pairwise

import numpy as np
import pytest

from planetree_trainer.gestures.api import train_gestures
from planetree_trainer.gestures.signals import estimate_noise, find_movement
from tests.support.gestures import (
    RAMPS,
    SHAPES,
    compute_f_measure,
    create_drift,
    create_idle_stream,
    create_polyline,
    create_rest,
    create_spline,
    perform_gesture,
    record_gestures,
    render_performances,
    trace_circle,
    train_synthetic_model,
)


@pytest.fixture
def random():
    return np.random.default_rng(7)


@pytest.fixture(scope="module", params=[1, 3], ids=["one_recording", "three_recordings"])
def shape_model(request):
    return train_synthetic_model(SHAPES, request.param)


@pytest.fixture(scope="module")
def ramp_model():
    return train_synthetic_model(RAMPS)


def measure_f_measure(model, gestures, random, **variation):
    frames, expected = render_performances(gestures, 5, random, **variation)
    return compute_f_measure(expected, model.detect_gestures(frames))


def detect_labels(model, *parts):
    return [event.label for event in model.detect_gestures(np.vstack(parts))]


@pytest.mark.parametrize(
    "variation", [{}, {"speed": 0.55}, {"speed": 1.8}, {"size": 0.6}, {"size": 1.8}, {"offset": 5}]
)
def test_detection_tolerates_speed_size_and_pose(shape_model, random, variation):
    assert measure_f_measure(shape_model, SHAPES, random, **variation) == 1


def test_repetition_without_pause_gives_an_event_each(shape_model, random):
    circles = [perform_gesture(SHAPES["circle"], random) for _ in range(4)]
    assert detect_labels(shape_model, *circles) == ["circle"] * 4


def test_rest_and_slow_drift_give_no_event(shape_model, ramp_model, random):
    assert shape_model.detect_gestures(create_idle_stream(2, 36_000, random)) == []
    assert ramp_model.detect_gestures(create_idle_stream(1, 36_000, random)) == []


@pytest.mark.parametrize("rest_length", [0, 30])
def test_ramps_are_distinguished_and_jumps_are_ignored(ramp_model, random, rest_length):
    labels = ["rise", "fall", "rise", "rise", "fall", "fall"]
    parts = []
    for label in labels:
        ramp = perform_gesture(RAMPS[label], random)
        parts += [create_rest(ramp[0], rest_length, random), ramp]
        parts.append(create_rest(ramp[-1], rest_length, random))
    assert detect_labels(ramp_model, *parts) == labels


def test_gestures_of_very_different_lengths(random):
    gestures = {length: (create_spline(random, 3), length) for length in (12, 150)}
    assert measure_f_measure(train_synthetic_model(gestures), gestures, random) == 1


def test_gesture_that_starts_with_another_gives_one_event(random):
    gestures = {
        "swipe": (create_polyline((0, 0), (1, 0)), 20),
        "hook": (create_polyline((0, 0), (1, 0), (1, -1), (0, -1)), 60),
    }
    assert measure_f_measure(train_synthetic_model(gestures), gestures, random) == 1


def test_long_shake_gives_one_event(random):
    def create_shake(length):
        return np.sin(np.arange(length)[:, None] * random.uniform(0.9, 1.1) + [0, 0.3])

    recordings = [create_shake(40), create_shake(50), perform_gesture(SHAPES["vee"], random)]
    model = train_gestures(recordings, ["shake", "shake", "vee"])
    rest = create_rest(np.zeros(2), 60, random)
    assert detect_labels(model, rest, create_shake(200), rest, create_shake(45)) == ["shake"] * 2


def test_hold_gives_one_event_per_arrival_and_none_after_slow_drift(random):
    left, right, other = np.array([[0.0, 0], [1, 0.3], [0.5, 2]])
    recordings = [create_rest(pose, 30, random) for pose in (left, left, right, right)]
    model = train_gestures(recordings, ["left", "left", "right", "right"])

    def create_moves(poses, length):
        for start, end in pairwise(poses):
            yield from (create_drift(start, end, length, random), create_rest(end, 200, random))

    poses = [other, left, right, other, right]
    assert detect_labels(model, *create_moves(poses, 20)) == ["left", "right", "right"]
    assert detect_labels(model, *create_moves(poses, 600)) == ["left"]


def test_background_suppresses_similar_movement(random):
    gestures = {"circle": SHAPES["circle"]}
    arcs = {"arc": (lambda phases: trace_circle(0.85 * phases) * [1, 0.7], 50)}
    recordings, labels = record_gestures(gestures, 3, random)
    background, other_movement = (render_performances(arcs, 4, random)[0] for _ in range(2))
    assert len(train_gestures(recordings, labels).detect_gestures(other_movement)) == 4
    model = train_gestures([*recordings, background], [*labels, "background"])
    assert model.detect_gestures(other_movement) == []
    assert measure_f_measure(model, gestures, random) == 1


def test_stillness_at_the_ends_of_recordings_is_ignored(random):
    recordings, labels = record_gestures(SHAPES, 2, random)
    padded = [
        np.vstack(
            [create_rest(each[0], before, random), each, create_rest(each[-1], after, random)]
        )
        for each, (before, after) in zip(recordings, random.integers(40, 200, (6, 2)), strict=True)
    ]
    assert measure_f_measure(train_gestures(padded, labels), SHAPES, random) == 1


@pytest.mark.parametrize("seed", range(5))
def test_find_movement_locates_a_gesture_between_rests(seed):
    random = np.random.default_rng(seed)
    circle, start = perform_gesture(SHAPES["circle"], random), int(random.integers(200))
    frames = np.vstack(
        [create_rest(circle[0], start, random), circle, create_rest(circle[-1], 90, random)]
    )
    rows = find_movement(frames, estimate_noise([frames]))
    assert (rows.start, rows.stop) == pytest.approx((start, start + len(circle)), abs=4)


def test_inputs_with_other_units_noise_or_no_variation(random):
    def convert_inputs(frames):
        noise = random.normal(0, 0.5, (len(frames), 9))
        return np.c_[frames * [1000, 1] + 5000, noise, np.ones(len(frames))]

    recordings, labels = record_gestures(SHAPES, 3, random)
    model = train_gestures([convert_inputs(each) for each in recordings], labels)
    frames, expected = render_performances(SHAPES, 5, random)
    frames = convert_inputs(frames)
    frames[:, -1] = random.normal(0, 100, len(frames))
    assert compute_f_measure(expected, model.detect_gestures(frames)) == 1
