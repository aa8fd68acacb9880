"""Analysis of audio files, in constant memory and with the same code as live input."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from planetree_rt.common.errors import prefix_errors
from planetree_rt.common.files import PathLike
from planetree_rt.core.features.audio_file import AudioFile
from planetree_rt.core.features.candidates import StrongCandidateSegmenter
from planetree_rt.core.features.levels import Samples
from planetree_rt.core.features.recipe import Recipe
from planetree_rt.core.features.recorder import create_recorder
from planetree_rt.core.features.segmenters import Segmenter, Sound, append_silence, create_segmenter
from planetree_rt.core.features.stream import AudioStream

_CLIP_DYNAMIC_RANGE_DB = 20  # a sound this far below a clip's loudest is a breath or a click


def create_inference_segmenter(stream: AudioStream, recipe: Recipe) -> Segmenter:
    """Return the segmenter whose sounds have the features of a model with `recipe`."""
    if recipe.hit_top_hz is not None:
        return StrongCandidateSegmenter(stream, recipe)
    return create_segmenter(stream, recipe)


def detect_sounds(
    blocks: Iterator[Samples], sample_rate: int, recipe: Recipe, for_training: bool = False
) -> Iterator[Sound]:
    """Yield the sounds in consecutive `blocks`. The first block also primes the stream."""
    first_block = next(blocks, np.zeros(0, np.float32))
    stream = AudioStream(sample_rate, first_block)
    stream.set_sensitivity(recipe.resolve_settings().sensitivity)
    segmenter = (create_recorder if for_training else create_inference_segmenter)(stream, recipe)
    yield from segmenter.process_envelope(stream.process_block(first_block))
    for block in blocks:
        yield from segmenter.process_envelope(stream.process_block(block))
    yield from segmenter.finish_stream(append_silence(stream))


def sounds_in_file(path: PathLike, recipe: dict[str, Any]) -> Iterator[Sound]:
    """Yield the sounds in the file at `path` in time order, analysed with a model's `recipe`."""
    with prefix_errors(f"{path}: the model cannot classify audio"):
        parsed_recipe = Recipe.from_dict(recipe)
    with AudioFile(path) as file:
        sounds = detect_sounds(file.read_blocks(), file.sample_rate, parsed_recipe)
        if file.is_clip and parsed_recipe.mode == "phrases":
            sounds = iter(remove_spurious_sounds(list(sounds)))
        yield from sounds


class _HasLoudness(Protocol):
    @property
    def loudness(self) -> float: ...


def remove_spurious_sounds[T: _HasLoudness](sounds: list[T]) -> list[T]:
    """Return the `sounds` of one clip, except those far below the loudest."""
    max_loudness = max((sound.loudness for sound in sounds), default=0)
    return [sound for sound in sounds if sound.loudness > max_loudness - _CLIP_DYNAMIC_RANGE_DB]
