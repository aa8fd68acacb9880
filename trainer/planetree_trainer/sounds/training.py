"""Training and scoring of audio models in every mode."""

from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from planetree_rt.common.errors import ParameterError
from planetree_rt.common.progress import (
    MessageCallback,
    ProgressCallback,
    ignore_message,
    ignore_progress,
)
from planetree_rt.core.examples import Examples
from planetree_rt.core.features.clip_analysis import (
    CONTINUOUS_RANGE_DB,
    has_audio,
    iterate_clips,
    reanalyse_examples,
    split_into_frames,
)
from planetree_rt.core.features.recipe import (
    WHOLE_SOUND,
    Recipe,
    compute_max_frequency,
    configure_recipe,
    describe_analysis,
)
from planetree_rt.core.features.settings import NO_OVERRIDES, DetectionSettings
from planetree_rt.core.hit_velocity import LOUDNESS_RANGES_KEY, measure_loudness_ranges
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_trainer.learners.validation import (
    require_labelled_examples,
    validate_max_depth,
    validate_seed,
)
from planetree_trainer.readers.paths import Paths
from planetree_trainer.sounds.material import read_sounds
from planetree_trainer.sounds.mode import detect_mode
lazy from planetree_trainer.feedback import assess
lazy from planetree_trainer.learners.learn import learn
lazy from planetree_trainer.sounds.hit_training import train_hit_model
lazy from planetree_trainer.sounds.window import select_window

# Beyond these limits, strikes mode has one label per onset, learned from the isolated clips.
_MAX_HIT_CLASS_COUNT, _MAX_HIT_WINDOW_MS = 64, 100
_THRESHOLD_MARGIN_DB = 24  # below the softest example, for ghost notes and a lower input gain
_DEFAULT_THRESHOLD_RANGE_DB = (-100, -40)


def train_audio(
    paths: Paths,
    *,
    mode: str | None = None,
    listen_ms: float | None = None,
    threshold_db: float | None = None,
    sensitivity: float | None = None,
    min_interval_ms: float | None = None,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
    log: MessageCallback = ignore_message,
) -> ClassifierModel:
    """Return a model, with its report, of the recordings and class directories in `paths`.

    `mode` is "strikes", "phrases" or "continuous". It and `listen_ms` are selected by default.
    """
    settings = DetectionSettings(threshold_db, sensitivity, min_interval_ms)
    examples = read_sounds(paths, listen_ms, False, log, progress, mode, settings)
    return train_audio_examples(examples, seed=seed, progress=progress, log=log)


def train_audio_examples(
    examples: Examples,
    *,
    mode: str | None = None,
    listen_ms: float | None = None,
    settings: DetectionSettings = NO_OVERRIDES,
    seed: int = 0,
    max_depth: int | None = None,
    is_quick: bool = False,
    progress: ProgressCallback = ignore_progress,
    log: MessageCallback = ignore_message,
) -> ClassifierModel:
    """Return a model of `examples`. With `is_quick`, it is less accurate and has no report.

    `mode` and `listen_ms` stay fixed in the model's recipe, until `mode` is "auto".
    """
    validate_seed(seed)
    if max_depth is not None:
        validate_max_depth(max_depth)
    require_labelled_examples(examples)
    stored_recipe = Recipe.from_dict(examples.recipe)
    recipe = configure_recipe(stored_recipe, mode, listen_ms, settings)
    train_classifier = partial(
        _train_classifier, seed=seed, max_depth=max_depth, is_quick=is_quick, progress=progress
    )
    if not has_audio(examples):
        examples = _reuse_stored_windows(examples, stored_recipe, recipe, log)
        model = train_classifier(select_window(examples, log, seed))
    else:
        recipe = _adapt_recipe_to_audio(examples, recipe)
        examples = reanalyse_examples(examples, recipe)
        if _supports_hit_model(examples, recipe):
            model = train_hit_model(examples, recipe, seed, max_depth, is_quick, progress, log)
        elif recipe.mode == "continuous" and not all(
            clip.is_frame for clip in iterate_clips(examples, 0)
        ):
            model = train_classifier(split_into_frames(examples, recipe))
            report = model.report and msgspec.structs.replace(model.report, doubtful=[])
            model = model.replace_fields(examples=examples, report=report)
        else:
            model = train_classifier(select_window(examples, log, seed))
        model = _store_levels(model, keeps_gate=stored_recipe.mode == "continuous")
    log(describe_analysis(Recipe.from_dict(model.recipe)))
    return model


def _train_classifier(
    examples: Examples,
    seed: int,
    max_depth: int | None,
    is_quick: bool,
    progress: ProgressCallback,
) -> ClassifierModel:
    fit = (
        partial(learn, seed=seed)
        if max_depth is None
        else partial(learn, max_depth=max_depth, seed=seed)
    )
    progress("Training", 0)
    model = fit(examples, progress=progress)
    return model if is_quick else model.replace_fields(report=assess(examples, fit, seed, progress))


def _reuse_stored_windows(
    examples: Examples, stored_recipe: Recipe, recipe: Recipe, log: MessageCallback
) -> Examples:
    """Return `examples` with `recipe`, which must need only the features that they have."""
    if recipe.is_mode_fixed and recipe.mode != stored_recipe.mode:
        raise ParameterError(
            f"`mode` is {recipe.mode}, but some examples have no audio to segment again, and "
            f"features only for {stored_recipe.mode} mode. Keep that mode, or train on the "
            "recordings again.",
            "mode",
        )
    if recipe.fixed and recipe.listen_ms not in stored_recipe.windows_ms:
        raise ParameterError(
            f"`listen_ms` is {recipe.listen_ms:g}, but some examples have no audio, and features "
            f"only for {', '.join(map(str, stored_recipe.windows_ms))}. Choose one of these, or "
            "train on the recordings again.",
            "listen_ms",
        )
    log("Some examples have no audio, so the model is trained on their stored features.")
    windows_ms = stored_recipe.windows_ms
    window_ms = recipe.listen_ms if recipe.listen_ms in windows_ms else windows_ms[0]
    recipe = replace(recipe, mode=stored_recipe.mode, listen_ms=window_ms, windows_ms=windows_ms)
    return replace(examples, recipe=recipe.to_dict())


def _adapt_recipe_to_audio(examples: Examples, recipe: Recipe) -> Recipe:
    """Return `recipe` with the mode and the bandwidth that the clips of `examples` call for."""
    clips = list(iterate_clips(examples, 0))
    frame_count = sum(clip.is_frame for clip in clips)
    if frame_count and recipe.mode != "continuous":
        if recipe.is_mode_fixed:
            raise ParameterError(
                f"`mode` is {recipe.mode}, but {frame_count:,} of {len(clips):,} examples are "
                "frames recorded in continuous mode, which have no onsets. Delete those takes, or "
                "train on the recordings again.",
                "mode",
            )
        recipe = replace(configure_recipe(recipe, "continuous"), is_mode_fixed=False)
    elif not recipe.is_mode_fixed and recipe.mode != "continuous":
        recipe = replace(recipe, mode=detect_mode(examples))
    return replace(recipe, top_hz=compute_max_frequency(min(clip.sample_rate for clip in clips)))


def _supports_hit_model(examples: Examples, recipe: Recipe) -> bool:
    return (
        recipe.mode == "strikes"
        and int(np.count_nonzero(examples.counts)) <= _MAX_HIT_CLASS_COUNT
        and (not recipe.fixed or WHOLE_SOUND < recipe.listen_ms <= _MAX_HIT_WINDOW_MS)
    )


def _store_levels(model: ClassifierModel, keeps_gate: bool) -> ClassifierModel:
    """Return `model` with the loudness range of each class, and the threshold that follows."""
    ranges_db, recipe = measure_loudness_ranges(model.examples), Recipe.from_dict(model.recipe)
    softest_db = min(limits[0] for limits in ranges_db if limits)
    threshold_db = np.clip(softest_db - _THRESHOLD_MARGIN_DB, *_DEFAULT_THRESHOLD_RANGE_DB)
    if recipe.mode != "continuous":
        recipe = replace(recipe, default_threshold_db=round(float(threshold_db), 1))
    elif not keeps_gate:
        recipe = replace(recipe, gate_db=round(softest_db - CONTINUOUS_RANGE_DB, 1))
    return model.replace_fields(
        examples=replace(model.examples, recipe=recipe.to_dict()),
        notes=model.notes | {LOUDNESS_RANGES_KEY: ranges_db},
    )
