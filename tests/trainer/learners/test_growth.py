import numpy as np
import pytest

from planetree_rt.common.progress import ignore_progress
from planetree_trainer.learners.growth import compute_size_penalty, grow_tree
from planetree_trainer.learners.synthetic_set import SyntheticSet


def create_synthetic_set(points, classes, weights):
    order = np.argsort(classes, kind="stable")
    exemplar_rows = np.unique(classes[order], return_index=True)[1]
    arrays = points.astype(np.float32), classes.astype(np.int32), weights.astype(np.float32)
    projection = np.eye(points.shape[1], dtype=np.float32)
    return SyntheticSet(*(array[order] for array in arrays), exemplar_rows, projection)


def predict_class(tree, point):
    """Return the class and depth of the leaf, by a reference traversal."""
    link = depth = 0
    while link >= 0:
        is_left = tree.planes[link, :-1] @ point + tree.planes[link, -1] > 0
        link, depth = tree.children[link, 0 if is_left else 1], depth + 1
    return ~link, depth


@pytest.mark.parametrize("feature_count", [1, 4, 7, 8, 15, 21])  # around the vector width
@pytest.mark.parametrize("max_depth", [3, 8])
def test_cost_matches_reference_traversal(feature_count, max_depth):
    rng = np.random.default_rng(feature_count)
    points = rng.normal(size=(2000, feature_count))
    classes = np.digitize(points[:, -1] + points[:, 0] ** 2 / 2, [-0.5, 0.3, 1, 2])
    data = create_synthetic_set(points, classes, rng.uniform(0.5, 1.5, len(points)))
    tree, cost = grow_tree(data, max_depth, rng, ignore_progress)
    predictions, depths = np.transpose([predict_class(tree, point) for point in data.points])
    error_rate = np.mean(data.weights * (predictions != data.classes))
    assert cost - compute_size_penalty(tree) == pytest.approx(error_rate, abs=0.003)
    assert error_rate < (0.1 if max_depth == 8 else 0.35)  # one leaf has 0.7
    assert depths.max() <= max_depth
    assert sorted(tree.children[tree.children >= 0]) == list(range(1, len(tree.children)))


def test_identical_points_give_leaf_of_heaviest_class():
    classes = np.arange(100) % 2
    data = create_synthetic_set(np.ones((100, 3)), classes, 0.5 + classes)
    tree, _ = grow_tree(data, 5, np.random.default_rng(0), ignore_progress)
    assert tree.children.tolist() == [[~1, ~1]]
