"""Training and evaluation, shared by the command line and the server.

Each learner is imported on first use, so a run loads only the kernels that it needs.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, cast

import msgspec
import numpy as np
lazy import numba

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.common.progress import (
    MessageCallback,
    ProgressCallback,
    SharedProgress,
    ignore_message,
    ignore_progress,
)
from planetree_rt.core.features.settings import DetectionSettings
lazy from planetree_rt.core.examples import Examples
lazy from planetree_rt.core.features.clip_analysis import has_audio, reanalyse_examples
lazy from planetree_rt.core.features.recipe import Recipe, configure_recipe, find_audio_recipe_error
lazy from planetree_rt.core.models.base import Model
lazy from planetree_rt.core.models.classifier import ClassifierModel
lazy from planetree_rt.core.report import ModelReport
lazy from planetree_trainer.clock_inputs import find_clock_inputs
lazy from planetree_trainer.feedback import MAX_PARALLEL_ROWS, assess
lazy from planetree_trainer.gestures.learn import learn_gestures
lazy from planetree_trainer.gestures.scoring import score_gestures
lazy from planetree_trainer.learners.clusters import split_into_clusters
lazy from planetree_trainer.learners.learn import learn
lazy from planetree_trainer.learners.triplet import UNDETERMINED, grow_triplet_tree
lazy from planetree_trainer.regression.learn import REGRESSION_MAX_DEPTH, learn_regression
lazy from planetree_trainer.regression.scoring import score_regression
lazy from planetree_trainer.separators.explanation import format_explanation
lazy from planetree_trainer.separators.separate import separate_examples
lazy from planetree_trainer.sounds.training import train_audio_examples
lazy from planetree_trainer.sounds.window import choose_window

_DEFAULT_MAX_DEPTH = 10
_FOLD_TIME_FRACTION = 0.1  # of `time_limit`, for the separator search on each fold


@dataclass(frozen=True)
class TrainingOptions:
    """A learner ignores the options of other learners."""

    learner: str = "default"  # a key of `LEARNERS`; "default" also covers the other model kinds
    seed: int = 0
    max_depth: int | None = None  # None selects the learner's default
    inputs: tuple[int, ...] | None = None  # 1-based numbers of the features to use; None is all
    tolerance: float = 0.02  # triplet: the error fraction allowed in a determined branch
    abstain: bool = False  # triplet: label the undetermined leaves "undetermined"
    separator_kind: str | None = None  # separator: required
    time_limit: float = 30.0  # separator: in seconds
    cluster_count: int = 2  # clusters
    mode: str | None = None  # audio: None keeps the recipe's choice
    listen_ms: float | None = None  # audio: likewise
    threshold_db: float | None = None  # audio: likewise
    min_interval_ms: float | None = None  # audio: likewise
    sensitivity: float | None = None  # audio and gestures: None keeps the default
    is_quick: bool = False  # audio: a first tree within a second, with no report

    def __post_init__(self) -> None:
        if self.learner not in LEARNERS:
            raise InputError(
                f"learner is {self.learner!r:.40}; expected one of {', '.join(LEARNERS)}"
            )

    @property
    def settings(self) -> DetectionSettings:
        return DetectionSettings(self.threshold_db, self.sensitivity, self.min_interval_ms)

    def to_dict(self) -> dict[str, Any]:
        """Return the options that differ from their defaults, for `notes["options"]`."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        for name in ("is_quick", "mode", "listen_ms", "threshold_db", "min_interval_ms"):
            del values[name]  # an audio model's recipe stores them
        return {name: value for name, value in values.items() if value != getattr(type(self), name)}

    @classmethod
    def from_model(cls, model: Model) -> TrainingOptions:
        """Return the options that `model` was trained with, so that it can be trained again."""
        notes = model.notes
        stored = notes.get("options")
        if stored is None:  # the learner was called directly, or the file has version 1 notes
            learner_name = str(notes.get("learner"))
            stored = {key: notes[key] for key in ("seed", "tolerance") if key in notes}
            if learner_name.endswith(" separator"):
                stored |= {"learner": "separator", "separator_kind": learner_name.split()[0]}
            elif learner_name.startswith("triplet"):
                stored |= {"learner": "triplet", "abstain": UNDETERMINED in model.labels}
            elif learner_name == "clusters":
                stored |= {"learner": "clusters", "cluster_count": max(len(model.labels), 2)}
        try:
            return msgspec.convert(stored, cls)
        except msgspec.ValidationError as error:
            raise InputError(
                f"the model's stored training options are invalid ({error}). Train it again "
                "from the command line."
            ) from None


@dataclass(frozen=True)
class TrainingResult:
    model: Model | None  # None only if a separator search found no tree
    stopped_early: bool = False  # a separator search reached its time limit or was interrupted


type FitFunction = Callable[
    [Examples, TrainingOptions, ProgressCallback, MessageCallback], TrainingResult
]
type ScoreFunction = Callable[[Examples, TrainingOptions, ProgressCallback], ModelReport | None]


@dataclass(frozen=True)
class Learner:
    model_kind: str  # the `Model.kind` of its models
    fit: FitFunction
    score: ScoreFunction | None  # None if there are no targets to score against


class _IncompleteFoldError(Exception):
    """The fit on one fold produced no model, or stopped early."""


def _is_audio(examples: Examples) -> bool:
    has_sounds = examples.windows is not None or examples.audio is not None
    return has_sounds and not find_audio_recipe_error(examples.recipe)


def select_learner(examples: Examples, options: TrainingOptions) -> Learner:
    """Return the learner in `options`, or by default the one for the targets of `examples`."""
    default_name = "gesture" if examples.recipe["kind"] == "gesture" else "default"
    if examples.targets is not None:
        default_name = "regression"
    elif _is_audio(examples) and options.learner == "default":
        default_name = "audio"
    learner = LEARNERS[default_name if options.learner == "default" else options.learner]
    if learner.model_kind != (expected_kind := LEARNERS[default_name].model_kind):
        raise InputError(
            f"the {options.learner} learner trains a {learner.model_kind} model, but these "
            f"examples are for a {expected_kind} model. Use the default learner."
        )
    return learner


def train_model(
    examples: Examples,
    options: TrainingOptions,
    progress: ProgressCallback = ignore_progress,
    log: MessageCallback = ignore_message,
) -> TrainingResult:
    """Return a model, first choosing the window of audio examples. `evaluate_model` scores it.

    `progress` may raise an exception to interrupt training. `log` receives lines for the user.
    """
    if _is_audio(examples) and options.learner != "default":
        recipe = configure_recipe(
            Recipe.from_dict(examples.recipe), options.mode, options.listen_ms, options.settings
        )
        if has_audio(examples):
            examples = reanalyse_examples(examples, recipe)
        examples = choose_window(examples, say=log, seed=options.seed)
    inputs = _select_inputs(examples, options, log)
    result = _fit_selected_inputs(examples, replace(options, inputs=inputs), progress, log)
    if result.model is not None:
        result.model.notes["options"] = options.to_dict()
    return result


def evaluate_model(
    model: Model, options: TrainingOptions, progress: ProgressCallback = ignore_progress
) -> ModelReport | None:
    """Cross-validate the learner in `options` on the examples of `model`.

    Return None if the learner has no score, there are too few examples, or a separator search on
    a fold is incomplete. `progress` is also called during each fold's fit, and may raise.
    """
    if model.report is not None:  # the audio learner scores while it trains
        return model.report
    return _score_examples(model.examples, options, progress)


def train_scored_model(
    examples: Examples,
    options: TrainingOptions,
    progress: ProgressCallback = ignore_progress,
    log: MessageCallback = ignore_message,
) -> TrainingResult:
    """`train_model`, with the report of `evaluate_model` unless a search stopped early.

    A small classifier's folds are fitted at the same time as its tree.
    """
    is_concurrent = (
        select_learner(examples, options) is LEARNERS["default"]
        and len(examples) <= MAX_PARALLEL_ROWS
    )
    if not is_concurrent:
        result = train_model(examples, options, progress, log)
        if result.model is None or result.stopped_early:
            return result
        report = evaluate_model(result.model, options, progress)
        return replace(result, model=result.model.replace_fields(report=report))

    shared, is_trained = SharedProgress(progress, "Training"), False

    def report_scoring(task: str, fraction: float) -> None:
        (shared.report_progress if is_trained else shared.repeat_progress)(task, fraction)

    with ThreadPoolExecutor(1) as pool, closing(shared):
        future = pool.submit(_score_examples, examples, options, report_scoring)
        model = cast(Model, train_model(examples, options, shared.report_progress, log).model)
        is_trained = True
        return TrainingResult(model.replace_fields(report=future.result()))


def _score_examples(
    examples: Examples, options: TrainingOptions, progress: ProgressCallback
) -> ModelReport | None:
    score = select_learner(examples, options).score
    options = replace(options, inputs=_select_inputs(examples, options, ignore_message))
    return score(examples, options, progress) if score else None


def _select_inputs(
    examples: Examples, options: TrainingOptions, log: MessageCallback
) -> tuple[int, ...] | None:
    """Return the requested inputs, or else those that the source connects, without clocks."""
    if options.inputs or examples.recipe["kind"] == "audio":
        return options.inputs or None
    if "target_inputs" in examples.recipe:
        raise ParameterError(
            "the project connects different inputs to its numeric outputs, so one model cannot "
            "represent them all. Train each output with `target`, or serve the project itself.",
            "target",
        )
    all_inputs = range(1, examples.dimensions + 1)
    inputs = examples.recipe.get("inputs") or all_inputs
    clocks = find_clock_inputs(examples)
    selected = tuple(number for number in all_inputs if number in inputs and number not in clocks)
    for number in clocks if selected else ():
        name = f" ({examples.columns[number - 1]!r:.40})" if examples.columns else ""
        log(f"Input {number}{name} only counts up, like a clock, so the model ignores it.")
    selected = selected or tuple(inputs)
    return selected if len(selected) < examples.dimensions else None


def _fit_selected_inputs(
    examples: Examples, options: TrainingOptions, progress: ProgressCallback, log: MessageCallback
) -> TrainingResult:
    """Fit with the unselected features zeroed. The model still accepts and stores all of them."""
    fit = select_learner(examples, options).fit
    if not options.inputs:
        return fit(examples, options, progress, log)
    is_selected = np.isin(np.arange(1, examples.dimensions + 1), options.inputs)
    result = fit(replace(examples, points=examples.points * is_selected), options, progress, log)
    if (model := result.model) is None:
        return result
    if model.is_tree_on_inputs:
        model.tree.planes[:, examples.dimensions :] *= is_selected  # the normal vectors
    restored_examples = replace(model.examples, points=examples.points)
    notes = model.notes | {"inputs": list(options.inputs)}
    return replace(result, model=model.replace_fields(examples=restored_examples, notes=notes))


def _get_max_depth(options: TrainingOptions) -> int:
    return _DEFAULT_MAX_DEPTH if options.max_depth is None else options.max_depth


def _fit_default(
    examples: Examples, options: TrainingOptions, progress: ProgressCallback, log: MessageCallback
) -> TrainingResult:
    progress("Training", 0)
    return TrainingResult(learn(examples, _get_max_depth(options), options.seed, progress))


def _fit_triplet(
    examples: Examples, options: TrainingOptions, progress: ProgressCallback, log: MessageCallback
) -> TrainingResult:
    progress("Training", 0)
    model = grow_triplet_tree(
        examples, options.tolerance, _get_max_depth(options), options.abstain, options.seed
    )
    return TrainingResult(model)


def _fit_separator(
    examples: Examples, options: TrainingOptions, progress: ProgressCallback, log: MessageCallback
) -> TrainingResult:
    if options.separator_kind is None:
        raise InputError("separator_kind is None; the separator learner requires a kind")
    separation = separate_examples(
        examples, options.separator_kind, options.time_limit, progress, max_size=options.max_depth
    )
    for line in format_explanation(separation, examples).splitlines():
        log(line)
    return TrainingResult(separation.model, stopped_early=separation.stopped is not None)


def _fit_clusters(
    examples: Examples, options: TrainingOptions, progress: ProgressCallback, log: MessageCallback
) -> TrainingResult:
    return TrainingResult(split_into_clusters(examples, options.cluster_count))


def _fit_regression(
    examples: Examples, options: TrainingOptions, progress: ProgressCallback, log: MessageCallback
) -> TrainingResult:
    max_depth = options.max_depth or REGRESSION_MAX_DEPTH
    return TrainingResult(learn_regression(examples, max_depth, options.seed, progress))


def _fit_gestures(
    examples: Examples, options: TrainingOptions, progress: ProgressCallback, log: MessageCallback
) -> TrainingResult:
    model = learn_gestures(examples, options.seed, progress)
    if options.sensitivity is not None:
        model = model.replace_fields(sensitivity=options.sensitivity)
    return TrainingResult(model)


def _fit_audio(
    examples: Examples, options: TrainingOptions, progress: ProgressCallback, log: MessageCallback
) -> TrainingResult:
    model = train_audio_examples(
        examples,
        mode=options.mode,
        listen_ms=options.listen_ms,
        settings=options.settings,
        seed=options.seed,
        max_depth=options.max_depth,
        is_quick=options.is_quick,
        progress=progress,
        log=log,
    )
    return TrainingResult(model)


def _fit_fold(options: TrainingOptions, examples: Examples) -> Any:
    return _fit_selected_inputs(examples, options, ignore_progress, ignore_message).model


def _score_regression(
    examples: Examples, options: TrainingOptions, progress: ProgressCallback
) -> ModelReport | None:
    return score_regression(examples, partial(_fit_fold, options), progress)


def _score_gestures(
    examples: Examples, options: TrainingOptions, progress: ProgressCallback
) -> ModelReport | None:
    return score_gestures(examples, partial(_fit_fold, options), options.seed, progress)


def _score_classifier(
    examples: Examples, options: TrainingOptions, progress: ProgressCallback
) -> ModelReport | None:
    shared = SharedProgress(progress, "Scoring")

    def fit_fold(fold_examples: Examples) -> ClassifierModel:
        result = _fit_selected_inputs(
            fold_examples, options, shared.repeat_progress, ignore_message
        )
        if result.model is None or result.stopped_early:
            raise _IncompleteFoldError
        return cast(ClassifierModel, result.model)

    # A separator search has a time limit, so its result would depend on the other threads.
    thread_count = 1 if options.learner == "separator" else numba.config.NUMBA_NUM_THREADS
    try:
        return assess(examples, fit_fold, options.seed, shared.report_progress, thread_count)
    except _IncompleteFoldError:
        return None
    finally:
        shared.close()


def _score_separator(
    examples: Examples, options: TrainingOptions, progress: ProgressCallback
) -> ModelReport | None:
    time_limit = _FOLD_TIME_FRACTION * options.time_limit
    return _score_classifier(
        examples, replace(options, time_limit=time_limit, max_depth=None), progress
    )


LEARNERS: dict[str, Learner] = {
    "default": Learner("classifier", _fit_default, _score_classifier),
    "triplet": Learner("classifier", _fit_triplet, _score_classifier),
    "separator": Learner("classifier", _fit_separator, _score_separator),
    "clusters": Learner("classifier", _fit_clusters, None),
    "regression": Learner("regression", _fit_regression, _score_regression),
    "audio": Learner("hits", _fit_audio, None),
    "gesture": Learner("gesture", _fit_gestures, _score_gestures),
}
