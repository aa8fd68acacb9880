"""Segmentation of a stream into sounds. Segmenters with different recipes can share a stream."""

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.features.boundaries import (
    INNER_ONSET,
    PAUSE_HOPS,
    SEGMENT_END,
    SEGMENT_START,
    create_boundary_state,
    detect_boundaries,
)
from planetree_rt.core.features.clips import CONTEXT_SECONDS, Clip, encode_clip
from planetree_rt.core.features.descriptors import Spectrogram
from planetree_rt.core.features.extractor import (
    NO_ROWS,
    FeatureExtractor,
    compute_pre_roll_length,
    compute_window_length,
    extract_windows,
    get_feature_extractor,
)
from planetree_rt.core.features.levels import compute_loudness
from planetree_rt.core.features.onset_refinement import find_attack_start, find_change_point
from planetree_rt.core.features.onsets import (
    CANDIDATE_COLUMN,
    NO_ONSET,
    NOISE_FLOOR_COLUMN,
    ONSET_COLUMN,
    REPLACEMENT_ONSET,
    SOFT_ONSET,
    Envelope,
)
from planetree_rt.core.features.recipe import Recipe
from planetree_rt.core.features.stream import AudioStream

# The change point is searched for in this many hops before an onset's event.
_PERCUSSIVE_SEARCH_HOPS, _SOFT_SEARCH_HOPS = 14, 42
_ATTACK_SEARCH_MS = 5
_MAX_PRECURSOR_HOPS = 1 / 4  # an onset is moved past a longer precursor,
_ATTACK_MARGIN_HOPS = 1 / 8  # to this long before the attack
_MIN_INCREMENTAL_HOPS = 30  # a shorter sound is analysed at its end
_TRAILING_SILENCE_HOPS = PAUSE_HOPS + 100


class Sound(NamedTuple):
    time: float  # of the onset, in seconds
    loudness: float  # dBFS
    windows: NDArray[np.float32]  # (W, D) features at each window for training; otherwise (1, D)
    audio: bytes = b""  # the encoded clip, for training

    @property
    def features(self) -> NDArray[np.float32]:
        return self.windows[0]


class Segmenter(ABC):
    """Extracts features at the recipe's selected window or, if `for_training`, at all windows."""

    def __init__(self, stream: AudioStream, recipe: Recipe, for_training: bool) -> None:
        self._stream, self._recipe, self._is_for_training = stream, recipe, for_training
        self.settings = recipe.resolve_settings()
        self._pre_roll_length = compute_pre_roll_length(stream.sample_rate)
        windows_ms = recipe.windows_ms if for_training else (recipe.listen_ms,)
        self._window_length = max(
            compute_window_length(window_ms, stream.sample_rate) for window_ms in windows_ms
        )
        self._attack_search_length = min(
            self._window_length, round(stream.sample_rate * _ATTACK_SEARCH_MS / 1000)
        )

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        return get_feature_extractor(self._stream.sample_rate, self._recipe, self._recipe.listen_ms)

    @property
    def has_pending_sound(self) -> bool:
        """Whether a sound has started but has not been returned yet."""
        return False

    def get_pending_position(self) -> int:
        """Return the onset of the oldest sound that inference has not returned, or else the end."""
        return self._stream.position

    @abstractmethod
    def process_envelope(self, envelope: Envelope) -> list[Sound]:
        """Return the sounds completed by `envelope`, which is the stream's latest output."""

    def flush_sounds(self) -> list[Sound]:
        """Return the pending sounds, with their windows zero-padded."""
        return []

    def finish_stream(self, silence_envelope: Envelope) -> list[Sound]:
        """Return the last sounds of a recording, given the result of `append_silence`."""
        return []

    def extract_sound(
        self, start: int, stop: int, noise_floor: float = 0.0, known_rows: Spectrogram = NO_ROWS
    ) -> Sound:
        """Return the sound that starts at the position `start` and ends at or before `stop`.

        See `FeatureExtractor.extract_features` for `known_rows`.
        """
        sample_rate, pre_roll = self._stream.sample_rate, self._pre_roll_length
        time, stop = max(start, 0) / sample_rate, min(stop, start + self._window_length)
        samples = self._stream.get_samples(start - pre_roll, stop)
        loudness = compute_loudness(samples[pre_roll:], sample_rate)
        if not self._is_for_training:
            features = self._extractor.extract_features(samples, noise_floor, known_rows)
            return Sound(time, loudness, features[None])
        windows = extract_windows(samples, sample_rate, self._recipe, noise_floor)
        is_frame = self._recipe.mode == "continuous"
        context = pre_roll if is_frame else round(CONTEXT_SECONDS * sample_rate)
        clip_samples = self._stream.get_samples(start - context, stop)
        audio = encode_clip(Clip(clip_samples, sample_rate, context, noise_floor, is_frame))
        return Sound(time, loudness, windows, audio)

    def _measure_precursor(self, position: int) -> int:
        """Return how far to move the onset at `position` towards its attack, or 0."""
        stream = self._stream
        samples = stream.get_samples(position, position + self._attack_search_length)
        if (offset := find_attack_start(samples)) <= _MAX_PRECURSOR_HOPS * stream.hop_length:
            return 0
        return offset - int(_ATTACK_MARGIN_HOPS * stream.hop_length)


@dataclass
class _Onset:
    position: int
    noise_floor: float
    is_final: bool = False  # `position` is past any precursor
    # The start of its spectrogram, which is valid if the final position is `known_start`.
    known_start: int = field(init=False)
    known_rows: Spectrogram = field(init=False)

    def __post_init__(self) -> None:
        self.known_start, self.known_rows = self.position, NO_ROWS


class OnsetSegmenter(Segmenter):
    """The strikes and phrases modes: each sound starts at an onset."""

    def __init__(
        self, stream: AudioStream, recipe: Recipe, for_training: bool, is_clip: bool = False
    ) -> None:
        super().__init__(stream, recipe, for_training)
        self._emits_every_onset = not for_training and recipe.mode == "strikes"
        self._splits_at_onsets = self._emits_every_onset or (for_training and not is_clip)
        self._boundary_state = create_boundary_state()
        self._pending_onsets: deque[_Onset] = deque()
        self._latest_onset = _Onset(0, 0.0)

    @property
    def has_pending_sound(self) -> bool:
        return bool(self._pending_onsets)

    def get_pending_position(self) -> int:
        return self._pending_onsets[0].position if self._pending_onsets else self._stream.position

    def process_envelope(self, envelope: Envelope) -> list[Sound]:
        stream, pending, sounds = self._stream, self._pending_onsets, []
        events = detect_boundaries(self._boundary_state, envelope, self._splits_at_onsets)
        for row, event, onset_type in events.tolist():
            position = stream.get_row_position(envelope, row)
            sounds += self._pop_sounds(position - self._window_length, position)
            if event in (SEGMENT_START, INNER_ONSET):
                is_latest_pending = pending and pending[-1] is self._latest_onset
                if onset_type == REPLACEMENT_ONSET and is_latest_pending:
                    pending.pop()
                self._latest_onset = _Onset(
                    refine_onset(stream, position, onset_type), envelope[row, NOISE_FLOOR_COLUMN]
                )
                if event == SEGMENT_START or self._emits_every_onset:
                    pending.append(self._latest_onset)
            elif event == SEGMENT_END:
                sounds += self._pop_sounds(position, position)
            else:  # SEGMENT_SPLIT
                split_position = self._latest_onset.position
                sounds += self._pop_sounds(split_position - 1, split_position)
                if not self._emits_every_onset:
                    pending.append(self._latest_onset)
        if pending:
            sounds += self._pop_sounds(stream.position - self._window_length, stream.position)
        if pending and not sounds and not self._is_for_training:
            self._extend_spectrogram(pending[0])
        return sounds

    def flush_sounds(self) -> list[Sound]:
        return self._pop_sounds(self._stream.position, self._stream.position)

    def finish_stream(self, silence_envelope: Envelope) -> list[Sound]:
        return self.process_envelope(silence_envelope) + self.flush_sounds()

    def _extend_spectrogram(self, onset: _Onset) -> None:
        """Analyse a long sound as it arrives, so that little work remains at its end."""
        stream = self._stream
        if stream.position - onset.known_start < _MIN_INCREMENTAL_HOPS * stream.hop_length:
            return
        if not len(onset.known_rows) and (offset := self._measure_precursor(onset.known_start)):
            onset.known_start += offset
        else:
            samples = stream.get_samples(onset.known_start - self._pre_roll_length, stream.position)
            onset.known_rows = self._extractor.extend_spectrogram(samples, onset.known_rows)

    def _pop_sounds(self, max_start: int, stop: int) -> list[Sound]:
        """Return the pending sounds that start at or before `max_start`, truncated at `stop`."""
        pending, sounds = self._pending_onsets, []
        while pending and (onset := pending[0]).position <= max_start:
            search_stop = onset.position + self._attack_search_length
            if onset.is_final or search_stop > stop:
                rows = onset.known_rows if onset.known_start == onset.position else NO_ROWS
                sounds.append(self.extract_sound(onset.position, stop, onset.noise_floor, rows))
                pending.popleft()
            else:
                offset = self._measure_precursor(onset.position)
                onset.position, onset.is_final = onset.position + offset, not offset
        return [sound for sound in sounds if sound.loudness >= self.settings.threshold_db]


def refine_onset(stream: AudioStream, event_position: int, onset_type: int) -> int:
    """Return the sample position of the onset that was reported at `event_position`."""
    search_hops = _SOFT_SEARCH_HOPS if onset_type == SOFT_ONSET else _PERCUSSIVE_SEARCH_HOPS
    start = event_position - stream.hop_length * search_hops
    samples = stream.get_samples(start, event_position)
    return start + find_change_point(samples, stream.hop_length)


class FrameSegmenter(Segmenter):
    """The continuous mode: frames with 50% overlap, gated by loudness."""

    def __init__(self, stream: AudioStream, recipe: Recipe, for_training: bool) -> None:
        super().__init__(stream, recipe, for_training)
        self._frame_start = stream.position

    def process_envelope(self, envelope: Envelope) -> list[Sound]:
        stream, sounds = self._stream, []
        while (stop := self._frame_start + self._window_length) <= stream.position:
            samples = stream.get_samples(self._frame_start, stop)
            if compute_loudness(samples, stream.sample_rate) >= self.settings.threshold_db:
                sounds.append(self.extract_sound(self._frame_start, stop))
            self._frame_start += self._window_length // 2
        return sounds


def create_segmenter(
    stream: AudioStream, recipe: Recipe, for_training: bool = False, is_clip: bool = False
) -> Segmenter:
    """Return the segmenter for the recipe's mode. In a training clip, only a pause ends a sound."""
    if recipe.mode == "continuous":
        return FrameSegmenter(stream, recipe, for_training)
    return OnsetSegmenter(stream, recipe, for_training, is_clip)


def append_silence(stream: AudioStream) -> Envelope:
    """Append enough silence to end any sound, and return its envelope with no onsets."""
    # The filter bank reads NaN as 0 after DC removal, so a DC offset causes no step.
    silence = np.full(_TRAILING_SILENCE_HOPS * stream.hop_length, np.nan, np.float32)
    envelope = stream.process_block(silence)
    envelope[:, ONSET_COLUMN], envelope[:, CANDIDATE_COLUMN] = NO_ONSET, 0
    return envelope
