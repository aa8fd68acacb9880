"""Zigzags: 2-level trees whose children put the same class towards the same end of the root."""

import itertools

import numpy as np

from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.solvers.levels import PlanarTreeSolver
from planetree_trainer.separators.solvers.sweep_step import ZIGZAG
from planetree_trainer.separators.trees.oblique import fit_planes
from planetree_trainer.separators.trees.partition import PartitionTree, create_unfitted_tree


class ZigzagSolver(PlanarTreeSolver):
    """At depth 3, finds two zigzags joined by a line."""

    shape = ZIGZAG

    def fit_tree(
        self, points: Float64Array, classes: Int64Array, codes: Int64Array
    ) -> PartitionTree:
        tree = super().fit_tree(points, classes, codes)
        for root in tree.children[0] if self.size == 3 else [0]:
            if root >= 0 and tree.children[root].min() >= 0 and not _is_zigzag(tree, root):
                self._align_child_with_root(tree, root)
        return tree

    def _align_child_with_root(self, tree: PartitionTree, root: int) -> None:
        """Refit `root` and one child as parallel planes, maximising the margin.

        Every continuous path from the current planes to a zigzag passes through such a pair.
        """
        candidates = []
        start, middle, stop = tree.spans[root]
        for child, sign in itertools.product(tree.children[root], (1, -1)):
            child_start, child_middle, child_stop = tree.spans[child]
            rows = np.r_[start:stop, np.arange(child_start, child_stop)[::sign]]
            count = stop - start
            left_count = child_middle - child_start if sign > 0 else child_stop - child_middle
            spans = np.array([[0, middle - start, count], [count, count + left_count, len(rows)]])
            pair = create_unfitted_tree(tree.points, rows, spans, tree.children[:2])
            fit_planes(pair, self.timer, parallel=True)
            pair.normals[1] *= sign
            candidates.append((child, pair))
        child, pair = max(candidates, key=lambda candidate: candidate[1].margins.min())
        tree.planes[[root, child]], tree.margins[[root, child]] = pair.planes, pair.margins


def _is_zigzag(tree: PartitionTree, root: int) -> bool:
    children = tree.children[root]
    x, y = tree.normals[root]
    tangential_components = tree.normals[children] @ (-y, x)
    has_same_left_class = tree.children[children[0], 0] == tree.children[children[1], 0]
    return bool(tangential_components.prod() * (1 if has_same_left_class else -1) >= 0)
