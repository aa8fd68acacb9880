"""Validation and geometry of simple polygons."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError

type Float64Array = NDArray[np.float64]

MAX_VERTICES = 4096


def compute_cross_product(first: Float64Array, second: Float64Array) -> Any:
    """Return the scalar cross product of vectors (..., 2)."""
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def compute_edges(polygon: Float64Array) -> Float64Array:
    """Return the vector from each vertex to the next."""
    return np.roll(polygon, -1, axis=0) - polygon


def normalise_polygon(vertices: Float64Array, epsilon: float) -> Float64Array:
    """Return the corners, anticlockwise, without repeated or collinear vertices.

    `epsilon` is the relative rounding error of the coordinates. Raise InputError if the polygon is
    degenerate or self-crossing.
    """
    if vertices.shape[1] != 2:
        raise InputError(f"the polygon's vertices have shape {vertices.shape}; expected (n, 2)")
    tolerance = 2 * epsilon * np.abs(vertices).max()
    # The vertex farthest from the centroid is always a corner.
    start = int(np.linalg.norm(vertices - vertices.mean(axis=0), axis=1).argmax())
    corners: list[list[float]] = []
    for vertex in [*vertices[start:].tolist(), *vertices[: start + 1].tolist()]:
        if corners and math.dist(vertex, corners[-1]) <= tolerance:
            continue
        if len(corners) > 1 and _is_between(corners[-2], corners[-1], vertex, tolerance):
            corners.pop()
        corners.append(vertex)
    polygon = np.array(corners[:-1]).reshape(-1, 2)
    if len(polygon) < 3 or _is_collinear(vertices - vertices[start], tolerance):
        raise InputError(
            "the shape is degenerate: its vertices are collinear, so it has no interior. "
            "Provide at least three corners."
        )
    if not is_convex(polygon):
        _check_edge_intersections(polygon)
    signed_area = compute_cross_product(polygon - polygon[0], compute_edges(polygon)).sum() / 2
    return polygon if signed_area > 0 else polygon[::-1]


def is_convex(polygon: Float64Array) -> bool:
    """Return whether all turns have one sign and total one revolution, which excludes stars."""
    edges = compute_edges(polygon)
    previous_edges = np.roll(edges, 1, axis=0)
    turns = compute_cross_product(previous_edges, edges)
    total_angle = np.arctan2(turns, (previous_edges * edges).sum(axis=1)).sum()
    return bool(((turns > 0).all() or (turns < 0).all()) and abs(total_angle) < 3 * np.pi)


def format_point(point: Float64Array) -> str:
    return f"({', '.join(f'{value:g}' for value in point)})"


def _is_between(
    start: list[float], middle: list[float], end: list[float], tolerance: float
) -> bool:
    (ax, ay), (bx, by) = np.subtract(middle, start).tolist(), np.subtract(end, middle).tolist()
    return ax * bx + ay * by > 0 and abs(ax * by - ay * bx) <= tolerance * math.dist(start, end)


def _is_collinear(offsets: Float64Array, tolerance: float) -> bool:
    """Return whether all `offsets` are within `tolerance` of one line through the origin."""
    longest = offsets[np.linalg.norm(offsets, axis=1).argmax()]
    max_cross_product = np.abs(compute_cross_product(offsets, longest)).max()
    return bool(max_cross_product <= tolerance * np.linalg.norm(longest))


def _check_edge_intersections(polygon: Float64Array) -> None:
    """Raise InputError if two non-adjacent edges cross or touch."""
    ends, edges = np.roll(polygon, -1, axis=0), compute_edges(polygon)
    lows, highs = np.minimum(polygon, ends), np.maximum(polygon, ends)  # bounding boxes
    for index in range(len(polygon)):
        later = slice(index + 2, len(polygon) - (index == 0))
        overlaps = (lows[later] <= highs[index]) & (highs[later] >= lows[index])
        others = later.start + np.flatnonzero(overlaps[:, 0] & overlaps[:, 1])
        intersects = _straddles_line(polygon[index], edges[index], polygon[others], ends[others])
        intersects &= _straddles_line(polygon[others], edges[others], polygon[index], ends[index])
        if intersects.any():
            first, second = (
                f"from {format_point(polygon[edge])} to {format_point(ends[edge])}"
                for edge in (index, others[intersects][0])
            )
            raise InputError(
                f"the polygon is self-crossing: the edge {first} crosses or touches the edge "
                f"{second}. List the vertices in order around the outline."
            )


def _straddles_line(
    origin: Float64Array, direction: Float64Array, start: Float64Array, end: Float64Array
) -> Any:
    """Return whether the segment from `start` to `end` touches the line through `origin`."""
    start_side = np.sign(compute_cross_product(direction, start - origin))
    return start_side * np.sign(compute_cross_product(direction, end - origin)) <= 0
