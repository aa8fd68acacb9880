import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from planetree_rt import Examples, InputError, Model
from planetree_trainer.learners.clusters import split_into_clusters
from tests.support.synthetic_data import make_blobs


def fit_clusters(points, cluster_count):
    return split_into_clusters(Examples(points, np.full(len(points), -1), ()), cluster_count)


@pytest.mark.parametrize("cluster_count", [1, 2, 7, 100])
def test_cluster_count_is_exact_and_no_cluster_is_empty(cluster_count, tmp_path):
    points = np.random.default_rng(0).normal(size=(400, 3))
    fit_clusters(points, cluster_count).save(tmp_path / "m.ptree")
    model = Model.load(tmp_path / "m.ptree")
    assert model.labels == tuple(range(1, cluster_count + 1))
    assert model.examples.counts.min() > 0 and model.tree.depth <= 10
    assert np.array_equal(model.predict(points), model.examples.classes + 1)


def test_splits_lie_in_gaps_and_labels_ascend():
    groups = np.repeat([0, 1, 2], [50, 200, 20])
    points = np.random.default_rng(0).normal(20.0 * groups)[:, None]
    assert np.array_equal(fit_clusters(points, 3).predict(points), groups + 1)


@pytest.mark.parametrize("scale", [1, [1e-6, 1, 1e6, 1]])
def test_separated_groups_are_recovered_at_any_feature_scale(scale):
    points, groups, *_ = make_blobs(5, rows_per_class=60, gap=15)
    predictions = fit_clusters(points * scale, 5).predict(points * scale)
    assert adjusted_rand_score(groups, predictions) > 0.98


def test_gap_in_small_scale_feature_outranks_large_scale_noise():
    rng = np.random.default_rng(0)
    groups = np.arange(400) % 2
    points = np.column_stack([rng.normal(0, 1000, 400), rng.normal(groups, 0.05)])
    assert np.array_equal(fit_clusters(points, 2).predict(points), groups + 1)


def test_elongated_gaussian_is_split_along_principal_axis():
    points = np.random.default_rng(0).normal(size=(2000, 3)) * [1, 10, 1]
    normal = fit_clusters(points, 2).tree.planes[0, 3:]
    assert abs(normal[1]) / np.linalg.norm(normal) > 0.99


def test_cluster_count_is_limited_by_distinct_points():
    points = np.tile([[0.0, 5], [1, 5], [4, 5]], (4, 1))
    assert fit_clusters(points, 3).examples.counts.tolist() == [4, 4, 4]
    with pytest.raises(InputError, match="only 3 distinct points"):
        fit_clusters(points, 4)
    with pytest.raises(InputError, match="12 examples are too few for 13"):
        fit_clusters(points, 13)
    with pytest.raises(InputError, match="from 1 to 4,096"):
        fit_clusters(points, 0)
