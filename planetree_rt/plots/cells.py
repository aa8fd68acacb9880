"""The partition of a rectangle into convex cells by a tree of one or two dimensions."""

import math
from dataclasses import dataclass

from planetree_rt.core.tree import PlaneTree

Vertex = tuple[float, float]
Bounds = tuple[float, float, float, float]  # left, bottom, right, top

UNIT_SQUARE: Bounds = (0, 0, 1, 1)
MAX_SPLIT_LINES = 2048  # smaller cells would be a few pixels wide


@dataclass(frozen=True)
class Cell:
    path: int
    leaf_index: int | None  # None for a subtree that `MAX_SPLIT_LINES` leaves undivided
    vertices: list[Vertex]

    @property
    def area(self) -> float:
        x, y = self.vertices[0]
        edges = zip(self.vertices[1:], self.vertices[2:], strict=False)
        return abs(sum((a[0] - x) * (b[1] - y) - (a[1] - y) * (b[0] - x) for a, b in edges)) / 2

    @property
    def centre(self) -> Vertex:
        """The mean of the vertices."""
        xs, ys = zip(*self.vertices, strict=True)
        return sum(xs) / len(xs), sum(ys) / len(ys)


@dataclass(frozen=True)
class SplitLine:
    path: int
    endpoints: list[Vertex]


def partition_bounds(tree: PlaneTree, bounds: Bounds) -> tuple[list[Cell], list[SplitLine]]:
    """Return the cells and the split lines within `bounds`, in breadth-first order."""
    left, bottom, right, top = bounds
    cells: list[Cell] = []
    split_lines: list[SplitLine] = []
    queue = [(0, 1, [(left, bottom), (right, bottom), (right, top), (left, top)])]
    for node, path, vertices in queue:
        if node < 0 or len(split_lines) >= MAX_SPLIT_LINES:
            cells.append(Cell(path, ~node if node < 0 else None, vertices))
            continue
        plane = tree.planes[node].tolist()
        if tree.dimensions == 1:
            plane = [plane[0], 0, plane[1], 0]
        offset_x, offset_y, normal_x, normal_y = plane
        distances = [(x - offset_x) * normal_x + (y - offset_y) * normal_y for x, y in vertices]
        *child_polygons, endpoints = _split_polygon(vertices, distances)
        if endpoints:
            split_lines.append(SplitLine(path, endpoints))
        for side, polygon in enumerate(child_polygons):
            if polygon:
                queue.append((int(tree.children[node, side]), 2 * path + side, polygon))
    return cells, split_lines


def _split_polygon(vertices: list[Vertex], distances: list[float]) -> tuple[list[Vertex], ...]:
    """Return the positive part, the negative part and the endpoints of the line between them.

    `distances` has each vertex's signed distance from the line, in any unit.
    """
    if not (all(map(math.isfinite, distances)) and min(distances) < 0 < max(distances)):
        return (vertices, [], []) if sum(distances) > 0 else ([], vertices, [])
    positive: list[Vertex] = []
    negative: list[Vertex] = []
    intersections: list[Vertex] = []
    for index, (end, end_distance) in enumerate(zip(vertices, distances, strict=True)):
        start, start_distance = vertices[index - 1], distances[index - 1]
        if min(start_distance, end_distance) < 0 < max(start_distance, end_distance):
            fraction = start_distance / (start_distance - end_distance)
            x, y = (a + fraction * (b - a) for a, b in zip(start, end, strict=True))
            for output in (positive, negative, intersections):
                output.append((x, y))
        if end_distance >= 0:
            positive.append(end)
        if end_distance <= 0:
            negative.append(end)
        if end_distance == 0:
            intersections.append(end)
    return positive, negative, [intersections[0], intersections[-1]]
