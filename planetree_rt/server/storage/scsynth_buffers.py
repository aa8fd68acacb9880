"""Writes a model as the single buffer that `PlaneTreeRT.localKr` evaluates inside scsynth.

Reading a file into a buffer that is in use replaces it atomically between two blocks, so
everything that must change together is in one file:

- A leaf's flag is its class number, or -1 for no class. The UGen treats any nonzero flag as a leaf.
- The UGen keeps its previous path until an input changes. The buffer therefore has one extra
  dimension, whose normals are 0 and whose first offset is a checksum of the content. The Synth
  passes the checksum as that input, which changes no sum but makes the UGen evaluate a new tree.
"""

import zlib
from pathlib import Path

import numpy as np
lazy import soundfile

from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_UGEN_DIMENSIONS
from planetree_rt.core.models.base import Model
from planetree_rt.core.tree import PlaneTree

_NO_CLASS = -1
_FLOAT32_ONE_BITS = (
    0x3F800000  # the checksum is a finite float of at least 1; an empty buffer has 0
)
_SAMPLE_RATE_HZ = 44100  # required by the WAV header, and unused


def write_buffers(model: Model, directory: Path) -> list[int | str]:
    """Write the buffer to `directory`, and return its path and the model's dimensions."""
    tree, dimensions = model.tree, model.tree.dimensions
    if dimensions >= MAX_UGEN_DIMENSIONS:
        raise InputError(
            f"{dimensions} dimensions exceed the limit of {MAX_UGEN_DIMENSIONS - 1} for running "
            "a served model inside scsynth. Use fewer features."
        )
    planes = np.insert(tree.planes, [dimensions, 2 * dimensions], 0, axis=1)
    extended_tree, _ = PlaneTree.from_nodes(planes, tree.children)
    extended_tree.check_ugen_limits()
    frames = extended_tree.frames
    flags = np.where(model.leaf_class_numbers > 0, model.leaf_class_numbers, _NO_CLASS)
    frames[tree.leaf_paths // 2 - 1, tree.leaf_paths % 2 - 2] = flags
    checksum_bits = np.uint32(_FLOAT32_ONE_BITS + (zlib.crc32(frames.data) >> 3))
    frames[0, dimensions] = checksum_bits.view(np.float32)
    path = directory.resolve() / "tree.wav"
    try:
        soundfile.write(path, frames, _SAMPLE_RATE_HZ, "FLOAT")
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path}: cannot be written ({error.error_string}) Check that the disk has free space."
        ) from None
    return [str(path), dimensions]
