"""The learners as scikit-learn estimators."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from planetree_rt.common.arrays import as_float32, require_finite
from planetree_rt.core.columns import get_frame_columns
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_trainer.learners.learn import learn
from planetree_trainer.learners.triplet import grow_triplet_tree
from planetree_trainer.regression.learn import REGRESSION_MAX_DEPTH, learn_regression

RandomState = int | np.random.RandomState | None

# `require_finite` replaces scikit-learn's check, because its error names the row and column.
_VALIDATION_OPTIONS: dict[str, Any] = {
    "dtype": (np.float64, np.float32),
    "ensure_all_finite": False,
}
_PARENT_WEIGHT = 1.0  # in examples: the weight of a node's class distribution in its children's
_PREDICTED_CLASS_FACTOR = 1.001  # times the highest probability in the leaf


class _TreeClassifier(ClassifierMixin, BaseEstimator, ABC):
    random_state: RandomState

    @abstractmethod
    def _fit_model(self, examples: Examples, seed: int) -> ClassifierModel: ...

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit `model_`. Rows with equal `groups` are one take, and are treated as correlated."""
        points, labels = validate_data(self, X, y, **_VALIDATION_OPTIONS)
        check_classification_targets(labels)
        label_table, classes = np.unique(labels, return_inverse=True)
        examples = Examples(
            points,
            classes.astype(np.int32),
            tuple(label_table.tolist()),
            takes=_encode_groups(groups),
            columns=_get_column_names(self),
        )
        self.model_ = self._fit_model(examples, _resolve_seed(self.random_state))
        self.classes_ = labels = label_table
        if added_labels := self.model_.labels[len(label_table) :]:  # a triplet tree's abstention
            labels = np.concatenate([label_table.astype(object), np.array(added_labels, object)])
        self._leaf_labels = labels[self.model_.leaf_classes]
        self._leaf_probabilities = _compute_leaf_probabilities(self.model_, len(label_table))
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the label of each row's leaf."""
        leaves = self._find_leaves(X)
        return self._leaf_labels[leaves]

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return the smoothed class distribution (n, classes) of each row's leaf."""
        leaves = self._find_leaves(X)
        return self._leaf_probabilities[leaves]

    def apply(self, X: ArrayLike) -> NDArray[np.int64]:
        """Return each row's path, which equals the UGen's output."""
        leaves = self._find_leaves(X)
        return self.model_.tree.leaf_paths[leaves]

    def _find_leaves(self, X: ArrayLike) -> NDArray[np.int32]:
        points = _validate_points(self, X)
        return self.model_.tree.find_leaves(points)


class PlaneTreeClassifier(_TreeClassifier):
    """One shallow tree of hyperplanes, distilled from a kernel teacher. It needs no scaling.

    Parameters
    ----------
    max_depth : the maximum number of planes that one prediction evaluates.
    random_state : the seed. The same integer gives the same tree.

    Attributes
    ----------
    model_ : the `ClassifierModel`, to save, serve or export.
    classes_ : the labels, in the order of `predict_proba`'s columns.
    """

    def __init__(self, max_depth: int = 10, random_state: RandomState = 0) -> None:
        self.max_depth = max_depth
        self.random_state = random_state

    def _fit_model(self, examples: Examples, seed: int) -> ClassifierModel:
        return learn(examples, self.max_depth, seed)


class TripletTreeClassifier(_TreeClassifier):
    """A tree whose nodes classify the separable examples and defer those where classes overlap.

    `tolerance` is the maximum training error rate of a determined branch. With `abstain`,
    `predict` returns "undetermined" where the classes overlap; that label is not in `classes_`.
    The other parameters and the attributes are those of `PlaneTreeClassifier`.
    """

    def __init__(
        self,
        tolerance: float = 0.02,
        max_depth: int = 10,
        abstain: bool = False,
        random_state: RandomState = 0,
    ) -> None:
        self.tolerance = tolerance
        self.abstain = abstain
        self.max_depth = max_depth
        self.random_state = random_state

    def _fit_model(self, examples: Examples, seed: int) -> ClassifierModel:
        return grow_triplet_tree(examples, self.tolerance, self.max_depth, self.abstain, seed)


class PlaneTreeRegressor(RegressorMixin, BaseEstimator):
    """A tree with affine leaves, blended across each plane. It needs no scaling or tuning.

    Predictions are continuous, and stay within the range of the training targets. The parameters
    are those of `PlaneTreeClassifier`, and `model_` is the `RegressionModel`.
    """

    def __init__(
        self, max_depth: int = REGRESSION_MAX_DEPTH, random_state: RandomState = 0
    ) -> None:
        self.max_depth = max_depth
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit targets `y`, (n,) or (n, K), NaN where missing. Equal `groups` are one take."""
        target_options = _VALIDATION_OPTIONS | {"ensure_2d": False}
        points, targets = validate_data(
            self, X, y, validate_separately=(_VALIDATION_OPTIONS, target_options)
        )
        examples = Examples.from_targets(
            points,
            targets,
            takes=_encode_groups(groups),
            columns=_get_column_names(self),
            target_names=get_frame_columns(y),
        )
        self.model_ = learn_regression(examples, self.max_depth, _resolve_seed(self.random_state))
        self._target_shape = targets.shape[1:]
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return the outputs, with as many axes as the `y` of `fit`."""
        points = _validate_points(self, X)
        return self.model_.predict(points).reshape(-1, *self._target_shape).astype(np.float64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _resolve_seed(random_state: RandomState) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    return random_state


def _get_column_names(estimator: BaseEstimator) -> tuple[str, ...] | None:
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else tuple(names)


def _validate_points(estimator: BaseEstimator, X: ArrayLike) -> NDArray[np.float32]:
    check_is_fitted(estimator, "model_")
    points = as_float32(validate_data(estimator, X, reset=False, **_VALIDATION_OPTIONS))
    require_finite(points)
    return points


def _encode_groups(groups: ArrayLike | None) -> NDArray[np.int32] | None:
    if groups is None:
        return None
    return np.unique(np.asarray(groups), return_inverse=True)[1].astype(np.int32)


def _compute_leaf_probabilities(model: ClassifierModel, class_count: int) -> NDArray[np.float64]:
    """Return each leaf's class distribution (leaves, classes), smoothed towards its ancestors'."""
    tree, examples = model.tree, model.examples
    node_count = len(tree.children)
    predicting_leaves = np.flatnonzero(model.leaf_classes < class_count)  # the others abstain
    predicted_entries = predicting_leaves, model.leaf_classes[predicting_leaves]
    # `counts` has a row for each node, followed by a row for each leaf.
    child_rows = np.where(tree.children < 0, node_count + ~tree.children, tree.children)
    counts = np.zeros((node_count + len(tree.leaf_paths), class_count))
    np.add.at(counts, (node_count + tree.find_leaves(examples.points), examples.classes), 1)
    counts[node_count:][predicted_entries] += 1  # a pseudocount for the predicted class
    for node in reversed(range(node_count)):
        counts[node] = counts[child_rows[node]].sum(0)

    probabilities = counts / counts[0].sum()
    for node, rows in enumerate(child_rows):
        smoothed = counts[rows] + _PARENT_WEIGHT * probabilities[node]
        probabilities[rows] = smoothed / smoothed.sum(1, keepdims=True)
    # The argmax must agree with `predict`, which rests on more than a leaf's few examples.
    probabilities = probabilities[node_count:]
    highest = probabilities[predicting_leaves].max(1)
    probabilities[predicted_entries] = highest * _PREDICTED_CLASS_FACTOR
    return probabilities / probabilities.sum(1, keepdims=True)
