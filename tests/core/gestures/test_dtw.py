"""Wekinator's gesture distances, against a direct implementation of their definition."""

import numpy as np
import pytest

from planetree_rt.common.errors import InputError
from planetree_rt.core.gestures.dtw import DtwMatcher, DtwSettings


def compute_dtw_distance(first, second):
    costs = np.full((len(first) + 1, len(second) + 1), np.inf)
    costs[0, 0] = 0
    for i, j in np.ndindex(len(first), len(second)):
        distance = np.linalg.norm(first[i] - second[j])
        costs[i + 1, j + 1] = distance + min(costs[i, j], costs[i, j + 1], costs[i + 1, j])
    return costs[-1, -1]


@pytest.mark.parametrize(
    ("settings", "factor", "min_length", "inputs"),
    [
        (DtwSettings(), 2, 5, [0, 1, 2]),
        (DtwSettings(None, 3, None, 2), 3, 3, [0, 2]),
        (DtwSettings(7, min_length=2, hop_size=3), 3, 2, [1]),
    ],
)
def test_distance_is_minimum_over_recordings_and_history_lengths(
    settings, factor, min_length, inputs
):
    random = np.random.default_rng(0)
    recordings = [random.normal(size=(length, 3)) for length in (23, 9, 14)]
    templates = [recording[::factor, inputs] for recording in recordings]
    matcher = DtwMatcher(recordings, [0, 2, 0], 3, settings, inputs)
    stream = random.normal(size=(32, 3))
    for index, frame in enumerate(stream):
        distances = matcher.process_frame(frame)
        if index % factor:
            assert distances is None
            continue
        history = stream[: index + 1 : factor, inputs][-len(templates[0]) :]
        lengths = range(len(history), min_length - 1, -settings.hop_size)
        first, second, third = (
            min((compute_dtw_distance(history[-n:], template) for n in lengths), default=np.inf)
            for template in templates
        )
        np.testing.assert_allclose(distances, [min(first, third), np.inf, second], rtol=1e-5)


def test_match_recording_aligns_all_frames():
    matcher = DtwMatcher([[[0], [1], [2]]], [0], 1)
    assert matcher.match_recording([[5], [0], [1], [1], [2]]).tolist() == [5]
    assert matcher.match_recording([]).tolist() == [np.inf]


def test_non_finite_frame_is_skipped_and_reset_clears_history():
    matcher = DtwMatcher([[[0], [1]]], [0], 1)
    assert matcher.process_frame([0]).tolist() == [np.inf]
    assert matcher.process_frame([np.nan]) is None
    assert matcher.process_frame([1]).tolist() == [0]
    matcher.reset()
    assert matcher.process_frame([1]).tolist() == [np.inf]


def test_matcher_without_recordings_returns_infinity():
    assert DtwMatcher([], [], 2).process_frame([1, 2]).tolist() == [np.inf, np.inf]


def test_invalid_arguments_raise_input_error():
    with pytest.raises(InputError, match="hop_size is 0"):
        DtwSettings(hop_size=0)
    with pytest.raises(InputError, match="gesture_indices"):
        DtwMatcher([[[0]]], [1], 1)
    with pytest.raises(InputError, match="selected_inputs"):
        DtwMatcher([[[0]]], [0], 1, selected_inputs=[1])
    with pytest.raises(InputError, match=r"expected \(1,\)"):
        DtwMatcher([[[0]]], [0], 1).process_frame([1, 2])
