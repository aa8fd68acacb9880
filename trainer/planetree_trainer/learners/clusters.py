"""Divisive clustering of unlabelled examples, by splits along principal axes."""

from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_CLASSES
from planetree_rt.core.covariance import compute_principal_axes
from planetree_rt.core.examples import UNLABELLED, Examples
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_trainer.learners.array_ops import Floats, limit_blas_threads
from planetree_trainer.learners.feature_transform import FeatureTransform
from planetree_trainer.learners.row_selection import compute_row_limit
from planetree_trainer.learners.unscaled_tree import UnscaledTree, build_classifier

_DEFAULT_MAX_DEPTH = 10
_EXTRA_LEVELS = 2  # above the minimum depth for the cluster count
_RAW_AXIS_BONUS = 1.2  # a factor on the gain of the principal axis in raw units
_STANDARDISED_AXIS_COUNT = 3
_TWO_MEANS_ITERATIONS = 6
_MAX_SEARCH_ROWS = 2000
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-7, 1e-12  # closer projections are not separated


class _Split(NamedTuple):
    gain: float  # the reduction in the within-cluster sum of squares
    plane: Floats


_NO_SPLIT = _Split(0.0, np.zeros(0))


def split_into_clusters(examples: Examples, count: int) -> ClassifierModel:
    """Return a model of `count` clusters, labelled from 1 in the tree's left-to-right order.

    These labels replace any that `examples` has.
    """
    if not isinstance(count, Integral) or not 1 <= count <= MAX_CLASSES:
        raise InputError(
            f"the cluster count is {count!r}; expected an integer from 1 to {MAX_CLASSES:,}"
        )
    if len(examples) < count:
        raise InputError(
            f"{len(examples):,} examples are too few for {count:,} clusters. "
            "Request fewer clusters."
        )
    labels = tuple(range(1, count + 1))
    unlabelled = replace(examples, classes=np.full(len(examples), UNLABELLED), labels=labels)
    notes = {"learner": "clusters"}
    if count == 1:
        model = ClassifierModel.from_constant(0, unlabelled, notes=notes)
    else:
        rows = np.random.default_rng(0).permutation(len(examples))[: compute_row_limit(examples)]
        transform = FeatureTransform.fit_unsupervised(examples.points[rows])
        with limit_blas_threads():
            points = transform.transform_points(examples.points[rows])
            tree = _build_cluster_tree(points, transform.scale, count)
            model = build_classifier(tree, transform, unlabelled, notes=notes)
    classes = model.leaf_classes[model.tree.find_leaves(examples.points)]
    return replace(model, examples=replace(unlabelled, classes=classes))


def _build_cluster_tree(points: Floats, raw_scales: Floats, cluster_count: int) -> UnscaledTree:
    """Split the cluster with the largest gain until there are `cluster_count` clusters."""
    max_depth = max(_DEFAULT_MAX_DEPTH, (cluster_count - 1).bit_length() + _EXTRA_LEVELS)
    # The dictionaries are keyed by path.
    clusters, splits = {1: points}, {1: _find_best_split(points, raw_scales)}
    planes: dict[int, Floats] = {}
    while len(clusters) < cluster_count:
        eligible_paths = [
            path for path, split in splits.items() if split.gain and path.bit_length() <= max_depth
        ]
        path = max(eligible_paths or splits, key=lambda candidate: splits[candidate].gain)
        if not splits[path].gain:
            raise InputError(
                f"the examples have only {len(clusters):,} distinct points, too few for "
                f"{cluster_count:,} clusters. Request fewer clusters."
            )
        members, planes[path] = clusters.pop(path), splits.pop(path).plane
        is_left = members @ planes[path][:-1] + planes[path][-1] > 0
        for child, subset in (2 * path, members[is_left]), (2 * path + 1, members[~is_left]):
            clusters[child], splits[child] = subset, _find_best_split(subset, raw_scales)
    links = {path: node for node, path in enumerate(planes)}
    links |= {path: ~index for index, path in enumerate(sorted(clusters, key=bin))}
    children = [[links[2 * path], links[2 * path + 1]] for path in planes]
    return UnscaledTree(np.array(list(planes.values())), np.array(children))


def _find_best_split(points: Floats, raw_scales: Floats) -> _Split:
    """Return the split along the raw principal axis, unless a standardised axis gains far more."""
    centre = points.mean(0, dtype=np.float64)
    centred = points - centre
    sample = centred[:_MAX_SEARCH_ROWS]  # the rows are already shuffled
    if not np.ptp(sample, axis=0).any():
        sample = centred
    scales = raw_scales / (raw_scales.max() or 1)
    raw_axes = compute_principal_axes(sample * scales, 1)[1].T
    standardised_axes = compute_principal_axes(sample, _STANDARDISED_AXIS_COUNT)[1].T
    directions = [axis * scales for axis in raw_axes]
    directions += [_refine_direction(sample, axis) for axis in standardised_axes]
    splits = [_find_split_along(centred, direction) for direction in directions] or [_NO_SPLIT]
    gain, plane = max(
        splits, key=lambda split: split.gain * (_RAW_AXIS_BONUS if split is splits[0] else 1)
    )
    if not gain:
        return _NO_SPLIT
    return _Split(gain, np.append(plane[:-1], plane[-1] - plane[:-1] @ centre))


def _refine_direction(centred: Floats, direction: Floats) -> Floats:
    """Return `direction` after 2-means iterations, which find a gap when no axis is dominant."""
    for _ in range(_TWO_MEANS_ITERATIONS):
        gain, plane = _find_split_along(centred, direction)
        if gain:
            is_left = centred @ plane[:-1] + plane[-1] > 0
            direction = centred[is_left].mean(0) - centred[~is_left].mean(0)
    return direction


def _find_split_along(centred: Floats, direction: Floats) -> _Split:
    """Return the split that maximises the between-cluster variance along `direction`."""
    # Lower values branch left, whatever the sign of the eigenvector.
    signed_norm = np.copysign(np.linalg.norm(direction), direction[np.abs(direction).argmax()])
    direction = direction / -(signed_norm or 1)
    projections = centred @ direction
    sorted_values = np.sort(projections - projections.mean())
    low_counts = np.arange(1, len(sorted_values))
    scores = np.cumsum(sorted_values)[:-1] ** 2 / (low_counts * low_counts[::-1])
    tolerance = _RELATIVE_TOLERANCE * np.ptp(sorted_values) + _ABSOLUTE_TOLERANCE
    scores[np.diff(sorted_values) <= tolerance] = 0
    if not scores.any():
        return _NO_SPLIT
    index = scores.argmax()
    threshold = projections.mean() + sorted_values[index : index + 2].mean()
    is_left = projections > threshold
    difference = is_left @ centred / is_left.sum() - ~is_left @ centred / (~is_left).sum()
    gain = difference @ difference * low_counts[index] * low_counts[-1 - index] / len(projections)
    return _Split(float(gain), np.append(direction, -threshold))
