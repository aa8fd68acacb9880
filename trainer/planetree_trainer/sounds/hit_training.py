"""Training of a hit model on performances rendered from its examples' clips."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.common.progress import MessageCallback, ProgressCallback, SharedProgress
from planetree_rt.core.examples import Examples
from planetree_rt.core.features.candidates import (
    Candidate,
    extract_candidate_features,
    find_candidates,
)
from planetree_rt.core.features.clip_analysis import iterate_clips
from planetree_rt.core.features.clips import Clip, decode_clip, find_attack_index
from planetree_rt.core.features.hit_features import HIT_FEATURE_NAMES
from planetree_rt.core.features.recipe import MAX_HIT_FREQUENCY_HZ, USABLE_BANDWIDTH_RATIO, Recipe
from planetree_rt.core.features.stream import AudioStream
from planetree_rt.core.folds import NEVER_HELD_OUT, assign_folds
from planetree_rt.core.hit_selection import compute_sigmoid
from planetree_rt.core.models.hit_model import MIN_RELIABLE_CLIP_COUNT, HitModel, HitReport
from planetree_trainer.learners.array_ops import Floats, Ints, limit_blas_threads
from planetree_trainer.sounds.distractors import DISTRACTOR_STYLES, synthesise_words
from planetree_trainer.sounds.hit_report import (
    FoldResult,
    build_hit_report,
    compute_f_measure,
    fit_calibration,
    predict_by_neighbour,
    select_detections,
)
from planetree_trainer.sounds.hit_scorer import (
    HitScorer,
    fit_hit_scorer,
)
from planetree_trainer.sounds.hit_tree import build_hit_tree, compute_tree_depth
from planetree_trainer.sounds.observations import (
    Analysis,
    Observations,
    join_observations,
    observe_performances,
)
from planetree_trainer.sounds.rendering import (
    SCORING_STYLES,
    TRAINING_STYLES,
    Performance,
    Renderer,
    Stroke,
    create_strokes,
)

_WINDOWS_MS = (20, 10)  # the first is the default
_MIN_SCORE_FOR_SHORTER_WINDOW, _MAX_SHORTER_WINDOW_LOSS = 0.98, 0.003
_LOW_SCORE = 0.8
_MAX_RENDERING_SAMPLE_RATE = 48000
_MAX_INSTRUMENT_LEAF_COUNT = 2**13  # in total; each unit doubles it
_RENDERING_TASK = "Rendering performances"
_FOLD_COUNT = 3
_FOLD_PERFORMANCE_COUNT, _SCORING_PERFORMANCE_COUNT = 60, 12  # per fold
_FOLD_STEP_FRACTION = 0.3
_CLIP_ANALYSIS_SECONDS = 0.25  # after the onset


class _Budget(NamedTuple):
    performance_count: int  # of about 20 strokes each, besides those of the folds
    distractor_performance_count: int
    word_count: int
    stroke_count: int  # varied copies of clips, in total
    unit_count: int
    step_count: int


_QUICK_BUDGET = _Budget(24, 3, 40, 64, 4, 400)
_FULL_BUDGET = _Budget(240, 25, 320, 400, 8, 3200)
_MIN_STROKES_PER_CLASS = 6


class _Fold(NamedTuple):
    training: Observations
    test: Observations


class _CrossValidation(NamedTuple):
    results: list[FoldResult]
    calibration: tuple[float, float]
    score: float


def train_hit_model(
    examples: Examples,
    recipe: Recipe,
    seed: int,
    max_depth: int | None,
    is_quick: bool,
    progress: ProgressCallback,
    log: MessageCallback,
) -> HitModel:
    """Return a model of `examples`, which all have audio. Unless `is_quick`, it has a report."""
    rng, budget = np.random.default_rng(seed), _QUICK_BUDGET if is_quick else _FULL_BUDGET
    classes = np.flatnonzero(examples.counts)
    unit_count = min(budget.unit_count, _compute_max_unit_count(len(classes), max_depth))
    clips = list(iterate_clips(examples, _CLIP_ANALYSIS_SECONDS))
    sample_rate = min(_MAX_RENDERING_SAMPLE_RATE, *(clip.sample_rate for clip in clips))
    top_hz = min(MAX_HIT_FREQUENCY_HZ, USABLE_BANDWIDTH_RATIO * sample_rate)
    windows_ms = (recipe.listen_ms,) if recipe.fixed else _WINDOWS_MS[: 1 if is_quick else None]
    analysis = Analysis(sample_rate, top_hz, windows_ms, len(classes))
    trainer = _Trainer(examples, classes, analysis, budget, unit_count, rng, progress)
    with limit_blas_threads():
        scorer, observations, window_ms, report = trainer.train_scorer(log, not is_quick)
        tree, leaf_classes, leaf_trust = build_hit_tree(
            scorer, classes, observations.features[0], observations.targets
        )

    recipe = replace(recipe, listen_ms=window_ms, hit_top_hz=top_hz)
    points = np.array([_extract_clip_features(clip, top_hz, recipe.listen_ms) for clip in clips])
    examples = replace(examples, points=points, columns=HIT_FEATURE_NAMES, recipe=recipe.to_dict())
    notes = {"learner": "rendered performances", "seed": int(seed)}
    return HitModel(tree, leaf_classes, examples, leaf_trust, report, notes)


def _compute_max_unit_count(class_count: int, max_depth: int | None) -> int:
    min_depth = compute_tree_depth(class_count, 0)
    if max_depth is not None and max_depth < min_depth:
        raise ParameterError(
            f"{class_count} instruments do not fit a tree of depth {max_depth}. Increase "
            f"`max_depth` to {min_depth} or more.",
            "max_depth",
        )
    unit_count = (_MAX_INSTRUMENT_LEAF_COUNT // (2 * class_count)).bit_length() - 1
    return unit_count if max_depth is None else min(unit_count, max_depth - min_depth)


def _extract_clip_features(clip: Clip, max_frequency_hz: float, window_ms: float) -> Floats:
    """Return the hit features of the candidate nearest to the clip's attack."""
    stream = AudioStream(clip.sample_rate, clip.samples[: clip.onset_index].copy())
    attack_index = find_attack_index(clip)
    candidates = find_candidates(stream, stream.process_block(clip.samples))
    nearest = min(
        candidates,
        key=lambda candidate: abs(candidate.position - attack_index),
        default=Candidate(min(attack_index, stream.position)),
    )
    return extract_candidate_features(stream, [nearest], max_frequency_hz, window_ms)[0]


class _Trainer:
    def __init__(
        self,
        examples: Examples,
        classes: Ints,
        analysis: Analysis,
        budget: _Budget,
        unit_count: int,
        rng: np.random.Generator,
        progress: ProgressCallback,
    ) -> None:
        self._examples, self._classes, self._analysis = examples, classes, analysis
        self._budget, self._unit_count, self._rng = budget, unit_count, rng
        self._shared_progress = SharedProgress(progress, _RENDERING_TASK)
        self._progress = self._shared_progress.report_progress
        self._renderer = Renderer(analysis.sample_rate, rng)

    def train_scorer(
        self, log: MessageCallback, is_scored: bool
    ) -> tuple[HitScorer, Observations, float, HitReport | None]:
        """Return the scorer, its training data, its window and, if possible, a report."""
        self._progress(_RENDERING_TASK, 0)
        strokes, distractors = self._create_strokes(), self._observe_distractors()
        rows = np.array(list(strokes))
        fold_numbers = assign_folds(
            self._examples.classes[rows], None, _FOLD_COUNT, self._rng
        ).folds
        folds = self._render_folds(strokes, fold_numbers) if is_scored else []
        window, calibration, report = 0, (1.0, 0.0), None
        if folds:
            window, (results, calibration, _) = self._select_window(folds, distractors, log)
            baseline = [predict_by_neighbour(*fold, window) for fold in folds]
            is_optimistic = bool(
                min(self._examples.counts[self._classes]) < MIN_RELIABLE_CLIP_COUNT
            )
            report = build_hit_report(
                results, baseline, self._examples, self._classes, is_optimistic
            )

        self._progress("Training", 0)
        window_ms = self._analysis.windows_ms[window]
        self._analysis = self._analysis._replace(windows_ms=(window_ms,))
        parts = [distractors, *(fold.training for fold in folds)]
        parts = [part._replace(features=part.features[window, None]) for part in parts]
        parts.append(self._observe_training(strokes, rows, self._budget.performance_count))
        observations = join_observations(parts)
        scorer = self._fit_scorer(observations, 0, self._budget.step_count, "Training", (0.5, 0.5))
        return scorer.rescale_log_odds(*calibration), observations, window_ms, report

    def _render_folds(self, strokes: dict[int, list[Stroke]], fold_numbers: Ints) -> list[_Fold]:
        """A class's only clip is in both parts of every fold."""
        rows, is_only_clip = np.array(list(strokes)), fold_numbers == NEVER_HELD_OUT
        folds: list[_Fold] = []
        for number in np.unique(fold_numbers[~is_only_clip]):
            self._progress(_RENDERING_TASK, (len(folds) + 1) / (_FOLD_COUNT + 1))
            is_test = fold_numbers == number
            kit = self._build_kit({row: strokes[row][:1] for row in rows[is_test | is_only_clip]})
            test = self._renderer.render_performances(
                kit, SCORING_STYLES, _SCORING_PERFORMANCE_COUNT
            )
            training = self._observe_training(strokes, rows[~is_test], _FOLD_PERFORMANCE_COUNT)
            folds.append(_Fold(training, observe_performances(test, self._analysis)))
        return folds

    def _create_strokes(self) -> dict[int, list[Stroke]]:
        """Return the varied copies of a sample of each class's clips, by example row."""
        examples, rng, strokes = self._examples, self._rng, {}
        assert examples.audio is not None
        count = max(self._budget.stroke_count // len(self._classes), _MIN_STROKES_PER_CLASS)
        for class_index in self._classes:
            rows = rng.permutation(np.flatnonzero(examples.classes == class_index))[: count // 2]
            for row in rows.tolist():
                clip, sample_rate = decode_clip(examples.audio[row]), self._analysis.sample_rate
                strokes[row] = create_strokes(clip, row, sample_rate, count // len(rows), rng)
        return strokes

    def _build_kit(self, strokes: dict[int, list[Stroke]]) -> dict[int, list[Stroke]]:
        kit: dict[int, list[Stroke]] = {}
        for row, copies in strokes.items():
            index = int(np.searchsorted(self._classes, self._examples.classes[row]))
            kit.setdefault(index, []).extend(copies)
        return kit

    def _observe_performances(
        self, performances: Iterable[Performance], rng: np.random.Generator | None = None
    ) -> Observations:
        """Like `observe_performances`, but the caller may interrupt before each performance."""

        def check_interrupt(performance: Performance) -> Performance:
            self._shared_progress.repeat_progress(_RENDERING_TASK, 0)
            return performance

        return observe_performances(map(check_interrupt, performances), self._analysis, rng)

    def _observe_training(
        self, strokes: dict[int, list[Stroke]], rows: Ints, performance_count: int
    ) -> Observations:
        kit = self._build_kit({row: strokes[row] for row in rows})
        performances = self._renderer.render_performances(kit, TRAINING_STYLES, performance_count)
        observations = self._observe_performances(performances, self._rng)
        if not observations.targets.any():
            raise InputError(
                "the examples have no detectable onsets, so strikes mode cannot classify them. "
                "Record louder sounds, or use continuous mode for sustained ones."
            )
        return observations

    def _observe_distractors(self) -> Observations:
        budget, sample_rate = self._budget, self._analysis.sample_rate
        kit = {0: synthesise_words(budget.word_count, sample_rate, self._rng)}
        performances = self._renderer.render_performances(
            kit, DISTRACTOR_STYLES, budget.distractor_performance_count
        )
        unlabelled = (performance._replace(notes=[]) for performance in performances)
        words = self._observe_performances(unlabelled, self._rng)
        noise = self._renderer.render_noise(budget.distractor_performance_count)
        return join_observations([words, self._observe_performances(noise)])

    def _select_window(
        self, folds: list[_Fold], distractors: Observations, log: MessageCallback
    ) -> tuple[int, _CrossValidation]:
        """Select a shorter window only if it scores as well as an almost perfect longer one."""
        windows_ms, validations = self._analysis.windows_ms, []
        for window, window_ms in enumerate(windows_ms):
            validations.append(validation := self._cross_validate(folds, distractors, window))
            log(f"Held-out score with a window of {window_ms:g} ms: {validation.score:.1%}")
            if validation.score < _MIN_SCORE_FOR_SHORTER_WINDOW:
                break
        if validations[0].score < _LOW_SCORE:
            log(
                "If the classes differ only later in the sound, set a longer window, such as 40 ms."
            )
        min_score = validations[0].score - _MAX_SHORTER_WINDOW_LOSS
        return [pair for pair in enumerate(validations) if pair[1].score >= min_score][-1]

    def _cross_validate(
        self, folds: list[_Fold], distractors: Observations, window: int
    ) -> _CrossValidation:
        step_count, log_odds = round(_FOLD_STEP_FRACTION * self._budget.step_count), []
        for index, (training, test) in enumerate(folds):
            span = index / len(folds), 1 / len(folds)
            scorer = self._fit_scorer(
                join_observations([training, distractors]),
                window,
                step_count,
                "Scoring on held-out clips",
                span,
            )
            log_odds.append(scorer.compute_log_odds(test.features[window]))
        targets = np.concatenate([fold.test.targets for fold in folds])
        slope, intercept = fit_calibration(np.concatenate(log_odds), targets)
        results = [
            select_detections(fold.test, compute_sigmoid(slope * values + intercept))
            for fold, values in zip(folds, log_odds, strict=True)
        ]
        return _CrossValidation(results, (slope, intercept), compute_f_measure(results))

    def _fit_scorer(
        self,
        observations: Observations,
        window: int,
        step_count: int,
        task: str,
        progress_span: tuple[float, float],
    ) -> HitScorer:
        features, targets, *_ = observations
        start, length = progress_span
        return fit_hit_scorer(
            features[window], targets, self._unit_count, step_count, self._rng,
            lambda fraction: self._progress(task, start + length * fraction),
        )  # fmt: skip
