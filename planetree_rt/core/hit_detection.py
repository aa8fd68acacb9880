"""Detection and classification of sounds in one channel, for files and for live input.

The results are causal and independent of the block size.
"""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any, ClassVar, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.common.errors import InputError, prefix_errors
from planetree_rt.common.files import PathLike
from planetree_rt.common.labels import format_label
from planetree_rt.core.examples import Examples
from planetree_rt.core.features.audio_file import AudioFile
from planetree_rt.core.features.candidates import (
    STRONG_FLUX_DB,
    Candidate,
    CandidateQueue,
    extract_candidate_features,
)
from planetree_rt.core.features.files import create_inference_segmenter, remove_spurious_sounds
from planetree_rt.core.features.levels import Samples
from planetree_rt.core.features.onsets import Envelope
from planetree_rt.core.features.recipe import Recipe, require_sample_rate
from planetree_rt.core.features.recorder import create_recorder
from planetree_rt.core.features.segmenters import Segmenter, Sound, append_silence
from planetree_rt.core.features.settings import (
    DEFAULT_MIN_INTERVAL_MS,
    NO_OVERRIDES,
    DetectionSettings,
)
from planetree_rt.core.features.stream import PRIMING_SECONDS, AudioStream
from planetree_rt.core.hit_selection import HitSelector, InstrumentResults
from planetree_rt.core.hit_velocity import LevelSeparator, VelocityScale
from planetree_rt.core.tree import PlaneTree

_MAX_DETECTION_DELAY_SECONDS = 0.05  # from an onset until a source holds it as pending
_ONSET_TOLERANCE_SECONDS = 0.03  # between the times that two sources assign to one onset


class Model(Protocol):
    """The interface of core.models.base.Model that detection uses. That package imports this."""

    kind: ClassVar[str]

    @property
    def tree(self) -> PlaneTree: ...
    @property
    def examples(self) -> Examples: ...
    @property
    def notes(self) -> dict[str, Any]: ...
    @property
    def leaf_class_numbers(self) -> NDArray[np.int32]: ...
    def confidence(self, points: ArrayLike) -> Any: ...


class _HitModel(Model, Protocol):
    @property
    def instruments(self) -> NDArray[np.int32]: ...
    def evaluate_instruments(self, points: NDArray[np.float32]) -> InstrumentResults: ...


class Hit(NamedTuple):
    time: float  # of the onset, in seconds
    path: int
    label: str
    number: int  # the class number, from 1
    confidence: float
    loudness: float  # of the onset, in dBFS
    velocity: float  # from 0 to 1


class Onset(NamedTuple):
    time: float
    loudness: float
    features: NDArray[np.float32]
    hits: tuple[Hit, ...]  # one per instrument, most confident first; empty for "no hit"


class HitDetector:
    """Without a model, it reports onsets and records sounds as `recipe` specifies.

    `settings` override those stored in the recipe. See AudioStream for `priming_samples`.
    """

    def __init__(
        self,
        model: Model | None,
        sample_rate: int,
        settings: DetectionSettings = NO_OVERRIDES,
        recipe: dict[str, Any] | None = None,
        priming_samples: Samples | None = None,
    ) -> None:
        require_sample_rate(sample_rate, "sample_rate")
        self._stream = AudioStream(sample_rate, priming_samples)
        self._overrides = settings
        self._recorder: Segmenter | None = None
        self._recorded_sounds: list[Sound] = []
        self._selector = HitSelector(Recipe().resolve_settings())
        self._source: CandidateQueue | Segmenter = CandidateQueue(self._stream)
        self._analysis: tuple[object, ...] = ()
        self._replayed_onsets: list[Onset] = []
        self._min_onset_time = self._latest_onset_time = -math.inf
        self.set_model(model, recipe)

    @property
    def time(self) -> float:
        """The duration of the input so far, in seconds."""
        return self._stream.write_position / self._stream.sample_rate

    @property
    def has_pending_sound(self) -> bool:
        """Whether a recorded sound has started but is not complete."""
        return self._recorder is not None and self._recorder.has_pending_sound

    def set_model(self, model: Model | None, recipe: dict[str, Any] | None = None) -> None:
        """Replace the model, which also classifies the sound in progress. A recording continues."""
        stored_recipe = model.examples.recipe if model else recipe
        new_recipe = Recipe.from_dict(stored_recipe) if stored_recipe else Recipe()
        is_hit_model = model is not None and model.kind == "hits"
        analysis = (new_recipe.mode, new_recipe.listen_ms, new_recipe.top_hz, new_recipe.hit_top_hz)
        previous_source = self._source
        if is_hit_model:
            if not isinstance(self._source, CandidateQueue):
                self._source = CandidateQueue(self._stream)
            self._source.set_window(new_recipe.listen_ms)
        elif analysis != self._analysis or isinstance(self._source, CandidateQueue):
            self._source = create_inference_segmenter(self._stream, new_recipe)
        self._model, self.recipe, self._analysis = model, new_recipe, analysis
        if model:
            self._velocity_scale = VelocityScale(model.notes)
            self._leaf_class_numbers = model.leaf_class_numbers
            self._label_texts = list(map(format_label, model.examples.labels))
            if is_hit_model:
                self._separator = LevelSeparator(model.examples)
                self._instruments = cast(_HitModel, model).instruments.tolist()
        self.set_settings(self._overrides)
        if self._source is not previous_source and self._stream.position:
            self._replay_envelope(previous_source.get_pending_position())

    def set_settings(self, settings: DetectionSettings) -> None:
        self._overrides, self.settings = settings, self.recipe.resolve_settings(settings)
        self._stream.set_sensitivity(self.settings.sensitivity)
        self._selector.set_settings(self.settings)
        for segmenter in (self._source, self._recorder):
            if isinstance(segmenter, Segmenter):
                segmenter.settings = self.settings

    def process_block(self, samples: Samples) -> list[Onset]:
        """Append `samples`, and return the onsets whose analysis windows they complete."""
        envelope = self._stream.process_block(samples)
        if self._recorder:
            self._recorded_sounds += self._recorder.process_envelope(envelope)
        return self._classify_envelope(envelope)

    def finish_stream(self) -> list[Onset]:
        """Return the last onsets of a recording."""
        envelope = append_silence(self._stream)
        if self._recorder:
            self._recorded_sounds += self._recorder.finish_stream(envelope)
        return self._classify_envelope(envelope, is_last=True)

    def start_recording(self, recipe: dict[str, Any] | None = None) -> None:
        """Record the sounds from now on, with the windows of `recipe` or else of the model."""
        parsed_recipe = Recipe.from_dict(recipe) if recipe else self.recipe
        self._recorder = create_recorder(self._stream, parsed_recipe)
        self._recorder.settings = self.settings

    def pop_recorded_sounds(self) -> list[Sound]:
        """Return the recorded sounds that are complete and have not been returned yet."""
        sounds, self._recorded_sounds = self._recorded_sounds, []
        return sounds

    def stop_recording(self) -> list[Sound]:
        """Return the remaining recorded sounds, the last of which may be truncated."""
        if self._recorder:
            self._recorded_sounds += self._recorder.flush_sounds()
        self._recorder = None
        return self.pop_recorded_sounds()

    def _replay_envelope(self, pending_position: int) -> None:
        """Let a new source find the onsets that its predecessor had not returned."""
        pending_time = pending_position / self._stream.sample_rate - _ONSET_TOLERANCE_SECONDS
        self._min_onset_time = max(
            min(pending_time, self.time - _MAX_DETECTION_DELAY_SECONDS),
            self._latest_onset_time + _ONSET_TOLERANCE_SECONDS,
        )
        self._replayed_onsets = self._classify_envelope(self._stream.read_envelope_history())

    def _classify_envelope(self, envelope: Envelope, is_last: bool = False) -> list[Onset]:
        source = self._source
        if isinstance(source, CandidateQueue):
            candidates = source.process_envelope(envelope)
            onsets = self._classify_candidates(source, candidates) if candidates else []
        else:
            segment = source.finish_stream if is_last else source.process_envelope
            onsets = self._classify_sounds(sounds) if (sounds := segment(envelope)) else []
        if self._replayed_onsets:
            onsets, self._replayed_onsets = self._replayed_onsets + onsets, []
        if onsets:
            self._latest_onset_time = onsets[-1].time
        return onsets

    def _classify_candidates(
        self, queue: CandidateQueue, candidates: list[Candidate]
    ) -> list[Onset]:
        measured = [
            (candidate, loudness)
            for candidate in candidates
            if (loudness := queue.measure_loudness(candidate)) >= self.settings.threshold_db
        ]
        if not measured:
            return []
        model, recipe, onsets = cast(_HitModel, self._model), self.recipe, []
        candidates = [candidate for candidate, _ in measured]
        points = extract_candidate_features(
            self._stream, candidates, cast(float, recipe.hit_top_hz), recipe.listen_ms
        )
        results = model.evaluate_instruments(points)
        for row, (candidate, loudness) in enumerate(measured):
            point, probabilities = points[row], results.probabilities[row].tolist()
            time = max(candidate.position, 0) / self._stream.sample_rate
            if time < self._min_onset_time:
                continue
            hits = []
            if indices := self._selector.select_instruments(time, probabilities):
                classes = [self._instruments[index] for index in indices]
                levels = self._separator.estimate_levels(point, classes)
                leaves = results.leaves[row].tolist()
                hits = [
                    self._create_hit(time, loudness, leaves[index], probabilities[index], level)
                    for index, level in zip(indices, levels, strict=True)
                ]
            if hits or candidate.flux > STRONG_FLUX_DB:
                onsets.append(Onset(time, loudness, point, tuple(hits)))
        return onsets

    def _classify_sounds(self, sounds: list[Sound]) -> list[Onset]:
        # Frames have no onsets, and the detector of onsets has an interval above the default.
        keeps_all = (
            self.recipe.mode == "continuous"
            or self.settings.min_interval_ms <= DEFAULT_MIN_INTERVAL_MS
        )
        onsets = []
        for time, loudness, (point,), _ in sounds:
            if time < self._min_onset_time:
                continue
            if keeps_all or self._selector.apply_min_interval(time, [0]):
                hits = []
                if model := self._model:
                    leaf, confidence = model.tree.find_leaves(point), model.confidence(point)
                    hits.append(self._create_hit(time, loudness, leaf, confidence))
                onsets.append(Onset(time, loudness, point, tuple(hits)))
        return onsets

    def _create_hit(
        self, time: float, loudness: float, leaf: int, confidence: float, level_db: float = 0.0
    ) -> Hit:
        """`level_db` is the instrument's level relative to `loudness`."""
        model, index = cast(Model, self._model), self._leaf_class_numbers.item(leaf) - 1
        velocity = self._velocity_scale.compute_velocity(index, loudness + level_db)
        path, label = model.tree.leaf_paths.item(leaf), self._label_texts[index]
        return Hit(time, path, label, index + 1, float(confidence), loudness, velocity)


def detect_hits(
    model: Model, samples: ArrayLike, sample_rate: int, settings: DetectionSettings = NO_OVERRIDES
) -> list[Hit]:
    """Return the hits in `samples`, (n,) or (n, channels). Channels are averaged."""
    require_sample_rate(sample_rate, "sample_rate")
    signal, sample_rate = _convert_to_mono(samples), int(sample_rate)
    length = PRIMING_SECONDS * sample_rate
    blocks = (signal[start : start + length] for start in range(0, len(signal), length))
    with prefix_errors("the model cannot classify audio"):
        Recipe.from_dict(model.examples.recipe)
    return list(_detect_hits_in_blocks(model, blocks, sample_rate, settings, len(signal) < length))


def detect_hits_in_file(
    model: Model,
    path: PathLike,
    settings: DetectionSettings = NO_OVERRIDES,
    channel: int | None = None,
) -> Iterator[Hit]:
    """Yield the hits in `channel` (from 1) of a file, or in the mean of its channels."""
    with prefix_errors(f"{path}: the model cannot classify audio"):
        Recipe.from_dict(model.examples.recipe)
    with AudioFile(path, channel) as file:
        blocks = file.read_blocks()
        yield from _detect_hits_in_blocks(model, blocks, file.sample_rate, settings, file.is_clip)


def _detect_hits_in_blocks(
    model: Model,
    blocks: Iterator[Samples],
    sample_rate: int,
    settings: DetectionSettings,
    is_clip: bool,
) -> Iterator[Hit]:
    first_block = next(blocks, np.zeros(0, np.float32))
    detector = HitDetector(model, sample_rate, settings, priming_samples=first_block)

    def iterate_hits() -> Iterator[Hit]:
        for block in chain([first_block], blocks):
            yield from (hit for onset in detector.process_block(block) for hit in onset.hits)
        yield from (hit for onset in detector.finish_stream() for hit in onset.hits)

    if is_clip and detector.recipe.mode == "phrases":
        return iter(remove_spurious_sounds(list(iterate_hits())))
    return iterate_hits()


def _convert_to_mono(samples: ArrayLike) -> Samples:
    array = np.asarray(samples)
    is_transposed = array.ndim == 2 and array.shape[1] > array.shape[0] > 0
    if array.dtype.kind not in "fi" or array.ndim not in (1, 2) or is_transposed:
        raise InputError(
            f"samples has shape {array.shape} and dtype {array.dtype}; expected floats or signed "
            "integers of shape (n,) or (n, channels)"
        )
    signal = array.astype(np.float32)
    if array.dtype.kind == "i":  # PCM codes
        signal /= -np.iinfo(array.dtype).min
    return signal if signal.ndim == 1 else signal.mean(axis=1)
