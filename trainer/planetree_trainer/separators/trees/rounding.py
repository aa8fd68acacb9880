"""Rounding of float64 planes to float32 planes that give the same partition."""

import numpy as np

from planetree_trainer.separators.kernels import BoolArray, Float32Array, Float64Array
from planetree_trainer.separators.trees.partition import PartitionTree

MIN_MARGIN_FRACTION = 0.9  # of the float64 margin, for a rounded plane to be accepted
CANDIDATE_COUNT = 128  # per family of candidate planes
TEST_POINT_COUNT = 512  # candidates are evaluated on the points nearest to the plane
MAX_DISPLACEMENT_ULPS = 2**14  # of a candidate's offset, along the plane


def round_planes(tree: PartitionTree, is_incorrect: BoolArray | None = None) -> Float32Array:
    """Return the planes of `tree` in float32.

    A local search replaces those that lose too much margin, and those marked in `is_incorrect`.
    """
    planes, dimensions = tree.planes.astype(np.float32), tree.points.shape[1]
    errors = np.abs(((planes[:, :dimensions] - tree.offsets) * tree.normals).sum(axis=1))
    needs_search = errors > (1 - MIN_MARGIN_FRACTION) * tree.margins
    if is_incorrect is not None:
        needs_search |= is_incorrect
    for node in np.flatnonzero(needs_search).tolist():
        planes[node] = _search_nearby_planes(tree, node)
    return planes


def _search_nearby_planes(tree: PartitionTree, node: int) -> Float32Array:
    start, middle, stop = tree.spans[node]
    offset, normal, points = tree.offsets[node], tree.normals[node], tree.points[start:stop]
    distances = (points - offset) @ normal
    nearest = np.argsort(np.abs(distances))[:TEST_POINT_COUNT]
    is_left = nearest < middle - start
    right_support = points[np.argmax(np.where(np.arange(start, stop) < middle, -np.inf, distances))]
    best_plane, best_margin = tree.planes[node].astype(np.float32), -np.inf
    with np.errstate(all="ignore"):
        for offsets, normals in _generate_candidates(offset, normal, right_support):
            planes = np.hstack(np.broadcast_arrays(offsets, normals)).astype(np.float32)
            margins = _compute_margins(planes, points[nearest].astype(np.float32), is_left)
            if margins.max() > best_margin:
                best_plane, best_margin = planes[margins.argmax()], margins.max()
            if best_margin >= MIN_MARGIN_FRACTION * tree.margins[node]:
                break
    return best_plane


def _generate_candidates(
    offset: Float64Array, normal: Float64Array, right_support: Float64Array
) -> list[tuple[Float64Array, Float64Array]]:
    """Return families of (offsets, normals), starting with the one that preserves `normal`.

    Far from the origin, float32 values form a coarse lattice. Some lattice point is still close to
    the plane, and if it is far from `offset`, a small tilt cancels its remaining distance.
    """
    generator = np.random.default_rng(0)
    tangents = generator.normal(size=(CANDIDATE_COUNT, len(normal)))
    tangents -= np.outer(tangents @ normal, normal)
    ulp = np.spacing(np.float32(np.abs(offset).max()))
    lengths = ulp * np.geomspace(1, MAX_DISPLACEMENT_ULPS, CANDIDATE_COUNT)
    offsets = (offset + tangents * lengths[:, None]).astype(np.float32).astype(np.float64)
    offsets[0] = offset
    shifts = offsets - offset
    tilted = normal - shifts * (shifts @ normal / (shifts * shifts).sum(axis=1))[:, None]
    rescaled = normal * generator.uniform(1, 2, (CANDIDATE_COUNT, 1))
    # A point on the plane branches right, so `right_support` is a valid offset for any gap.
    return [(offsets, normal), (offsets, tilted), (offset, rescaled), (right_support, rescaled)]


def _compute_margins(
    planes: Float32Array, points: Float32Array, is_left: BoolArray
) -> Float64Array:
    """Return each plane's margin in the runtime's arithmetic; -inf if it misclassifies a point."""
    offsets, normals = np.split(planes, 2, axis=1)
    sums = np.zeros((len(planes), len(points)), np.float32)
    for i, column in enumerate(points.T):
        sums += (column - offsets[:, i, None]) * normals[:, i, None]
    margins = np.abs(sums).min(axis=1) / np.linalg.norm(normals, axis=1)
    return np.where(((sums > 0) == is_left).all(axis=1) & (margins >= 0), margins, -np.inf)
