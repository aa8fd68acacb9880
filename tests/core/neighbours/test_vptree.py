import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import planetree_rt as pt
from planetree_rt.core.neighbours import vptree

METRICS = ["euclidean", "manhattan", "chebyshev", "angular"]


def compute_all_distances(queries, items, metric="euclidean"):
    if metric != "angular":
        return cdist(queries, items, metric.replace("manhattan", "cityblock"))
    a, b = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (queries, items))
    return 2 * np.arctan2(cdist(a, b), cdist(a, -b))


def assert_nearest_match(index, queries, expected_distances, k, tolerance=1e-7):
    distances, indices = index.query(queries, k)
    assert distances.shape == indices.shape == (len(expected_distances), k)
    found_count = min(k, len(index))
    tolerances = {"rtol": 1e-12, "atol": tolerance}
    np.testing.assert_allclose(
        distances[:, :found_count], np.sort(expected_distances)[:, :found_count], **tolerances
    )
    np.testing.assert_allclose(
        np.take_along_axis(expected_distances, indices[:, :found_count], 1),
        distances[:, :found_count],
        **tolerances,
    )
    assert all(len(set(row)) == found_count for row in indices[:, :found_count].tolist())
    assert np.isposinf(distances[:, found_count:]).all() and (indices[:, found_count:] == -1).all()


def assert_within_radius(index, queries, expected_distances, radius):
    distances, indices = index.query_radius(queries, radius)
    for row, found, found_indices in zip(expected_distances, distances, indices, strict=True):
        assert sorted(found_indices) == np.flatnonzero(row <= radius).tolist()
        np.testing.assert_allclose(found, np.sort(row[found_indices]), atol=1e-7)


@settings(max_examples=150)
@given(
    st.sampled_from(METRICS),
    st.integers(1, 300),
    st.sampled_from([1, 2, 3, 9, 40]),
    st.integers(1, 50),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_queries_match_brute_force(metric, count, dimensions, k, tied, seed):
    random = np.random.default_rng(seed)
    shape = (count + 30, dimensions)
    rows = random.choice([-1.0, 1, 2], shape) if tied else random.normal(size=shape)
    items, queries = rows[:count], rows[count:]
    index, expected_distances = (
        pt.VPTree(items, metric),
        compute_all_distances(queries, items, metric),
    )
    assert_nearest_match(index, queries, expected_distances, k)
    assert_within_radius(
        index,
        queries,
        expected_distances,
        1.0 if tied else float(expected_distances.mean()) * 0.9 + 1e-3,
    )


def test_the_radius_is_inclusive():
    distances, indices = pt.VPTree([[0, 0], [3, 4], [6, 8]]).query_radius([[0, 0], [3, 4]], 5)
    assert [row.tolist() for row in distances] == [[0, 5], [0, 5, 5]]
    assert indices[0].tolist() == [0, 1]


@pytest.mark.parametrize("items", [np.eye(200), np.ones((200_000, 2)), np.ones((1, 3))])
def test_equal_distances_duplicates_and_one_item(items):
    queries = np.vstack([items[:2], np.zeros(items.shape[1])])
    assert_nearest_match(pt.VPTree(items), queries, compute_all_distances(queries, items), 3)


@pytest.mark.parametrize("metric", [*METRICS, "edit", math.dist])
def test_no_items_and_no_queries(metric):
    distances, indices = pt.VPTree([], metric).query([[1, 2]], k=2)
    assert distances.tolist() == [[math.inf] * 2] and indices.tolist() == [[-1, -1]]
    assert pt.VPTree([], metric).query_radius([[1, 2]], 9)[1][0].size == 0
    assert pt.VPTree([[1, 2]], metric).query([], k=3)[0].shape == (0, 3)


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_brute_force_search_is_exact_despite_float32_rounding(scale):
    random = np.random.default_rng(0)
    items = random.normal(size=(600, 100)) + 1e6 * random.integers(0, 2, (600, 1))
    queries = np.vstack([items[:300] + random.normal(size=(300, 100)), np.full(100, 1e45)])
    items, queries = items * scale, queries * scale
    index, expected_distances = pt.VPTree(items), compute_all_distances(queries, items)
    assert_nearest_match(index, queries, expected_distances, 5, tolerance=0)
    assert "_brute_force_index" in vars(index)
    found = index.query_radius(queries, 15 * scale)[1]
    assert list(map(len, found)) == (expected_distances <= 15 * scale).sum(axis=1).tolist()


@pytest.mark.parametrize("dimensions", [2, 60])
def test_results_larger_than_one_buffer_are_concatenated(monkeypatch, dimensions):
    monkeypatch.setattr(vptree, "_RESULT_BUFFER_SIZE", 50)
    items, queries = np.split(np.random.default_rng(1).normal(size=(480, dimensions)), [400])
    index, expected_distances = pt.VPTree(items), compute_all_distances(queries, items)
    assert_nearest_match(index, queries, expected_distances, 7)
    assert_within_radius(index, queries, expected_distances, np.quantile(expected_distances, 0.05))


def compute_reference_edit_distance(a, b):
    if not a or not b:
        return len(a) + len(b)
    if a[0] == b[0]:
        return compute_reference_edit_distance(a[1:], b[1:])
    return 1 + min(
        compute_reference_edit_distance(a[i:], b[j:]) for i, j in [(1, 0), (0, 1), (1, 1)]
    )


@settings(max_examples=40)
@given(st.lists(st.text("abé", max_size=5), min_size=1, max_size=40), st.text("abéz", max_size=5))
def test_edit_distance_matches_its_definition(words, word):
    index = pt.VPTree(words, "edit")
    expected_distances = np.array(
        [[compute_reference_edit_distance(word, other) for other in words]], float
    )
    assert_nearest_match(index, word, expected_distances, 3)
    assert_within_radius(index, [word], expected_distances, 2)


def test_edit_distance_takes_any_sequences():
    index = pt.VPTree([("kick", "hat", "snare"), (60, 62, 64)], "edit")
    distances, indices = index.query([["kick", "snare"], [60, 61, 64, 65]])
    assert distances.tolist() == [[1], [2]] and indices.tolist() == [[0], [1]]


def test_callable_metric_is_exact_with_few_calls():
    calls = []

    def count_and_measure(a, b):
        calls.append(1)
        return abs(a - b)

    items, queries = np.split(np.random.default_rng(2).normal(size=(2020, 2)) @ [1, 1j], [2000])
    index = pt.VPTree(iter(items), count_and_measure)
    calls.clear()
    assert_nearest_match(index, queries, abs(queries[:, None] - items), 1)
    assert len(calls) < 0.02 * len(items) * len(queries)


def test_callable_metric_with_equal_distances():
    index = pt.VPTree(range(3000), lambda a, b: a != b)
    distances, indices = index.query([1234], k=2)
    assert distances.tolist() == [[0, 1]] and indices[0, 0] == 1234


def test_items_of_any_layout_are_copied():
    items = np.arange(40).reshape(2, 20).T.astype(">f4")
    index = pt.VPTree(items)
    assert index.query(items[3])[1].tolist() == [[3]]
    items = np.arange(5.0)
    index = pt.VPTree(items)
    items[:] = 0
    assert index.query([3.9, 1.2])[1].tolist() == [[4], [1]]


def test_threads_share_a_tree():
    items = np.random.default_rng(3).normal(size=(3000, 4))
    index = pt.VPTree(items)
    with ThreadPoolExecutor(4) as pool:
        for _, indices in pool.map(index.query, [items] * 8):
            assert indices.ravel().tolist() == list(range(3000))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pt.VPTree([[0, 1]], "cosine"), "metric is 'cosine'"),
        (lambda: pt.VPTree([[0, 1], [np.nan, 0]]), "row 1 of the items"),
        (lambda: pt.VPTree([[1e151]]), "above 1e\\+150"),
        (lambda: pt.VPTree(["kick"]), 'metric="edit"'),
        (lambda: pt.VPTree([1, 2], "edit"), "requires strings"),
        (lambda: pt.VPTree([[1, 1], [0, 0]], "angular"), "row 1 .* all zeros"),
        (lambda: pt.VPTree([[0, 1]]).query([[1, 2, 3]]), r"shape \(n, 2\)"),
        (lambda: pt.VPTree([[0, 1]]).query([[np.inf, 2]]), "row 0 of the queries"),
        (lambda: pt.VPTree([[0, 1]]).query([[1, 2]], k=0), "k is 0"),
        (lambda: pt.VPTree([[0, 1]]).query_radius([[1, 2]], np.nan), "radius is nan"),
        (lambda: pt.VPTree([1, 2, 3], lambda a, b: -1), "metric returned -1"),
    ],
)
def test_invalid_input_raises_error_with_cause(call, message):
    with pytest.raises(pt.InputError, match=message):
        call()
