"""Features recomputed from the stored audio of examples."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import ParameterError
from planetree_rt.core.examples import Examples
from planetree_rt.core.features.clips import MAX_SECONDS, Clip, decode_clip
from planetree_rt.core.features.descriptors import FEATURE_NAMES
from planetree_rt.core.features.extractor import (
    compute_pre_roll_length,
    compute_window_length,
    extract_windows,
)
from planetree_rt.core.features.levels import compute_loudness
from planetree_rt.core.features.recipe import Recipe, select_window_features

CONTINUOUS_RANGE_DB = 24  # frames further than this below the reference loudness are discarded


def has_audio(examples: Examples) -> bool:
    """Return whether every example has a clip."""
    return examples.audio is not None and all(examples.audio)


def iterate_clips(examples: Examples, max_seconds: float = MAX_SECONDS) -> Iterator[Clip]:
    """Decode the clip of each of `examples`, up to `max_seconds` after its onset."""
    assert examples.audio is not None
    return (decode_clip(audio, max_seconds) for audio in examples.audio)


def extract_clip_windows(clip: Clip, recipe: Recipe, offset: int = 0) -> NDArray[np.float32]:
    """Return the features (W, D) at each window of `recipe`, `offset` samples after the onset."""
    start = clip.onset_index + offset - compute_pre_roll_length(clip.sample_rate)
    samples = np.concatenate([np.zeros(max(-start, 0), np.float32), clip.samples[max(start, 0) :]])
    return extract_windows(samples, clip.sample_rate, recipe, clip.noise_floor)


def reanalyse_examples(examples: Examples, recipe: Recipe) -> Examples:
    """Return `examples`, which all have audio, with the windows and points of `recipe`.

    In continuous mode, a clip that is longer than one frame is represented by its middle frame.
    """
    rows = []
    for clip in iterate_clips(examples):
        offsets = _find_frame_offsets(clip, recipe) if recipe.mode == "continuous" else [0]
        rows.append(extract_clip_windows(clip, recipe, offsets[len(offsets) // 2]))
    return _replace_windows(examples, np.array(rows), recipe)


def split_into_frames(examples: Examples, recipe: Recipe) -> Examples:
    """Return the frames of continuous mode in each clip, as one take per clip."""
    source_rows, frames = [], []
    for row, clip in enumerate(iterate_clips(examples)):
        for offset in _find_frame_offsets(clip, recipe):
            source_rows.append(row)
            frames.append(extract_clip_windows(clip, recipe, offset))
    takes = np.array(source_rows, np.int32)
    examples = replace(examples.select_rows(takes), takes=takes, ids=None, audio=None)
    return _replace_windows(examples, np.array(frames), recipe)


def _find_frame_offsets(clip: Clip, recipe: Recipe) -> list[int]:
    """Return the offsets from the onset of the overlapping frames that are not near silence."""
    samples, sample_rate = clip.samples[clip.onset_index :], clip.sample_rate
    length = compute_window_length(recipe.listen_ms, sample_rate)
    if clip.is_frame and length > len(samples):
        raise ParameterError(
            f"`listen_ms` is {recipe.listen_ms:g}, but the examples are frames of "
            f"{1000 * len(samples) / sample_rate:.0f} ms. Choose at most that, or train on the "
            "recordings again.",
            "listen_ms",
        )
    offsets = range(0, max(len(samples) - length, 0) + 1, length // 2)
    levels = np.array([compute_loudness(samples[i : i + length], sample_rate) for i in offsets])
    return np.array(offsets)[levels >= levels.max() - CONTINUOUS_RANGE_DB].tolist()


def _replace_windows(examples: Examples, windows: NDArray[np.float32], recipe: Recipe) -> Examples:
    points = select_window_features(recipe.to_dict(), windows)
    return replace(
        examples, points=points, windows=windows, columns=FEATURE_NAMES, recipe=recipe.to_dict()
    )
