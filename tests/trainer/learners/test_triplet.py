import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_digits, make_circles
from sklearn.tree import DecisionTreeClassifier

from planetree_rt import Examples, InputError, Model
from planetree_trainer.learners.triplet import grow_triplet_tree
from tests.support.shared import import_shared_module
from tests.support.triplets import compute_determined_error_rates


def make_overlapping_examples(row_count=600, class_count=2, dimensions=2, seed=0):
    classes = np.arange(row_count) % class_count
    centres = 1.5 * np.random.default_rng(9).normal(size=(class_count, dimensions))
    centres[:2, 0] = -1, 1
    noise = np.random.default_rng(seed).normal(size=(row_count, dimensions))
    return Examples.from_labels(centres[classes] + noise, classes)


def test_worked_example_has_two_parallel_planes_around_overlap():
    examples = Examples.from_labels(np.arange(10.0)[:, None], list("aaababbabb"))
    model = grow_triplet_tree(examples, tolerance=0, max_depth=2, abstain=True)
    assert model.tree.planes.tolist() == [[2.5, 1], [7.5, 1]]
    assert model.predict([[2.4], [2.6], [7.4], [7.6]]).tolist() == ["a", *["undetermined"] * 2, "b"]
    assert model.confidence([5.0]) == 0
    tolerant_model = grow_triplet_tree(examples, tolerance=0.2, max_depth=2, abstain=True)
    assert "undetermined" not in tolerant_model.predict(examples.points)


@settings(max_examples=60)
@given(
    st.sampled_from([0, 0.02, 0.1, 0.99]), st.integers(2, 7), st.integers(1, 12), st.integers(0, 99)
)
def test_error_rate_is_within_tolerance_at_every_determined_node(
    tolerance, class_count, max_depth, seed
):
    model = grow_triplet_tree(
        make_overlapping_examples(300, class_count, 3, seed), tolerance, max_depth
    )
    assert model.tree.depth <= max_depth
    assert (compute_determined_error_rates(model) <= tolerance).all()


@settings(max_examples=100)
@given(st.data(), st.integers(1, 30), st.integers(1, 3))
def test_growth_terminates_on_any_finite_examples(data, row_count, dimensions):
    finite_floats = st.floats(allow_nan=False, allow_infinity=False, width=32)
    points = data.draw(arrays(np.float32, (row_count, dimensions), elements=finite_floats))
    labels = data.draw(arrays(int, row_count, elements=st.integers(0, 3)))
    model = grow_triplet_tree(Examples.from_labels(points, labels), 0, 30)
    assert np.isfinite(model.tree.planes).all() and not compute_determined_error_rates(model).any()


def test_undetermined_leaves_predict_majority_with_low_confidence_or_abstain(tmp_path):
    examples = make_overlapping_examples()
    majority_model, abstaining_model = (
        grow_triplet_tree(examples, 0.02, 4, abstain) for abstain in (False, True)
    )
    abstaining_model.save(tmp_path / "m.ptree")
    is_undetermined = Model.load(tmp_path / "m.ptree").predict(examples.points) == "undetermined"
    assert 0.05 < is_undetermined.mean() < 0.8 and abstaining_model.labels == (0, 1, "undetermined")
    is_correct = majority_model.predict(examples.points) == examples.classes
    assert is_correct[~is_undetermined].mean() >= 0.98 and is_correct[is_undetermined].mean() > 0.5
    confidence = majority_model.confidence(examples.points)
    assert confidence[is_undetermined].max() < 0.4 and np.median(confidence[~is_undetermined]) > 0.8


def test_higher_tolerance_increases_coverage_and_reduces_accuracy():
    training_set = make_overlapping_examples(3000)
    test_set = make_overlapping_examples(3000, seed=1)
    coverage, accuracy = [], []
    for tolerance in (0.005, 0.04, 0.2):
        predictions = grow_triplet_tree(training_set, tolerance, 4, True).predict(test_set.points)
        coverage.append(np.mean(predictions != "undetermined"))
        accuracy.append(np.mean(predictions == test_set.classes.astype(str)) / coverage[-1])
    assert (np.diff(coverage) > 0).all() and (np.diff(accuracy) < 0).all()


@pytest.mark.parametrize(
    ("points", "labels"),
    [
        ([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]),
        make_circles(200, noise=0.03, factor=0.4, random_state=0),
        (np.arange(200.0)[:, None], [0] * 199 + [1]),
        (np.random.default_rng(0).normal(size=(40, 900)), np.arange(40) % 4),
        ([[1, 2]] * 3, [7] * 3),
        (np.append(1e30, np.arange(99.0))[:, None], np.arange(100) // 34),
    ],
    ids=["xor", "rings", "rare class", "wide", "one class", "outlier"],
)
def test_degenerate_data_sets_are_fitted(points, labels):
    model = grow_triplet_tree(Examples.from_labels(points, labels), max_depth=14)
    assert np.mean(model.predict(points) == labels) >= 0.98
    assert set(model.predict(points)) == set(labels)


def test_label_table_is_preserved_and_unlabelled_rows_are_ignored():
    examples = Examples(np.array([[0.0], [1], [0]]), np.array([2, 0, -1]), ("z", "deleted", "a"))
    model = grow_triplet_tree(examples, abstain=True)
    assert model.predict([[0], [1]]).tolist() == ["a", "z"]
    assert grow_triplet_tree(model.examples, abstain=True).labels == model.labels
    assert model.labels == ("z", "deleted", "a", "undetermined")


def test_accuracy_exceeds_cart_on_digits():
    X, y = load_digits(return_X_y=True)
    model = grow_triplet_tree(Examples.from_labels(X[:900], y[:900]))
    cart = DecisionTreeClassifier(random_state=0).fit(X[:900], y[:900])
    assert np.mean(model.predict(X[900:]) == y[900:]) > cart.score(X[900:], y[900:]) + 0.05


@pytest.mark.needs("shared", "scsynth")
def test_ugen_abstains_on_same_points():
    model = grow_triplet_tree(make_overlapping_examples(class_count=4), abstain=True)
    points = make_overlapping_examples(seed=1).points
    oracle = import_shared_module("supercollider", "ugen_oracle")
    paths = oracle.classify_with_ugen(model.tree.frames, points)
    ugen_labels = [str(model.path_labels[path]) for path in paths]
    assert ugen_labels == model.predict(points).tolist() and "undetermined" in ugen_labels


@pytest.mark.parametrize(
    ("labels", "options", "expected_message"),
    [
        ("ab", {"tolerance": 1}, "at least 0 and below 1"),
        ("ab", {"tolerance": np.nan}, "at least 0 and below 1"),
        ("ab", {"max_depth": 0}, "from 1 to 30"),
        ("ab", {"max_depth": 31}, "from 1 to 30"),
        (["a", "undetermined"], {"abstain": True}, "Rename it"),
    ],
)
def test_invalid_parameters_are_rejected(labels, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        grow_triplet_tree(Examples.from_labels([[0], [1]], list(labels)), **options)
