import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from planetree_rt import Model, classify
from planetree_trainer import PlaneTreeClassifier, PlaneTreeRegressor, TripletTreeClassifier
from tests.support.synthetic_data import make_blobs, make_rings

for_each_estimator = pytest.mark.parametrize(
    "estimator_class", [PlaneTreeClassifier, TripletTreeClassifier]
)


@for_each_estimator
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_estimator_checks_pass(estimator_class):
    check_estimator(estimator_class())


@for_each_estimator
def test_probabilities_paths_and_saved_model_agree_with_predict(estimator_class, tmp_path):
    X, y, X_test, y_test = make_blobs(4, rows_per_class=30, gap=1.2)
    names = np.array(["tom", "kick", "hat", "rim tip"])
    estimator = estimator_class().fit(X, names[y])
    labels, probabilities = estimator.predict(X_test), estimator.predict_proba(X_test)
    assert np.array_equal(estimator.classes_[probabilities.argmax(1)], labels)
    assert np.allclose(probabilities.sum(1), 1) and probabilities.min() > 0
    is_correct = labels == names[y_test]
    assert probabilities.max(1)[is_correct].mean() > probabilities.max(1)[~is_correct].mean()

    estimator.model_.save(tmp_path / "m.ptree")
    model = Model.load(tmp_path / "m.ptree")
    assert np.array_equal(model.predict(X_test), labels)
    assert np.array_equal(estimator.apply(X_test), classify(X_test, model.tree.frames))


@for_each_estimator
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "inf"), (1e39, "inf")])
def test_non_finite_values_are_rejected_with_row_and_column(estimator_class, value, cause):
    X, y, *_ = make_blobs()
    estimator = estimator_class().fit(X, y)
    X[4, 2] = value
    for call in (lambda: estimator_class().fit(X, y), lambda: estimator.predict(X)):
        with pytest.raises(ValueError, match=f"row 4, column 2 .* is {cause}"):
            call()


def test_column_names_and_groups_are_stored_in_model():
    X, y, *_ = make_blobs(rows_per_class=4)
    frame = pd.DataFrame(X, columns=list("wxyz"))
    examples = PlaneTreeClassifier().fit(frame, y, groups=list("aabbccddeeff")).model_.examples
    assert examples.columns == tuple("wxyz")
    assert examples.takes.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]


def test_grid_search_over_pipeline_selects_sufficient_depth():
    pipeline = make_pipeline(StandardScaler(), PlaneTreeClassifier())
    search = GridSearchCV(pipeline, {"planetreeclassifier__max_depth": [2, 8]}, cv=2, refit=False)
    assert search.fit(*make_rings()[:2]).best_params_ == {"planetreeclassifier__max_depth": 8}


def test_triplet_tree_abstains_where_classes_overlap():
    points = np.random.default_rng(0).normal(np.arange(400) % 2 * 2.0)[:, None]
    estimator = TripletTreeClassifier(max_depth=2, abstain=True).fit(points, np.arange(400) % 2)
    X_test = [[-3.0], [1.0], [5.0]]
    assert estimator.predict(X_test).tolist() == [0, "undetermined", 1]
    assert np.allclose(estimator.predict_proba(X_test), [[1, 0], [0.5, 0.5], [0, 1]], atol=0.15)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_regressor_passes_scikit_learn_estimator_checks():
    check_estimator(PlaneTreeRegressor())


def test_regressor_keeps_target_names_and_saves_its_model(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((50, 2)), columns=["tilt", "roll"])
    targets = pd.DataFrame({"freq": 200 + 600 * frame.tilt, "amp": frame.roll})
    regressor = PlaneTreeRegressor().fit(frame, targets)
    regressor.model_.save(tmp_path / "m.ptree")
    model = Model.load(tmp_path / "m.ptree")
    assert model.output_names == ("freq", "amp")
    assert (model.predict(frame[["roll", "tilt"]]) == regressor.predict(frame)).all()
    assert regressor.score(frame, targets) > 0.99


def test_regressor_accepts_missing_targets():
    points = np.arange(8.0)[:, None]
    targets = np.column_stack([points, 10 * points])
    targets[3, 1] = np.nan
    predictions = PlaneTreeRegressor().fit(points, targets).predict([[3]])
    assert predictions[0] == pytest.approx([3, 30], rel=0.1)
