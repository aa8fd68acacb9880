"""Reading of NumPy and JSON files, without pickle and with declared sizes validated."""

import json
import math
import tokenize
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import read_text, require_file
from planetree_rt.common.limits import MAX_FILE_BYTES

# The exceptions that zipfile, json and numpy raise for corrupt input.
CORRUPTION_ERRORS = (
    zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError, ValueError, TypeError,
    LookupError, RuntimeError, OverflowError, SyntaxError,
)  # fmt: skip
_EXCERPT_LENGTH = 20  # characters quoted from the position of a syntax error


class SizeLimitError(ValueError):
    """A valid file would decode to more than `MAX_FILE_BYTES`."""


@contextmanager
def report_invalid_arrays(path: Path, format_name: str, save_function: str) -> Iterator[None]:
    """Convert the exceptions for an oversized or corrupt NumPy file to InputError."""
    try:
        yield
    except SizeLimitError as error:
        raise InputError(f"{path}: {error}. Save fewer rows.") from None
    except CORRUPTION_ERRORS as error:
        raise InputError(
            f"{path}: not a valid {format_name} ({error}). Save it again with {save_function}."
        ) from None


def read_json(path: Path) -> Any:
    """Return the parsed document. Raise InputError for invalid JSON or a duplicate key."""
    text = read_text(path)
    try:
        return json.loads(text, object_pairs_hook=_build_unique_dict)
    except KeyError as error:
        cause = f"duplicate key {error.args[0]!r:.60}"
    except json.JSONDecodeError as error:
        excerpt = text[error.pos : error.pos + _EXCERPT_LENGTH]
        cause = f"line {error.lineno}: {error.msg}, at {excerpt!r}"
    except RecursionError, ValueError:
        cause = "it is nested too deeply, or a number has too many digits"
    if not text.strip():
        cause = "the file is empty"
    raise InputError(f"{path}: not valid JSON ({cause}). Correct it, or save it again.")


def read_npy(path: Path) -> NDArray[Any]:
    with (
        require_file(path).open("rb") as file,
        report_invalid_arrays(path, ".npy array", "numpy.save"),
    ):
        return _read_array(file, path.stat().st_size)


def check_archive(archive: zipfile.ZipFile) -> None:
    """Raise ValueError if `archive` is too large or uses an unsupported compression method."""
    members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_FILE_BYTES:
        raise SizeLimitError(f"it unpacks to more than the limit of {MAX_FILE_BYTES >> 30} GB")
    if {member.compress_type for member in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError("it is compressed by a method other than deflate")


def read_archived_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Return the array in the member `name`.npy."""
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as file:
        array = _read_array(file, member.file_size)
        if file.read(1):  # reading to the end also verifies the CRC
            raise ValueError(f"{name} has more data than its shape declares")
    return array


def require_real_numbers(array: NDArray[Any], path: Path) -> NDArray[Any]:
    """Return `array` if its dtype is boolean, integer or float; otherwise raise InputError."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path}: the dtype is {array.dtype}. Save an array of real numbers.")
    return array


def _build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Raise KeyError for a duplicate key, where json would silently keep the last value."""
    if len(mapping := dict(pairs)) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return mapping


def _read_array(file: IO[bytes], file_size: int) -> NDArray[Any]:
    """Check the header's shape against `file_size` (bytes) before numpy allocates the array."""
    npy = np.lib.format
    is_version_1 = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError(
            "it contains pickled objects; convert them with astype(float) or astype(str)"
        )
    if math.prod(max(length, 1) for length in shape) > MAX_FILE_BYTES or (
        math.prod(shape) * max(dtype.itemsize, 1) > file_size
    ):
        raise ValueError(f"it is truncated: {file_size:,} bytes for shape {shape!r:.60}")
    # Narrower numbers are widened to float32, so a small compressed file may decode to a huge one.
    if dtype.kind in "biuf" and 4 * math.prod(shape) > MAX_FILE_BYTES:
        raise SizeLimitError(
            f"an array of shape {shape!r:.60} decodes to {4 * math.prod(shape) / 2**30:.1f} GB of "
            f"float32, which exceeds the limit of {MAX_FILE_BYTES >> 30} GB"
        )
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
