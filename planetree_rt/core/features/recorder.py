"""Segmentation of a training recording into one sound per stroke.

Without a model to reject them, only strong onset candidates can start a sound. Flutter, a buzz
and the syllables of a word stay in one sound, so the mode need not be known while recording.

Times are in hops of 1 ms. Constants named `_RATIO` are power ratios.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from planetree_rt.core.features.boundaries import PAUSE_HOPS, REFINEMENT_DELAY_HOPS
from planetree_rt.core.features.candidates import (
    STRONG_FLUX_DB,
    Candidate,
    extract_candidate_features,
    locate_candidate,
)
from planetree_rt.core.features.hit_features import compute_window_spectra
from planetree_rt.core.features.levels import compute_loudness
from planetree_rt.core.features.onsets import (
    CANDIDATE_COLUMN,
    DIGITAL_SILENCE_POWER,
    MAX_NOISE_POWER,
    NO_ONSET,
    NOISE_FLOOR_COLUMN,
    ONSET_COLUMN,
    POWER_COLUMN,
    Envelope,
)
from planetree_rt.core.features.recipe import MAX_WINDOW_MS, Recipe
from planetree_rt.core.features.segmenters import (
    Segmenter,
    Sound,
    create_segmenter,
    refine_onset,
)
from planetree_rt.core.features.stream import AudioStream

_ROLL_FLUX_DB = 30.0  # required of a stroke within _GAP_HOPS of the previous one
_BROADBAND_FLUX_DB = 60.0  # a new stroke, even if a decay hides its rise in total power
_UNAMBIGUOUS_FLUX_DB = 120.0  # seldom reached within a word
# A fluctuation of steady noise stays below this flux, and this ratio to the noise floor.
_MAX_NOISE_FLUX_DB, _MAX_NOISE_TO_FLOOR_RATIO = 45.0, 5
_MIN_INTERVAL_HOPS = 55  # a closer attack, as in a flam or a clap, is part of the same sound
_DECISION_HOPS = 25  # an onset's attack is measured for this long
_ATTACK_HOPS = 40  # an impulsive sound peaks within this time
_SAME_ONSET_HOPS = 10
_BACKGROUND_SPAN_HOPS = (15, 1)  # before an onset
_SILENCE_TO_PEAK_RATIO, _SILENCE_TO_NOISE_FLOOR_RATIO = 1e-4, 2
_GAP_HOPS, _GAP_TO_PEAK_RATIO = 130, 1e-2  # longer than the closure of a stop consonant
_DECAY_TO_PEAK_RATIO = 0.5

# An onset's attack, relative to the power just before it
_MIN_RISE_RATIO, _LARGE_RISE_RATIO, _RISE_FROM_SILENCE_RATIO = 1.6, 6, 300
# An onset's attack, relative to the peak of the current sound
_MAX_ATTACK_TO_PEAK_RATIO, _MIN_EQUAL_STROKE_RATIO = 6, 0.25
_MIN_REPETITION_RATIO, _MIN_SOFT_STROKE_RATIO = 0.03, 3e-3

_COMPARISON_MS, _COMPARISON_FLOOR_RATIO, _MAX_REPETITION_DISTANCE_DB = 20, 1e-3, 4.5


class _Onset(NamedTuple):
    position: int
    noise_floor: float
    flux: float  # 0 for an onset that is not a candidate
    decision_position: int
    is_candidate_only: bool  # no detection function with an adaptive threshold has reported it


class StrokeRecorder(Segmenter):
    def __init__(self, stream: AudioStream, recipe: Recipe) -> None:
        super().__init__(stream, recipe, for_training=True)
        self._powers: deque[float] = deque(maxlen=2 * MAX_WINDOW_MS)  # of the latest hops
        self._position = stream.position  # the end of the last hop in `_powers`
        self._onsets: deque[_Onset] = deque()  # undecided
        self._current: _Onset | None = None
        self._peak_power, self._silent_hop_count = 0.0, 0
        self._onset_type, self._onset_position = NO_ONSET, 0  # the latest one, before refinement

    @property
    def has_pending_sound(self) -> bool:
        return self._current is not None or bool(self._onsets)

    def process_envelope(self, envelope: Envelope) -> list[Sound]:
        sounds: list[Sound] = []
        for row in envelope.tolist():
            self._position += self._stream.hop_length
            self._powers.append(row[POWER_COLUMN])
            self._queue_onset(row)
            while self._onsets and self._onsets[0].decision_position <= self._position:
                sounds += self._decide_onset(self._onsets.popleft())
            if self._current and self._has_ended(self._current, row):
                sounds += self._end_sound(self._position)
        return sounds

    def flush_sounds(self) -> list[Sound]:
        sounds = [sound for onset in self._onsets for sound in self._decide_onset(onset)]
        self._onsets.clear()
        return sounds + self._end_sound(self._position)

    def finish_stream(self, silence_envelope: Envelope) -> list[Sound]:
        return self.process_envelope(silence_envelope) + self.flush_sounds()

    def _queue_onset(self, row: list[float]) -> None:
        stream, flux = self._stream, row[CANDIDATE_COLUMN]
        if row[ONSET_COLUMN] != NO_ONSET:
            self._onset_type = int(row[ONSET_COLUMN])
            self._onset_position = self._position + REFINEMENT_DELAY_HOPS * stream.hop_length
        if self._position == self._onset_position:
            position = refine_onset(stream, self._position, self._onset_type)
            self._add_onset(position, row[NOISE_FLOOR_COLUMN], 0.0)
        if flux > STRONG_FLUX_DB * stream.threshold_factor:
            self._add_onset(locate_candidate(stream, self._position), row[NOISE_FLOOR_COLUMN], flux)

    def _add_onset(self, position: int, noise_floor: float, flux: float) -> None:
        """Queue an onset, unless another detection function has just reported it."""
        onsets, hop_length = self._onsets, self._stream.hop_length
        if onsets and abs(position - onsets[-1].position) < _SAME_ONSET_HOPS * hop_length:
            onsets[-1] = onsets[-1]._replace(
                flux=max(flux, onsets[-1].flux),
                is_candidate_only=onsets[-1].is_candidate_only and flux > 0,
            )
        else:
            decision_position = self._position + _DECISION_HOPS * hop_length
            onsets.append(_Onset(position, noise_floor, flux, decision_position, flux > 0))

    def _has_ended(self, sound: _Onset, row: list[float]) -> bool:
        self._peak_power = max(self._peak_power, row[POWER_COLUMN])
        silence_power = max(
            _SILENCE_TO_PEAK_RATIO * self._peak_power,
            _SILENCE_TO_NOISE_FLOOR_RATIO * row[NOISE_FLOOR_COLUMN],
        )
        is_silent = row[POWER_COLUMN] <= silence_power
        self._silent_hop_count = self._silent_hop_count + 1 if is_silent else 0
        is_full = self._position - sound.position >= self._window_length
        return not self._onsets and (is_full or self._silent_hop_count >= PAUSE_HOPS)

    def _decide_onset(self, onset: _Onset) -> list[Sound]:
        """Start a sound at `onset` if it is a new stroke. Return the sound that this ends."""
        samples = self._stream.get_samples(onset.position, self._position)
        loudness = compute_loudness(samples, self._stream.sample_rate)
        if loudness < self.settings.threshold_db:
            return []
        if self._current and self._is_noise_before_stroke(self._current, onset):
            self._current = None
        if not self._is_new_stroke(onset):
            return []
        sounds = self._end_sound(onset.position)
        self._current, self._silent_hop_count = onset, 0
        self._peak_power = max(self._get_powers(onset.position, self._position))
        return sounds

    def _is_new_stroke(self, onset: _Onset) -> bool:
        hop_length = self._stream.hop_length
        attack = max(self._get_powers(onset.position, self._position))
        start, stop = (onset.position - hops * hop_length for hops in _BACKGROUND_SPAN_HOPS)
        rise = attack / max(self._get_powers(start, stop))
        is_sharp = onset.flux > _BROADBAND_FLUX_DB or (onset.flux > 0 and rise > _MIN_RISE_RATIO)
        if self._current is None:
            is_noise = (
                onset.is_candidate_only
                and onset.flux < _MAX_NOISE_FLUX_DB
                and attack < _MAX_NOISE_TO_FLOOR_RATIO * onset.noise_floor
            )
            return (is_sharp or not onset.flux) and not is_noise
        interval = (onset.position - self._current.position) / hop_length
        if interval < max(_MIN_INTERVAL_HOPS, self.settings.min_interval_ms):
            return False
        powers = self._get_powers(self._current.position, onset.position)
        peak = max(powers)
        is_impulsive = powers.index(peak) < _ATTACK_HOPS
        has_decayed = min(powers[powers.index(peak) :]) < _DECAY_TO_PEAK_RATIO * peak
        is_long, has_large_rise = interval >= _GAP_HOPS, rise > _LARGE_RISE_RATIO
        follows_gap = has_large_rise and max(powers[-_GAP_HOPS:]) < _GAP_TO_PEAK_RATIO * peak
        if follows_gap or (is_long and rise > _RISE_FROM_SILENCE_RATIO):
            return True
        if attack > _MAX_ATTACK_TO_PEAK_RATIO * peak:  # it may be a vowel after its consonant
            is_distinct = interval >= PAUSE_HOPS and has_decayed and has_large_rise
        elif attack > _MIN_EQUAL_STROKE_RATIO * peak:
            is_distinct = is_long and (has_large_rise or onset.flux > _UNAMBIGUOUS_FLUX_DB)
        else:  # it may be the final consonant of a word
            is_audible = attack > _MIN_SOFT_STROKE_RATIO * peak
            is_distinct = is_long and has_large_rise and is_impulsive and is_audible
        # An indistinct onset is a stroke if it repeats the attack of the current sound.
        return is_distinct or (
            is_sharp
            and (
                has_decayed or is_impulsive
                if is_long
                else has_decayed and onset.flux > _ROLL_FLUX_DB
            )
            and attack > _MIN_REPETITION_RATIO * peak
            and self._compare_attacks(self._current, onset) < _MAX_REPETITION_DISTANCE_DB
        )

    def _compare_attacks(self, first: _Onset, second: _Onset) -> float:
        """Return the RMS difference in decibels of two attack spectra, at equal levels."""
        candidates = [Candidate(onset.position) for onset in (first, second)]
        features = extract_candidate_features(
            self._stream, candidates, self._recipe.top_hz, _COMPARISON_MS
        )
        levels = 10 * np.log10(compute_window_spectra(features) + _COMPARISON_FLOOR_RATIO)
        return float(np.std(levels[0] - levels[1]))

    def _get_powers(self, start: int, stop: int) -> list[float]:
        """Return the powers of the hops between two positions, at least one."""
        count, hop_length = len(self._powers), self._stream.hop_length
        first, last = (count - (self._position - end) // hop_length for end in (start, stop))
        first = min(max(first, 0), count - 1)
        return [self._powers[index] for index in range(first, max(last, first + 1))]

    def _is_start_of_noise(self, onset: _Onset, stop: int) -> bool:
        """Return whether the sound is the input's own noise, which followed digital silence."""
        if onset.noise_floor > DIGITAL_SILENCE_POWER:
            return False
        # The last hops may contain the attack of the next sound.
        powers = self._get_powers(onset.position, stop - _SAME_ONSET_HOPS * self._stream.hop_length)
        first_half, second_half = powers[: len(powers) // 2], powers[len(powers) // 2 :]
        is_stationary = sum(second_half) > _DECAY_TO_PEAK_RATIO * sum(first_half)
        return is_stationary and len(powers) > _ATTACK_HOPS and max(powers) < MAX_NOISE_POWER

    def _is_noise_before_stroke(self, sound: _Onset, stroke: _Onset) -> bool:
        """Return whether `sound` followed digital silence, and is inaudible beside `stroke`."""
        if sound.noise_floor > DIGITAL_SILENCE_POWER:
            return False
        noise_power = max(self._get_powers(sound.position, stroke.position))
        attack = max(self._get_powers(stroke.position, self._position))
        return noise_power < min(MAX_NOISE_POWER, _SILENCE_TO_PEAK_RATIO * attack)

    def _end_sound(self, stop: int) -> list[Sound]:
        onset, self._current = self._current, None
        if onset is None or self._is_start_of_noise(onset, stop):
            return []
        start, max_start = onset.position, stop - self._attack_search_length
        while start <= max_start and (offset := self._measure_precursor(start)):
            start += offset
        return [self.extract_sound(start, stop, onset.noise_floor)]


def create_recorder(stream: AudioStream, recipe: Recipe) -> Segmenter:
    """Return the segmenter whose sounds are training examples, with every window and audio."""
    if recipe.mode == "strikes":
        return StrokeRecorder(stream, recipe)
    return create_segmenter(stream, recipe, for_training=True)
