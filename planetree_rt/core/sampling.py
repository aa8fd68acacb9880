"""Grouping rows by class, and stratified sampling."""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

MIN_ROWS_PER_CLASS = 20


def sort_rows_by_class(classes: NDArray[np.integer]) -> Indices:
    """Return the row indices in stable order of class, with unlabelled rows first."""
    return np.argsort(classes.astype(np.int16), kind="stable")  # int16 selects a radix sort


def group_rows_by_class(classes: NDArray[np.integer]) -> list[Indices]:
    """Return the ascending row indices of each class that is present, in order of class."""
    order = sort_rows_by_class(classes)
    return np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)


def sample_evenly(counts: Indices, max_count: int | Indices) -> Indices:
    """Return evenly spaced row indices from consecutive groups whose sizes are `counts`.

    `max_count` is one limit for all groups, or one limit per group.
    """
    sample_counts = np.minimum(counts, max_count)
    groups = np.repeat(np.arange(len(counts)), sample_counts)
    ranks = np.arange(len(groups)) - (np.cumsum(sample_counts) - sample_counts)[groups]
    return (np.cumsum(counts) - counts)[groups] + ranks * counts[groups] // sample_counts[groups]


def sample_stratified(
    classes: NDArray[np.integer],
    sample_size: int,
    rng: np.random.Generator | None = None,
    min_per_class: int | None = None,
) -> Indices:
    """Return about `sample_size` ascending row indices, in proportion to the class sizes.

    Within a class, rows are drawn with `rng`, or are evenly spaced if it is None. Each class keeps
    at least `min_per_class` rows, or all that it has. The default is `MIN_ROWS_PER_CLASS`, reduced
    to an equal part of `sample_size` if there are many classes.
    """
    if len(classes) <= sample_size:
        return np.arange(len(classes))
    groups = group_rows_by_class(classes)
    counts = np.array([len(rows) for rows in groups])
    if min_per_class is None:
        min_per_class = max(1, min(MIN_ROWS_PER_CLASS, sample_size // len(groups)))
    quotas = np.maximum(counts * sample_size // len(classes), min_per_class)
    if rng is None:
        return np.sort(np.concatenate(groups)[sample_evenly(counts, quotas)])
    samples = [rng.permutation(rows)[:quota] for rows, quota in zip(groups, quotas, strict=True)]
    return np.sort(np.concatenate(samples))
