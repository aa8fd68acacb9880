"""The F-measure of a gesture learner, on streams rendered from held-out recordings."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from planetree_rt.common.labels import Label
from planetree_rt.common.progress import ProgressCallback, ignore_progress
from planetree_rt.core.examples import Examples
from planetree_rt.core.gestures.recordings import Recording, find_recordings
from planetree_rt.core.gestures.report import GestureReport
from planetree_rt.core.gestures.stream import GestureEvent
from planetree_rt.core.models.gesture import GestureModel
from planetree_trainer.gestures.preparation import measure_frame_periods
from planetree_trainer.gestures.signals import Doubles, estimate_noise, resample_frames
from planetree_trainer.gestures.synthesis import StreamBuilder

_MAX_FOLD_COUNT = 5
_MIN_PERFORMANCE_COUNT = 20  # per fold; recordings are repeated, in new orders, to reach it
_REST_LENGTHS, _DRIFT_LENGTHS = (0.4, 0.8), (2.0, 4.0)  # in median recording lengths


class ExpectedEvent(NamedTuple):
    first_frame: int
    last_frame: int
    label: Label


def count_matches(expected: Sequence[ExpectedEvent], events: Sequence[GestureEvent]) -> int:
    """Return how many of `expected`, whose ranges are disjoint, have an event with their label."""
    return sum(
        any(first <= event.frame <= last and event.label == label for event in events)
        for first, last, label in expected
    )


def score_gestures(
    examples: Examples,
    fit: Callable[[Examples], GestureModel],
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> GestureReport | None:
    """Cross-validate `fit` by recording. Return None if no gesture has two recordings.

    A label's only recording is never held out. Events during held-out background count as false.
    """
    recordings = find_recordings(examples)
    counts = Counter(each.class_index for each in recordings)
    gesture_counts = [counts[each.class_index] for each in recordings if not each.is_background]
    fold_count = min(max(gesture_counts, default=0), _MAX_FOLD_COUNT)
    if fold_count < 2:
        return None
    folds: list[list[tuple[Recording, Doubles]]] = [[] for _ in range(fold_count)]
    ranks: Counter[int] = Counter()
    period_ratios = measure_frame_periods(examples, recordings)[0]
    for recording, ratio in zip(recordings, period_ratios.clip(0.1, 10), strict=True):
        if counts[recording.class_index] > 1:
            frames = examples.points[recording.rows].astype(np.float64)
            frames = resample_frames(frames, max(2, round(ratio * len(frames))))
            folds[ranks[recording.class_index] % fold_count].append((recording, frames))
            ranks[recording.class_index] += 1

    random = np.random.default_rng(seed)
    match_count = event_count = expected_count = 0
    for index, fold in enumerate(folds):
        progress("Scoring on held-out recordings", index / fold_count)
        is_training_row = np.ones(len(examples), bool)
        is_training_row[np.concatenate([recording.rows for recording, _ in fold])] = False
        frames, expected = _render_stream(fold, examples.labels, random)
        events = fit(examples.select_rows(is_training_row)).detect_gestures(frames)
        match_count += count_matches(expected, events)
        event_count, expected_count = event_count + len(events), expected_count + len(expected)
    return GestureReport(
        f_measure=2 * match_count / (event_count + expected_count),
        precision=match_count / max(event_count, 1),
        recall=match_count / expected_count,
        folds=fold_count,
    )


def _render_stream(
    fold: list[tuple[Recording, Doubles]], labels: tuple[Label, ...], random: np.random.Generator
) -> tuple[Doubles, list[ExpectedEvent]]:
    """Join unmodified recordings by a rest, a drift to the next start pose, and another rest."""
    gestures = [frames for recording, frames in fold if not recording.is_background]
    length = max(float(np.median([len(frames) for frames in gestures])), 8)
    builder = StreamBuilder(gestures[0][0], random)
    builder.noise = estimate_noise(gestures)
    expected = []
    for _ in range(-(-_MIN_PERFORMANCE_COUNT // len(gestures))):
        for index in random.permutation(len(fold)).tolist():
            recording, frames = fold[index]
            builder.add_drift(frames[0], length * random.uniform(*_DRIFT_LENGTHS))
            builder.add_rest(length * random.uniform(*_REST_LENGTHS))
            start = builder.length
            builder.add_movement(frames)
            builder.add_rest(max(length, len(frames)) * random.uniform(*_REST_LENGTHS))
            if not recording.is_background:
                expected.append(ExpectedEvent(start, builder.length, labels[recording.class_index]))
    return builder.build_frames(), expected
