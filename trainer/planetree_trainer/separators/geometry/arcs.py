"""For each point outside a convex hull, the arc of directions of its separating lines."""

from typing import NamedTuple

import numpy as np

from planetree_trainer.separators.geometry.predicates import compute_orientation
from planetree_trainer.separators.kernels import BoolArray, Float64Array, Int64Array, entry_kernel


class Arcs(NamedTuple):
    """Circular arcs. Their endpoints and antipodes divide the circle into numbered sectors."""

    rows: Int64Array  # the outside point of each arc
    starts: Int64Array  # the first sector of each arc
    lengths: Int64Array  # in sectors
    sector_count: int

    def contain_sector(self, sector: int) -> BoolArray:
        """Return whether each arc contains `sector`."""
        return (sector - self.starts) % self.sector_count < self.lengths


def compute_separating_arcs(points: Float64Array, is_inside: BoolArray) -> Arcs | Int64Array:
    """Return the arcs that separate each other point from the hull of `points[is_inside]`.

    If another point lies in the closed hull, return the hull's rows and that row instead.
    """
    inside, outside = np.flatnonzero(is_inside), np.flatnonzero(~is_inside)
    inside = inside[np.lexsort((points[inside, 1], points[inside, 0]))]
    hull = np.empty(2 * len(inside), np.int64)
    hull = hull[: _compute_convex_hull(points, inside, hull)]
    # In angular order, consecutive points have nearby tangent vertices.
    radials = points[outside] - points[hull].mean(axis=0)
    outside = outside[np.argsort(np.arctan2(radials[:, 1], radials[:, 0]))]
    tangents = np.empty((2, len(outside)), np.int64)
    if (enclosed_row := _find_tangents(points, hull, outside, tangents)) >= 0:
        return np.append(hull, enclosed_row)

    # A directed line with the hull on its right rotates anticlockwise between the two tangents.
    tails, heads = np.concatenate([outside, tangents[0]]), np.concatenate([tangents[1], outside])
    vectors = points[heads] - points[tails]
    is_reversed = (vectors[:, 1] < 0) | ((vectors[:, 1] == 0) & (vectors[:, 0] < 0))
    tails, heads = np.where(is_reversed, heads, tails), np.where(is_reversed, tails, heads)
    vectors[is_reversed] *= -1
    order = np.argsort(np.arctan2(np.abs(vectors[:, 1]), vectors[:, 0]))
    ranks = np.empty_like(tails)
    rank_count = _rank_directions(points, tails, heads, order, ranks)
    starts, stops = (ranks + rank_count * is_reversed).reshape(2, -1)
    return Arcs(outside, starts, (stops - starts) % (2 * rank_count), 2 * rank_count)


@entry_kernel
def _compute_convex_hull(points: Float64Array, rows: Int64Array, hull: Int64Array) -> int:
    """Fill `hull` anticlockwise from sorted `rows` (monotone chain). Return the vertex count."""
    size, min_size, count = 0, 1, len(rows)
    for step in range(2 * count - 1):
        row = rows[step if step < count else 2 * count - 2 - step]
        while (
            size > min_size
            and compute_orientation(points, hull[size - 2], hull[size - 1], hull[size - 2], row)
            <= 0
        ):
            size -= 1
        hull[size] = row
        size += 1
        if step == count - 1:
            min_size = size
    return size - 1 if count > 1 else size


@entry_kernel
def _find_tangents(
    points: Float64Array, hull: Int64Array, outside: Int64Array, tangents: Int64Array
) -> int:
    """Fill `tangents` (2, n) with hull vertices. Return a row that the hull contains, or -1."""
    size = len(hull)
    for side in range(2):
        index, sign = 0, 1 - 2 * side
        for i in range(len(outside)):
            row, step_count = outside[i], 0
            for step in (1, size - 1):
                while True:
                    neighbour = (index + step) % size
                    if (
                        sign * compute_orientation(points, row, hull[index], row, hull[neighbour])
                        >= 0
                    ):
                        break
                    index, step_count = neighbour, step_count + 1
                    if step_count > size:
                        return row
            tangents[side, i] = hull[index]
    for i in range(len(outside)):
        row = outside[i]
        a, b = (hull[0], hull[-1]) if size < 3 else (tangents[0, i], tangents[1, i])
        ax, ay = points[a, 0] - points[row, 0], points[a, 1] - points[row, 1]
        bx, by = points[b, 0] - points[row, 0], points[b, 1] - points[row, 1]
        if ax * bx + ay * by < 0 and compute_orientation(points, row, a, row, b) == 0:
            return row  # on an edge
    return -1


@entry_kernel
def _rank_directions(
    points: Float64Array, tails: Int64Array, heads: Int64Array, order: Int64Array, ranks: Int64Array
) -> int:
    """Fill `ranks` with the dense ranks, by angle, of upward vectors. Return the rank count.

    `order` is approximate on entry; an insertion sort makes it exact.
    """
    for i in range(1, len(order)):
        vector, index = order[i], i
        while index:
            other = order[index - 1]
            if (
                compute_orientation(
                    points, tails[vector], heads[vector], tails[other], heads[other]
                )
                <= 0
            ):
                break
            order[index] = other
            index -= 1
        order[index] = vector
    rank, previous = 0, order[0]
    for i in range(len(order)):
        vector = order[i]
        tail, head = tails[vector], heads[vector]
        rank += compute_orientation(points, tails[previous], heads[previous], tail, head) > 0
        ranks[vector], previous = rank, vector
    return rank + 1
