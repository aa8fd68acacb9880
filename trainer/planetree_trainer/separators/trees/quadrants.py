"""Two crossing lines, as a 2-level tree whose children share one plane."""

from collections.abc import Callable

import numpy as np

from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.trees.partition import (
    PartitionTree,
    build_partition,
    create_unfitted_tree,
)


def build_quadrant_tree(
    points: Float64Array,
    classes: Int64Array,
    codes: Int64Array,
    fit_line: Callable[[PartitionTree, int], object],
) -> PartitionTree:
    """Return the tree for `codes`, which occupy three or four quadrants.

    `fit_line` receives a one-node tree and the line's index, 0 or 1. An empty quadrant gets the
    class of the opposite quadrant.
    """
    quadrants = 3 - 2 * (codes & 1) - (codes >> 1 & 1)
    rows = np.argsort(quadrants, kind="stable")
    bounds = np.searchsorted(quadrants[rows], np.arange(5))
    class_sources = [q if bounds[q] < bounds[q + 1] else 3 - q for q in range(4)]
    children = np.array([1, 2, *~classes[rows[bounds[class_sources]]]]).reshape(3, 2)
    spans = bounds[np.array([[0, 2, 4], [0, 1, 2], [2, 3, 4]])]
    tree = create_unfitted_tree(points, rows, spans, children)
    for bit, nodes in enumerate(([0], [1, 2])):
        sides = codes >> bit & 1
        stump = build_partition(points, sides, sides)
        fit_line(stump, bit)
        tree.planes[nodes], tree.margins[nodes] = stump.planes, stump.margins
    return tree
