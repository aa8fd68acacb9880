"""Inputs that are large enough to be solved through a coreset."""

import itertools
from functools import cache

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.svm import SVC

from tests.support.separability import separate_and_verify

POINTS = np.random.default_rng(0).uniform(-1, 1, (40_000, 2)).astype(np.float32)
X, Y = POINTS.astype(float).T
U, V = 0.8 * X + 0.6 * Y, 0.8 * Y - 0.6 * X

PLANTED_SHAPES = {  # labels, and the minimum size
    "line": (U > 0.1, None),
    "strip": (abs(U) < 0.3, None),
    "wedge": (abs(V) < U, None),
    "double-wedge": (abs(U) > 2 * abs(V), None),
    "three-parallel": (np.digitize(U, [-0.5, 0, 0.4]), None),
    "min-parallel": (np.digitize(U, np.linspace(-0.9, 0.9, 6)) % 2, 6),
    "convex-polygon": ((abs(U) < 0.5) & (abs(V) < 0.5) & (U + V < 0.6), 5),
    "zigzag": (np.where(U > 0, V > 0.4 - U, V > -0.4 - 0.5 * U), None),
    "monotone-chain": (np.interp(X, np.linspace(-1, 1, 7), np.arange(7) % 2 / 2) > Y, None),
    "two-level": (np.where(U > 0, V > 0.3 + U / 2, 2 * (V > U / 3)), None),
    "min-levels": ((np.floor(2 * X) + (Y > X / 4)) % 2, 3),
    "axis-two-level": (np.where(X > 0.1, Y > 0.3, Y < -0.2), None),
    "axis-three-level": ((np.floor(2 * X) + (Y > 0.2)) % 2, None),
    "axis-crossing": ((X > 0.2) + 2 * (Y > -0.1), None),
    "axis-min-levels": ((np.floor(4 * X) + np.floor(2 * Y)) % 2, 5),
    "one-direction": (np.floor(4 * Y) % 3, 3),
}


@pytest.mark.parametrize("kind", PLANTED_SHAPES)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_planted_shapes_are_found(kind, is_sorted):
    labels, size = PLANTED_SHAPES[kind]
    order = np.lexsort((X, labels)) if is_sorted else np.arange(len(X))
    result = separate_and_verify(POINTS[order], labels[order], kind)
    assert result.found and result.size == size


@pytest.mark.parametrize(
    "kind", [kind for kind, (_, size) in PLANTED_SHAPES.items() if size is None]
)
def test_label_noise_gives_small_witness_containing_mislabelled_row(kind):
    labels, mislabelled_rows = PLANTED_SHAPES[kind][0].astype(int), np.arange(5)
    labels[mislabelled_rows] = labels[mislabelled_rows] == 0
    result = separate_and_verify(POINTS, labels, kind)
    assert result.irreducible and len(result.witness) < 50 and result.witness[0] in mislabelled_rows


def test_polygon_with_more_edges_than_max_depth_is_balanced():
    angles = np.arange(2000) * 2 * np.pi / 2000
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    result = separate_and_verify(
        np.vstack([ring, 1.003 * ring]), np.repeat([1, 0], 2000), "convex-polygon"
    )
    assert result.size == 40  # an edge separates an arc of 2 acos(1 / 1.003): at most 50 points
    assert result.model.tree.depth <= 8
    assert result.model.predict(0.99 * ring).all() and not result.model.predict(9 * ring).any()


def test_ham_sandwich_bisects_both_labels():
    labels = np.random.default_rng(1).random(4096) < 0.25 + X[:4096] / 5
    result = separate_and_verify(POINTS[:4096], labels, "ham-sandwich")
    plane = result.model.tree.planes[0]
    is_left = (POINTS[:4096] - plane[:2]) @ plane[2:] > 0
    assert result.size <= 12 and is_left.sum() == 2048
    assert abs(labels[is_left].sum() - labels[~is_left].sum()) <= 1


@pytest.mark.parametrize("dimensions", [1, 2, 3, 20])
def test_plane_margin_matches_support_vector_machine(dimensions):
    points = np.random.default_rng(dimensions).normal(size=(3000, dimensions)).astype(np.float32)
    points = points[abs(points.sum(axis=1)) > 0.3]
    labels = points.sum(axis=1) > 0
    offset, normal = separate_and_verify(points, labels, "line").model.tree.planes.reshape(2, -1)
    reference = SVC(kernel="linear", C=1e6, tol=1e-7).fit(points, labels)
    margin = abs((points - offset) @ normal).min() / np.linalg.norm(normal)
    assert margin == pytest.approx(1 / np.linalg.norm(reference.coef_), rel=1e-3)


def is_linearly_separable(points, is_left):
    matrix = np.column_stack([points, np.ones(len(points))]) * np.where(is_left, -1, 1)[:, None]
    objective, upper_bounds = np.zeros(matrix.shape[1]), -np.ones(len(matrix))
    return linprog(objective, matrix, upper_bounds, bounds=(None, None)).success


@pytest.mark.parametrize("dimensions", [3, 12])
def test_plane_witness_has_dimensions_plus_two_points(dimensions):
    points = np.random.default_rng(0).normal(size=(2000, dimensions))
    labels = np.linalg.norm(points, axis=1) > np.sqrt(dimensions)
    witness = separate_and_verify(points, labels, "line").witness
    assert len(witness) == dimensions + 2 and not is_linearly_separable(
        points[witness], labels[witness]
    )


def test_two_oblique_levels_are_found_in_three_dimensions():
    generator = np.random.default_rng(0)
    points = generator.normal(size=(5000, 3))
    root, left, right = generator.normal(size=(3, 3)) @ points.T > 0
    assert separate_and_verify(points, np.where(root, left, right), "min-levels").size == 2
    assert not separate_and_verify(points, root ^ left ^ right, "two-level").found


def test_two_oblique_levels_are_found_in_eight_dimensions():
    generator = np.random.default_rng(0)
    points = generator.normal(size=(5000, 8))
    root, left, right = generator.normal(size=(3, 8)) @ points.T > 0
    assert separate_and_verify(points, np.where(root, left, right), "two-level").found


@pytest.mark.parametrize("seed", range(6))
def test_depth_is_invariant_under_shear_and_permutation(seed):
    generator = np.random.default_rng(seed)
    points = np.unique(generator.integers(0, 12, (130, 2)), axis=0)
    labels, order = generator.integers(0, 2, len(points)), generator.permutation(len(points))
    sheared = separate_and_verify((points @ [[2, 1], [-1, 3]])[order], labels[order], "min-levels")
    assert separate_and_verify(points, labels, "min-levels").size == sheared.size >= 4


@pytest.mark.parametrize("seed", range(8))
def test_axis_depth_in_four_dimensions_matches_dynamic_programming(seed):
    generator = np.random.default_rng(seed)
    points = np.unique(generator.integers(0, 3, (45, 4)), axis=0)
    labels = generator.integers(0, 2 + seed % 2, len(points))

    @cache
    def compute_min_depth(rows):
        if len({labels[row] for row in rows}) < 2:
            return 0
        splits = (
            [
                tuple(row for row in rows if (points[row, axis] > threshold) == side)
                for side in (0, 1)
            ]
            for axis, threshold in itertools.product(range(4), range(2))
        )
        return 1 + min(max(map(compute_min_depth, sides)) for sides in splits if all(sides))

    expected_depth = compute_min_depth(tuple(range(len(points))))
    assert separate_and_verify(points, labels, "axis-min-levels").size == expected_depth
