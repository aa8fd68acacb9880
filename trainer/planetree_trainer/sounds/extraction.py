"""Extraction of training sounds from one recording, or from one labelled region of it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from planetree_rt.core.features.audio_file import MAX_CLIP_SECONDS, AudioFile
from planetree_rt.core.features.clip_analysis import CONTINUOUS_RANGE_DB
from planetree_rt.core.features.files import detect_sounds, remove_spurious_sounds
from planetree_rt.core.features.recipe import MAX_WINDOW_MS, Recipe
from planetree_rt.core.features.recorder import create_recorder
from planetree_rt.core.features.segmenters import Sound, append_silence, create_segmenter
from planetree_rt.core.features.stream import AudioStream
from planetree_trainer.sounds.markers import Region

SILENCE_DBFS = -80
# Sounds further than this below a recording's reference loudness are discarded.
_ONSET_RANGE_DB, _CLIP_RANGE_DB = 30, 20
_MIN_REPETITION_SECONDS = 0.5  # sounds of a clip that span less are the bursts of one sound
_REFERENCE_QUANTILE = 0.9
_MIN_SUSTAINED_DBFS = -45  # a clip with no onset is a sustained sound above this, or else noise
_CONTEXT_SECONDS = 0.5  # read before a region, to estimate the background
_LABEL_TOLERANCE_SECONDS = 0.04  # an onset may precede its label by this much
_MAX_POINT_LABEL_DELAY_SECONDS = 0.08  # or follow a point label by this much


class Extraction(NamedTuple):
    sounds: list[Sound]
    dropped_count: int = 0  # of sounds far below the others


def extract_sounds(file: AudioFile, recipe: Recipe, region: Region | None) -> Extraction:
    """Return the training sounds in `region`, or in the whole file if it is None."""
    start, end = (
        (region.start_seconds, region.end_seconds) if region else (0.0, file.duration_seconds)
    )
    if recipe.mode == "continuous":
        return _segment_interval(file, recipe, start, end, CONTINUOUS_RANGE_DB)
    early_start = max(0, start - _LABEL_TOLERANCE_SECONDS)
    if end - start >= MAX_CLIP_SECONDS:
        return _segment_interval(file, recipe, early_start, end, _ONSET_RANGE_DB)
    if end - start > _MIN_REPETITION_SECONDS:
        extraction = _segment_interval(file, recipe, early_start, end, _CLIP_RANGE_DB)
        times = [sound.time for sound in extraction.sounds]
        if times and times[-1] - times[0] >= _MIN_REPETITION_SECONDS:
            if len(times) > 2 or (recipe.mode == "strikes" and region is None):
                return extraction
            if recipe.mode == "strikes":  # a label marks one stroke, whose clip excludes the next
                return Extraction(extraction.sounds[:1])
    detected = _extract_first_sound(file, recipe, start, end)
    return Extraction([sound for sound in detected if sound.loudness > SILENCE_DBFS])


def _segment_interval(
    file: AudioFile, recipe: Recipe, start_seconds: float, end_seconds: float, range_db: float
) -> Extraction:
    blocks = file.read_blocks(start_seconds, end_seconds)
    sounds = [
        sound._replace(time=sound.time + start_seconds)
        for sound in detect_sounds(blocks, file.sample_rate, recipe, for_training=True)
        if sound.loudness > SILENCE_DBFS
    ]
    min_loudness = compute_reference_loudness(sounds) - range_db
    kept_sounds = [sound for sound in sounds if sound.loudness >= min_loudness]
    return Extraction(kept_sounds, len(sounds) - len(kept_sounds))


def compute_reference_loudness(sounds: list[Sound]) -> float:
    """Return the 90th percentile of the loudness of `sounds`, in dBFS."""
    return float(np.quantile([sound.loudness for sound in sounds] or [0], _REFERENCE_QUANTILE))


def _extract_first_sound(
    file: AudioFile, recipe: Recipe, start_seconds: float, end_seconds: float
) -> Iterator[Sound]:
    """Yield the first non-spurious sound in the interval, if any, detected as in live input."""
    sample_rate, is_point_label = file.sample_rate, start_seconds == end_seconds
    if is_point_label:
        end_seconds = start_seconds + MAX_WINDOW_MS / 1000
    offset_seconds = max(0, start_seconds - _CONTEXT_SECONDS)
    samples = file.read_samples(end_seconds - offset_seconds, offset_seconds)
    start_index = round((start_seconds - offset_seconds) * sample_rate)
    context_length = max(0, start_index - round(_LABEL_TOLERANCE_SECONDS * sample_rate))
    stream = AudioStream(sample_rate, samples)
    stream.set_sensitivity(recipe.resolve_settings().sensitivity)
    stream.process_block(samples[:context_length])
    segmenter = (
        create_recorder(stream, recipe)
        if is_point_label
        else create_segmenter(stream, recipe, for_training=True, is_clip=True)
    )
    sounds = segmenter.process_envelope(stream.process_block(samples[context_length:]))
    sounds += segmenter.finish_stream(append_silence(stream))
    if is_point_label:
        max_time = start_seconds - offset_seconds + _MAX_POINT_LABEL_DELAY_SECONDS
        sounds = [sound for sound in sounds if sound.time <= max_time]
    if not sounds and start_index < len(samples):
        sustained_sound = segmenter.extract_sound(start_index, len(samples))
        min_loudness = max(_MIN_SUSTAINED_DBFS, segmenter.settings.threshold_db)
        sounds = [sustained_sound] if sustained_sound.loudness > min_loudness else []
    for sound in remove_spurious_sounds(sounds)[:1]:
        yield sound._replace(time=sound.time + offset_seconds)
