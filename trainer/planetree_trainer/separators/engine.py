"""Constraint generation: solve a coreset exactly, add misclassified points to it, and repeat.

An inseparable coreset proves the input inseparable, and the minimum size for a coreset is a lower
bound for the input. A coreset of a few hundred points decides most inputs.
"""

import numpy as np

from planetree_trainer.separators.kernels import Float32Array, Float64Array, Int32Array, Int64Array
from planetree_trainer.separators.scan import ViolationScanner, compute_path_codes
from planetree_trainer.separators.solvers.base import Solver, Witness
from planetree_trainer.separators.trees.partition import PartitionTree

INITIAL_CORESET_SIZE = 8
SAMPLE_SIZE = 2000  # points passed to `Solver.set_sample`
GROWTH_DIVISOR = 8  # each iteration adds the coreset's size divided by this
LARGE_CORESET_SIZE = 1000  # above this, no small certificate exists, so the coreset doubles
FULL_INPUT_FRACTION = 1 / 4  # a coreset of this fraction costs about as much as the full input
MIN_REFIT_BATCH_SIZE = 64  # margin violations requested per iteration, plus the coreset's size
_MAX_SCANNED_CLASSES = 8  # up to this count, one scan per class is faster than a sort


def find_class_representatives(classes: Int32Array) -> Int64Array:
    """Return the first row of each class that is present."""
    class_count = classes.max() + 1
    if class_count > _MAX_SCANNED_CLASSES:
        return np.unique(classes, return_index=True)[1]
    return np.unique([np.argmax(classes == class_index) for class_index in range(class_count)])


class CoresetEngine:
    """Runs a solver on a growing subset of distinct `points` that have at least two classes."""

    def __init__(self, points: Float32Array, classes: Int32Array) -> None:
        self.points, self.classes = points, classes
        self.latest_candidate: PartitionTree | None = None  # verified only on the coreset
        self._scanner = ViolationScanner(points, classes)
        self._coreset = np.empty(0, np.int64)
        self._coreset_codes = np.empty(0, np.int64)  # of the latest solution
        self._is_in_coreset = np.zeros(len(points), bool)
        sample = self._scanner.get_sample_rows(INITIAL_CORESET_SIZE)
        self._add_rows(np.union1d(sample, find_class_representatives(classes)))

    def find_separator(self, solver: Solver) -> PartitionTree | Witness:
        """Return a separator that is correct on every point in exact arithmetic, or a witness."""
        sample = self._scanner.get_sample_rows(SAMPLE_SIZE)
        solver.set_sample(
            self.points[sample].astype(np.float64), self.classes[sample].astype(np.int64)
        )
        none_excluded = np.zeros_like(self._is_in_coreset)
        while True:
            solver.timer.check_deadline()
            is_large_fraction = len(self._coreset) >= FULL_INPUT_FRACTION * len(self.points)
            if solver.needs_all_points or is_large_fraction:
                self._add_all_rows()
            points, classes = self._get_coreset_examples()
            codes = solver.solve_coreset(points, classes)
            if isinstance(codes, Witness):
                return Witness(self._coreset[codes.rows])
            candidate = solver.fit_candidate(points, classes, codes)
            self.latest_candidate, self._coreset_codes = candidate, codes
            if self._has_all_rows:
                return candidate
            size = len(codes)
            batch_size = size if size > LARGE_CORESET_SIZE else 1 + size // GROWTH_DIVISOR
            misclassified = self._scanner.find_violations(
                candidate, np.zeros_like(candidate.margins), batch_size, none_excluded
            )
            if not len(misclassified):
                return candidate
            if not self._add_rows(misclassified):
                # float64 cannot represent this separator, so a scan cannot verify it.
                self._add_all_rows()

    def maximise_margins(self, candidate: PartitionTree, solver: Solver) -> PartitionTree:
        """Return the tree with the partition of `candidate` and maximum margins on all points."""
        tree = solver.convert_candidate(candidate)
        if self._has_all_rows and tree is candidate:
            return tree
        while True:
            points, classes = self._get_coreset_examples()
            codes = compute_path_codes(tree, self.points[self._coreset])
            if (codes == codes[0]).all():
                # The gap is below float64 resolution. `build_verified_model` repairs any root.
                codes = 2 + (classes == classes[0])
            refitted = solver.fit_tree(points, classes, codes)
            batch_size = MIN_REFIT_BATCH_SIZE + len(self._coreset)
            violations = self._scanner.find_violations(
                refitted, refitted.margins, batch_size, self._is_in_coreset
            )
            if not self._add_rows(violations):
                return refitted

    def compute_all_codes(self, candidate: PartitionTree) -> Int64Array:
        """Return every point's path code in `candidate`, the latest result of `find_separator`."""
        if not self._has_all_rows:
            return compute_path_codes(candidate, self.points)
        return self._coreset_codes[np.argsort(self._coreset)]

    def fit_all_points(self, codes: Int64Array, solver: Solver) -> PartitionTree:
        """Return the tree for `codes`, which has one path code per input point."""
        self._coreset, self._is_in_coreset[:] = np.arange(len(self.points)), True
        return solver.fit_tree(*self._get_coreset_examples(), codes)

    def extend_to_all_points(self, tree: PartitionTree, solver: Solver) -> PartitionTree:
        """Return `tree` with every input point stored in it, not only the coreset."""
        if self._has_all_rows:
            return tree
        return self.fit_all_points(compute_path_codes(tree, self.points), solver)

    @property
    def _has_all_rows(self) -> bool:
        return len(self._coreset) == len(self.points)

    def _get_coreset_examples(self) -> tuple[Float64Array, Int64Array]:
        points = self.points.take(self._coreset, axis=0)
        return points.astype(np.float64), self.classes[self._coreset].astype(np.int64)

    def _add_rows(self, rows: Int64Array) -> int:
        """Append `rows` to the coreset, and return the number that were not already in it."""
        new_rows = rows[~self._is_in_coreset[rows]]
        self._coreset = np.concatenate([self._coreset, new_rows])
        self._is_in_coreset[new_rows] = True
        return len(new_rows)

    def _add_all_rows(self) -> None:
        self._add_rows(np.arange(len(self.points)))
