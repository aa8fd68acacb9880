"""The separating convex polygon with the fewest edges: a minimum piercing set of circular arcs."""

import numpy as np

from planetree_trainer.separators.geometry.arcs import Arcs, compute_separating_arcs
from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.solvers.base import Solver, Witness
from planetree_trainer.separators.trees.oblique import fit_planes
from planetree_trainer.separators.trees.partition import PartitionTree, create_unfitted_tree

MAX_CHAIN_EDGES = 8  # tested sequentially; the exported buffer doubles with each level
EDGE_PERTURBATION = np.pi / 1000  # an irrational fraction of the margin
INSIDE = -1


class ConvexPolygonSolver(Solver):
    """Returns edge indices, or INSIDE, since a path code has too few bits for a long chain."""

    def solve_coreset(self, points: Float64Array, classes: Int64Array) -> Int64Array | Witness:
        is_first_class = classes == classes[0]
        results = [
            compute_separating_arcs(points, mask) for mask in (is_first_class, ~is_first_class)
        ]
        solutions = [(arcs, _pierce_arcs(arcs)) for arcs in results if isinstance(arcs, Arcs)]
        if not solutions:
            return Witness(np.union1d(*(rows for rows in results if not isinstance(rows, Arcs))))
        arcs, sectors = min(solutions, key=lambda solution: len(solution[1]))
        self.size = len(sectors)
        if self.size > self.max_size:
            return Witness.from_all_points(points)
        edges = np.full_like(classes, INSIDE)
        edges[arcs.rows] = _select_median_sectors(arcs, sectors)
        return edges

    def fit_candidate(
        self, points: Float64Array, classes: Int64Array, codes: Int64Array
    ) -> PartitionTree:
        """Return a chain of edges, each fitted between the inside and its own outside points."""
        inside, edge_count = np.flatnonzero(codes == INSIDE), int(codes.max()) + 1
        children = np.full((edge_count, 2), ~classes[np.argmax(codes)])
        children[:, 1] = [*range(1, edge_count), ~classes[inside[0]]]
        chain = create_unfitted_tree(points, inside, np.zeros((edge_count, 3), np.int64), children)
        for edge in range(edge_count):
            self.timer.check_deadline()
            rows = np.concatenate([np.flatnonzero(codes == edge), inside])
            span = np.array([[0, len(rows) - len(inside), len(rows)]])
            stump = create_unfitted_tree(points, rows, span, children[:1])
            fit_planes(stump, self.timer)
            chain.planes[edge], chain.margins[edge] = stump.planes[0], stump.margins[0]
        # On a grid, the points of other edges may lie exactly on the maximum-margin line.
        chain.offsets[:] += chain.normals * chain.margins[:, None] * EDGE_PERTURBATION
        return chain

    def convert_candidate(self, candidate: PartitionTree) -> PartitionTree:
        if len(candidate.planes) > MAX_CHAIN_EDGES:
            return _build_fan_tree(candidate)
        return candidate._replace()  # a new object, so that the engine refits it


def _pierce_arcs(arcs: Arcs) -> Int64Array:
    """Return a minimum set of sectors, sorted, such that every arc contains one."""
    period = arcs.sector_count
    min_ends = np.full(
        3 * period + 1, 4 * period
    )  # by start sector, on the circle unrolled 3 times
    for revolution in range(3):
        starts = arcs.starts + revolution * period
        np.minimum.at(min_ends, starts, starts + arcs.lengths - 1)
    successors = np.minimum.accumulate(min_ends[::-1])[::-1][1:]
    # Every solution pierces the shortest arc, so run the greedy algorithm from each of its sectors.
    shortest = np.argmin(arcs.lengths)
    steps = [(arcs.starts[shortest] + np.arange(arcs.lengths[shortest])) % period]
    while not (is_complete := (next_sectors := successors[steps[-1]]) >= steps[0] + period).any():
        steps.append(next_sectors)
    return np.sort(np.array(steps)[:, np.argmax(is_complete)] % period)


def _select_median_sectors(arcs: Arcs, sectors: Int64Array) -> Int64Array:
    """Return, for each arc, the index of the median of the `sectors` that it contains."""
    unrolled = np.concatenate([sectors, sectors + arcs.sector_count])
    starts, stops = np.searchsorted(unrolled, [arcs.starts, arcs.starts + arcs.lengths])
    return (starts + stops - 1) // 2 % len(sectors)


def _build_fan_tree(chain: PartitionTree) -> PartitionTree:
    """Return the polygon in about log2(edges) + 2 levels: locate the wedge, then test its edge.

    Relative to an interior centre, a point is in the wedge of the edge whose pole (its polar dual)
    has the largest dot product with the point.
    """
    # Irrational weights keep the wedge boundaries away from grid points.
    centre = np.average(chain.points, axis=0, weights=np.sqrt(np.arange(len(chain.points)) + 2))
    poles = chain.normals / ((chain.offsets - centre) * chain.normals).sum(axis=1, keepdims=True)
    order = np.argsort(np.arctan2(poles[:, 1], poles[:, 0]))
    order = np.roll(order, -np.argmin(poles[order, 1]))
    top_index = int(np.argmax(poles[order, 1]))
    planes, children = [np.array([*centre, 1.0, 0.0])], [[0, 0]]

    def add_subtree(edges: Int64Array) -> int:
        node, middle = len(planes), len(edges) // 2
        children.append([chain.children[0, 0], chain.children[-1, 1]])
        if not middle:
            planes.append(chain.planes[edges[0]])
        else:
            planes.append(np.array([*centre, *poles[edges[middle]] - poles[edges[middle - 1]]]))
            children[node] = [add_subtree(edges[middle:]), add_subtree(edges[:middle])]
        return node

    children[0] = [
        add_subtree(order[: top_index + 1]),
        add_subtree(np.append(order[top_index:], order[0])),
    ]
    return chain._replace(planes=np.array(planes), children=np.array(children))
