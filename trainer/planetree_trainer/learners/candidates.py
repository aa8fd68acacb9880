"""The hyperparameter grid of the teacher's base classifiers, and their distance metrics."""

from collections.abc import Callable
from functools import cached_property, partial
from operator import attrgetter

import numpy as np

from planetree_rt.core.sampling import sample_stratified
from planetree_trainer.learners.array_ops import Floats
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
    Scorer,
)
from planetree_trainer.learners.training_set import TrainingSet

_LINEAR_SHRINKAGES = 0.8, 0.4, 0.15, 0.02, 0.002  # descending, because the first wins a tie
_METRIC_SHRINKAGES = 1, 0.5, 0.15, 0.02
_SUBSPACE_SHRINKAGES, _SUBSPACE_KERNEL = (1, 0.15), RadialKernel(2, 1.0, 0.03)
_MAX_SUBSPACE_ROWS, _MAX_SUBSPACE_CLASS_SIZE = 300, 30  # its cost is quadratic in the rows
_KERNELS = RadialKernel(1, 1.0, 0.01), RadialKernel(2, 3.5, 0.01), RadialKernel(1, 2.0, 0.3)
# (shrinkage, pooling)
_QUADRATIC_GRID = (0.005, 0.1), (0.005, 0.5), (0.1, 0.5), (0.5, 0.1), (0.5, 0.85)
_MAX_QUADRATIC_PARAMETERS = 2**19  # classes * features ** 2

_PROJECTED_SHRINKAGE = 0.8  # replaces the raw metric, which projected features lack
_MIN_RELATIVE_SCALE = 1e-6  # a feature with a smaller raw scale is dropped from the raw metric

# The relevance metrics come from the gradients of a pilot kernel ridge fit.
_PILOT_KERNEL = RadialKernel(2, 1.5, 0.05)
_PILOT_ROWS, _GRADIENT_POINTS = 1200, 300
_FEATURE_RELEVANCE_ITERATIONS = 2
_DIRECTION_SHRINKAGE, _DIRECTION_EXPONENT = 0.15, 0.3
_MIN_RELEVANCE = 1e-9


class MetricSet:
    """Linear maps (d, d) that define distances. They depend on labels, so each fold has its own."""

    def __init__(self, training_set: TrainingSet) -> None:
        self.training_set = training_set
        self._latest_basis: tuple[_MetricGetter, KernelBasis] | None = None

    def get_kernel_basis(self, get_metric: _MetricGetter) -> KernelBasis:
        """Only the latest basis is cached, because candidates with equal metrics are adjacent."""
        if self._latest_basis is None or self._latest_basis[0] is not get_metric:
            self._latest_basis = get_metric, KernelBasis(self.training_set, get_metric(self))
        return self._latest_basis[1]

    def compute_whitened_metric(self, shrinkage: float) -> Floats:
        return self.training_set.compute_whitening(shrinkage)

    @property
    def raw_metric(self) -> Floats:
        """Restores the raw units, which suits homogeneous features such as MFCCs."""
        scales = self.training_set.raw_scales
        if scales is None:
            return self.compute_whitened_metric(_PROJECTED_SHRINKAGE)
        relative_scales = (scales / (scales.max() or 1)).astype(np.float32)
        return np.diag(np.where(relative_scales > _MIN_RELATIVE_SCALE, relative_scales, 0))

    @cached_property
    def feature_relevance_metric(self) -> Floats:
        """Weights each feature by the RMS gradient of the pilot fit."""
        metric = np.eye(self.training_set.points.shape[1], dtype=np.float32)
        for _ in range(_FEATURE_RELEVANCE_ITERATIONS):
            metric = np.diag(np.sqrt(self._compute_gradient_outer_product(metric).diagonal()))
        return metric

    @cached_property
    def direction_relevance_metric(self) -> Floats:
        """Weights arbitrary directions likewise, which captures interactions between features."""
        whitening = self.compute_whitened_metric(_DIRECTION_SHRINKAGE)
        inverse = np.linalg.inv(whitening)
        outer_product = self._compute_gradient_outer_product(whitening)
        relevances, axes = np.linalg.eigh(inverse @ outer_product @ inverse.T)
        return whitening @ axes * np.maximum(relevances, _MIN_RELEVANCE) ** _DIRECTION_EXPONENT

    @cached_property
    def _pilot_inputs(self) -> tuple[TrainingSet, Floats, Floats]:
        """The rows of a pilot fit, and the points and class weights of its gradients."""
        rng, sample = np.random.default_rng(0), self.training_set
        sample = sample.select_rows(sample_stratified(sample.classes, _PILOT_ROWS, rng))
        points = sample.points[rng.integers(len(sample.points), size=_GRADIENT_POINTS)]
        class_weights = rng.standard_normal((len(points), len(sample.class_counts)), np.float32)
        return sample, points, class_weights

    def _compute_gradient_outer_product(self, metric: Floats) -> Floats:
        """Return the average gradient outer product of a pilot fit, with a trace of about 1."""
        sample, points, class_weights = self._pilot_inputs
        pilot = KernelRidge(KernelBasis(sample, metric), _PILOT_KERNEL)
        gradients = pilot.compute_gradients(points, class_weights)
        product = gradients.T @ gradients
        return product / (np.trace(product) + np.float32(1e-20)) + np.float32(_MIN_RELEVANCE)


Candidate = Callable[[MetricSet], Scorer]  # fits one hyperparameter setting
_MetricGetter = Callable[[MetricSet], Floats]


def _fit_linear(shrinkage: float, metrics: MetricSet) -> Scorer:
    return LinearDiscriminant(metrics.training_set, shrinkage)


def _fit_quadratic(shrinkage: float, pooling: float, metrics: MetricSet) -> Scorer:
    return QuadraticDiscriminant(metrics.training_set, shrinkage, pooling)


def _fit_diagonal(metrics: MetricSet) -> Scorer:
    return DiagonalDiscriminant(metrics.training_set)


def _fit_kernel_ridge(
    get_metric: _MetricGetter, kernel: RadialKernel, metrics: MetricSet
) -> Scorer:
    return KernelRidge(metrics.get_kernel_basis(get_metric), kernel)


def _fit_kernel_subspace(get_metric: _MetricGetter, metrics: MetricSet) -> Scorer:
    return KernelSubspace(metrics.get_kernel_basis(get_metric), _SUBSPACE_KERNEL)


LINEAR_CANDIDATES: list[Candidate] = [
    partial(_fit_linear, shrinkage) for shrinkage in _LINEAR_SHRINKAGES
]


def list_nonlinear_candidates(training_set: TrainingSet) -> list[Candidate]:
    """Return the candidates, without those whose cost is too high for `training_set`."""
    metrics: list[tuple[_MetricGetter, bool]] = [  # each with whether it suits `KernelSubspace`
        (
            partial(MetricSet.compute_whitened_metric, shrinkage=shrinkage),
            shrinkage in _SUBSPACE_SHRINKAGES,
        )
        for shrinkage in _METRIC_SHRINKAGES
    ]
    metrics += [
        (attrgetter("raw_metric"), True),
        (attrgetter("feature_relevance_metric"), False),
        (attrgetter("direction_relevance_metric"), False),
    ]
    counts = training_set.class_counts
    allows_subspace = (
        counts.sum() <= _MAX_SUBSPACE_ROWS and counts.mean() <= _MAX_SUBSPACE_CLASS_SIZE
    )
    candidates: list[Candidate] = []
    for get_metric, suits_subspace in metrics:
        candidates += [partial(_fit_kernel_ridge, get_metric, kernel) for kernel in _KERNELS]
        if allows_subspace and suits_subspace:
            candidates.append(partial(_fit_kernel_subspace, get_metric))
    class_count, feature_count = len(training_set.class_counts), training_set.points.shape[1]
    if class_count * feature_count**2 <= _MAX_QUADRATIC_PARAMETERS:
        candidates += [partial(_fit_quadratic, *parameters) for parameters in _QUADRATIC_GRID]
    return [*candidates, _fit_diagonal]
