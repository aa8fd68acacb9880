"""A brute-force reference solver, and assertions on the result of `separate`."""

import itertools
from functools import cache

import numpy as np

from planetree_trainer import separate
from planetree_trainer.separators.kinds import KIND_BY_NAME


class BruteForceSolver:
    """Exhaustive search, for about a dozen distinct integer points in the plane.

    Perturbing each pair's normal in both directions enumerates every projection order.
    """

    def __init__(self, points, labels):
        self.points, self.labels = np.array(points, np.int64), list(labels)
        self.all_rows = frozenset(range(len(labels)))
        scale = 4 * int(np.ptp(self.points)) ** 2 + 1
        differences = {tuple(p - q) for p, q in itertools.permutations(self.points, 2)}
        self.normals = [
            np.array([scale * y + sign * x, sign * y - scale * x])
            for x, y in differences
            for sign in (1, -1)
        ]
        self.half_planes = self.enumerate_half_planes(self.normals)

    def enumerate_half_planes(self, normals):
        """Return the row sets of all half-planes that have one of `normals`."""
        projections = [self.points @ normal for normal in normals]
        sides = {
            frozenset(np.flatnonzero(values >= threshold).tolist())
            for values in projections
            for threshold in values
        }
        return sides | {self.all_rows - side for side in sides}

    def is_pure(self, rows):
        return len({self.labels[row] for row in rows}) < 2

    def find_min_depth(self, half_planes):
        @cache
        def is_feasible(cell, depth):
            subsets = {cell & side for side in half_planes} - {cell, frozenset()} if depth else ()
            return self.is_pure(cell) or any(
                is_feasible(subset, depth - 1) and is_feasible(cell - subset, depth - 1)
                for subset in subsets
            )

        depths = (depth for depth in range(len(self.labels)) if is_feasible(self.all_rows, depth))
        return next(depths, None)

    def count_label_changes(self, normal):
        """Return the number of label changes along `normal`, or None if two labels tie."""
        pairs = sorted(set(zip(self.points @ normal, self.labels, strict=True)))
        if len(pairs) > len(dict(pairs)):
            return None
        return sum(a[1] != b[1] for a, b in itertools.pairwise(pairs))

    def get_binary_classes(self):
        """Return the row set of each label if there are exactly two, otherwise an empty list."""
        labels = set(self.labels)
        groups = [frozenset(r for r in self.all_rows if self.labels[r] == v) for v in labels]
        return groups if len(groups) == 2 else []

    def find_min_edge_count(self):
        for count in range(1, len(self.labels)):
            for inside in self.get_binary_classes():
                supersets = [side for side in self.half_planes if inside <= side]
                minimal = [side for side in supersets if not any(s < side for s in supersets)]
                for sides in itertools.combinations(minimal, count):
                    if frozenset.intersection(*sides) == inside:
                        return count
        return None

    def compute_outcome(self, kind):
        """Return the minimum size or None if `kind` minimises, otherwise the separability."""
        axes, classes = np.eye(2, dtype=int), self.get_binary_classes()
        if kind == "double-wedge":
            return any(a ^ b in classes for a in self.half_planes for b in self.half_planes)
        if kind == "axis-crossing":
            pairs = itertools.product(*(self.enumerate_half_planes([axis]) for axis in axes))
            return any(
                all(map(self.is_pure, (a & b, a - b, b - a, self.all_rows - a - b)))
                for a, b in pairs
            )
        if kind == "one-direction":
            counts = [count for count in map(self.count_label_changes, axes) if count is not None]
            size = int(min(counts)).bit_length() if counts else None
        elif kind in ("strip", "three-parallel", "min-parallel"):
            size = min(map(self.count_label_changes, self.normals))
        elif kind in ("wedge", "convex-polygon"):
            size = self.find_min_edge_count()
        elif kind.startswith("axis"):
            size = self.find_min_depth(self.enumerate_half_planes(axes))
        else:
            size = self.find_min_depth(self.half_planes)
        if KIND_BY_NAME[kind].unit:
            return size
        is_within_limit = size is not None and size <= KIND_BY_NAME[kind].max_size
        return is_within_limit and (kind != "strip" or bool(classes))


def get_outcome(result):
    """Return `result` in the form of `BruteForceSolver.compute_outcome`."""
    return result.size if KIND_BY_NAME[result.kind].unit else result.found


def separate_and_verify(points, labels, kind, **options):
    """Return the result of `separate`, after asserting the postconditions of a complete search."""
    result = separate(points, labels, kind, **options)
    assert result.found is not None and result.stopped is None
    assert (result.model is not None) == result.found == (result.witness is None)
    if result.found:
        assert np.array_equal(result.model.predict(points), labels)
        assert result.extra_levels == 0
        assert result.optimal == (result.size is not None and result.size == result.lower_bound)
        if len(np.unique(labels)) > 1:
            assert_tree_matches_kind(result)
    return result


def assert_tree_matches_kind(result):
    kind, tree = result.kind, result.model.tree
    normals = tree.planes[:, tree.dimensions :].astype(float)
    unit, max_size = KIND_BY_NAME[kind].unit, KIND_BY_NAME[kind].max_size
    if unit == "level":
        assert tree.depth == result.size
    elif unit == "line" or (unit == "edge" and result.size <= 8):
        assert len(normals) == result.size
    elif not unit:
        assert tree.depth <= max_size
    if kind in ("strip", "wedge", "three-parallel"):
        assert len(normals) <= max_size
    if kind in ("strip", "three-parallel", "min-parallel", "one-direction"):
        assert (normals == normals[0]).all()
    if kind.startswith("axis") or kind == "one-direction":
        assert (np.count_nonzero(normals, axis=1) == 1).all()
    if kind in ("double-wedge", "axis-crossing") and len(normals) > 1:
        assert np.array_equal(tree.planes[1], tree.planes[2])
        assert kind == "double-wedge" or normals[0] @ normals[1] == 0
    if kind == "zigzag" and len(normals) == 3:
        signs = np.where(result.model.leaf_classes[[0, 2]], 1, -1)
        assert (signs * (normals[1:] @ (-normals[0, 1], normals[0, 0]))).prod() > -1e-6


def assert_irreducible(result, points, labels, is_separable):
    points, labels = np.asarray(points)[result.witness], np.asarray(labels)[result.witness]
    assert result.irreducible and not is_separable(points, labels)
    for row in range(len(points)):
        assert is_separable(np.delete(points, row, axis=0), np.delete(labels, row))
