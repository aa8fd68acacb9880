"""Tree induction: greedy splits, then passes of joint optimisation, refitting and pruning."""

import math
from typing import NamedTuple

import numpy as np

from planetree_rt.common.progress import ProgressCallback
from planetree_trainer.learners.array_ops import Bools
from planetree_trainer.learners.levels import Level, split_levels
from planetree_trainer.learners.row_vectors import pad_rows
from planetree_trainer.learners.soft_tree import optimise_soft_tree
from planetree_trainer.learners.splits import SplitBudget, WeightedPoints
from planetree_trainer.learners.synthetic_set import SyntheticSet
from planetree_trainer.learners.unscaled_tree import UnscaledTree

_TASK = "Growing the tree"
_PROGRESS_START, _PROGRESS_SPAN = 0.7, 0.3  # fractions of the whole training run

_QUICK_BUDGET = SplitBudget(1000, 4, 6, 16, min_leaf_cost=2.0)
_FULL_BUDGET = SplitBudget(4000, 5, 8, 24, min_leaf_cost=1.0)
# From each size of the synthetic set: the pass count, the soft tree's epochs per pass, the budget.
_SCHEDULES = {
    0: (2, 2, _QUICK_BUDGET),
    10_000: (3, 2, _QUICK_BUDGET),
    25_000: (4, 3, _QUICK_BUDGET),
    50_000: (5, 3, _FULL_BUDGET),
    100_000: (8, 3, _FULL_BUDGET),
}
_MAX_EXTRA_PASSES = 4  # run while a class has no leaf

# Penalties are in units of the weighted error rate.
_SIZE_PENALTY = 0.004  # per factor of e in the node count
_MIN_NODE_PENALTY = 1e-5
_INITIAL_NODE_PENALTY = 5 * _MIN_NODE_PENALTY

_INITIAL_EXEMPLAR_BOOST = 3  # the extra weight of an exemplar, in node penalties
_BOOST_FACTOR = 10  # applied after each pass that leaves the exemplar's class without a leaf


class GrowthResult(NamedTuple):
    tree: UnscaledTree
    cost: float  # the weighted error rate on the synthetic set, plus the size penalty


def compute_size_penalty(tree: UnscaledTree) -> float:
    return _SIZE_PENALTY * math.log(len(tree.children))


def grow_tree(
    synthetic_set: SyntheticSet,
    max_depth: int,
    rng: np.random.Generator,
    progress: ProgressCallback,
) -> GrowthResult:
    """Return the lowest-cost tree of all passes, in the coordinates of the training set."""
    row_count = len(synthetic_set.points)
    min_row_count = max(size for size in _SCHEDULES if size <= row_count)
    pass_count, epoch_count, budget = _SCHEDULES[min_row_count]
    builder = _TreeBuilder(synthetic_set, budget, rng)
    results, node_penalty = [], _INITIAL_NODE_PENALTY
    for index in range(pass_count + _MAX_EXTRA_PASSES):
        progress(_TASK, _PROGRESS_START + _PROGRESS_SPAN * min((index + 0.5) / pass_count, 0.99))
        if 0 < index < pass_count:
            builder.tree = optimise_soft_tree(builder.tree, builder.data, epoch_count, rng)
        cost = builder.rebuild_tree(max_depth, node_penalty) + compute_size_penalty(builder.tree)
        missing_count = builder.boost_missing_classes()
        results.append((missing_count, cost, builder.tree))
        if index + 1 >= pass_count and not missing_count:
            break
        node_penalty = max(_MIN_NODE_PENALTY, _SIZE_PENALTY / len(builder.tree.children))
    _, cost, tree = min(results, key=lambda result: result[:2])
    tree = tree._replace(planes=tree.planes[:, : builder.data.feature_count + 1])
    return GrowthResult(tree.fold_projection(synthetic_set.projection), cost)


class _TreeBuilder:
    """Builds a tree top-down in each pass, initialising its nodes from the previous tree."""

    def __init__(
        self, synthetic_set: SyntheticSet, budget: SplitBudget, rng: np.random.Generator
    ) -> None:
        points, classes, self.base_weights, self.exemplar_rows, _ = synthetic_set
        self.budget, self.rng = budget, rng
        padded_points = pad_rows(points, np.ones((len(points), 1), np.float32))
        self.data = WeightedPoints(padded_points, classes, self.base_weights, points.shape[1])
        self.is_exemplar = np.zeros(len(points), bool)
        self.is_exemplar[self.exemplar_rows] = True
        self.exemplar_boosts = np.full(len(self.exemplar_rows), _INITIAL_EXEMPLAR_BOOST, np.float32)
        self.tree, self.root = self._create_constant_tree(~0), ~0

    def rebuild_tree(self, max_depth: int, node_penalty: float) -> float:
        """Replace `tree`, pruning at `node_penalty` per node. Return the weighted error rate."""
        row_count = len(self.base_weights)
        node_cost = node_penalty * row_count
        # An exemplar outweighs the cost of the nodes that isolate it, so no class is pruned away.
        weights = self.base_weights.copy()
        weights[self.exemplar_rows] += self.exemplar_boosts * node_cost
        self.data = self.data._replace(weights=weights)
        levels = split_levels(
            self.data,
            self.budget,
            self.is_exemplar,
            self.tree,
            self.root,
            max_depth,
            node_cost,
            self.rng,
        )
        masks, cost = _prune_levels(levels, node_cost)
        if not masks[0][0]:
            self.root = int(levels[0].leaf_links[0])
            self.tree = self._create_constant_tree(self.root)
            return cost / row_count
        self.tree, self.root = _join_levels(levels, masks), 0
        return cost / row_count - node_penalty * len(self.tree.planes)

    def boost_missing_classes(self) -> int:
        """Increase the exemplar weight of each class that has no leaf, and return their count."""
        is_missing = ~np.isin(~self.data.classes[self.exemplar_rows], self.tree.children)
        self.exemplar_boosts[is_missing] *= _BOOST_FACTOR
        return int(is_missing.sum())

    def _create_constant_tree(self, leaf_link: int) -> UnscaledTree:
        planes = np.zeros_like(self.data.points[:1])
        return UnscaledTree(planes, np.full((1, 2), leaf_link, np.int32))


def _prune_levels(levels: list[Level], node_cost: float) -> tuple[list[Bools], float]:
    """Return which nodes of each level have a subtree cheaper than a leaf, and the root's cost."""
    costs, masks = np.zeros(0), []
    for level in reversed(levels):
        subtree_costs = np.full(len(level.is_split), np.inf)
        subtree_costs[level.is_split] = costs[::2] + costs[1::2] + node_cost
        masks.append(subtree_costs < level.leaf_costs)
        costs = np.minimum(subtree_costs, level.leaf_costs)
    return masks[::-1], float(costs[0])


def _join_levels(levels: list[Level], masks: list[Bools]) -> UnscaledTree:
    """Return the tree of the nodes in `masks` that the root reaches, in breadth-first order."""
    is_reached, planes, links, node_count = np.ones(1, bool), [], [], 0
    for level, mask in zip(levels, masks, strict=True):
        is_node = mask & is_reached
        nodes = node_count + np.cumsum(is_node) - 1
        links.append(np.where(is_node, nodes, level.leaf_links)[is_reached])
        planes.append(level.planes[is_node])
        node_count += len(planes[-1])
        is_reached = is_node[level.is_split].repeat(2)
    children = np.concatenate(links[1:]).astype(np.int32).reshape(-1, 2)
    return UnscaledTree(np.concatenate(planes), children)
