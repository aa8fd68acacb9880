"""Cross-validation of a learner, and checks of a trained model."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.labels import format_label
from planetree_rt.common.progress import ProgressCallback, ignore_progress
from planetree_rt.common.text import format_count, format_name_list
from planetree_rt.core.examples import Examples
from planetree_rt.core.folds import NEVER_HELD_OUT, assign_folds, find_near_duplicate_runs
from planetree_rt.core.models.base import Model
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_rt.core.report import Report
from planetree_trainer.learners.array_ops import Floats, Ints, limit_blas_threads
from planetree_trainer.learners.distances import find_nearest_neighbours
from planetree_trainer.learners.feature_transform import FeatureTransform
from planetree_trainer.learners.row_selection import select_training_rows

_MAX_FIVE_FOLD_ROWS, _MAX_THREE_FOLD_ROWS = 1000, 10_000  # larger sets use two folds
_MAX_TEST_ROWS = 10_000
MAX_PARALLEL_ROWS = 10_000  # each concurrent fit of a larger set would need hundreds of MB
_NEIGHBOUR_COUNT = 5
_MAX_MISLABELS = 50
_MAX_LISTED_LABELS = 12
_ACCEPTED_FRACTION = 0.95  # of held-out examples, at the suggested confidence threshold


class _HeldOutResults(NamedTuple):
    predictions: Ints
    confidences: Floats
    neighbour_classes: Ints  # (n, _NEIGHBOUR_COUNT) of the nearest training examples, in order


def assess(
    examples: Examples,
    learner: Callable[[Examples], ClassifierModel],
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
    thread_count: int = 1,
) -> Report | None:
    """Cross-validate `learner`. Return None without two classes, one of them with two examples.

    To bound the cost, larger sets use fewer folds, and only a sample of their rows is tested.
    Up to `thread_count` folds call `learner` at once, which does not change the report.
    """
    if np.count_nonzero(examples.counts) < 2:
        return None
    rng = np.random.default_rng(seed)
    rows = select_training_rows(examples, rng)
    labelled = examples.select_rows(rows)
    fold_count = _choose_fold_count(len(labelled))
    takes = _infer_takes(labelled, rows) if labelled.takes is None else labelled.takes
    folds, has_split_take = assign_folds(labelled.classes, takes, fold_count, rng)
    test_rows = rng.permutation(np.flatnonzero(folds != NEVER_HELD_OUT))[:_MAX_TEST_ROWS]
    if not len(test_rows):
        return None

    test_rows = test_rows[np.argsort(folds[test_rows], kind="stable")]
    tested_folds = np.unique(folds[test_rows])

    def evaluate_fold(fold: int) -> _HeldOutResults:
        test_points = labelled.points[test_rows[folds[test_rows] == fold]]
        return _evaluate_fold(labelled.select_rows(folds != fold), test_points, learner)

    is_parallel = thread_count > 1 and len(labelled) <= MAX_PARALLEL_ROWS
    pool, fold_results = ThreadPoolExecutor(thread_count), []
    try:
        with limit_blas_threads():
            pending = (pool.map if is_parallel else map)(evaluate_fold, tested_folds)
            for index in range(len(tested_folds)):
                progress("Scoring on held-out examples", index / len(tested_folds))
                fold_results.append(next(pending))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # an interrupt does not wait for a fit
    results = _HeldOutResults(*map(np.concatenate, zip(*fold_results, strict=True)))

    true_classes, predictions = labelled.classes[test_rows], results.predictions
    # A learner may append a label, such as "undetermined".
    label_count = max(len(labelled.labels), int(predictions.max()) + 1)
    confusion = np.bincount(true_classes * label_count + predictions, minlength=label_count**2)
    mislabels = _find_likely_mislabels(true_classes, results)
    threshold = np.quantile(results.confidences, 1 - _ACCEPTED_FRACTION, method="lower")
    return Report(
        accuracy=float(np.mean(predictions == true_classes)),
        neighbour_accuracy=float(np.mean(results.neighbour_classes[:, 0] == true_classes)),
        folds=len(tested_folds),
        confusion=confusion.reshape(label_count, label_count).tolist(),
        doubtful=np.column_stack([rows[test_rows], predictions])[mislabels].tolist(),
        flatters=bool(has_split_take.any()),
        suggested_confidence=float(threshold),
    )


def describe_model_defects(model: Model) -> list[str]:
    """Return a warning for classes that no leaf gives, or for outputs with no target."""
    if (targets := model.examples.targets) is not None:
        names = np.compress(np.isnan(targets).all(axis=0), model.examples.target_names or ())
        return [f"No example has a value for {name}, so that output is 0." for name in names]
    if model.kind != ClassifierModel.kind:
        return []
    examples, leaf_classes = model.examples, cast(ClassifierModel, model).leaf_classes
    missing = np.setdiff1d(np.flatnonzero(examples.counts), leaf_classes)
    if not len(missing):
        return []
    labels = [format_label(examples.labels[index]) for index in missing]
    return [
        f"{format_count(len(labels), 'class has', 'classes have')} no leaf, so the model never "
        f"answers {format_name_list(labels, _MAX_LISTED_LABELS)}. Add examples that differ from "
        "the other classes, or allow a deeper tree."
    ]


def _infer_takes(examples: Examples, original_rows: Ints) -> NDArray[np.int32] | None:
    """Return the runs of near duplicates, found with `examples` in their original order."""
    order = np.argsort(original_rows)
    runs = find_near_duplicate_runs(examples.points[order], examples.classes[order])
    return None if runs is None else runs[np.argsort(order)]


def _choose_fold_count(row_count: int) -> int:
    return 5 if row_count <= _MAX_FIVE_FOLD_ROWS else 3 if row_count <= _MAX_THREE_FOLD_ROWS else 2


def _evaluate_fold(
    training_examples: Examples, test_points: Floats, learner: Callable[[Examples], ClassifierModel]
) -> _HeldOutResults:
    model = learner(training_examples)
    transform = FeatureTransform.fit_unsupervised(training_examples.points)
    neighbours = find_nearest_neighbours(
        transform.transform_points(test_points),
        transform.transform_points(training_examples.points),
        _NEIGHBOUR_COUNT,
    )
    predictions = model.leaf_classes[model.tree.find_leaves(test_points)]
    confidences = model.confidence(test_points)
    return _HeldOutResults(predictions, confidences, training_examples.classes[neighbours])


def _find_likely_mislabels(true_classes: Ints, results: _HeldOutResults) -> Ints:
    """Return the rows whose neighbours favour the prediction over the label, most likely first."""
    predictions, confidences, neighbour_classes = results
    prediction_votes = (neighbour_classes == predictions[:, None]).mean(1)
    vote_margins = prediction_votes - (neighbour_classes == true_classes[:, None]).mean(1)
    rows = np.flatnonzero(vote_margins > 0)
    return rows[np.argsort(-(vote_margins + confidences)[rows], kind="stable")][:_MAX_MISLABELS]
