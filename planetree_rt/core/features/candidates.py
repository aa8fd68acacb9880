"""Onset candidates for a hit model. Most are fluctuations of a decay, which the model rejects."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.features.descriptors import FEATURE_COUNT
from planetree_rt.core.features.extractor import compute_window_length
from planetree_rt.core.features.hit_features import get_hit_feature_extractor
from planetree_rt.core.features.levels import compute_loudness
from planetree_rt.core.features.onset_refinement import find_change_point
from planetree_rt.core.features.onsets import (
    CANDIDATE_COLUMN,
    CANDIDATE_DELAY_HOPS,
    MIN_INTERVAL_HOPS,
    Envelope,
)
from planetree_rt.core.features.recipe import Recipe
from planetree_rt.core.features.segmenters import Segmenter, Sound
from planetree_rt.core.features.stream import AudioStream

STRONG_FLUX_DB = 20.0  # a decay seldom has a candidate above this
_SEARCH_HOPS = 13  # the change point is searched for in this many hops up to the flux peak


class Candidate(NamedTuple):
    position: int
    evidence: Sequence[float] = (0.0, 0.0, 1.0)  # the envelope's columns from CANDIDATE_COLUMN

    @property
    def flux(self) -> float:
        return self.evidence[0]


def locate_candidate(stream: AudioStream, report_position: int) -> int:
    """Return the onset position of the candidate whose envelope row ends at `report_position`."""
    stop = report_position - CANDIDATE_DELAY_HOPS * stream.hop_length
    start = stop - _SEARCH_HOPS * stream.hop_length
    return start + find_change_point(stream.get_samples(start, stop), stream.hop_length)


def find_candidates(stream: AudioStream, envelope: Envelope) -> list[Candidate]:
    """Return the candidates in `envelope`, which is the stream's latest output."""
    return [
        Candidate(
            locate_candidate(stream, stream.get_row_position(envelope, row)),
            envelope[row, CANDIDATE_COLUMN:].tolist(),
        )
        for row in envelope[:, CANDIDATE_COLUMN].nonzero()[0].tolist()
    ]


def extract_candidate_features(
    stream: AudioStream, candidates: list[Candidate], max_frequency_hz: float, window_ms: float
) -> NDArray[np.float32]:
    """Return one row of features per candidate. A window past the stream's end is zero-padded."""
    if not candidates:
        return np.zeros((0, FEATURE_COUNT), np.float32)
    extractor = get_hit_feature_extractor(stream.sample_rate, max_frequency_hz, window_ms)
    positions, evidence = zip(*candidates, strict=True)
    start = min(positions) - extractor.pre_roll_length
    onsets = np.array([position - start for position in positions])
    samples = stream.get_samples(start, stream.position)
    return extractor.extract_features(samples, onsets, np.array(evidence))


class CandidateQueue:
    """Holds each candidate until its analysis window is complete."""

    def __init__(self, stream: AudioStream, window_ms: float = Recipe.listen_ms) -> None:
        self._stream = stream
        self._pending: deque[Candidate] = deque()
        self.set_window(window_ms)

    def set_window(self, window_ms: float) -> None:
        self._window_length = compute_window_length(window_ms, self._stream.sample_rate)

    def process_envelope(self, envelope: Envelope) -> list[Candidate]:
        """Return the candidates completed by `envelope`, which is the stream's latest output."""
        pending, completed = self._pending, []
        if self._stream.candidate_count:
            pending += find_candidates(self._stream, envelope)
        while pending and pending[0].position + self._window_length <= self._stream.position:
            completed.append(pending.popleft())
        return completed

    def get_pending_position(self) -> int:
        """Return the position of the oldest incomplete candidate, or else the stream's end."""
        return self._pending[0].position if self._pending else self._stream.position

    def measure_loudness(self, candidate: Candidate) -> float:
        stop = candidate.position + self._window_length
        samples = self._stream.get_samples(candidate.position, stop)
        return compute_loudness(samples, self._stream.sample_rate)


class StrongCandidateSegmenter(Segmenter):
    """Returns hit features at strong candidates only, for a caller that rejects none."""

    def __init__(self, stream: AudioStream, recipe: Recipe) -> None:
        super().__init__(stream, recipe, for_training=False)
        self._queue = CandidateQueue(stream, recipe.listen_ms)
        self._latest_time = -math.inf

    def get_pending_position(self) -> int:
        return self._queue.get_pending_position()

    def process_envelope(self, envelope: Envelope) -> list[Sound]:
        stream, recipe, sounds = self._stream, self._recipe, []
        min_interval_seconds = max(self.settings.min_interval_ms, MIN_INTERVAL_HOPS) / 1000
        for candidate in self._queue.process_envelope(envelope):
            time = max(candidate.position, 0) / stream.sample_rate
            if (
                candidate.flux > STRONG_FLUX_DB * stream.threshold_factor
                and time - self._latest_time >= min_interval_seconds
                and (loudness := self._queue.measure_loudness(candidate))
                >= self.settings.threshold_db
            ):
                features = extract_candidate_features(
                    stream, [candidate], cast(float, recipe.hit_top_hz), recipe.listen_ms
                )
                sounds.append(Sound(time, loudness, features))
                self._latest_time = time
        return sounds

    def finish_stream(self, silence_envelope: Envelope) -> list[Sound]:
        return self.process_envelope(silence_envelope)
