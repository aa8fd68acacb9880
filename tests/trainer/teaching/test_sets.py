import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, Delaunay

from planetree_rt import InputError, classify
from planetree_trainer import teaching_set
from planetree_trainer.teaching.polygons import MAX_VERTICES
from tests.support.shapes import (
    L_SHAPE,
    is_inside_polygon,
    make_histogram_polygon,
    make_regular_polygon,
    predict_nearest_labels,
    sample_probes,
)

rngs = st.integers(0, 2**32).map(np.random.default_rng)


def verify_and_count_points(kind, polygon):
    """Assert that the teaching set reproduces `polygon`, and return its size."""
    points, labels = teaching_set(kind, polygon)
    probes = sample_probes(polygon)
    assert np.array_equal(
        predict_nearest_labels(points, labels, probes), is_inside_polygon(polygon, probes)
    )
    return len(points)


def make_isosceles_triangle(apex_degrees):
    half_angle = np.radians(apex_degrees) / 2
    return [
        [0, 0],
        [np.sin(half_angle), np.cos(half_angle)],
        [-np.sin(half_angle), np.cos(half_angle)],
    ]


@given(st.integers(1, 200), rngs)
def test_hyperplane_set_has_two_points_and_labels_left_1(dimensions, rng):
    offset, normal, *probes = rng.normal(size=(200, dimensions))
    points, labels = teaching_set("hyperplane", (offset, normal))
    assert points.shape == (2, dimensions)
    is_left = classify(probes, [[*offset, *normal, 1, 1]]) == 2
    assert np.array_equal(predict_nearest_labels(points, labels, probes), is_left)


@given(st.integers(3, 60), st.sampled_from([1, -1]), st.sampled_from([1e-9, 1, 1e9]), rngs)
def test_convex_polygon_set_has_one_reflection_per_edge(count, direction, scale, rng):
    samples = scale * (rng.normal(size=(count, 2)) + 100)
    polygon = samples[ConvexHull(samples).vertices][::direction]
    assert verify_and_count_points("convex", polygon) == len(polygon) + 1


@settings(max_examples=30)
@given(st.integers(3, 5), st.integers(1, 12), rngs)
def test_convex_polytope_set_has_one_reflection_per_face(dimensions, extra_count, rng):
    vertices = rng.normal(size=(dimensions + extra_count, dimensions))
    probes = vertices.mean(axis=0) + 0.4 * rng.normal(size=(1000, dimensions))
    points, labels = teaching_set("convex", vertices)
    assert len(points) == len(ConvexHull(vertices).simplices) + 1
    is_inside = Delaunay(vertices).find_simplex(probes) >= 0
    assert np.array_equal(predict_nearest_labels(points, labels, probes), is_inside)


@pytest.mark.parametrize("dimensions", [1, 3, 4, 6])
def test_each_face_of_rotated_cube_counts_once(dimensions):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(dimensions, dimensions)))[0]
    points, _ = teaching_set(
        "convex", list(itertools.product([-1, 1], repeat=dimensions)) @ rotation
    )
    assert np.linalg.norm(points, axis=1) == pytest.approx([0] + [2] * 2 * dimensions)


@settings(max_examples=200)
@given(rngs)
def test_random_triangle_set_is_exact(rng):
    assert verify_and_count_points("triangle", rng.normal(size=(3, 2))) in (4, 9)


@given(st.floats(80, 95))
def test_near_right_triangle_set_is_exact(apex_degrees):
    assert verify_and_count_points("triangle", make_isosceles_triangle(apex_degrees)) in (4, 9)


@pytest.mark.parametrize(
    ("apex_degrees", "expected_size"), [(20, 9), (60, 9), (80, 9), (89.9, 4), (90, 4), (130, 4)]
)
def test_triangle_set_has_nine_points_where_exact(apex_degrees, expected_size):
    assert (
        verify_and_count_points("triangle", make_isosceles_triangle(apex_degrees)) == expected_size
    )


@given(st.lists(st.tuples(*[st.integers(1, 5)] * 3), min_size=1, max_size=8), st.booleans())
def test_rectilinear_set_is_exact(columns, is_transposed):
    polygon = (
        make_histogram_polygon(*zip(*columns, strict=True))[:, :: -1 if is_transposed else 1] * 0.1
    )
    assert verify_and_count_points("rectilinear", polygon) <= len(polygon) ** 2


def test_rectilinear_set_sizes_of_known_shapes():
    assert verify_and_count_points("rectilinear", L_SHAPE) == 36
    spiral = [
        [0, 0],
        [5, 0],
        [5, 5],
        [1, 5],
        [1, 2],
        [3, 2],
        [3, 3],
        [2, 3],
        [2, 4],
        [4, 4],
        [4, 1],
    ]
    assert verify_and_count_points("rectilinear", [*spiral, [0, 1]]) == 144


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_repeated_and_collinear_vertices_are_ignored(dtype):
    outline = np.array([[0.1, 0.3], [0.3, 0.9], [0.3, 0.9], [1, 0], [0, 0], [0.1, 0.3]], dtype)
    assert verify_and_count_points("convex", outline) == 4


def test_vertex_limit():
    assert len(teaching_set("convex", make_regular_polygon(MAX_VERTICES))[0]) == MAX_VERTICES + 1
    with pytest.raises(InputError, match="limit of 4,096"):
        teaching_set("convex", make_regular_polygon(MAX_VERTICES + 1))


@pytest.mark.parametrize(
    ("kind", "shape", "expected_message"),
    [
        ("convex", [[0, 0], [1, 1], [1, 0], [0, 1]], "self-crossing"),
        ("convex", make_regular_polygon(5)[[0, 2, 4, 1, 3]], "self-crossing"),
        ("convex", [*make_regular_polygon(3), *make_regular_polygon(3)], "self-crossing"),
        ("convex", [[0, 0], [3, 0], [2, 0], [2, 2], [0, 2]], "self-crossing"),
        ("rectilinear", [[0, 0], [2, 0], [2, 2], [1, 2], [1, -1], [0, -1]], "self-crossing"),
        ("rectilinear", [[0, 0], [1, 0], [1, 2], [2, 2], [2, 1], [0, 1]], "self-crossing"),
        ("convex", L_SHAPE, r"not convex: it turns inward at \(1, 1\)"),
        ("rectilinear", make_regular_polygon(4), "not rectilinear"),
        ("triangle", make_regular_polygon(4), "3 corners, not 4"),
        ("triangle", [[0, 0], [0.1, 0.3], [0.3, 0.9]], "degenerate"),
        ("triangle", [[1, 1]] * 3, "degenerate"),
        ("rectilinear", [[0, 0], [3, 0], [1, 0], [2, 0]], "degenerate"),
        ("convex", [], "degenerate"),
        ("convex", np.eye(3), "degenerate"),
        ("hyperplane", ([1, 2], [0, 0]), "degenerate"),
        ("hyperplane", ([1, 2], [1]), "equal length"),
        ("triangle", np.eye(3), r"expected \(n, 2\)"),
        ("triangle", [[0, 0], [1, 0], [0, np.nan]], "NaN"),
        ("circle", L_SHAPE, "kind is 'circle'"),
        ("convex", np.random.default_rng(0).normal(size=(200, 20)), "more faces than the limit"),
        (
            "rectilinear",
            make_histogram_polygon(range(1, 513), [1] * 512, [1] * 512),
            "limit of 1,048,575",
        ),
    ],
)
def test_invalid_shapes_are_rejected_with_cause(kind, shape, expected_message):
    with pytest.raises(InputError, match=expected_message):
        teaching_set(kind, shape)
