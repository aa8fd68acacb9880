"""The float32 model for an exact tree, verified on every example with the runtime's kernel."""

from collections.abc import Callable

import numpy as np

from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_DEPTH
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_trainer.separators.kernels import BoolArray, Int64Array
from planetree_trainer.separators.trees.axis_aligned import build_axis_aligned_tree
from planetree_trainer.separators.trees.directions import CandidateDirections
from planetree_trainer.separators.trees.greedy import grow_until_pure
from planetree_trainer.separators.trees.partition import PartitionTree
from planetree_trainer.separators.trees.rounding import round_planes


def build_verified_model(
    tree: PartitionTree, examples: Examples, build_full_tree: Callable[[], PartitionTree]
) -> tuple[ClassifierModel, int]:
    """Return the model, and the number of levels that it needs beyond the depth of `tree`.

    `tree` may store only a coreset; `build_full_tree` returns the same tree with all points.
    """
    model = ClassifierModel.from_nodes(round_planes(tree), tree.children, examples)
    if not len(_find_misclassified_rows(model)):
        return model, 0
    tree = build_full_tree()
    model = ClassifierModel.from_nodes(round_planes(tree), tree.children, examples)
    planes = round_planes(tree, _mark_incorrect_nodes(tree, model))
    model = ClassifierModel.from_nodes(planes, tree.children, examples)
    exact_depth = model.tree.depth
    if len(misclassified := _find_misclassified_rows(model)):
        model = _split_impure_leaves(model, misclassified)
        if len(_find_misclassified_rows(model)):
            raise InputError(
                "the range of the features is too wide to evaluate the separator in float32. "
                "Scale them to magnitudes below 1e30."
            )
    return model, model.tree.depth - exact_depth


def _find_misclassified_rows(model: ClassifierModel) -> Int64Array:
    predicted = model.leaf_classes.take(model.tree.find_leaves(model.examples.points))
    classes = model.examples.classes
    return np.flatnonzero((predicted != classes) & (classes >= 0))


def _mark_incorrect_nodes(tree: PartitionTree, model: ClassifierModel) -> BoolArray:
    """Return whether each node of `tree` contains a point that `model` misclassifies."""
    is_leaf = tree.children < 0
    order = np.argsort(tree.spans[:, :2][is_leaf])
    expected = np.repeat(~tree.children[is_leaf][order], np.diff(tree.spans)[is_leaf][order])
    predicted = model.leaf_classes[model.tree.find_leaves(tree.points)]
    cumulative_errors = np.cumsum(np.append(0, predicted != expected))
    return cumulative_errors[tree.spans[:, 2]] > cumulative_errors[tree.spans[:, 0]]


def _split_impure_leaves(model: ClassifierModel, misclassified: Int64Array) -> ClassifierModel:
    """Split the leaves of the `misclassified` rows by axis-aligned cuts, exact in float32."""
    tree, examples = model.tree, model.examples
    leaves = np.where(examples.classes >= 0, tree.find_leaves(examples.points), -1)
    base_children = tree.children.astype(np.int64)
    base_children[base_children < 0] = ~model.leaf_classes
    planes, children, node_count = [tree.planes], [base_children], len(base_children)
    for leaf in np.unique(leaves[misclassified]):
        points = examples.points[leaves == leaf].astype(np.float64)
        classes = examples.classes[leaves == leaf].astype(np.int64)
        directions = CandidateDirections(points, classes, is_oblique=False)
        codes = grow_until_pure(directions, classes, np.ones_like(classes))
        if codes is None:
            raise InputError(
                f"separating these examples in float32 needs more than {MAX_DEPTH} levels. "
                "Train without a separator, which tolerates misclassified examples."
            )
        subtree = build_axis_aligned_tree(points, classes, codes)
        base_children[tree.children == ~leaf] = node_count if len(subtree.spans) else ~classes[0]
        planes.append(subtree.planes.astype(np.float32))
        children.append(subtree.children + node_count * (subtree.children >= 0))
        node_count += len(subtree.spans)
    return ClassifierModel.from_nodes(np.vstack(planes), np.vstack(children), examples)
