import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

from planetree_rt import Examples, InputError
from planetree_rt.common.errors import ParameterError
from planetree_rt.common.limits import MAX_DIMENSIONS
from planetree_trainer.learners import kernel_scorers, row_selection
from planetree_trainer.learners.learn import learn
from planetree_trainer.readers.examples import read_examples
from tests.support.shared import DATA_DIRECTORY, import_shared_module
from tests.support.synthetic_data import compute_accuracy, make_blobs, make_rings, make_takes


def fit_model(points, labels, **options):
    return learn(Examples.from_labels(points, labels), **options)


def test_nonlinear_boundaries_are_fitted_within_max_depth():
    X, y, *test_set = make_rings()
    model = fit_model(X, y, max_depth=7)
    assert model.tree.depth <= 7
    assert compute_accuracy(model, *test_set) > 0.97


def test_accuracy_exceeds_1nn_with_ten_digits_per_class():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    training_rows = np.concatenate([order[y[order] == digit][:10] for digit in range(10)])
    test_rows = np.setdiff1d(order, training_rows)
    standardised = X / (X[training_rows].std(0) + 1e-9)
    distances = np.linalg.norm(standardised[test_rows, None] - standardised[training_rows], axis=2)
    baseline_accuracy = np.mean(y[training_rows][distances.argmin(1)] == y[test_rows])
    model = fit_model(X[training_rows], y[training_rows])
    assert compute_accuracy(model, X[test_rows], y[test_rows]) > baseline_accuracy


def test_feature_interaction_is_found_among_noise_features():
    X = np.random.default_rng(0).uniform(-1, 1, (1000, 10))
    y = X[:, 3] * X[:, 7] > 0
    assert compute_accuracy(fit_model(X[:400], y[:400]), X[400:], y[400:]) > 0.93


@pytest.mark.parametrize("class_count", [2, 3, 5])
def test_well_separated_classes_get_one_leaf_each(class_count):
    X, y, *test_set = make_blobs(class_count, rows_per_class=20, gap=20)
    model = fit_model(X, y)
    assert len(model.leaf_classes) == class_count
    assert compute_accuracy(model, *test_set) == 1


def test_tree_depends_on_seed_and_not_on_thread_count():
    X, y, *_ = make_rings(60)
    first_model = fit_model(X, y)
    with threadpool_limits(2):
        assert np.array_equal(fit_model(X, y, seed=0).tree.frames, first_model.tree.frames)
    assert not np.array_equal(fit_model(X, y, seed=1).tree.frames, first_model.tree.frames)


def test_one_example_per_class_predicts_nearest_example():
    X, y, *test_set = make_blobs(6, rows_per_class=1, gap=10)
    model = fit_model(X, y)
    assert compute_accuracy(model, X, y) == 1
    assert compute_accuracy(model, *test_set) > 0.98


def test_single_class_gives_constant_prediction():
    assert fit_model([[0.0], [1.0]], ["kick"] * 2).predict([[-9.0], [9.0]]).tolist() == ["kick"] * 2


@pytest.mark.parametrize(
    ("class_count", "max_depth", "min_accuracy"), [(50, 10, 0.98), (16, 4, 0.9)]
)
def test_each_of_many_classes_gets_a_leaf(class_count, max_depth, min_accuracy):
    X, y, *test_set = make_blobs(class_count, dimensions=8)
    model = fit_model(X, y, max_depth=max_depth)
    assert model.tree.depth <= max_depth
    assert set(model.leaf_classes) == set(range(class_count))
    assert compute_accuracy(model, *test_set) > min_accuracy


def test_max_depth_too_small_for_class_count_is_rejected():
    with pytest.raises(ParameterError, match=r"17 classes do not fit .* depth 4") as raised:
        fit_model(*make_blobs(17)[:2], max_depth=4)
    assert "--max-depth to 5 or more" in raised.value.format_with_options()


@pytest.mark.parametrize(
    "options", [{"max_depth": 0}, {"max_depth": 31}, {"max_depth": 2.5}, {"seed": -1}]
)
def test_invalid_parameters_are_rejected(options):
    with pytest.raises(InputError, match="expected an integer"):
        fit_model(*make_blobs()[:2], **options)


def test_rare_classes_are_predicted():
    X, y, *test_set = make_blobs(4, rows_per_class=[1000, 1000, 3, 1])
    assert compute_accuracy(fit_model(X, y), *test_set) > 0.98


def test_constant_and_duplicate_features_preserve_accuracy():
    X, y, X_test, y_test = make_rings()

    def add_features(points, constant):
        return np.column_stack([np.full(len(points), constant), points, points[:, 0]])

    # A feature that is constant in training is ignored, whatever its test value.
    model = fit_model(add_features(X, 0.1), y)
    assert compute_accuracy(model, add_features(X_test, 1e6), y_test) > 0.97


@pytest.mark.parametrize(
    ("scale", "origin"), [([1e-6, 1e6], 0), ([1e-6, 1e-6], 0), ([1e25, 1e-25], 0), (1, 1e6)]
)
def test_accuracy_is_invariant_to_scale_and_origin(scale, origin):
    X, y, X_test, y_test = make_rings()
    model = fit_model(X * scale + origin, y)
    assert compute_accuracy(model, X_test * scale + origin, y_test) > 0.97
    offsets = (model.tree.planes[:, :2] - origin) / scale
    assert np.abs(offsets).max() < 10


def test_extreme_outlier_preserves_accuracy():
    X, y, *test_set = make_rings()
    X[0, 0] = 1e9
    assert compute_accuracy(fit_model(X, y), *test_set) > 0.95


@pytest.mark.parametrize(
    ("rows_per_class", "dimensions"), [(4, 200), (4, MAX_DIMENSIONS), (170, 600)]
)
def test_more_features_than_examples(rows_per_class, dimensions):
    X, y, *test_set = make_blobs(3, rows_per_class, dimensions, gap=0.8)
    assert compute_accuracy(fit_model(X, y), *test_set) > 0.97


def test_near_duplicate_frames_generalise_to_new_takes():
    examples = make_takes(takes_per_class=24, frame_count=100, gap=5)
    model = learn(examples.select_rows(examples.takes < 12))
    test_examples = examples.select_rows(examples.takes >= 12)
    assert compute_accuracy(model, test_examples.points, test_examples.classes) > 0.93


def test_large_sets_use_subsampling_and_nystroem_approximation(monkeypatch):
    monkeypatch.setattr(row_selection, "_MAX_ROWS", 600)
    monkeypatch.setattr(kernel_scorers, "_MAX_EXACT_ROWS", 500)
    monkeypatch.setattr(kernel_scorers, "_NYSTROEM_CENTRES", 100)
    X, y, *test_set = make_rings(900)
    model = fit_model(X, y)
    assert len(model.examples) == 900
    assert compute_accuracy(model, *test_set) > 0.98


def test_label_table_and_unlabelled_rows_are_preserved():
    points = [[0.0], [1.0], [500.0], [10.0], [11.0]]
    examples = Examples(points, [3, 3, -1, 1, 1], ("deleted", "high", "empty", "low"))
    model = learn(examples)
    assert model.examples is examples
    assert model.predict([[2.0], [9.0]]).tolist() == ["low", "high"]
    with pytest.raises(InputError, match="no labelled examples"):
        learn(examples.select_rows([2]))


def test_progress_is_monotonic():
    fractions = []
    fit_model(*make_rings(60)[:2], progress=lambda task, fraction: fractions.append(fraction))
    assert fractions == sorted(fractions)
    assert 0 <= fractions[0] < 0.1 and 0.9 < fractions[-1] <= 1


@settings(max_examples=25)
@given(st.data())
def test_any_finite_examples_give_valid_tree(data):
    shape = data.draw(st.tuples(st.integers(2, 9), st.integers(1, 3)))
    values = st.floats(width=32, allow_nan=False, allow_infinity=False)
    X = data.draw(arrays(np.float32, shape, elements=values | st.sampled_from([0.0, 1.0])))
    y = data.draw(arrays(int, shape[0], elements=st.integers(0, 2), fill=st.nothing()))
    with np.errstate(all="raise", under="ignore"):
        model = fit_model(X, y, max_depth=3)
    assert np.isfinite(model.tree.planes).all() and model.tree.depth <= 3
    assert set(model.predict(X)) <= set(y)


def test_learners_do_not_import_scikit_learn():
    code = (
        "import sys, planetree_trainer.feedback, planetree_trainer.learners.learn,"
        "planetree_trainer.learners.clusters; sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.needs("shared", "scsynth")
def test_ugen_matches_predict_on_raw_drum_features():
    hits = read_examples([DATA_DIRECTORY / "sp-tools" / "snaretrainingcomplete.json"])
    is_training = np.arange(len(hits)) % 3 > 0
    model = learn(hits.select_rows(is_training))
    oracle = import_shared_module("supercollider", "ugen_oracle")
    paths = oracle.classify_with_ugen(model.tree.frames, hits.points)
    ugen_labels = np.array([model.path_labels[path] for path in paths])
    assert ugen_labels.tolist() == model.predict(hits.points).tolist()
    assert np.mean((ugen_labels == np.array(hits.labels)[hits.classes])[~is_training]) > 0.86
