"""Ranking metrics of confidence, shared by its tests and its benchmark."""

import numpy as np
from scipy.spatial import cKDTree
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from planetree_rt import Examples


def compute_baseline_scores(X_train, X_test):
    """Return the negated standardised 1-NN distances, the baseline for confidence."""
    scaler = StandardScaler().fit(X_train)
    return -cKDTree(scaler.transform(X_train)).query(scaler.transform(X_test))[0]


def compute_novelty_aurocs(learner, X, y, X_test, y_test):
    """Return the mean AUROC of confidence and of the baseline at detecting an untrained class."""
    aurocs = []
    for excluded_class in np.unique(y):
        is_training, is_known = y != excluded_class, y_test != excluded_class
        model = learner(Examples.from_labels(X[is_training], y[is_training]))
        all_scores = model.confidence(X_test), compute_baseline_scores(X[is_training], X_test)
        aurocs.append([roc_auc_score(is_known, scores) for scores in all_scores])
    return np.mean(aurocs, axis=0)


def compute_error_aurocs(learner, X, y, X_test, y_test):
    """Return the AUROC of confidence and of the baseline at detecting errors; NaN without any."""
    model = learner(Examples.from_labels(X, y))
    is_correct = model.predict(X_test) == y_test
    if is_correct.all():
        return [np.nan, np.nan]
    all_scores = model.confidence(X_test), compute_baseline_scores(X, X_test)
    return [roc_auc_score(is_correct, scores) for scores in all_scores]
