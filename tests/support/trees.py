"""Random trees, numerical edge cases and a reference traversal."""

import numpy as np

GRID_TREE = [  # the example on the PlaneTree UGen's help page
    [0.5, 0.5, -0.7, 0.4, 0, 0],
    [0.3, 0.7, 0.4, 0.7, 1, 1],
    [0.5, 0.2, -0.8, -0.8, 1, 1],
]
GRID_POINTS = [[x / 10, y / 10] for y in range(11) for x in range(11)]
GRID_PATHS = [
    int(path)
    for path in "55566666777 55566677777 55556777777 55557777777 55555777777 55555777777 "
    "55555477777 55554447777 55444447777 44444444777 44444444777".replace(" ", "")
]
_SPECIAL_VALUES = [np.nan, np.inf, -np.inf, 3e38, -3e38, 0.0, -0.0]


def make_random_frames(rng, dimensions, depth, early_leaves=0.0):
    """Return the frames of a tree whose planes pass near the origin.

    `early_leaves` is the probability that a branch between the root and the last level is a leaf.
    """
    node_count = 2**depth - 1
    frames = rng.normal(size=(node_count, 2 * dimensions + 2)).astype(np.float32)
    frames[:, :dimensions] *= 0.3
    frames[:, -2:] = rng.random((node_count, 2)) < early_leaves
    frames[0, -2:] = 0
    frames[node_count // 2 :, -2:] = 1
    return frames


def sample_points_on_planes(rng, frames, point_count):
    """Return points on the planes of the first three nodes, where rounding decides the branch."""
    dimensions = frames.shape[1] // 2 - 1
    planes = frames[rng.integers(min(len(frames), 3), size=point_count)].astype(np.float64)
    offsets, normals = planes[:, :dimensions], planes[:, dimensions:-2]
    points = rng.normal(size=(point_count, dimensions))
    projections = ((points - offsets) * normals).sum(axis=1) / (normals**2).sum(axis=1)
    return (points - projections[:, None] * normals).astype(np.float32)


def sample_edge_case_points(rng, frames, point_count):
    """Return equal shares of on-plane points, Gaussian points and points with special values."""
    points = sample_points_on_planes(rng, frames, point_count)
    points[1::3] = rng.normal(size=points[1::3].shape)
    special_points = points[2::3]
    row_count, dimensions = special_points.shape
    for _ in range(2):
        values = rng.choice(_SPECIAL_VALUES, row_count)
        special_points[np.arange(row_count), rng.integers(dimensions, size=row_count)] = values
    return points


def compute_reference_paths(frames, points):
    """Return the UGen's paths, computed in numpy independently of the evaluator."""
    frames, points = np.asarray(frames, np.float32), np.asarray(points, np.float32)
    dimensions = points.shape[1]
    paths, active_rows = np.ones(len(points), np.int64), np.arange(len(points))
    while len(active_rows):
        nodes = frames[paths[active_rows] - 1]
        with np.errstate(all="ignore"):
            products = (points[active_rows] - nodes[:, :dimensions]) * nodes[:, dimensions:-2]
            is_left = np.add.accumulate(products, axis=1)[:, -1] > 0
        paths[active_rows] = 2 * paths[active_rows] + ~is_left
        active_rows = active_rows[np.where(is_left, nodes[:, -2], nodes[:, -1]) == 0]
    return paths
