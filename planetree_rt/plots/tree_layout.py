"""The layout of a tree diagram, with the root on the left and one row per leaf."""

import heapq
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.tree import PlaneTree

MAX_ROWS = 32


@dataclass(frozen=True)
class LayoutNode:
    """A node or a leaf. Its parent's path is `path // 2`; a left child is above its sibling."""

    path: int
    level: int
    row: float
    example_count: int
    leaves: NDArray[np.int64] | None  # one leaf, or a collapsed subtree's leaves; None if expanded


def compute_tree_layout(
    tree: PlaneTree, leaf_example_counts: NDArray[np.int64]
) -> list[LayoutNode]:
    """Return a layout of at most `MAX_ROWS` rows, collapsing the subtrees with fewest examples."""
    leaf_levels = np.frexp(tree.leaf_paths)[1] - 1
    # Extending each path leftwards to the full depth makes every subtree a contiguous range.
    extended_paths = tree.leaf_paths << (tree.depth - leaf_levels)
    leaf_order = np.argsort(extended_paths)
    extended_paths = extended_paths[leaf_order]
    cumulative_counts = np.concatenate([[0], np.cumsum(leaf_example_counts[leaf_order])])

    def find_subtree(path: int) -> tuple[NDArray[np.int64], int]:
        """Return the leaf indices and the example count of the subtree at `path`."""
        shift = tree.depth + 1 - path.bit_length()
        start, stop = np.searchsorted(extended_paths, [path << shift, (path + 1) << shift])
        return leaf_order[start:stop], int(cumulative_counts[stop] - cumulative_counts[start])

    expanded_paths: set[int] = set()
    collapsed_heap = [(0, 1)]  # (negated example count, path)
    while collapsed_heap and len(expanded_paths) + 1 < MAX_ROWS:
        path = heapq.heappop(collapsed_heap)[1]
        expanded_paths.add(path)
        for child_path in (2 * path, 2 * path + 1):
            leaves, example_count = find_subtree(child_path)
            if len(leaves) > 1:
                heapq.heappush(collapsed_heap, (-example_count, child_path))

    # Post-order without a recursive closure, whose reference cycle would retain `tree`.
    paths = [1, *(2 * path + side for path in expanded_paths for side in (0, 1))]
    paths.sort(key=lambda path: ((path + 1) << (tree.depth + 1 - path.bit_length()), -path))
    nodes: dict[int, LayoutNode] = {}
    unused_rows = iter(range(MAX_ROWS))
    for path in paths:
        leaves, example_count = find_subtree(path)
        if is_expanded := path in expanded_paths:
            row = (nodes[2 * path].row + nodes[2 * path + 1].row) / 2
        else:
            row = next(unused_rows)
        level = path.bit_length() - 1
        nodes[path] = LayoutNode(path, level, row, example_count, None if is_expanded else leaves)
    return list(nodes.values())
