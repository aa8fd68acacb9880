"""Inputs that are sensitive to floating-point rounding."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planetree_trainer import separate
from planetree_trainer.separators.explanation import format_explanation
from planetree_trainer.separators.geometry.ordering import compute_sweep_order
from planetree_trainer.separators.kinds import KINDS
from tests.support.separability import separate_and_verify

EXTREME_VALUES = st.sampled_from([0, 1e-44, 1e-30, -1e-10, 1, 3, 1e10, -1e30, 3e38, -3e38])
FINITE_FLOATS = st.floats(width=32, allow_nan=False, allow_infinity=False)


@given(st.lists(FINITE_FLOATS, min_size=3, max_size=5), st.data())
def test_sweep_order_matches_rational_arithmetic(values, data):
    point_strategy = st.tuples(st.sampled_from(values), st.sampled_from(values))
    a, b = data.draw(point_strategy), data.draw(point_strategy)
    points = list(set(data.draw(st.lists(point_strategy, min_size=1, max_size=12))))
    dx, dy = (Fraction(q) - Fraction(p) for p, q in zip(a, b, strict=True))
    keys = [(dx * y - dy * x, -dx * x - dy * y) for x, y in (map(Fraction, p) for p in points)]
    order = compute_sweep_order(np.array(points), np.array([*a, *b]))
    assert [keys[row] for row in order] == sorted(keys)


@pytest.mark.parametrize("padding", [0, 1])
def test_collinear_point_is_distinguished_from_nearly_collinear(padding):
    def is_separable(middle_point):
        points = np.pad([[-1e15, -1e15], [1e15, 1e15], middle_point], [(0, 0), (0, padding)])
        result = separate(points, [0, 0, 1], "line")
        assert not result.found or result.model.predict(points).tolist() == [0, 0, 1]
        return result.found

    assert not is_separable([1e-9, 1e-9])
    assert is_separable([1e-9, 2e-9])


@settings(max_examples=40)
@given(st.lists(st.tuples(EXTREME_VALUES, EXTREME_VALUES), min_size=3, max_size=9, unique=True))
def test_model_is_correct_at_extreme_magnitudes(points):
    labels = np.arange(len(points)) % 2
    results = {kind: separate(points, labels, kind) for kind in KINDS}
    assert results["min-levels"].optimal
    for result in results.values():
        assert not result.found or np.array_equal(result.model.predict(points), labels)


def test_cut_below_float32_resolution_adds_and_reports_extra_levels():
    fibonacci = [[2178309, 3524578], [3524578, 5702887], [5702887, 9227465]]
    points = np.array([[0, 0], *fibonacci, [9227465, 14930352]])
    labels = np.array([0, 0, 1, 0, 1])
    points = np.vstack([points, -points[[1, 3]], -points[[2, 4]]])
    labels = np.append(labels, [1, 1, 0, 0])
    result = separate(points, labels, "min-levels")
    assert (result.size, result.optimal) == (1, True)
    assert np.array_equal(result.model.predict(points), labels)
    assert result.model.tree.depth == 1 + result.extra_levels > 1
    assert "too close to a cut for float32" in format_explanation(result, result.model.examples)


@pytest.mark.parametrize("kind", ["line", "one-direction", "axis-min-levels"])
@pytest.mark.parametrize("value", [1.0, 1.0000001, -3e38, 1e-30])
def test_adjacent_floats_are_separated_by_one_cut(kind, value):
    lower = np.float32(value)
    points = np.array([[lower, 0], [np.nextafter(lower, np.float32(np.inf)), 0]])
    for labels in ([0, 1], [1, 0]):
        assert separate_and_verify(points, labels, kind).model.tree.depth == 1


@pytest.mark.parametrize("shift", [1e3, 1e5])
@pytest.mark.parametrize("kind", ["line", "two-level"])
def test_dense_points_far_from_origin_are_separated(kind, shift):
    points = (np.random.default_rng(1).uniform(-1, 1, (200_000, 2)) + shift).astype(np.float32)
    x, y = (points.astype(float) - shift).T
    labels = (x > 0.3721 * y) ^ ((kind == "two-level") & (y > 0.1 - 0.2173 * x))
    assert separate_and_verify(points, labels, kind).found


def test_diagonal_separates_grid_where_float32_spacing_is_one():
    grid = np.indices((12, 12)).reshape(2, -1).T
    assert separate_and_verify(grid + 2**23, grid.sum(axis=1) > 10, "line").model.tree.depth == 1


@pytest.mark.parametrize("duplicate", [[0.0, 1.0], [-0.0, 1.0], [0.0, 1 + 1e-12]])
@pytest.mark.parametrize("kind", ["line", "min-levels", "ham-sandwich", "one-direction"])
def test_duplicates_with_different_labels_are_the_witness(kind, duplicate):
    generator = np.random.default_rng(0)
    points, labels = generator.random((5000, 2)), generator.integers(0, 2, 5000)
    points[[17, 4000]], labels[[17, 4000]] = ([0.0, 1.0], duplicate), (0, 1)
    assert separate_and_verify(points, labels, kind).witness.tolist() == [17, 4000]
