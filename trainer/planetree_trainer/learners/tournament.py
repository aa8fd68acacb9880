"""Exact conversion of a linear classifier to a tree."""

import numpy as np

from planetree_trainer.learners.array_ops import Floats
from planetree_trainer.learners.unscaled_tree import UnscaledTree


def build_tournament_tree(coefficients: Floats) -> UnscaledTree:
    """Return a tree of depth K-1 that computes the argmax of K linear scores.

    `coefficients` is (K, d+1): each class's weights, then its bias. Each level compares the best
    class so far with the next class.
    """
    best_classes = np.zeros(1, np.int32)  # one per node of the current level
    planes = []
    for next_class in range(1, len(coefficients)):
        planes.append(coefficients[best_classes] - coefficients[next_class])
        right_classes = np.full_like(best_classes, next_class)
        best_classes = np.column_stack([best_classes, right_classes]).ravel()
    links = np.concatenate([np.arange(1, len(best_classes) - 1), ~best_classes])
    return UnscaledTree(np.concatenate(planes), links.reshape(-1, 2).astype(np.int32))
