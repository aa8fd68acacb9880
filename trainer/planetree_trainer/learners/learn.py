"""The default learner: select a teacher model, then distil it into one shallow tree."""

import numpy as np

from planetree_rt.common.errors import ParameterError
from planetree_rt.common.progress import ProgressCallback, ignore_progress
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_trainer.learners.array_ops import limit_blas_threads
from planetree_trainer.learners.feature_transform import FeatureTransform
from planetree_trainer.learners.growth import compute_size_penalty, grow_tree
from planetree_trainer.learners.row_selection import select_training_rows
from planetree_trainer.learners.synthetic_set import build_synthetic_set
from planetree_trainer.learners.teacher import select_teacher
from planetree_trainer.learners.tournament import build_tournament_tree
from planetree_trainer.learners.training_set import TrainingSet
from planetree_trainer.learners.unscaled_tree import build_classifier
from planetree_trainer.learners.validation import (
    require_labelled_examples,
    validate_max_depth,
    validate_seed,
)

_MAX_TOURNAMENT_DEPTH = 12  # its node count doubles with each class


def learn(
    examples: Examples,
    max_depth: int = 10,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> ClassifierModel:
    """Return a classifier of at most `max_depth` levels.

    Unlabelled examples are stored in the model, but are not fitted.
    """
    validate_max_depth(max_depth)
    validate_seed(seed)
    require_labelled_examples(examples)
    present_classes = np.flatnonzero(examples.counts)
    class_count = len(present_classes)
    _require_leaf_capacity(class_count, max_depth)
    notes = {"learner": "distilled tree", "seed": int(seed)}
    if class_count == 1:
        return ClassifierModel.from_constant(int(present_classes[0]), examples, notes=notes)

    rng = np.random.default_rng(seed)
    selected = examples.select_rows(select_training_rows(examples, rng))
    classes = np.searchsorted(present_classes, selected.classes)
    with limit_blas_threads():
        transform = FeatureTransform.fit_supervised(selected.points, classes)
        raw_scales = transform.scale if transform.projection is None else None
        points = transform.transform_points(selected.points)
        training_set = TrainingSet(points, classes, selected.takes, raw_scales)
        teacher = select_teacher(training_set, rng, progress)
        synthetic_set = build_synthetic_set(training_set, teacher, rng, progress)
        tree, cost = grow_tree(synthetic_set, max_depth, rng, progress)
        linear = teacher.linear_scorer
        if linear and class_count - 1 <= min(max_depth, _MAX_TOURNAMENT_DEPTH):
            exact_tree = build_tournament_tree(np.column_stack([linear.weights, linear.biases]))
            if compute_size_penalty(exact_tree) <= cost:
                tree, notes["learner"] = exact_tree, "linear tournament"
        return build_classifier(tree.map_classes(present_classes), transform, examples, notes=notes)


def _require_leaf_capacity(class_count: int, max_depth: int) -> None:
    if (min_depth := (class_count - 1).bit_length()) > max_depth:
        raise ParameterError(
            f"{class_count:,} classes do not fit a tree of depth {max_depth}, which has at most "
            f"{2**max_depth:,} leaves. Increase `max_depth` to {min_depth} or more.",
            "max_depth",
        )
