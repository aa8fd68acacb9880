"""The state of a stream: blocks, invalid frames, times and sensitivity."""

from dataclasses import replace

import numpy as np
import pytest
from numba import typeof

from planetree_rt.common.errors import InputError
from planetree_rt.core.gestures.arrays import GestureArrays
from planetree_rt.core.gestures.detection import detect_gesture
from tests.support.gestures import (
    SHAPES,
    compute_f_measure,
    create_rest,
    perform_gesture,
    render_performances,
)

FRAME_RATE = 50


@pytest.fixture(scope="module")
def timed_model(model):
    return replace(model, arrays=model.arrays._replace(frame_period=1 / FRAME_RATE))


@pytest.fixture
def frames():
    return render_performances(SHAPES, 2, np.random.default_rng(1))[0]


def get_labels(events):
    return [event.label for event in events]


def test_events_are_independent_of_block_boundaries(model, frames):
    stream = model.create_stream()
    boundaries = np.sort(np.random.default_rng(0).integers(len(frames), size=60))
    events = [
        event for block in np.split(frames, boundaries) for event in stream.process_frames(block)
    ]
    assert len(events) == 6
    assert events == model.detect_gestures(frames)


def test_kernel_matches_detect_gestures_and_zeros_reset_its_state(model, frames):
    tree, state = model.tree, np.zeros(model.state_size)
    expected = [(event.frame, event.path) for event in model.detect_gestures(frames)]
    for _ in range(2):
        leaves = [
            detect_gesture(tree.planes, tree.children, model.arrays, state, frame, np.nan, 0.5)[0]
            for frame in frames.astype(np.float32)
        ]
        assert [
            (i, tree.leaf_paths[leaf]) for i, leaf in enumerate(leaves) if leaf >= 0
        ] == expected
        state[:] = 0


def test_trained_and_empty_arrays_have_one_numba_type(model):
    assert typeof(model.to_kernel_model().gesture_arrays) == typeof(GestureArrays.create_empty())


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_invalid_frame_does_not_affect_later_events(model, frames, value):
    corrupted = frames.copy()
    corrupted[[0, 5], 1] = value
    assert get_labels(model.detect_gestures(corrupted)) == get_labels(model.detect_gestures(frames))


def test_gesture_at_end_of_stream_is_reported_at_last_frame(model):
    frames = perform_gesture(SHAPES["vee"], np.random.default_rng(1))
    assert [event[:2] for event in model.detect_gestures(frames)] == [(len(frames) - 1, "vee")]
    assert model.detect_gestures(np.empty((0, 2))) == []


@pytest.mark.parametrize("rate_ratio", [0.3, 5])
@pytest.mark.parametrize("burst_seconds", [0.001, 0.06])
def test_times_compensate_for_another_frame_rate(timed_model, rate_ratio, burst_seconds):
    gestures = {label: (path, int(rate_ratio * length)) for label, (path, length) in SHAPES.items()}
    frames, expected = render_performances(gestures, 3, np.random.default_rng(1))
    times = (
        1e6 + np.arange(len(frames)) / (rate_ratio * FRAME_RATE) // burst_seconds * burst_seconds
    )
    assert compute_f_measure(expected, timed_model.detect_gestures(frames, times)) == 1
    assert compute_f_measure(expected, timed_model.detect_gestures(frames)) < 0.8


def test_frames_sent_without_pacing_have_the_recorded_rate(timed_model, frames):
    times = np.arange(len(frames)) * 2e-5
    assert timed_model.detect_gestures(frames, times) == timed_model.detect_gestures(frames)


def test_gap_in_times_clears_history(timed_model):
    random = np.random.default_rng(1)
    circle = perform_gesture(SHAPES["circle"], random)
    frames = np.vstack([circle, create_rest(circle[-1], 50, random)] * 2)
    times = np.arange(len(frames)) / FRAME_RATE
    assert get_labels(timed_model.detect_gestures(frames, times)) == ["circle"] * 2
    times[len(circle) // 2 :] += 60
    assert get_labels(timed_model.detect_gestures(frames, times)) == ["circle"]


def test_event_count_rises_with_sensitivity(model):
    frames = np.random.default_rng(1).normal(0, 0.1, (10_000, 2)).cumsum(axis=0)
    low, default, high = (len(model.detect_gestures(frames, None, value)) for value in (0, None, 1))
    assert low < default < high
    assert len(replace(model, sensitivity=1).detect_gestures(frames)) == high


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((4, 3)),), r"shape \(4, 3\)"),
        ((np.zeros((4, 2)), [0, 1]), r"times has shape \(2,\)"),
        ((np.zeros((4, 2)), None, 1.5), "sensitivity` is 1.5"),
    ],
)
def test_invalid_argument_raises_input_error(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.detect_gestures(*arguments)
