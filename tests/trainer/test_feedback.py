import json
import threading
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from planetree_rt import Examples
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_trainer.feedback import assess, describe_model_defects
from planetree_trainer.learners.learn import learn
from planetree_trainer.regression.learn import learn_regression
from tests.support.synthetic_data import make_blobs, make_takes


class SpyLearner:
    """A learner that records its training sets, and returns a model that predicts class 0."""

    def __init__(self):
        self.training_sets = []

    def __call__(self, examples):
        self.training_sets.append(examples)
        return ClassifierModel.from_constant(0, examples)


def test_each_example_is_held_out_once_and_1nn_uses_same_folds():
    X, y, *_ = make_blobs(rows_per_class=[30, 20, 10], gap=1)
    X *= [1, 1000, 1, 0.001]
    spy = SpyLearner()
    report = assess(Examples.from_labels(X, y, names=np.arange(60).astype(str)), spy)
    assert (report.accuracy, report.folds, report.flatters) == (0.5, 5, False)
    assert report.confusion == [[30, 0, 0], [20, 0, 0], [10, 0, 0]]
    is_correct = []
    for training_set in spy.training_sets:
        test_rows = np.setdiff1d(np.arange(60), training_set.names.astype(int))
        reference = make_pipeline(StandardScaler(), KNeighborsClassifier(1))
        reference.fit(training_set.points, training_set.classes)
        is_correct.extend(reference.predict(X[test_rows]) == y[test_rows])
    assert len(is_correct) == 60 and report.neighbour_accuracy == np.mean(is_correct) < 1
    json.dumps(msgspec.structs.asdict(report))


def test_random_labels_score_at_chance_level():
    X, y, *_ = make_blobs(2, rows_per_class=40, dimensions=10, gap=0)
    assert assess(Examples.from_labels(X, y), learn).accuracy < 0.65


def test_grouping_by_take_prevents_leakage():
    examples = make_takes(takes_per_class=6)
    grouped = assess(examples, SpyLearner())
    order = np.random.default_rng(0).permutation(len(examples))
    shuffled = assess(replace(examples.select_rows(order), takes=None), SpyLearner())
    assert shuffled.neighbour_accuracy == 1
    assert grouped.neighbour_accuracy < 0.6 and not grouped.flatters


def test_single_take_per_class_is_reported_as_optimistic():
    assert assess(make_takes(takes_per_class=1), SpyLearner()).flatters


def test_injected_label_errors_are_reported():
    X, y, *_ = make_blobs(rows_per_class=30)
    y[[0, 7, 70]] = -1, 1, 0
    report = assess(Examples(X, y, ("a", "b", "c")), learn)
    assert sorted(report.doubtful) == [[7, 0], [70, 2]]


def test_suggested_threshold_accepts_test_set_and_rejects_outliers():
    X, y, X_test, _ = make_blobs(rows_per_class=50)
    examples = Examples.from_labels(X, y)
    threshold, model = assess(examples, learn).suggested_confidence, learn(examples)
    assert 0.88 < np.mean(model.confidence(X_test) >= threshold) < 1
    assert model.confidence(X_test + 100).max() < threshold


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2]])
def test_too_few_examples_give_no_report(labels):
    assert assess(Examples.from_labels([[0.0], [1.0], [2.0]], labels), SpyLearner()) is None


@pytest.mark.parametrize(
    ("row_count", "fold_count", "test_count"),
    [(1000, 5, 1000), (1002, 3, 1002), (12_000, 2, 10_000)],
)
def test_larger_sets_use_fewer_folds(row_count, fold_count, test_count):
    spy = SpyLearner()
    report = assess(Examples.from_labels(*make_blobs(2, rows_per_class=row_count // 2)[:2]), spy)
    assert len(spy.training_sets) == report.folds == fold_count
    assert np.sum(report.confusion) == test_count


def test_near_duplicate_rows_without_takes_do_not_inflate_the_score():
    rng = np.random.default_rng(3)
    runs = np.repeat(np.arange(40), 8)
    points = rng.normal(size=(40, 3))[runs] + rng.normal(0, 0.01, (len(runs), 3))
    report = assess(Examples.from_labels(points, runs % 2), learn)
    assert max(report.accuracy, report.neighbour_accuracy) < 0.75


def test_classes_with_examples_but_no_leaf_are_reported():
    examples = Examples([[0], [1], [2]], np.array([0, 1, 3]), ("low", "middle", "empty", "high"))
    model = ClassifierModel.from_nodes([[1, 1]], [[~3, ~0]], examples)
    (warning,) = describe_model_defects(model)
    assert warning.startswith("1 class has no leaf, so the model never answers 'middle'.")
    assert describe_model_defects(model.replace_fields(examples=examples.select_rows([0, 2]))) == []


def test_output_without_targets_is_reported():
    examples = Examples.from_targets([[0], [1]], [[np.nan, 0], [np.nan, 1]])
    [warning] = describe_model_defects(learn_regression(examples))
    assert "value1" in warning


def test_parallel_folds_give_same_report():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, 3))
    examples = Examples.from_labels(points, points[:, 0] * points[:, 1] > 0)
    thread_ids = set()

    def learn_in_thread(fold_examples):
        thread_ids.add(threading.get_ident())
        return learn(fold_examples)

    assert assess(examples, learn_in_thread, thread_count=3) == assess(examples, learn)
    assert len(thread_ids) > 1
