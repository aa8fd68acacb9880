"""Writes the buffer that SuperCollider's NearestN UGen searches: a k-d tree in heap order."""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import PathLike, write_atomically
from planetree_rt.core.examples import Examples
from planetree_rt.formats.frames import write_buffer

MAX_DIMENSIONS = 1021  # a WAV file holds 1,024 channels, and a frame has 3 besides the point
_MAX_FLOAT32_INTEGER = 2**24  # larger integers may be rounded


def get_label_numbers(examples: Examples) -> list[int]:
    """Return the labels if all are integers, else their class numbers. The UGen outputs these."""
    integers = [
        label
        for label in examples.labels
        if type(label) is int and abs(label) <= _MAX_FLOAT32_INTEGER
    ]
    label_count = len(examples.labels)
    return integers if len(integers) == label_count else list(range(1, label_count + 1))


def build_nearest_n_frames(examples: Examples) -> NDArray[np.float32]:
    """Return frames (2^k, D+3). Frame p is node p: two "no child" flags, its point and its label.

    Frame 0 is unused. The UGen is exact only on a perfect tree, so points are repeated until there
    are 2^k - 1.
    """
    level_count = len(examples).bit_length()
    label_numbers = np.array(get_label_numbers(examples))[examples.classes]
    rows = np.column_stack([examples.points, label_numbers])
    frames = np.zeros((2**level_count, examples.dimensions + 3), np.float32)
    frames[2 ** (level_count - 1) :, :2] = 1
    # For each node of the current level, the example indices in its subtree.
    subtrees = np.arange(2**level_count - 1)[None] % len(examples)
    for level in range(level_count):
        keys = examples.points[subtrees, level % examples.dimensions]
        median_index = subtrees.shape[1] // 2
        subtrees = np.take_along_axis(subtrees, keys.argsort(axis=1, kind="stable"), axis=1)
        frames[2**level : 2 ** (level + 1), 2:] = rows[subtrees[:, median_index]]
        subtrees = np.delete(subtrees, median_index, axis=1).reshape(2 ** (level + 1), median_index)
    return frames


def write_nearest_n(examples: Examples, path: PathLike) -> None:
    """Write a float WAV file for `Buffer.read`."""
    if examples.dimensions > MAX_DIMENSIONS:
        raise InputError(
            f"{path}: {examples.dimensions:,} dimensions exceed NearestN's limit of "
            f"{MAX_DIMENSIONS:,} (a buffer loads 1,024 channels). Write .csv or .json instead."
        )
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        write_buffer(build_nearest_n_frames(examples), file)
