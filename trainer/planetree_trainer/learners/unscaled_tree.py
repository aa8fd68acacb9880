"""A tree over transformed features, and its conversion to a model over raw features."""

from typing import Any, NamedTuple

import numpy as np

from planetree_rt.core.examples import Examples
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_rt.core.tree import SMALLEST_NORMAL
from planetree_trainer.learners.array_ops import Floats, Ints
from planetree_trainer.learners.feature_transform import FeatureTransform

_MAX_OFFSET_ROWS = 4000  # examples that position the planes' offsets


class UnscaledTree(NamedTuple):
    """A tree before feature scaling is folded into it. Parents precede their children."""

    planes: Floats  # (nodes, d+1) a normal, then a bias; a positive value branches left
    children: Ints  # (nodes, 2) links: a node index, or ~class_index for a leaf

    def fold_projection(self, projection: Floats) -> UnscaledTree:
        """Return this tree over `points @ projection` as a tree over `points`."""
        normals = self.planes[:, :-1].astype(np.float64) @ projection.T
        return UnscaledTree(np.column_stack([normals, self.planes[:, -1]]), self.children)

    def map_classes(self, classes: Ints) -> UnscaledTree:
        """Return this tree with each leaf's class k replaced by `classes[k]`."""
        children, is_leaf = self.children.copy(), self.children < 0
        children[is_leaf] = ~classes[~children[is_leaf]]
        return UnscaledTree(self.planes, children)


def build_classifier(
    tree: UnscaledTree, transform: FeatureTransform, examples: Examples, **other_fields: Any
) -> ClassifierModel:
    """Return a model over raw features, with `transform` folded into the planes of `tree`.

    Each plane's offset is the projection onto it of the mean of the node's examples. That keeps
    the UGen's float32 subtraction precise however far the features are from the origin.
    """
    if transform.projection is not None:
        tree = tree.fold_projection(transform.projection)
    normals = tree.planes[:, :-1].astype(np.float64) * (transform.scale > 0)
    norms = np.linalg.norm(normals, axis=1)
    norms[norms == 0] = 1
    normals, biases = normals / norms[:, None], tree.planes[:, -1] / norms
    sample = transform.standardise_points(examples.points[:: len(examples) // _MAX_OFFSET_ROWS + 1])

    offsets = np.empty_like(normals)
    stack = [(0, sample, sample[0])]
    while stack:
        node, points, parent_offset = stack.pop()
        centre = points.mean(0) if len(points) else parent_offset
        offsets[node] = centre - (centre @ normals[node] + biases[node]) * normals[node]
        is_left = points @ normals[node] + biases[node] > 0
        for child, mask in zip(tree.children[node], (is_left, ~is_left), strict=True):
            if child >= 0:
                stack.append((child, points[mask], offsets[node]))

    raw_offsets = transform.centre + offsets * transform.scale
    planes = np.hstack([raw_offsets, normals * transform.inverse_scale])
    planes[np.abs(planes) < SMALLEST_NORMAL] = 0  # scsynth flushes subnormal numbers to zero
    float32_max = np.finfo(np.float32).max
    planes = planes.clip(-float32_max, float32_max)
    return ClassifierModel.from_nodes(planes, tree.children, examples, **other_fields)
