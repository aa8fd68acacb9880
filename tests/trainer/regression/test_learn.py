import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import planetree_rt as pt
from planetree_trainer.regression.learn import learn_regression
from planetree_trainer.regression.scoring import score_regression


def compute_surface(points):
    x, y = points.T
    return np.column_stack([440 + 200 * np.sin(3 * x) * y, x * x - y])


def record_poses(poses, values, frame_count=40):
    noise = np.random.default_rng(0).normal(0, 0.01, (len(poses) * frame_count, len(poses[0])))
    takes = np.repeat(np.arange(len(poses), dtype=np.int32), frame_count)
    return pt.Examples.from_targets(
        np.array(poses)[takes] + noise, np.array(values)[takes], takes=takes
    )


@pytest.fixture(scope="module")
def surface_model():
    points = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    return learn_regression(pt.Examples.from_targets(points, compute_surface(points)))


def test_nonlinear_surface_is_fitted(surface_model):
    points = np.random.default_rng(1).uniform(-0.9, 0.9, (500, 2))
    expected = compute_surface(points)
    errors = np.abs(surface_model.predict(points) - expected).mean(axis=0)
    assert (errors < 0.02 * np.ptp(expected, axis=0)).all()


@given(st.integers(0, 999))
def test_output_is_continuous_across_planes(surface_model, seed):
    start, end = np.random.default_rng(seed).uniform(-3, 3, (2, 2))
    values = surface_model.predict(np.linspace(start, end, 20_000))
    output_ranges = np.ptp(surface_model.examples.targets, axis=0)
    assert (np.abs(np.diff(values, axis=0)) < 0.002 * output_ranges).all()


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=2, max_size=2))
def test_output_stays_within_target_range(surface_model, point):
    targets, values = surface_model.examples.targets, surface_model.predict(point)
    assert ((targets.min(axis=0) <= values) & (values <= targets.max(axis=0))).all()


def test_non_finite_input_gives_nan(surface_model):
    assert np.isnan(surface_model.predict([[np.nan, 0], [0, np.inf]])).all()


def test_two_takes_are_interpolated_monotonically():
    model = learn_regression(record_poses([[0.0, 0], [1, 2]], [100, 900]))
    values = model.predict(np.linspace([0, 0], [1, 2], 21))[:, 0]
    assert values[[0, 10, 20]] == pytest.approx([100, 500, 900], abs=20)
    assert (np.diff(values) > 0).all()


@settings(max_examples=20)
@given(st.integers(1, 8), st.sampled_from([3, 10, 300]), st.integers(0, 999))
def test_single_frame_takes_are_reproduced_at_any_scale(row_count, dimensions, seed):
    random = np.random.default_rng(seed)
    points = random.normal(size=(row_count, dimensions)) * 10.0 ** random.integers(
        -6, 7, dimensions
    )
    targets = random.random((row_count, 2))
    examples = pt.Examples.from_targets(points, targets, takes=np.arange(row_count, dtype=np.int32))
    assert learn_regression(examples).predict(points) == pytest.approx(targets, abs=0.1)


def test_constant_and_missing_targets():
    values = [[7, 1, np.nan], [7, np.nan, np.nan], [7, 3, np.nan]]
    model = learn_regression(record_poses([[0.0], [1], [2]], values))
    expected = np.array([[7, 1, 0], [7, 2, 0], [7, 3, 0]])
    assert model.predict([[0], [1], [2]]) == pytest.approx(expected, abs=0.05)


def test_constant_input_gives_mean():
    model = learn_regression(pt.Examples.from_targets(np.ones((4, 2)), [0, 0, 4, 4]))
    assert model.predict([5, 5]) == pytest.approx([2], abs=0.01)


def test_examples_without_targets_are_refused():
    with pytest.raises(pt.InputError, match="no target values"):
        learn_regression(pt.Examples.from_targets([[0.0]], [np.nan]))


def test_score_holds_out_whole_takes():
    random = np.random.default_rng(0)
    poses = random.random((15, 2))
    unrelated = score_regression(record_poses(poses, random.random(15)), learn_regression)
    linear = score_regression(record_poses(poses, poses.sum(axis=1)), learn_regression)
    assert min(unrelated.error, unrelated.neighbour_error) > 0.15
    assert linear.error < linear.neighbour_error < 0.15
