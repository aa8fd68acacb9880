"""Squared Euclidean distances as one matrix product, and brute-force nearest neighbours."""

import numpy as np

from planetree_trainer.learners.array_ops import Floats, Ints, iterate_batches


def augment_queries(points: Floats) -> Floats:
    """Return (n, d+2) such that `augment_queries(a) @ augment_references(b)` is |a - b|^2."""
    augmented = np.empty((len(points), points.shape[1] + 2), points.dtype)
    augmented[:, :-2], augmented[:, -2], augmented[:, -1] = points, compute_squared_norms(points), 1
    return augmented


def augment_references(points: Floats) -> Floats:
    """Return the right-hand factor (d+2, n) for `augment_queries`."""
    ones = np.ones(len(points), points.dtype)
    return np.vstack([-2 * points.T, ones, compute_squared_norms(points)])


def compute_squared_norms(points: Floats) -> Floats:
    return np.einsum("ij,ij->i", points, points)


def find_nearest_neighbours(
    queries: Floats, points: Floats, neighbour_count: int, groups: tuple[Ints, Ints] | None = None
) -> Ints:
    """Return indices (queries, neighbour_count) into `points`, nearest first.

    `groups` holds the group of each query and of each point; a query's own group is excluded.
    Indices repeat if there are too few points.
    """
    augmented_queries, references = augment_queries(queries), augment_references(points)
    neighbours = np.zeros((len(queries), neighbour_count), np.intp)
    for batch in iterate_batches(len(queries), len(points)):
        distances = augmented_queries[batch] @ references
        if groups is not None:
            np.putmask(distances, groups[0][batch, None] == groups[1], np.inf)
        rows = np.arange(len(distances))
        for rank in range(neighbour_count):  # a few vectorised scans are faster than a partial sort
            nearest = distances.argmin(1)
            is_unused = distances[rows, nearest] < np.inf
            neighbours[batch, rank] = np.where(is_unused, nearest, neighbours[batch, rank // 2])
            distances[rows, nearest] = np.inf
    return neighbours
