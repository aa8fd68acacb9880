"""Construction of a hit model's tree. HitModel describes its layout."""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.hit_selection import MIN_LOG_ODDS
from planetree_rt.core.tree import SMALLEST_NORMAL, PlaneTree
from planetree_trainer.learners.array_ops import Bools, Floats, Ints
from planetree_trainer.sounds.hit_scorer import HitScorer

_SHRINKAGE = 0.1  # of the within-class covariance towards its mean variance
_MIN_COMPETITOR_FRACTION = 0.002  # of a class's rows; with fewer at a node, it is eliminated


def compute_tree_depth(instrument_count: int, unit_count: int) -> int:
    """The levels are the root, the search for the class number, the units and the log-odds."""
    return 1 + (instrument_count - 1).bit_length() + unit_count + 1


def build_hit_tree(
    scorer: HitScorer, classes: Ints, features: Floats, targets: Bools
) -> tuple[PlaneTree, NDArray[np.int32], NDArray[np.float32]]:
    """Return the tree, leaf classes and leaf trust, given the scorer's training data.

    `classes` has the class index of each instrument, in ascending order.
    """
    builder = _TreeBuilder(scorer, classes)
    root = builder.add_selector_node(1)
    is_single = targets.sum(axis=1) == 1
    builder.children[root] = [
        builder.add_tournament(features[is_single], targets[is_single].argmax(axis=1)),
        builder.add_selection_subtree(0, len(classes)),
    ]
    planes = np.array(builder.planes)
    planes[np.abs(planes) < SMALLEST_NORMAL] = 0  # scsynth flushes subnormal numbers to zero
    tree, leaves = PlaneTree.from_nodes(planes, builder.children)
    return tree, leaves // 2, (leaves % 2).astype(np.float32)


class _TreeBuilder:
    """A linear function is a normal and then a bias, over centred features."""

    def __init__(self, scorer: HitScorer, classes: Ints) -> None:
        self._scorer, self._classes = scorer, classes
        self._centre = scorer.centre.astype(np.float64)
        self.planes: list[Floats] = []
        self.children: list[list[int]] = []

    def add_selector_node(self, class_number: int) -> int:
        """Add a node at which a last feature below `class_number` branches left."""
        bias = class_number - 0.5 - self._centre[-1]
        return self._add_node(np.r_[np.zeros(len(self._centre) - 1), -1, bias])

    def add_selection_subtree(self, start: int, stop: int) -> int:
        """Add the subtrees of the instruments from `start` to `stop`, under a binary search."""
        if stop - start == 1:
            log_odds = self._scorer.weights[:, start, -1].astype(np.float64)
            log_odds[-1] -= MIN_LOG_ODDS
            return self._add_instrument_subtree(start, 0, log_odds)
        middle = (start + stop) // 2
        node = self.add_selector_node(self._classes[middle] + 1)
        self.children[node] = [
            self.add_selection_subtree(start, middle),
            self.add_selection_subtree(middle, stop),
        ]
        return node

    def add_tournament(self, features: Floats, instruments: Ints) -> int:
        """Add a single-label subtree, in which linear discriminants eliminate instruments."""
        points, counts = features - self._centre, np.bincount(instruments)
        means = np.zeros((len(counts), points.shape[1]))
        np.add.at(means, instruments, points / counts[instruments, None])
        residuals = points - means[instruments]
        covariance = residuals.T @ residuals / len(points)
        ridge = _SHRINKAGE * np.trace(covariance) / len(covariance) + np.finfo(np.float32).eps
        normals = np.linalg.solve(covariance + ridge * np.eye(len(covariance)), means.T).T
        functions = np.column_stack([normals, -(normals * means).sum(axis=1) / 2])
        scores = points @ normals.T + functions[:, -1]
        totals = np.maximum(np.bincount(scores.argmax(axis=1), minlength=len(counts)), 1)
        depth = compute_tree_depth(*self._scorer.unit_weights.shape)
        return self._add_tournament_subtree(functions, totals, scores, depth - 1)

    def _add_tournament_subtree(
        self, functions: Floats, totals: Ints, scores: Floats, max_depth: int
    ) -> int:
        """`scores` has the rows at this node, and `totals` each instrument's wins in all rows."""
        fractions = np.bincount(scores.argmax(axis=1), minlength=len(totals)) / totals
        first, *others = np.argsort(-fractions)
        if not (max_depth and others and fractions[others[0]] > _MIN_COMPETITOR_FRACTION):
            return self._create_leaf(first, is_hit=True)
        node = self._add_node(functions[first] - functions[others[0]])
        is_left = scores[:, first] > scores[:, others[0]]
        self.children[node] = [
            self._add_tournament_subtree(functions, totals, scores[mask], max_depth - 1)
            for mask in (is_left, ~is_left)
        ]
        return node

    def _add_instrument_subtree(self, instrument: int, unit: int, log_odds: Floats) -> int:
        """Branch on each unit's plane. On either side, the unit is a linear term of `log_odds`."""
        scorer = self._scorer
        if unit == scorer.unit_weights.shape[1]:
            node = self._add_node(log_odds)
            self.children[node] = [self._create_leaf(instrument, each) for each in (True, False)]
            return node
        function = scorer.weights[:, instrument, unit].astype(np.float64)
        node = self._add_node(function)
        active_log_odds = log_odds + scorer.unit_weights[instrument, unit] * function
        self.children[node] = [
            self._add_instrument_subtree(instrument, unit + 1, each)
            for each in (active_log_odds, log_odds)
        ]
        return node

    def _add_node(self, function: Floats) -> int:
        normal, bias = function[:-1], function[-1]
        offset = self._centre - bias * normal / (normal @ normal)
        self.planes.append(np.concatenate([offset, normal]))
        self.children.append([])
        return len(self.planes) - 1

    def _create_leaf(self, instrument: int, is_hit: bool) -> int:
        return ~(2 * int(self._classes[instrument]) + is_hit)
