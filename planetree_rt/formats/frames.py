"""A tree's frames (nodes, 2D+2) as float WAV, JSON, CSV and NPY files."""

import io
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
lazy import soundfile

from planetree_rt.common.errors import InputError, prefix_errors
from planetree_rt.common.files import PathLike, require_file
from planetree_rt.formats.array_files import read_json, read_npy, require_real_numbers
lazy from planetree_rt.formats.delimited.printing import format_number_rows
lazy from planetree_rt.formats.delimited.table import Table

WRITABLE_SUFFIXES = (".wav", ".scd", ".json", ".csv", ".tsv", ".npy")
_SUFFIX_ERROR = f"a tree is written as {', '.join(WRITABLE_SUFFIXES)}. Use one of those extensions."
_WAV_SAMPLE_RATE = 44100  # the WAV header requires one; the UGen ignores it
_JSON_NUMBER_TYPES = {int, float, bool}


def read_frames(path: PathLike) -> Any:
    """Return the frames in a file, as an array or nested lists. Their shape is not validated."""
    path = require_file(path)
    if (reader := _READERS.get(path.suffix.lower())) is None:
        raise InputError(
            f"{path}: not a readable tree format. Give a buffer ({', '.join(_READERS)}), "
            "or a .ptree where a model is accepted."
        )
    return reader(path)


def encode_frames(frames: NDArray[np.float32], suffix: str) -> bytes:
    """Return the content of a file of `frames` with the extension `suffix`, such as ".wav"."""
    file = io.BytesIO()
    match suffix:
        case ".wav":
            write_buffer(frames, file)
        case ".npy":
            np.save(file, frames)
        case ".json":
            batches = ("],\n[".join(lines) for lines in format_number_rows(frames, ", "))
            return ("[\n[" + "],\n[".join(batches) + "]\n]\n").encode()
        case ".csv" | ".tsv":
            for lines in format_number_rows(frames, "," if suffix == ".csv" else "\t"):
                file.write("\n".join([*lines, ""]).encode())
        case _:
            raise InputError(_SUFFIX_ERROR)
    return file.getvalue()


def write_buffer(frames: NDArray[np.float32], file: IO[bytes]) -> None:
    """Write `frames` (count, channels) as a float WAV file, which `Buffer.read` loads exactly."""
    soundfile.write(file, frames, _WAV_SAMPLE_RATE, "FLOAT", format="WAV")


def check_tree_suffix(path: Path) -> None:
    """Raise InputError unless a tree can be written in the format of the extension of `path`."""
    with prefix_errors(path):
        if path.suffix.lower() not in WRITABLE_SUFFIXES:
            raise InputError(_SUFFIX_ERROR)


def _read_sound_file(path: Path) -> NDArray[np.float32]:
    try:
        with path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            if sound.subtype not in ("FLOAT", "DOUBLE"):
                raise InputError(
                    f"{path}: sample format is {sound.subtype}; expected FLOAT, because integer "
                    "samples round the planes and clip them to -1..1. If this is a tree, save the "
                    'buffer again with buffer.write(path, "wav", "float").'
                )
            return sound.read(dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path}: not a sound file of at most 1,024 channels ({error.error_string}) "
            "Export the tree again."
        ) from None


def _read_json_frames(path: Path) -> list[list[float]]:
    frames = read_json(path)
    if not isinstance(frames, list) or not all(isinstance(frame, list) for frame in frames):
        raise InputError(
            f"{path}: not a tree, which is a list of frames, each a list of 2D+2 numbers. "
            "If it contains examples, train a model on it."
        )
    if set(map(type, chain(*frames))) - _JSON_NUMBER_TYPES or len(set(map(len, frames))) > 1:
        for node, frame in enumerate(frames, 1):
            if len(frame) != len(frames[0]) or set(map(type, frame)) - _JSON_NUMBER_TYPES:
                raise InputError(
                    f"{path}: frame {node} is not {len(frames[0])} numbers, the width of the "
                    "first. Correct it; fill an unused frame with zeros."
                )
    return frames


def _read_delimited_frames(path: Path) -> NDArray[np.float32]:
    table = replace(Table.open(path), missing_value=None)
    if text_columns := table.layout.text_columns:
        raise InputError(
            f"{path}: not a tree: {table.layout.describe_column(min(text_columns))} contains "
            "text. If the file contains examples, train a model on it."
        )
    return table.read(range(table.layout.column_count)).numbers


_READERS: dict[str, Callable[[Path], Any]] = {
    **dict.fromkeys([".wav", ".aif", ".aiff"], _read_sound_file),
    ".json": _read_json_frames,
    **dict.fromkeys([".csv", ".tsv", ".txt"], _read_delimited_frames),
    ".npy": lambda path: require_real_numbers(read_npy(path), path),
}
