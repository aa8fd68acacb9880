"""The interface of the teacher's base classifiers, and those that model classes as Gaussians."""

from typing import Protocol

import numpy as np

from planetree_rt.core.covariance import compute_class_means, compute_principal_axes
from planetree_rt.core.sampling import group_rows_by_class
from planetree_trainer.learners.array_ops import Floats
from planetree_trainer.learners.distances import (
    augment_queries,
    augment_references,
    compute_squared_norms,
)
from planetree_trainer.learners.training_set import TrainingSet

_DIAGONAL_POOLING = 0.3  # the weight of the pooled variances in each class's


class Scorer(Protocol):
    def compute_scores(self, points: Floats) -> Floats:
        """Return scores (n, K), which are higher for more probable classes."""

    def compute_gradients(self, points: Floats, class_weights: Floats) -> Floats:
        """Return each point's gradient (n, d) of its scores, weighted by `class_weights` (n, K)."""


class LinearDiscriminant:
    """Linear discriminant analysis with covariance shrinkage."""

    def __init__(self, training_set: TrainingSet, shrinkage: float) -> None:
        whitening = training_set.compute_whitening(shrinkage).astype(np.float64)
        means = training_set.class_means @ whitening
        self.weights = means @ whitening.T
        self.biases = np.log(training_set.class_counts) - 0.5 * (means**2).sum(1)

    def compute_scores(self, points: Floats) -> Floats:
        return (points @ self.weights.T.astype(np.float32) + self.biases).astype(np.float32)

    def compute_gradients(self, points: Floats, class_weights: Floats) -> Floats:
        return class_weights @ self.weights


class QuadraticDiscriminant:
    """One Gaussian per class. `pooling` is the weight of the pooled covariance in each class's."""

    def __init__(self, training_set: TrainingSet, shrinkage: float, pooling: float) -> None:
        self.whitening = training_set.compute_whitening(shrinkage) / np.float32(np.sqrt(pooling))
        self.means = training_set.class_means @ self.whitening
        self.biases = np.log(training_set.class_counts).astype(np.float32)
        self.factors = []  # in whitened coordinates, a class's precision is I - factor @ factor.T
        residuals = training_set.residuals @ self.whitening
        for class_index, rows in enumerate(group_rows_by_class(training_set.classes)):
            variances, axes = compute_principal_axes(residuals[rows], residuals.shape[1])
            excess = (1 - pooling) * variances
            self.factors.append((axes * np.sqrt(excess / (1 + excess))).astype(np.float32))
            self.biases[class_index] -= 0.5 * np.log1p(excess).sum()

    def compute_scores(self, points: Floats) -> Floats:
        whitened = points @ self.whitening
        squared_distances = augment_queries(whitened) @ augment_references(self.means)
        for class_index, factor in enumerate(self.factors):
            projected = whitened @ factor - self.means[class_index] @ factor
            squared_distances[:, class_index] -= compute_squared_norms(projected)
        return self.biases - 0.5 * squared_distances

    def compute_gradients(self, points: Floats, class_weights: Floats) -> Floats:
        whitened = points @ self.whitening
        gradients = np.zeros_like(whitened)
        for mean, factor, weights in zip(self.means, self.factors, class_weights.T, strict=True):
            offsets = whitened - mean
            gradients += weights[:, None] * (offsets @ factor @ factor.T - offsets)
        return gradients @ self.whitening.T


class DiagonalDiscriminant:
    """Gaussian naive Bayes, which detects classes that differ in variance from few examples."""

    def __init__(self, training_set: TrainingSet) -> None:
        variances = compute_class_means(training_set.residuals**2, training_set.classes)
        pooled_variances = training_set.within_class_deviations**2
        self.precisions = 1 / (
            (1 - _DIAGONAL_POOLING) * variances + _DIAGONAL_POOLING * pooled_variances
        )
        self.weights = self.precisions * training_set.class_means
        constants = (np.log(self.precisions) - self.weights * training_set.class_means).sum(1) / 2
        self.biases = np.log(training_set.class_counts).astype(np.float32) + constants

    def compute_scores(self, points: Floats) -> Floats:
        return points @ self.weights.T - points**2 @ (self.precisions.T / 2) + self.biases

    def compute_gradients(self, points: Floats, class_weights: Floats) -> Floats:
        return class_weights @ self.weights - class_weights @ self.precisions * points
