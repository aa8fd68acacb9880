"""Builds a teaching set as float32 `Examples`, from a shape or from a convex model."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.spatial import KDTree

from planetree_rt.common.arrays import as_float32
from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import Label
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.base import Model
from planetree_rt.core.tree import PlaneTree
from planetree_trainer.teaching.polygons import Float64Array
from planetree_trainer.teaching.sets import (
    build_reflection_set,
    choose_plane_distance,
    normalise_vectors,
    teaching_set,
)

_MAX_ROUNDING_ERROR = 1e-3  # relative to the minimum distance between points of different labels
_MAX_COMPARED_EXAMPLES = 2000


class _HalfSpaces(NamedTuple):
    offsets: Float64Array  # (m, D)
    normals: Float64Array  # (m, D) unit vectors that point into the region


def build_shape_examples(kind: str, shape: Any) -> Examples:
    """Return `teaching_set(kind, shape)`. Raise InputError if float32 would distort it."""
    points, labels = teaching_set(kind, shape)
    examples = Examples.from_labels(points, labels)
    min_distance = KDTree(points[labels == 0]).query(points[labels == 1])[0].min()
    if np.abs(examples.points - points).max() > _MAX_ROUNDING_ERROR * min_distance:
        raise InputError(
            "the shape's smallest detail is too small for its distance from the origin, so float32 "
            "would distort it. Move it nearer to the origin."
        )
    return examples


def build_model_examples(model: Model) -> Examples:
    """Return the set for a model with two labels, one of which has a convex region."""
    if not model.is_tree_on_inputs or model.examples.targets is not None:
        raise InputError(f"a {model.kind} model has no teaching set. Give a classifier of vectors.")
    labels, leaf_classes = _get_leaf_classes(model)
    classes = np.unique(leaf_classes).tolist()
    if len(classes) != 2:
        raise InputError(
            f"the tree has {len(classes)} distinct labels; expected 2, for one plane or one convex "
            "region. Train on two classes with the separator line or convex-polygon."
        )
    for inside_class, outside_class in (classes, classes[::-1]):
        is_inside_leaf = leaf_classes == inside_class
        if (region := _find_convex_region(model.tree, is_inside_leaf)) is not None:
            interior_point = _choose_interior_point(model, is_inside_leaf, region)
            points, is_inside = build_reflection_set(interior_point, *region)
            point_classes = np.where(is_inside, inside_class, outside_class)
            return Examples(
                as_float32(points), point_classes, labels, columns=model.examples.columns
            )
    raise InputError(
        "neither class is one convex region: each occupies several subtrees. "
        "Train with the separator line, strip, wedge or convex-polygon."
    )


def measure_disagreement(model: Model, teaching_examples: Examples) -> float:
    """Return the fraction of the model's examples that float32 1-NN classifies differently."""
    points = model.examples.points[:: len(model.examples) // _MAX_COMPARED_EXAMPLES + 1]
    if not len(points):
        return 0.0
    with np.errstate(over="ignore"):
        squared_distances = [
            ((points - teaching_point) ** 2).sum(axis=1)
            for teaching_point in teaching_examples.points
        ]
    nearest_classes = teaching_examples.classes[np.argmin(squared_distances, axis=0)]
    _, leaf_classes = _get_leaf_classes(model)
    return float(np.mean(nearest_classes != leaf_classes[model.tree.find_leaves(points)]))


def _get_leaf_classes(model: Model) -> tuple[tuple[Label, ...], NDArray[np.int32]]:
    """Return the label table and each leaf's index in it. Without classes, paths are the labels."""
    class_numbers = model.leaf_class_numbers
    if class_numbers.all():
        return model.labels, class_numbers - 1
    return tuple(model.tree.leaf_paths.tolist()), np.arange(len(class_numbers), dtype=np.int32)


def _find_convex_region(tree: PlaneTree, is_inside_leaf: NDArray[np.bool_]) -> _HalfSpaces | None:
    """Return the planes above the subtree that has exactly the inside leaves, if there is one."""
    binary_paths = [f"{path:b}" for path in tree.leaf_paths.tolist()]
    inside_paths = list(compress(binary_paths, is_inside_leaf))
    subtree_path = inside_paths[0]
    while not all(path.startswith(subtree_path) for path in inside_paths):
        subtree_path = subtree_path[:-1]
    if sum(path.startswith(subtree_path) for path in binary_paths) > len(inside_paths):
        return None
    ancestor_paths = [int(subtree_path[:length], 2) for length in range(1, len(subtree_path))]
    planes = tree.planes[np.searchsorted(tree.node_paths, ancestor_paths)]
    offsets, normals = np.hsplit(planes.astype(np.float64), 2)
    if not (np.isfinite(planes).all() and normals.any(axis=1).all()):
        raise InputError("a plane is degenerate: its normal is zero or not finite. Train again.")
    signs = [[1 if digit == "0" else -1] for digit in subtree_path[1:]]
    return _HalfSpaces(offsets, normalise_vectors(normals) * signs)


def _choose_interior_point(
    model: Model, is_inside_leaf: NDArray[np.bool_], region: _HalfSpaces
) -> Float64Array:
    """Return a point of `region` near the examples, where float32 distances are most precise."""
    points, (offsets, normals) = model.examples.points, region
    if len(offsets) == 1:
        centroid = points.mean(axis=0, dtype=np.float64) if len(points) else offsets[0]
        extent = np.ptp(points, axis=0).max() if len(points) else 0
        projection = centroid - (centroid - offsets[0]) @ normals[0] * normals[0]
        return projection + (extent or choose_plane_distance(projection)) * normals[0]
    inside_points = points[is_inside_leaf[model.tree.find_leaves(points)]]
    if len(inside_points):
        centroid = inside_points.mean(axis=0, dtype=np.float64)
        if (((centroid - offsets) * normals).sum(axis=1) > 0).all():
            return centroid
    raise InputError("the region is degenerate: no example lies within it. Train again.")
