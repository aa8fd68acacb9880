import pickle
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_digits

from planetree_rt import Examples
from planetree_rt.core.confidence import (
    MAX_VALUES_PER_QUERY,
    build_confidence_index,
)
from planetree_rt.core.neighbours.confidence_index import (
    MAX_COMPETING_CLASSES,
    compute_confidences,
    create_index,
)
from planetree_rt.core.neighbours.metric import FittedMetric, transform_points
from planetree_trainer.learners.learn import learn
from tests.support.confidence import compute_error_aurocs, compute_novelty_aurocs


def compute_scores(examples, points, predictions=0):
    points = np.array(points, np.float32, ndmin=2)
    predictions = np.full(len(points), predictions, np.int32)
    return compute_confidences(build_confidence_index(examples), points, predictions)


def make_scaled_blobs(row_count, dimensions, seed=0, class_count=3, separation=8):
    """Return Gaussian classes that differ in every 16th feature, with scales from 1 to 1000."""
    classes = np.arange(row_count) % class_count
    points = np.random.default_rng(seed).normal(size=(row_count, dimensions))
    points[:, ::16] += separation * classes[:, None]
    return Examples.from_labels(points * np.geomspace(1, 1000, dimensions), classes)


@pytest.mark.parametrize(
    ("row_count", "dimensions"), [(30, 2), (3000, 2), (300, 13), (30, 104), (500, 104), (90, 600)]
)
def test_one_threshold_suits_all_data_set_shapes(row_count, dimensions):
    training_set = make_scaled_blobs(row_count, dimensions, seed=row_count)
    test_set = make_scaled_blobs(301, dimensions, seed=301)
    typical = compute_scores(training_set, test_set.points, test_set.classes)
    assert np.median(typical) > 0.8 and np.quantile(typical, 0.1) > 0.5
    outliers = test_set.points.copy()
    outliers[:, 1:] += 8 * np.geomspace(1, 1000, dimensions)[1:]
    assert np.quantile(compute_scores(training_set, outliers, test_set.classes), 0.9) < 0.1


def test_confidence_decreases_towards_another_class():
    scores = compute_scores(make_scaled_blobs(400, 1, class_count=2, separation=6), [[0], [3], [6]])
    assert scores[0] > 0.9 and scores[1] < 0.5 and scores[2] < 0.01


def test_point_with_conflicting_labels_has_low_confidence():
    examples = Examples.from_labels([[0], [1], [1], [2]], list("aabb"))
    assert compute_scores(examples, [1]) < 0.75 and compute_scores(examples, [0]) > 0.95


def test_empty_examples_and_labels_without_examples():
    empty = Examples(np.zeros((0, 2)), np.zeros(0), ())
    assert compute_scores(empty, [[1, 2], [np.nan, 0], [0, -np.inf]]).tolist() == [1, 0, 0]
    sparse = Examples(np.array([[0.0], [5], [9]]), np.array([1, 3, -1]), tuple("abcd"))
    scores = compute_scores(sparse, [[0], [0], [5], [9], [np.nan]], [0, 1, 3, 4, 1])
    assert scores == pytest.approx([0, 1, 1, 0, 0], abs=0.02)


@pytest.mark.parametrize(
    ("points", "labels"),
    [
        ([[1, 1]], "a"),
        ([[1, 1]] * 9, "a" * 9),
        ([[1, 1], [3, 1]], "ab"),
        ([[1, 1]] * 9 + [[3, 1]] * 9, "a" * 9 + "b" * 9),
        ([[1, 1], [1.1, 1]], "aa"),
    ],
)
def test_minimal_examples_distinguish_near_from_far(points, labels):
    examples = Examples.from_labels(points, list(labels))
    near, *far = compute_scores(examples, [[1.02, 1], [-20, 1], [1, 30], [3e38, -3e38]])
    assert near > 0.8 and max(far) < 0.05


@pytest.mark.parametrize("takes_per_class", [1, 4])
def test_near_duplicate_frames_do_not_reject_next_take(takes_per_class):
    rng = np.random.default_rng(0)
    class_centres = rng.normal(size=(3, 6))
    takes = np.repeat(np.arange(3 * takes_per_class, dtype=np.int32), 100)
    take_offsets = 0.05 * rng.normal(size=(3 * takes_per_class, 6))
    take_centres = class_centres[takes % 3] + take_offsets[takes]
    frames = take_centres + 0.001 * rng.normal(size=take_centres.shape)
    examples = Examples.from_labels(frames, takes % 3, takes=takes)
    next_takes = class_centres[0] + 0.05 * rng.normal(size=(50, 6))
    assert np.median(compute_scores(examples, next_takes)) > 0.8
    assert np.median(compute_scores(examples, rng.normal(size=(50, 6)))) < 0.05


def test_extreme_outlier_does_not_distort_metric():
    examples = make_scaled_blobs(90, 2)
    examples.points[0, 0] = 1e9
    typical, between, far = compute_scores(examples, [[0, 0], [4, 0], [-20, 0]])
    assert typical > 0.9 and between < 0.3 and far < 0.01


def test_rare_high_variance_class_is_accepted_beside_low_variance_class():
    rng = np.random.default_rng(0)
    silence, hits = 0.01 * rng.normal(size=(3000, 8)), 5 + rng.normal(size=(130, 8))
    examples = Examples.from_labels(np.vstack([silence, hits[:30]]), [0] * 3000 + [1] * 30)
    assert np.median(compute_scores(examples, hits[30:], 1)) > 0.7


@settings(max_examples=150)
@given(st.data(), st.integers(1, 24), st.integers(1, 4))
def test_any_finite_input_gives_unit_interval_and_one_numba_type(data, row_count, dimensions):
    finite_floats = st.floats(allow_nan=False, allow_infinity=False, width=32)
    points = data.draw(arrays(np.float32, (row_count + 3, dimensions), elements=finite_floats))
    classes = data.draw(arrays(np.int32, row_count, elements=st.integers(-1, 2)))
    examples = Examples(points[:row_count], classes, tuple("abc"))
    scores = compute_scores(examples, points, np.arange(len(points)) % 3)
    assert ((scores >= 0) & (scores <= 1)).all()
    assert numba.typeof(build_confidence_index(examples)) == numba.typeof(
        build_confidence_index(make_scaled_blobs(9, 2))
    )


@pytest.mark.parametrize(
    ("row_count", "dimensions", "class_count"), [(300_000, 3, 2), (6000, 104, 200), (1200, 1000, 3)]
)
def test_query_reads_bounded_number_of_values(row_count, dimensions, class_count):
    examples = make_scaled_blobs(row_count, dimensions, class_count=class_count, separation=100)
    index = build_confidence_index(examples)
    sizes = np.diff(index.starts)
    assert index.competitors.shape[1] == min(class_count - 1, MAX_COMPETING_CLASSES) and sizes.all()
    rows_per_query = sizes + sizes[index.competitors].sum(axis=1)
    assert rows_per_query.max() * index.points.shape[1] <= MAX_VALUES_PER_QUERY
    scores = compute_confidences(index, examples.points[-99:], examples.classes[-99:])
    assert np.median(scores) > 0.8


def compute_reference_score(index, whitened, classes, query, class_index):
    """Return the documented confidence of `query`, by sorting all float64 distances."""

    def measure_class(label):
        offsets = whitened[classes == label] - query
        offsets = offsets[np.argsort((offsets**2).sum(axis=1))[:6]]
        gram = offsets @ offsets.T + index.distance_floor**2
        gram += 0.3 * np.diag(gram.diagonal())
        return offsets[0] @ offsets[0], np.linalg.inv(gram).sum() ** -0.5

    own = measure_class(class_index)[1]
    competitors = map(measure_class, index.competitors[class_index])
    other = min(competitors, key=lambda distances: distances[0], default=(0, np.inf))[1]
    outlier = (min(own, other) / index.outlier_distances[class_index]) ** index.falloff_exponent
    if other == np.inf:
        return 1 / (1 + outlier)
    ambiguity = (own / other) ** (index.falloff_exponent / 2)
    penalty = 2 * outlier * (1 + 8 * min(ambiguity, 1)) + min(ambiguity**4, ambiguity) / 2
    return 1 / (1 + penalty**1.5)


@pytest.mark.parametrize("copy_count", [1, 20])
@pytest.mark.parametrize(
    ("row_count", "dimensions", "class_count"),
    [(4, 1, 2), (200, 2, 1), (333, 3, 2), (129, 13, 5), (65, 104, 3), (260, 9, 40), (40, 200, 2)],
)
def test_confidence_equals_exhaustive_search(row_count, dimensions, class_count, copy_count):
    rng = np.random.default_rng(row_count)
    classes = np.r_[np.arange(class_count), rng.integers(class_count, size=row_count - class_count)]
    points = rng.normal(size=(row_count, dimensions)) + rng.normal(size=(class_count, 1))[classes]
    rows = np.arange(row_count).repeat(rng.integers(1, copy_count + 1, row_count))
    examples = Examples.from_labels(points[rows], classes[rows])
    index = build_confidence_index(examples)
    assert len(index.points) == np.minimum(np.bincount(rows), 6).sum()

    sources = rng.integers(len(examples), size=60)
    noise = rng.normal(size=(60, dimensions)) * np.geomspace(1e-4, 30, 60)[:, None]
    queries, predictions = (
        (examples.points[sources] + noise).astype("f4"),
        examples.classes[sources],
    )
    metric = FittedMetric(index.centre, index.weights, index.axes[:, : len(index.axes)])
    whitened = transform_points(metric, examples.points)
    expected = [
        compute_reference_score(index, whitened, examples.classes, query, prediction)
        for query, prediction in zip(transform_points(metric, queries), predictions, strict=True)
    ]
    scores = compute_confidences(index, queries, predictions)
    assert scores == pytest.approx(expected, rel=1e-6, abs=1e-37)


def test_neighbours_are_exact_where_float32_cannot_order_them():
    rng = np.random.default_rng(0)
    directions, classes = rng.normal(size=(300, 4)), np.arange(300) // 100
    radii = 1 + 1e-9 * rng.random((300, 1))
    whitened = 1000 + radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    metric = FittedMetric(np.zeros(4), np.ones(4), np.eye(4))
    index = create_index(metric, whitened, np.arange(0, 301, 100))
    index = index._replace(competitors=np.array([[1, 2], [0, 2], [0, 1]]))
    queries = np.full((3, 4), 1000, np.float32)
    expected = [compute_reference_score(index, whitened, classes, queries[0], i) for i in range(3)]
    scores = compute_confidences(index, queries, np.arange(3, dtype=np.int32))
    assert scores == pytest.approx(expected, rel=1e-6)


def test_read_only_index_is_restored_with_the_compiled_type():
    examples = make_scaled_blobs(60, 5)
    index, buffers = build_confidence_index(examples), []
    data = pickle.dumps(index, buffer_callback=buffers.append)
    restored = pickle.loads(data, buffers=map(bytes, buffers))
    assert numba.typeof(restored) == numba.typeof(index)
    assert all(map(np.array_equal, restored, index, strict=True))


def test_index_is_deterministic_and_thread_safe():
    examples = make_scaled_blobs(600, 5)
    index, points = build_confidence_index(examples), examples.points + 1
    expected = compute_scores(examples, points, examples.classes)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: compute_confidences(index, points, examples.classes), range(8))
        assert all(np.array_equal(result, expected) for result in results)
    assert all(map(np.array_equal, index, build_confidence_index(examples), strict=True))


def test_untrained_digits_and_errors_rank_low():
    X, y = load_digits(return_X_y=True)
    split = X[:100], y[:100], X[100:1000], y[100:1000]
    auroc, baseline_auroc = compute_novelty_aurocs(learn, *split)
    assert auroc > baseline_auroc
    auroc, baseline_auroc = compute_error_aurocs(learn, *split)
    assert auroc > max(baseline_auroc, 0.8)
