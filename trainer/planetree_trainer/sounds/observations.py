"""The onset candidates of rendered performances, analysed as live input is and then labelled."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.features.candidates import extract_candidate_features, find_candidates
from planetree_rt.core.features.stream import AudioStream
from planetree_trainer.sounds.rendering import Note, Performance

# A note labels all candidates in the first range of delays, and the nearest in the second.
_DELAY_RANGE_SECONDS, _NEAREST_DELAY_RANGE_SECONDS = (-0.011, 0.009), (-0.014, 0.025)
_ALWAYS_KEPT_FLUX_DB = 12  # weaker spurious candidates are subsampled in proportion to their flux
_GAP_SECONDS = 1  # between performances


class Analysis(NamedTuple):
    sample_rate: int
    max_frequency_hz: float
    windows_ms: tuple[float, ...]
    class_count: int


class Observations(NamedTuple):
    features: NDArray[np.float32]  # (windows, candidates, D)
    targets: NDArray[np.bool_]  # (candidates, classes)
    times: NDArray[np.float64]  # (candidates,) with the performances played in sequence
    notes: list[Note]


def observe_performances(
    performances: Iterable[Performance], analysis: Analysis, rng: np.random.Generator | None = None
) -> Observations:
    """Return every candidate or, with `rng`, only a sample of the weak spurious ones."""
    parts, start_time = [], 0.0
    for performance in performances:
        features, targets, times, notes = _observe_performance(performance, analysis, rng)
        notes = [note._replace(time=note.time + start_time) for note in notes]
        parts.append(Observations(features, targets, times + start_time, notes))
        start_time += len(performance.samples) / analysis.sample_rate + _GAP_SECONDS
    return join_observations(parts)


def join_observations(parts: list[Observations]) -> Observations:
    features, targets, times, notes = zip(*parts, strict=True)
    return Observations(
        np.concatenate(features, axis=1),
        np.concatenate(targets),
        np.concatenate(times),
        [note for part in notes for note in part],
    )


def _observe_performance(
    performance: Performance, analysis: Analysis, rng: np.random.Generator | None
) -> Observations:
    stream = AudioStream(analysis.sample_rate)
    candidates = find_candidates(stream, stream.process_block(performance.samples))
    times = np.array([candidate.position for candidate in candidates]) / analysis.sample_rate
    targets = np.zeros((len(candidates), analysis.class_count), bool)
    for note in performance.notes if candidates else ():
        delays = times - note.time
        earliest, latest = _DELAY_RANGE_SECONDS
        is_match = (delays > earliest - note.lead_seconds) & (delays < latest)
        nearest = np.abs(delays).argmin()
        earliest, latest = _NEAREST_DELAY_RANGE_SECONDS
        is_match[nearest] |= earliest < delays[nearest] < latest
        targets[is_match, note.class_index] = True
    rows = np.arange(len(candidates))
    if rng:
        fluxes = np.array([candidate.flux for candidate in candidates])
        rows = rows[
            targets.any(axis=1) | (fluxes > rng.uniform(0, _ALWAYS_KEPT_FLUX_DB, len(rows)))
        ]
    candidates = [candidates[row] for row in rows]
    features = [
        extract_candidate_features(stream, candidates, analysis.max_frequency_hz, window_ms)
        for window_ms in analysis.windows_ms
    ]
    return Observations(np.array(features), targets[rows], times[rows], performance.notes)
