"""Converts between arrays of examples and the rows of the `examples` table."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.labels import format_label
from planetree_rt.core.examples import Examples
from planetree_rt.server.storage.schema import Layout

Features = NDArray[np.float32]  # (n, D), or (n, W, D) for sounds at each analysis window


class EncodedRow(NamedTuple):
    name: str | None
    time: float | None
    features: bytes
    target: bytes | None
    audio: bytes | None

    @property
    def byte_count(self) -> int:
        return len(self.features) + len(self.target or b"") + len(self.audio or b"")


@dataclass(frozen=True, eq=False)
class ExampleRows:
    """Consecutive examples of one layout. The fields correspond to those of `Examples`."""

    features: Features
    targets: NDArray[np.float32] | None = None
    times: NDArray[np.floating] | None = None
    audio: NDArray[np.object_] | None = None
    names: NDArray[np.str_] | None = None

    @classmethod
    def from_examples(cls, examples: Examples) -> Self:
        features = examples.points if examples.windows is None else examples.windows
        return cls(features, examples.targets, examples.times, examples.audio, examples.names)

    def __len__(self) -> int:
        return len(self.features)

    def select_rows(self, rows: NDArray[Any]) -> Self:
        arrays = (getattr(self, field.name) for field in fields(self))
        selected: list[Any] = [None if array is None else array[rows] for array in arrays]
        return type(self)(*selected)

    def encode_rows(self) -> list[EncodedRow]:
        names, times, audio = (
            repeat(None) if array is None else array.tolist()
            for array in (self.names, self.times, self.audio)
        )
        targets = repeat(None) if self.targets is None else _encode_floats(self.targets)
        names, audio = ((value or None for value in column) for column in (names, audio))
        features = _encode_floats(self.features)
        return list(map(EncodedRow, names, times, features, targets, audio, strict=False))


def decode_floats(blobs: Iterable[bytes], shape: Sequence[int]) -> NDArray[np.float32]:
    return np.frombuffer(bytearray().join(blobs), "<f4").reshape(-1, *shape)


def convert_windows(windows: Features, source: Layout, target: Layout) -> Features:
    """Return `windows` (n, W, D) in the order of the analysis windows of `target`.

    A window that `source` lacks is a placeholder, which training recomputes from the audio.
    """
    source_windows, target_windows = (layout.recipe["windows_ms"] for layout in (source, target))
    indices = [source_windows.index(ms) if ms in source_windows else 0 for ms in target_windows]
    return windows[:, indices]


def compute_digest(examples: Examples) -> str:
    """Return a hash of the ids, classes and content of all of a model's examples."""
    digest = hashlib.sha256("\0".join(map(format_label, examples.labels)).encode())
    if examples.audio is not None and all(examples.audio):  # training may recompute the features
        for clip in examples.audio:
            digest.update(clip)
    else:
        digest.update(_to_little_endian(ExampleRows.from_examples(examples).features))
    for array in (examples.classes, examples.ids, examples.targets):
        digest.update(b"" if array is None else _to_little_endian(array))
    return digest.hexdigest()


def list_row_keys(examples: Examples) -> list[bytes]:
    """Return a value per example that is equal for examples with equal content."""
    return [
        (row.audio or row.features) + (row.target or b"")
        for row in ExampleRows.from_examples(examples).encode_rows()
    ]


def _to_little_endian(array: NDArray[Any]) -> bytes:
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def _encode_floats(array: NDArray[np.float32]) -> Iterable[bytes]:
    return (row.tobytes() for row in array.astype("<f4", copy=False))
