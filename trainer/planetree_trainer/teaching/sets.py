"""Teaching sets for shapes. Each boundary is the bisector of a point and its reflection."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.spatial import ConvexHull, QhullError

from planetree_rt.common.errors import InputError
from planetree_trainer.teaching.kinds import SHAPE_KINDS
from planetree_trainer.teaching.polygons import (
    MAX_VERTICES,
    Float64Array,
    compute_cross_product,
    compute_edges,
    format_point,
    is_convex,
    normalise_polygon,
)

type TeachingSet = tuple[Float64Array, NDArray[np.int64]]  # points (n, D), labels (n,)

MAX_POINTS = 2**20 - 1
MAX_FACES = 5_000_000  # limits a polytope's worst-case face count, before its hull is computed
_MAX_COORDINATE = 1e30
# The minimum distance from a plane to its points, relative to the plane's largest coordinate.
# Rounding nearer points to float32 would tilt their bisector.
_MIN_RELATIVE_DISTANCE = 1 / 16
_CORNER_DISTANCES = (0.5, 0.25, 0.1)  # fractions of half the triangle's shortest altitude
_TOLERANCE = 1e-9  # for cosines, and for squared distances relative to an edge


def teaching_set(kind: str, shape: Any) -> TeachingSet:
    """Return points (n, D) and labels (n,) on which 1-NN reproduces `shape`.

    Label 1 is the interior or, for a hyperplane, the left side. "hyperplane" takes (offset,
    normal). "convex", "triangle" and "rectilinear" take a polygon's vertices in order; in other
    dimensions, "convex" takes points in any order and uses their hull.
    """
    if kind not in SHAPE_KINDS:
        raise InputError(f"kind is {kind!r}; expected one of {', '.join(SHAPE_KINDS)}")
    rows = _validate_shape(kind, shape)
    if kind == "hyperplane":
        return _build_hyperplane_set(rows)
    if kind == "convex" and rows.shape[1] != 2:
        return _build_polytope_set(rows)
    is_float32 = getattr(shape, "dtype", None) == np.float32
    polygon = normalise_polygon(rows, float(np.finfo(np.float32 if is_float32 else np.float64).eps))
    builders = {
        "convex": _build_convex_set,
        "triangle": _build_triangle_set,
        "rectilinear": _build_rectilinear_set,
    }
    return builders[kind](polygon)


def build_reflection_set(
    interior_point: Float64Array, offsets: Float64Array, normals: Float64Array
) -> TeachingSet:
    """Return `interior_point`, labelled 1, and its reflection in each plane, labelled 0.

    The Voronoi cell of `interior_point` is then the region that the planes bound.
    """
    unit_normals = normalise_vectors(normals)
    distances = ((interior_point - offsets) * unit_normals).sum(axis=1, keepdims=True)
    reflections = interior_point - 2 * distances * unit_normals
    return np.vstack([interior_point, reflections]), np.array([1] + [0] * len(reflections))


def normalise_vectors(vectors: Float64Array) -> Float64Array:
    scaled = vectors / np.abs(vectors).max(axis=-1, keepdims=True)  # avoids underflow in the norm
    return scaled / np.linalg.norm(scaled, axis=-1, keepdims=True)


def choose_plane_distance(point_on_plane: Float64Array) -> float:
    """Return the distance from a plane at which to put its two points."""
    return max(1.0, np.abs(point_on_plane).max() * _MIN_RELATIVE_DISTANCE)


def _validate_shape(kind: str, shape: Any) -> Float64Array:
    try:
        rows = np.array(shape, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"shape must be rows of numbers of equal length ({error})") from None
    if rows.ndim != 2 or not rows.size:
        expected = "(offset, normal)" if kind == "hyperplane" else "one row per vertex"
        raise InputError(
            f"the shape is degenerate: its array has shape {rows.shape}; expected {expected}"
        )
    if not (np.abs(rows) <= _MAX_COORDINATE).all():
        raise InputError(
            f"the shape contains NaN, infinity or a magnitude above {_MAX_COORDINATE:g}. "
            "Correct that value."
        )
    if len(rows) > MAX_VERTICES:
        raise InputError(f"{len(rows):,} vertices exceed the limit of {MAX_VERTICES:,}. Use fewer.")
    return rows


def _build_hyperplane_set(rows: Float64Array) -> TeachingSet:
    if len(rows) != 2:
        raise InputError(f"the hyperplane has {len(rows)} rows; expected 2, its offset and normal")
    offset, normal = rows
    if not normal.any():
        raise InputError("the hyperplane is degenerate: its normal is zero. Use a nonzero normal.")
    left_point = offset + choose_plane_distance(offset) * normalise_vectors(normal)
    return build_reflection_set(left_point, rows[:1], rows[1:])


def _compute_edge_normals(polygon: Float64Array) -> Float64Array:
    return compute_edges(polygon)[:, ::-1] * [-1, 1]


def _build_convex_set(polygon: Float64Array) -> TeachingSet:
    if not is_convex(polygon):
        edges = compute_edges(polygon)
        reflex_vertex = polygon[compute_cross_product(np.roll(edges, 1, axis=0), edges).argmin()]
        raise InputError(
            f"the polygon is not convex: it turns inward at {format_point(reflex_vertex)}. Remove "
            'that vertex or, if every edge is axis-aligned, use the kind "rectilinear".'
        )
    return build_reflection_set(polygon.mean(axis=0), polygon, _compute_edge_normals(polygon))


def _build_polytope_set(vertices: Float64Array) -> TeachingSet:
    vertex_count, dimensions = vertices.shape
    degenerate_error = InputError(
        f"the shape is degenerate: it has no interior in {dimensions} dimensions. "
        f"Provide at least {dimensions + 1} vertices that do not lie in one hyperplane."
    )
    centroid = vertices.mean(axis=0)
    if np.linalg.matrix_rank(vertices - vertices[0]) < dimensions:
        raise degenerate_error
    if dimensions == 1:
        bounds = np.array([vertices.min(0), vertices.max(0)])
        return build_reflection_set(centroid, bounds, np.ones((2, 1)))
    if math.comb(vertex_count - (dimensions + 1) // 2, dimensions // 2) > MAX_FACES:
        raise InputError(
            f"{vertex_count:,} vertices in {dimensions} dimensions could have more faces than the "
            f"limit of {MAX_FACES:,}. Use fewer."
        )
    try:  # the simplices of one face have the same equation
        faces = np.unique(ConvexHull(vertices - centroid).equations, axis=0)
    except QhullError:
        raise degenerate_error from None
    _check_point_count(len(faces) + 1)
    normals = faces[:, :-1]
    return build_reflection_set(centroid, centroid - faces[:, -1:] * normals, normals)


def _build_triangle_set(corners: Float64Array) -> TeachingSet:
    """Return a point in each corner with its two reflections or, if inexact, the convex set."""
    if len(corners) != 3:
        raise InputError(f'a triangle has 3 corners, not {len(corners)}. Use the kind "convex".')
    edges, normals = compute_edges(corners), _compute_edge_normals(corners)
    to_next = normalise_vectors(edges)
    to_previous = -np.roll(to_next, 1, axis=0)
    min_altitude = compute_cross_product(edges[0], edges[1]) / np.linalg.norm(edges, axis=1).max()
    is_acute = ((to_next * to_previous).sum(axis=1) > _TOLERANCE).all()
    for fraction in _CORNER_DISTANCES if is_acute else ():
        interior = corners + fraction * min_altitude / 2 * normalise_vectors(to_next + to_previous)
        corner_sets = [
            build_reflection_set(interior[i], corners[[i, i]], normals[[i - 1, i]])
            for i in range(3)
        ]
        points, labels = map(np.concatenate, zip(*corner_sets, strict=True))
        # A corner's own edges bound its Voronoi cell, so it can cross only the opposite edge.
        if not any(
            _is_nearest_on_segment(points, 3 * i, corners[i - 2], edges[i - 2]) for i in range(3)
        ):
            return points, labels
    return _build_convex_set(corners)


def _is_nearest_on_segment(
    points: Float64Array, index: int, start: Float64Array, edge: Float64Array
) -> bool:
    """Return whether `points[index]` is the nearest, within tolerance, anywhere on a segment."""
    offsets = (points - start) / np.linalg.norm(edge)
    squared_distances, projections = (offsets**2).sum(axis=1), offsets @ normalise_vectors(edge)
    # At start + t * edge, it is nearer than another point if margin + slope * t > 0.
    margins = squared_distances - squared_distances[index] + _TOLERANCE
    slopes = 2 * (projections[index] - projections)
    if (margins[slopes == 0] < 0).any():
        return False
    min_t = (-margins[slopes > 0] / slopes[slopes > 0]).max(initial=0)
    max_t = (-margins[slopes < 0] / slopes[slopes < 0]).min(initial=1)
    return bool(min_t <= max_t)


def _build_rectilinear_set(polygon: Float64Array) -> TeachingSet:
    """Return four points around each intersection of the grid lines through the edges."""
    if (is_oblique := compute_edges(polygon).all(axis=1)).any():
        raise InputError(
            f"the polygon is not rectilinear: the edge from {format_point(polygon[is_oblique][0])} "
            'is oblique. Make it axis-aligned or, if the shape is convex, use the kind "convex".'
        )
    (xs, columns), (ys, rows) = (np.unique(axis, return_inverse=True) for axis in polygon.T)
    _check_point_count(4 * len(xs) * len(ys))
    # A cell is inside if an odd number of corners lie below it and to its left.
    corners = np.zeros((len(xs) + 1, len(ys) + 1), np.int64)
    corners[columns + 1, rows + 1] = 1
    is_inside = corners.cumsum(axis=0).cumsum(axis=1) % 2
    margin = min(np.diff(xs).min(), np.diff(ys).min()) / 4
    coordinates = [(lines[:, None] + [-margin, margin]).ravel() for lines in (xs, ys)]
    cell_indices = [np.arange(1, len(axis) + 1) // 2 for axis in coordinates]
    points = np.stack(np.meshgrid(*coordinates, indexing="ij"), axis=-1).reshape(-1, 2)
    return points, is_inside[np.ix_(*cell_indices)].ravel()


def _check_point_count(point_count: int) -> None:
    if point_count > MAX_POINTS:
        raise InputError(
            f"the set would have {point_count:,} points, above the limit of {MAX_POINTS:,}. "
            "Simplify the shape."
        )
