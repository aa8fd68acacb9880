"""The interface between the engine and the solver of each kind."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.timer import SearchTimer
from planetree_trainer.separators.trees.oblique import fit_planes
from planetree_trainer.separators.trees.partition import PartitionTree, build_partition


class Witness(NamedTuple):
    """A subset of the points that no separator of the kind separates."""

    rows: Int64Array

    @classmethod
    def from_all_points(cls, points: Float64Array) -> Self:
        return cls(np.arange(len(points)))


class Solver(ABC):
    """Solves one growing coreset: the points of each call extend those of the previous call."""

    needs_all_points = False

    def __init__(self, timer: SearchTimer, max_size: int) -> None:
        self.timer = timer
        self.max_size = max_size  # in levels, lines or edges
        self.size = 1  # the proven lower bound; after a success, the size of the solution

    @abstractmethod
    def solve_coreset(self, points: Float64Array, classes: Int64Array) -> Int64Array | Witness:
        """Return path codes, or a witness, for distinct `points` with at least two classes."""

    def set_sample(self, points: Float64Array, classes: Int64Array) -> None:  # noqa: B027 (optional)
        """Receive a uniform sample of the input. A coreset is biased towards class boundaries."""

    def estimate_codes(self, points: Float64Array) -> Int64Array | None:
        """Return heuristic path codes that are correct for most `points`, if available."""
        return None

    def fit_tree(
        self, points: Float64Array, classes: Int64Array, codes: Int64Array
    ) -> PartitionTree:
        """Return the maximum-margin tree of this kind for the partition `codes`."""
        tree = build_partition(points, classes, codes)
        fit_planes(tree, self.timer)
        return tree

    def fit_candidate(
        self, points: Float64Array, classes: Int64Array, codes: Int64Array
    ) -> PartitionTree:
        """Return the separator to test on the points outside the coreset."""
        return self.fit_tree(points, classes, codes)

    def convert_candidate(self, candidate: PartitionTree) -> PartitionTree:
        """Return the final tree for a `candidate` that is correct on every point.

        The engine refits any object other than `candidate` itself with `fit_tree`.
        """
        return candidate
