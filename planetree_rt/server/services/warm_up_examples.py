"""Small synthetic training sets, on which the trainer process loads its kernels.

Regression and gestures have none, because their kernels load within a few hundredths of a second.
"""

from collections.abc import Callable

import numpy as np

from planetree_rt.core.examples import Examples
lazy from planetree_rt.audio.drums import KIT, RATE, stroke
lazy from planetree_rt.core.features.clips import Clip, encode_clip
lazy from planetree_rt.core.features.descriptors import FEATURE_NAMES
lazy from planetree_rt.core.features.recipe import create_default_recipe

_POINT_COUNT = 40  # enough for the confidence index to build a search tree
_INNER_RADIUS = 0.1
_PRE_ROLL_LENGTH = 2048  # samples of silence before a stroke


def _create_ring_examples() -> Examples:
    """Two concentric rings are not linearly separable, so every kernel is used."""
    angles = np.arange(_POINT_COUNT)
    classes = angles % 2
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * (_INNER_RADIUS + classes)[:, None]
    return Examples.from_labels(points, classes)


def _create_audio_examples() -> Examples:
    """The points are placeholders, because training analyses the clips again."""
    rng, labels = np.random.default_rng(0), ["hat", "clave"] * 2
    strokes = [np.pad(stroke(KIT[label], rng), (_PRE_ROLL_LENGTH, 0)) for label in labels]
    clips = [Clip(samples.astype(np.float32), RATE, _PRE_ROLL_LENGTH) for samples in strokes]
    return Examples.from_labels(
        np.zeros((len(labels), len(FEATURE_NAMES))),
        labels,
        audio=np.array([encode_clip(clip) for clip in clips], object),
        recipe=create_default_recipe(),
    )


EXAMPLE_FACTORIES: dict[str, Callable[[], Examples]] = {
    "classifier": _create_ring_examples,
    "audio": _create_audio_examples,
}
