"""The header keys and arrays that store a model's examples in a .ptree archive."""

import sys
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.examples import ROW_FIELDS, Examples
from planetree_rt.formats.archive import Archive

_DTYPES: dict[str, type] = {
    "points": np.float32,
    "classes": np.int32,
    "takes": np.int32,
    "names": np.str_,
    "windows": np.float32,
    "targets": np.float32,
    "ids": np.int64,
    "times": np.float32,
}
_REQUIRED_ARRAYS = ("points", "classes")


class _Header(msgspec.Struct):
    labels: list[Any]
    columns: tuple[str, ...] | None
    recipe: dict[str, Any]
    target_names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if type(self.recipe.get("kind")) is not str:
            raise ValueError("recipe.kind is not a string")


def encode_examples(examples: Examples) -> Archive:
    header: dict[str, Any] = {
        "labels": examples.labels,
        "columns": examples.columns,
        "recipe": examples.recipe,
    }
    if examples.target_names is not None:
        header["target_names"] = examples.target_names
    rows = examples.get_row_arrays()
    arrays = {name: np.asarray(rows[name], _DTYPES[name]) for name in _DTYPES if name in rows}
    if examples.audio is not None:
        arrays["audio"] = np.frombuffer(b"".join(examples.audio), np.uint8)
        arrays["audio_sizes"] = np.fromiter(map(len, examples.audio), np.int64)
    return Archive(header, arrays)


def decode_examples(archive: Archive) -> Examples:
    header = msgspec.convert(archive.header, _Header)
    arrays: dict[str, Any] = {
        name: archive.get_array(name, dtype, ROW_FIELDS[name])
        for name, dtype in _DTYPES.items()
        if name in archive.arrays or name in _REQUIRED_ARRAYS
    }
    if "audio" in archive.arrays:
        arrays["audio"] = _split_clips(archive)
    if "times" in arrays and not np.isfinite(arrays["times"]).all():
        raise ValueError("times has NaN or infinity")
    if (windows := arrays.get("windows")) is not None:
        dimensions = arrays["points"].shape[1]
        if not windows.shape[1] or windows.shape[2] != dimensions or not np.isfinite(windows).all():
            raise ValueError(f"windows is not a finite array of shape (n, W, {dimensions})")
    if "names" in arrays and arrays["names"].view(np.uint32).max(initial=0) > sys.maxunicode:
        raise ValueError("names has an invalid Unicode code point")
    return Examples(
        labels=tuple(header.labels),
        columns=header.columns,
        recipe=header.recipe,
        target_names=header.target_names,
        **arrays,
    )


def _split_clips(archive: Archive) -> NDArray[np.object_]:
    data = archive.get_array("audio", np.uint8, 1)
    sizes = archive.get_array("audio_sizes", np.int64, 1).tolist()
    if min(sizes, default=0) < 0 or sum(sizes) != len(data):
        raise ValueError(f"audio_sizes does not sum to {len(data)}, the length of audio")
    offsets = pairwise(accumulate(sizes, initial=0))
    return np.fromiter((data[start:end].tobytes() for start, end in offsets), object)
