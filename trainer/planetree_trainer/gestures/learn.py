"""Trains a `GestureModel`: builds templates, renders a stream, and fits the tree to its windows."""

from numbers import Integral

import numpy as np

from planetree_rt.common.errors import InputError
from planetree_rt.common.progress import ProgressCallback, ignore_progress
from planetree_rt.core.examples import Examples
from planetree_rt.core.gestures import arrays as layout
from planetree_rt.core.gestures.arrays import GestureArrays
from planetree_rt.core.gestures.recordings import (
    BACKGROUND_LABEL,
    MIN_FRAME_COUNT,
    Recording,
    find_recordings,
)
from planetree_rt.core.models.gesture import GestureModel
from planetree_trainer.gestures.candidates import Candidates, describe_window, find_candidates
from planetree_trainer.gestures.holds import compute_hold_weights
from planetree_trainer.gestures.planes import (
    Indices,
    build_tree,
    compute_log_odds,
    find_performances,
    fit_planes,
)
from planetree_trainer.gestures.preparation import TrainingSet, prepare_training_set
from planetree_trainer.gestures.signals import Doubles
from planetree_trainer.gestures.synthesis import TrainingStream, render_training_stream
from planetree_trainer.gestures.templates import (
    DELAY_FRACTION,
    WINDOW_FACTOR,
    build_templates,
    create_template_rows,
    select_template_recordings,
)
from planetree_trainer.learners.array_ops import limit_blas_threads

MAX_GESTURES = 128
_MAX_BACKGROUND_TEMPLATES = 16
_MIN_BACKGROUND_LOG_ODDS = -2.0  # background windows that are nearly accepted are also suppressed
_MIN_CONTAINER_RATIO = 1.3  # between the lengths of a gesture and a shorter one within it
_MIN_CONTAINED_FRACTION = 0.1  # of the longer gesture's performances


def learn_gestures(
    examples: Examples, seed: int = 0, progress: ProgressCallback = ignore_progress
) -> GestureModel:
    """Return a model of `examples`, whose rows are frames and whose takes are recordings.

    The stillness at each end of a recording is ignored. `progress` may raise an exception.
    """
    recordings = find_recordings(examples)
    _validate_arguments(recordings, seed)
    with limit_blas_threads():
        progress("Preparing the recordings", 0)
        training_set = prepare_training_set(examples, recordings)
        arrays, moving_classes = build_templates(training_set), training_set.moving_classes
        rows = (
            list(_fit_moving_classes(arrays, training_set, seed, progress))
            if moving_classes
            else []
        )
        rows += [
            compute_hold_weights(each, moving_classes) for each in training_set.classes[len(rows) :]
        ]
        weights = np.array(rows)
        arrays = _add_background_templates(arrays, training_set, weights)
    tree, leaf_classes = build_tree(weights, [each.class_index for each in training_set.classes])
    notes = {"learner": "gestures", "seed": int(seed)}
    return GestureModel(tree, leaf_classes, arrays, examples, notes=notes)


def _validate_arguments(recordings: list[Recording], seed: int) -> None:
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed!r}; expected an integer of at least 0")
    gesture_count = len({each.class_index for each in recordings if not each.is_background})
    if not gesture_count:
        raise InputError(
            f"no take has at least {MIN_FRAME_COUNT} frames and a label other than "
            f"{BACKGROUND_LABEL!r}. Record a gesture, then train."
        )
    if gesture_count > MAX_GESTURES:
        raise InputError(
            f"{gesture_count:,} gestures exceed the limit of {MAX_GESTURES}. Check that the labels "
            "name gestures, not recordings."
        )


def _fit_moving_classes(
    arrays: GestureArrays, training_set: TrainingSet, seed: int, progress: ProgressCallback
) -> Doubles:
    """Return the weights of the moving classes, and set their delays in `arrays`."""
    stream = render_training_stream(training_set, np.random.default_rng(seed))
    progress("Computing history features", 0.3)
    candidates = find_candidates(arrays, stream.ticks, _find_source_templates(training_set, stream))
    progress("Fitting the tree", 0.7)
    class_count = len(training_set.moving_classes)
    candidates = candidates.select_rows(_get_classes(arrays, candidates) < class_count)
    classes = _get_classes(arrays, candidates)
    weights = fit_planes(stream, candidates, classes, class_count, training_set.typical_length / 2)
    accepted = candidates.select_rows(compute_log_odds(weights, classes, candidates) > 0)
    _extend_delays(arrays, training_set, stream, accepted)
    return weights


def _get_classes(arrays: GestureArrays, candidates: Candidates) -> Indices:
    features = arrays.template_table[candidates.templates, layout.CLASS_FEATURE]
    return features.astype(np.int64) - layout.FIRST_CLASS_FEATURE


def _find_source_templates(training_set: TrainingSet, stream: TrainingStream) -> Indices:
    """Return, per tick, the template of the recording that it is a copy of, or -1.

    A copy is nearer to its source than a new performance would be, so it is compared only with the
    other recordings of its class, if there are any.
    """
    templates: dict[tuple[int, int], int] = {}
    for class_index, gesture in enumerate(training_set.classes):
        for recording in select_template_recordings(gesture):
            templates[class_index, recording] = len(templates)
    sources = np.full(len(stream.ticks), -1)
    for start, end, class_index, recording in zip(*stream[1:], strict=True):
        if len(training_set.classes[class_index].paths) > 1:
            sources[start:end] = templates.get((class_index, recording), -1)
    return sources


def _extend_delays(
    arrays: GestureArrays,
    training_set: TrainingSet,
    stream: TrainingStream,
    accepted: Candidates,
) -> None:
    """Delay the events of each gesture that is also accepted within a longer one, until its end."""
    classes, performances = _get_classes(arrays, accepted), find_performances(stream, accepted)
    containers, middles = stream.classes[performances], accepted.ends - accepted.lengths / 2
    lengths = np.array([gesture.length for gesture in training_set.classes])
    is_contained = (
        (lengths[containers] > _MIN_CONTAINER_RATIO * lengths[classes])
        & (stream.starts[performances] < middles)
        & (middles < stream.ends[performances])
    )
    table = arrays.template_table
    for inner, outer in np.unique(np.c_[classes, containers][is_contained], axis=0):
        rows = is_contained & (classes == inner) & (containers == outer)
        fraction = len(np.unique(performances[rows])) / np.sum(stream.classes == outer)
        if fraction < _MIN_CONTAINED_FRACTION:
            continue
        outer_delay = DELAY_FRACTION * WINDOW_FACTOR * lengths[outer]
        remaining = (stream.ends[performances[rows]] - accepted.ends[rows]).max()
        is_inner = table[:, layout.CLASS_FEATURE] == layout.FIRST_CLASS_FEATURE + inner
        for column, delay in (
            (layout.MIN_DELAY, outer_delay),
            (layout.MAX_DELAY, max(remaining, 0) + 2 * outer_delay),
        ):
            table[is_inner, column] = table[is_inner, column].clip(delay)


def _add_background_templates(
    arrays: GestureArrays, training_set: TrainingSet, weights: Doubles
) -> GestureArrays:
    """Repeatedly add the background window with the highest log odds as a template."""
    paths = [
        np.pad(path, ((0, int(training_set.typical_length)), (0, 0)), "edge")
        for path in training_set.background_paths
    ]
    background_class = len(weights)
    weights = np.vstack([weights, np.r_[np.zeros(layout.DESCRIPTOR_COUNT), -np.inf]])
    for _ in range(_MAX_BACKGROUND_TEMPLATES):
        best_log_odds, best = _MIN_BACKGROUND_LOG_ODDS, None
        for path in paths:
            candidates = find_candidates(arrays, path)
            log_odds = compute_log_odds(weights, _get_classes(arrays, candidates), candidates)
            if log_odds.max(initial=-np.inf) > best_log_odds:
                row = log_odds.argmax()
                best_log_odds = log_odds[row]
                best = path[: int(candidates.ends[row])], float(candidates.lengths[row])
        if best is None:
            break
        window = describe_window(arrays, *best)
        shapes, table = create_template_rows(arrays, [window], background_class, best[1])
        table[:, layout.TYPE] = layout.BACKGROUND
        arrays = arrays._replace(
            templates=np.vstack([arrays.templates, shapes]),
            template_table=np.vstack([arrays.template_table, table]),
        )
    return arrays
