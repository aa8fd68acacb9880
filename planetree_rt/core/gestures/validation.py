"""Checks a model's arrays, which the kernels index without bounds checks."""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.core.gestures.arrays import (
    CHANNEL_COUNT,
    COLUMN_COUNT,
    FIRST_CLASS_FEATURE,
    MAX_WINDOW_LENGTH,
    MIN_DELAY,
    SHAPE_SIZE,
    GestureArrays,
)
from planetree_rt.core.tree import PlaneTree


def complete_arrays(
    arrays: GestureArrays, tree: PlaneTree, is_gesture_leaf: NDArray[np.bool_], dimensions: int
) -> GestureArrays:
    """Return `arrays` with its derived fields. Raise InputError if it is inconsistent."""
    template_count = max(len(arrays.templates), 1)
    expected_shapes = {
        "centre": (dimensions,),
        "projection": (dimensions, CHANNEL_COUNT),
        "window_lengths": (max(len(arrays.window_lengths), 1),),
        "templates": (template_count, SHAPE_SIZE),
        "template_table": (template_count, COLUMN_COUNT),
    }
    for name, shape in expected_shapes.items():
        array = getattr(arrays, name)
        if array.shape != shape or not np.isfinite(array).all():
            raise InputError(f"{name} has shape {array.shape}; expected finite values {shape}")
    for name, lengths in (
        ("window_lengths", arrays.window_lengths),
        ("template_table", arrays.template_table[:, MIN_DELAY]),
    ):
        if not 1 <= lengths.min() <= lengths.max() <= MAX_WINDOW_LENGTH:
            raise InputError(f"{name} has a length outside 1 to {MAX_WINDOW_LENGTH} ticks")
    if tree.dimensions <= FIRST_CLASS_FEATURE or is_gesture_leaf.shape != tree.leaf_paths.shape:
        raise InputError(
            f"the tree has {tree.dimensions} dimensions and {len(tree.leaf_paths)} leaves; "
            f"expected more than {FIRST_CLASS_FEATURE} dimensions and {len(is_gesture_leaf)} leaves"
        )
    # Leaves are numbered in the order in which they appear in `children`.
    parents, sides = np.nonzero(tree.children < 0)
    if sides[is_gesture_leaf].any():
        raise InputError("leaf_classes has a gesture in a right leaf; expected only left leaves")
    is_gesture_node = np.isin(parents, parents[is_gesture_leaf])
    leaf_nodes = np.where(is_gesture_node, parents, -1).astype(np.int32)
    return arrays._replace(leaf_nodes=leaf_nodes).derive_state_size(tree.dimensions)
