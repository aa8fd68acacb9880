"""A partition of points stored as a tree, with a float64 plane at each node.

Solvers assign each point a path code: one bit per level, 1 for left, with the root's branch in the
lowest bit and a sentinel 1 above the last branch. A tree that is a single leaf has the code 1.
"""

from typing import NamedTuple

import numpy as np

from planetree_trainer.separators.kernels import Float64Array, Int64Array, entry_kernel


class PartitionTree(NamedTuple):
    points: Float64Array  # permuted so that each node's points are contiguous
    rows: Int64Array  # the original row of each point
    spans: Int64Array  # (nodes, 3) start:middle branch left, middle:stop branch right
    children: Int64Array  # (nodes, 2) a node index, or ~class_index for a leaf
    planes: Float64Array  # (nodes, 2D) a point on the plane, then its unit normal
    margins: Float64Array  # (nodes,) the distance from the plane to the nearest point

    @property
    def offsets(self) -> Float64Array:
        return self.planes[:, : self.points.shape[1]]

    @property
    def normals(self) -> Float64Array:
        return self.planes[:, self.points.shape[1] :]


def create_unfitted_tree(
    points: Float64Array, rows: Int64Array, spans: Int64Array, children: Int64Array
) -> PartitionTree:
    """Return a tree over `points[rows]` whose planes and margins are zero."""
    planes, margins = np.zeros((len(spans), 2 * points.shape[1])), np.zeros(len(spans))
    return PartitionTree(points.take(rows, axis=0), rows, spans, children, planes, margins)


def build_partition(points: Float64Array, classes: Int64Array, codes: Int64Array) -> PartitionTree:
    """Return the unfitted tree for `codes`, without nodes that are pure or have an empty side."""
    rows, nodes = np.arange(len(points)), np.empty((len(points), 5), np.int64)
    nodes = nodes[: _partition_rows(classes, codes, rows, nodes)]
    return create_unfitted_tree(points, rows, nodes[:, :3].copy(), nodes[:, 3:].copy())


def compute_depth(codes: Int64Array) -> int:
    return int(codes.max()).bit_length() - 1


def encode_slabs(slabs: Int64Array) -> Int64Array:
    """Return the path codes of a balanced tree over slab indices. Higher indices branch left."""
    codes = np.ones_like(slabs)
    for bit in range(int(slabs.max()).bit_length()):
        codes = 2 * codes + (slabs >> bit & 1)
    return codes


@entry_kernel
def _partition_rows(
    classes: Int64Array, codes: Int64Array, rows: Int64Array, nodes: Int64Array
) -> int:
    """Fill `nodes` with start, middle, stop, left child and right child. Return the node count."""
    node_count = 0
    branch = -1  # 2 * parent + side; -1 for the root
    while branch < 2 * node_count:
        parent, side = branch >> 1, branch & 1
        start, stop = (
            (nodes[parent, side], nodes[parent, side + 1]) if node_count else (0, len(rows))
        )
        first_row, is_impure, differing_bits = rows[start], False, 0
        for i in range(start, stop):
            is_impure |= classes[rows[i]] != classes[first_row]
            differing_bits |= codes[rows[i]] ^ codes[first_row]
        child = ~classes[first_row]
        if is_impure and differing_bits:
            lowest_bit, middle = differing_bits & -differing_bits, start
            for i in range(start, stop):
                if codes[rows[i]] & lowest_bit:
                    rows[i], rows[middle] = rows[middle], rows[i]
                    middle += 1
            nodes[node_count, 0], nodes[node_count, 1], nodes[node_count, 2] = start, middle, stop
            child = node_count
            node_count += 1
        if branch >= 0:
            nodes[parent, 3 + side] = child
        branch += 1
    return node_count
