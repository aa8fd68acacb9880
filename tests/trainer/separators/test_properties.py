"""Property tests on small dense grids, where collinear points and equal coordinates are common."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planetree_trainer.separators.kinds import KINDS
from tests.support.separability import (
    BruteForceSolver,
    assert_irreducible,
    get_outcome,
    separate_and_verify,
)

BRUTE_FORCE_KINDS = [
    kind for kind in KINDS if kind not in ("zigzag", "monotone-chain", "ham-sandwich")
]


@st.composite
def generate_dataset(draw, max_count=11):
    """Return distinct grid points and their labels, of which at least two differ."""
    generator = np.random.default_rng(draw(st.integers(0, 2**32)))
    grid_size = draw(st.sampled_from([4, 5, 30]))
    count = max_count - draw(st.integers(0, max_count - 3))
    points = np.column_stack(np.divmod(generator.permutation(grid_size**2)[:count], grid_size))
    labels = generator.integers(0, draw(st.sampled_from([2, 2, 2, 3, 4])), count)
    labels[:2] = 0, 1
    return points, labels


def is_separable_by_brute_force(kind, points, labels):
    return len(set(labels)) < 2 or bool(BruteForceSolver(points, labels).compute_outcome(kind))


@settings(max_examples=40)
@given(generate_dataset())
def test_outcomes_match_brute_force(coreset_mode, dataset):
    reference = BruteForceSolver(*dataset)
    for kind in BRUTE_FORCE_KINDS:
        outcome = get_outcome(separate_and_verify(*dataset, kind))
        assert outcome == reference.compute_outcome(kind), kind


@settings(max_examples=15)
@given(generate_dataset())
def test_witnesses_are_irreducible(dataset):
    for kind in BRUTE_FORCE_KINDS:
        if not (result := separate_and_verify(*dataset, kind)).found:
            assert_irreducible(result, *dataset, partial(is_separable_by_brute_force, kind))


@given(generate_dataset(max_count=14))
def test_separability_implies_separability_by_more_general_kind(coreset_mode, dataset):
    has_wedge, has_zigzag, has_two_level = (
        separate_and_verify(*dataset, kind).found for kind in ("wedge", "zigzag", "two-level")
    )
    assert has_wedge <= has_zigzag <= has_two_level
    if len(set(dataset[1])) == 2:
        has_chain = separate_and_verify(*dataset, "monotone-chain").found
        assert has_two_level <= has_chain <= (separate_and_verify(*dataset, "min-levels").size <= 3)


@given(generate_dataset(max_count=16))
def test_ham_sandwich_depth_is_logarithmic(dataset):
    result = separate_and_verify(*dataset, "ham-sandwich")
    assert result.size <= math.ceil(math.log2(len(dataset[1]))) and not result.optimal


@settings(max_examples=30)
@given(generate_dataset(max_count=9), st.integers(3, 5))
def test_depth_is_invariant_under_linear_embedding(coreset_mode, dataset, dimensions):
    points, labels = dataset
    matrix = np.random.default_rng(dimensions).integers(-3, 4, (2, dimensions - 2))
    embedded = np.hstack([points, points @ matrix])
    expected_depth = BruteForceSolver(*dataset).compute_outcome("min-levels")
    assert separate_and_verify(embedded, labels, "min-levels").size == expected_depth
    assert separate_and_verify(embedded, labels, "two-level").found == (expected_depth <= 2)


@settings(max_examples=30)
@given(generate_dataset(), st.sampled_from([2.0**-60, 2.0**60]), st.sampled_from([0, 4096]))
def test_outcome_is_invariant_under_scaling_translation_and_duplication(dataset, scale, shift):
    points, labels = dataset
    transformed = np.tile((points + shift) * scale, (2, 1)), np.tile(labels, 2)
    for kind in ("min-levels", "axis-min-levels", "convex-polygon", "double-wedge"):
        expected = get_outcome(separate_and_verify(*dataset, kind))
        assert get_outcome(separate_and_verify(*transformed, kind)) == expected


def compute_max_margin(left, right):
    """Return half the minimum distance from a point of one side to a segment of the other."""

    def compute_distances(endpoints, points):
        for a, b in itertools.combinations_with_replacement(endpoints, 2):
            t = np.clip((points - a) @ (b - a) / max((b - a) @ (b - a), 1), 0, 1)
            yield np.linalg.norm(points - a - t[:, None] * (b - a), axis=1).min()

    return min(*compute_distances(left, right), *compute_distances(right, left)) / 2


@given(
    generate_dataset(max_count=14),
    st.sampled_from(["min-levels", "convex-polygon", "ham-sandwich"]),
)
def test_every_cut_has_maximum_margin(coreset_mode, dataset, kind):
    if not (result := separate_and_verify(*dataset, kind)).found:
        return
    tree, points = result.model.tree, dataset[0].astype(float)
    paths = tree.classify(points).tolist()
    for node_path, plane in zip(tree.node_paths.tolist(), tree.planes, strict=True):
        node_points = points[[bin(path).startswith(bin(node_path)) for path in paths]]
        distances = (node_points - plane[:2]) @ plane[2:] / np.linalg.norm(plane[2:])
        expected = compute_max_margin(node_points[distances > 0], node_points[distances <= 0])
        assert np.abs(distances).min() == pytest.approx(expected, abs=1e-5)
