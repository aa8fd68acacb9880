"""Selection of the analysis window by cross-validation, with the one-standard-error rule."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.progress import MessageCallback
from planetree_rt.core.covariance import WithinClassCovariance, compute_class_means
from planetree_rt.core.examples import Examples
from planetree_rt.core.features.boundaries import PAUSE_HOPS
from planetree_rt.core.features.clip_analysis import has_audio
from planetree_rt.core.features.descriptors import ATTACK_INDEX, FEATURE_NAMES
from planetree_rt.core.features.recipe import (
    WHOLE_SOUND,
    Mode,
    Recipe,
    describe_analysis,
    format_window,
    select_window_features,
)
from planetree_rt.core.folds import assign_folds
from planetree_trainer.sounds.mode import detect_mode

_MAX_ROW_COUNT = 1500  # enough to rank the windows
_FOLD_COUNT = 5
_SMALL_SET_ROW_COUNT, _SMALL_SET_REPEAT_COUNT = 200, 3
_MIN_ACCURACY_MARGIN = 0.005

_MIN_PERCUSSIVE_ATTACK_DB = -3  # relative to the sound's peak
# Strikes mode needs this fraction of percussive examples. Sounds that need a long window are
# probably words, whose syllables must not become separate hits, so the fraction is then higher.
_PERCUSSIVE_FRACTION, _STRICT_PERCUSSIVE_FRACTION = 0.6, 0.9
_MAX_SHORT_WINDOW_MS = 100

# Regularisation of the within-class covariance
_SHRINKAGE = 0.4  # the weight of the diagonal target
_TOTAL_VARIANCE_WEIGHT = 0.05
_VARIANCE_EPSILON = 1e-6


def choose_window(
    examples: Examples, say: MessageCallback = lambda line: None, seed: int = 0
) -> Examples:
    """Return `examples` with the points and recipe of the selected window and mode.

    `say` receives a table of each window's accuracy and latency.
    """
    if examples.windows is None or not len(examples):
        return examples
    examples = select_window(examples, say, seed)
    say(describe_analysis(Recipe.from_dict(examples.recipe)))
    return examples


def select_window(examples: Examples, say: MessageCallback, seed: int) -> Examples:
    """Like `choose_window`, without its summary line."""
    if (windows := examples.windows) is None:
        return examples
    recipe = Recipe.from_dict(examples.recipe)
    if recipe.hit_top_hz is not None:  # the points are hit features, which need a hit model
        recipe = replace(recipe, hit_top_hz=None)
        examples = replace(examples, columns=FEATURE_NAMES)
    if recipe.mode != "continuous":
        attacks_db = windows[:, recipe.windows_ms.index(WHOLE_SOUND), ATTACK_INDEX]
        percussive_fraction = np.mean(attacks_db > _MIN_PERCUSSIVE_ATTACK_DB)
        window_ms = (
            recipe.listen_ms if recipe.fixed else _find_best_window(examples, recipe, say, seed)
        )
        if window_ms is None:
            is_percussive = percussive_fraction > _STRICT_PERCUSSIVE_FRACTION
            window_ms = Recipe().listen_ms if is_percussive else WHOLE_SOUND
        is_long = window_ms == WHOLE_SOUND or window_ms > _MAX_SHORT_WINDOW_MS
        min_fraction = _STRICT_PERCUSSIVE_FRACTION if is_long else _PERCUSSIVE_FRACTION
        mode: Mode
        if recipe.is_mode_fixed:
            mode = recipe.mode
        elif has_audio(examples) and examples.counts.any():
            mode = detect_mode(examples)
        else:
            mode = "strikes" if percussive_fraction > min_fraction else "phrases"
        recipe = replace(recipe, listen_ms=window_ms, mode=mode)
    points = select_window_features(recipe.to_dict(), windows)
    return replace(examples, points=points, recipe=recipe.to_dict())


def _find_best_window(
    examples: Examples, recipe: Recipe, say: MessageCallback, seed: int
) -> float | None:
    """Return the shortest window within one standard error of the best, or None without data."""
    rng = np.random.default_rng(seed)
    rows = np.sort(rng.permutation(np.flatnonzero(examples.classes >= 0))[:_MAX_ROW_COUNT])
    sample = examples.select_rows(rows)
    if np.count_nonzero(sample.counts > 1) < 2 or sample.windows is None:
        say("There are too few examples to compare analysis windows.")
        return None
    repeat_count = _SMALL_SET_REPEAT_COUNT if len(sample) < _SMALL_SET_ROW_COUNT else 1
    partitions = [
        assign_folds(sample.classes, sample.takes, _FOLD_COUNT, rng).folds
        for _ in range(repeat_count)
    ]
    accuracies = [
        np.mean([_cross_validate(points, sample.classes, folds) for folds in partitions], 0).max()
        for points in sample.windows.swapaxes(0, 1).astype(np.float64)
    ]
    best_accuracy = max(accuracies)
    standard_error = np.sqrt(best_accuracy * (1 - best_accuracy) / len(sample))
    min_accuracy = best_accuracy - max(_MIN_ACCURACY_MARGIN, standard_error)
    results = list(zip(recipe.windows_ms, accuracies, strict=True))
    selected_ms = next(window_ms for window_ms, accuracy in results if accuracy >= min_accuracy)
    say(f"{'Window':<17}{'Accuracy':>8}  Latency")
    for window_ms, accuracy in results:
        is_whole = window_ms == WHOLE_SOUND
        latency = f"{PAUSE_HOPS} ms after it ends" if is_whole else f"{window_ms:g} ms after onset"
        marker = "  <- chosen" if window_ms == selected_ms else ""
        say(f"{format_window(window_ms):<17}{accuracy:>8.1%}  {latency}{marker}")
    return selected_ms


def _cross_validate(
    points: NDArray[np.float64], classes: NDArray[Any], folds: NDArray[Any]
) -> NDArray[np.float64]:
    """Return the accuracies of nearest-centroid and 1-NN classifiers with Mahalanobis distance.

    They are proxies for the learner, which would take about 100 times as long.
    """
    correct_counts = np.zeros(2)
    for fold in np.unique(folds[folds >= 0]):
        is_test = folds == fold
        test_points, train_points = points[is_test], points[~is_test]
        train_classes = classes[~is_test]
        centroid_classes, centroid_indices = np.unique(train_classes, return_inverse=True)
        centroids = compute_class_means(train_points, train_classes)
        residuals = train_points - centroids[centroid_indices]
        variances = (
            residuals.var(0) + _TOTAL_VARIANCE_WEIGHT * train_points.var(0) + _VARIANCE_EPSILON
        )
        covariance = WithinClassCovariance(residuals, np.sqrt(variances))
        whitening = covariance.compute_whitening(_SHRINKAGE)
        precision = whitening @ whitening.T
        classifiers = [(centroids, centroid_classes), (train_points, train_classes)]
        for index, (prototypes, prototype_classes) in enumerate(classifiers):
            weights = prototypes @ precision
            scores = test_points @ weights.T - (weights * prototypes).sum(1) / 2
            predictions = prototype_classes[scores.argmax(1)]
            correct_counts[index] += np.count_nonzero(predictions == classes[is_test])
    return correct_counts / np.count_nonzero(folds >= 0)
