import numpy as np
import pytest
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_ridge import KernelRidge as ReferenceKernelRidge

from planetree_rt import Examples
from planetree_rt.common.progress import ignore_progress
from planetree_trainer.learners.feature_transform import FeatureTransform
from planetree_trainer.learners.kernel_scorers import (
    KernelBasis,
    KernelRidge,
    KernelSubspace,
    RadialKernel,
)
from planetree_trainer.learners.scorers import (
    DiagonalDiscriminant,
    LinearDiscriminant,
    QuadraticDiscriminant,
)
from planetree_trainer.learners.teacher import select_teacher
from planetree_trainer.learners.tournament import build_tournament_tree
from planetree_trainer.learners.training_set import TrainingSet
from planetree_trainer.learners.unscaled_tree import build_classifier
from tests.support.synthetic_data import make_blobs, make_rings, make_takes


def make_training_set(points, classes, takes=None):
    transform = FeatureTransform.fit_unsupervised(points)
    return TrainingSet(transform.transform_points(points), classes, takes, transform.scale)


def create_whitened_basis(training_set):
    return KernelBasis(training_set, training_set.compute_whitening(0.5))


def fit_teacher(*arrays):
    return select_teacher(make_training_set(*arrays), np.random.default_rng(0), ignore_progress)


def test_teacher_is_linear_only_for_linearly_separable_classes():
    assert fit_teacher(*make_blobs()[:2]).linear_scorer is not None
    assert fit_teacher(*make_rings()[:2]).linear_scorer is None


def test_grouping_by_take_prevents_leakage_into_validation_margin():
    examples = make_takes(takes_per_class=4)
    assert fit_teacher(examples.points, examples.classes).min_margin > 0
    assert fit_teacher(examples.points, examples.classes, examples.takes).min_margin == 0


@pytest.mark.parametrize("class_count", [2, 3, 11])
def test_tournament_tree_matches_linear_classifier(class_count):
    X, y, X_test, _ = make_blobs(class_count, gap=1)
    transform = FeatureTransform.fit_unsupervised(X)
    linear = LinearDiscriminant(make_training_set(X, y), 0.15)
    tree = build_tournament_tree(np.column_stack([linear.weights, linear.biases]))
    model = build_classifier(tree, transform, Examples.from_labels(X, y))
    assert model.tree.depth == class_count - 1
    expected = linear.compute_scores(transform.transform_points(X_test)).argmax(1)
    assert np.array_equal(model.predict(X_test), expected)


def test_kernel_subspace_matches_gaussian_process_variance():
    data = make_training_set(*make_rings(60)[:2])
    basis = KernelBasis(data, np.eye(2, dtype=np.float32))
    X_test = data.points[::-1] * np.float32(0.9)
    scores = KernelSubspace(basis, RadialKernel(2, 2.0, 0.1)).compute_scores(X_test)
    for class_index, class_scores in enumerate(scores.T):
        points = data.points[data.classes == class_index]
        reference = GaussianProcessRegressor(RBF(1.0), alpha=0.1, optimizer=None)
        _, deviations = reference.fit(points, np.zeros(len(points))).predict(X_test, True)
        assert np.allclose(np.exp(-class_scores), deviations**2 + 0.01, atol=2e-3)


def test_kernel_ridge_matches_scikit_learn():
    training_set = make_training_set(*make_rings(90)[:2])
    basis = KernelBasis(training_set, np.eye(2, dtype=np.float32))
    scorer = KernelRidge(basis, RadialKernel(2, 3.5, 0.1))
    reference = ReferenceKernelRidge(alpha=0.1, kernel="rbf", gamma=3.5 / 4)
    reference.fit(training_set.points, np.eye(3)[training_set.classes] - 1 / 3)
    X_test = training_set.points[::-1] * np.float32(0.9)
    assert np.allclose(scorer.compute_scores(X_test), reference.predict(X_test) + 1 / 3, atol=1e-3)


@pytest.mark.parametrize(
    "fit_scorer",
    [
        lambda data: LinearDiscriminant(data, 0.4),
        lambda data: QuadraticDiscriminant(data, 0.1, 0.5),
        DiagonalDiscriminant,
        lambda data: KernelRidge(create_whitened_basis(data), RadialKernel(1, 1.0, 0.1)),
        lambda data: KernelRidge(create_whitened_basis(data), RadialKernel(2, 3.5, 0.1)),
        lambda data: KernelSubspace(create_whitened_basis(data), RadialKernel(2, 1.0, 0.1)),
    ],
    ids=["linear", "quadratic", "diagonal", "laplacian", "gaussian", "subspace"],
)
def test_gradients_match_finite_differences(fit_scorer):
    scorer = fit_scorer(make_training_set(*make_blobs(gap=1)[:2]))
    rng = np.random.default_rng(1)
    points, directions = rng.standard_normal((2, 20, 4), np.float32)
    class_weights = rng.standard_normal((20, 3), np.float32)
    steps = directions / 200
    differences = scorer.compute_scores(points + steps) - scorer.compute_scores(points - steps)
    derivatives = (scorer.compute_gradients(points, class_weights) * directions).sum(1)
    assert np.allclose(
        100 * (differences * class_weights).sum(1), derivatives, rtol=0.02, atol=0.01
    )


def test_teacher_is_uninformative_only_for_random_labels():
    X, y, *_ = make_rings(150)
    assert not fit_teacher(X, y).is_uninformative
    assert fit_teacher(X, np.random.default_rng(0).permutation(y)).is_uninformative


def test_diagonal_discriminant_matches_gaussian_log_densities():
    data = make_training_set(*make_blobs(gap=1)[:2])
    scorer = DiagonalDiscriminant(data)
    deviations = scorer.precisions**-0.5
    expected = norm.logpdf(data.points[:, None], data.class_means, deviations).sum(2)
    differences = scorer.compute_scores(data.points) - expected - np.log(data.class_counts)
    assert np.ptp(differences) < 1e-3
