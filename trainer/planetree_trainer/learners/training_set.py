"""Transformed training examples, with their cached class statistics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from planetree_rt.core.covariance import WithinClassCovariance, compute_class_means
from planetree_trainer.learners.array_ops import Floats, Ints

_VARIANCE_FLOOR = 0.01  # of a feature's total variance, in case it is constant within each class
_MAX_SMALL_ROWS = 120


@dataclass(frozen=True)
class TrainingSet:
    """Examples after a `FeatureTransform`. Every class from 0 to K-1 is present."""

    points: Floats  # (n, d) float32
    classes: Ints  # (n,)
    takes: Ints | None  # (n,)
    raw_scales: Floats | None  # (d,) deviations before standardisation; None after a projection

    def select_rows(self, rows: Ints) -> TrainingSet:
        """Return the subset at `rows` (indices or a mask), with its classes renumbered from 0."""
        classes = np.unique(self.classes[rows], return_inverse=True)[1]
        takes = None if self.takes is None else self.takes[rows]
        return TrainingSet(self.points[rows], classes, takes, self.raw_scales)

    @property
    def is_small(self) -> bool:
        """Whether it has the size of a set that is taught live, where a fit must be quick."""
        return len(self.classes) <= _MAX_SMALL_ROWS

    @cached_property
    def class_counts(self) -> Ints:
        return np.bincount(self.classes)

    @cached_property
    def class_means(self) -> Floats:
        return compute_class_means(self.points, self.classes)

    @cached_property
    def residuals(self) -> Floats:
        return self.points - self.class_means[self.classes]

    @cached_property
    def within_class_deviations(self) -> Floats:
        variances = self.residuals.var(0) + _VARIANCE_FLOOR
        if self.raw_scales is None:  # preserve the relative scale of projected features
            variances[:] = variances.mean()
        return np.sqrt(variances)

    @cached_property
    def _covariance(self) -> WithinClassCovariance:
        return WithinClassCovariance(self.residuals, self.within_class_deviations)

    def compute_whitening(self, shrinkage: float, power: float = -0.5) -> Floats:
        """Return the float32 whitening (d, d) of the covariance shrunk towards its diagonal."""
        return self._covariance.compute_whitening(shrinkage, power).astype(np.float32)
