"""The .ptree container: a zip archive of `model.json` and NumPy arrays.

docs/stored-formats.md specifies its content.
"""

import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError, NewerFormatError
from planetree_rt.common.files import PathLike, require_file, write_atomically
from planetree_rt.common.limits import MAX_FILE_BYTES
from planetree_rt.formats.array_files import CORRUPTION_ERRORS, check_archive, read_archived_array

MODEL_SUFFIX = ".ptree"
FORMAT_NAME, FORMAT_VERSION = "planetree-model", 2
_VERSION_1_ARRAYS = {
    "planes", "children", "leaf_classes", "leaf_trust",
    "points", "classes", "takes", "names", "windows",
}  # fmt: skip
_HEADER_NAME = "model.json"
_ZIP_OVERHEAD_BYTES = 2**16


class _Signature(msgspec.Struct):
    """The header keys that every format version has."""

    format: Literal["planetree-model"]
    version: Annotated[int, msgspec.Meta(ge=1)]


class Archive(NamedTuple):
    """The content of a model file. `header` omits the keys `format` and `version`."""

    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    def get_array(self, name: str, dtype: type, ndim: int) -> NDArray[Any]:
        """Return the array `name` in native byte order and C order, as kernels require."""
        array = self.arrays[name]
        if array.dtype.kind != np.dtype(dtype).kind or array.ndim != ndim:
            raise ValueError(
                f"{name} is {array.dtype} of shape {array.shape}; "
                f"expected {np.dtype(dtype).name} with {ndim} axes"
            )
        native_dtype = array.dtype.newbyteorder("=") if dtype is np.str_ else dtype
        with np.errstate(over="ignore"):
            converted = np.require(array, native_dtype, ["C", "W"])
        if converted.dtype.kind == "i" and not np.array_equal(converted, array):
            raise ValueError(f"{name} has values out of range for {converted.dtype}")
        return converted


def read_archive[T](path: PathLike, decode: Callable[[Archive], T]) -> T:
    """Return `decode(archive)`. An error in the content is raised as InputError naming `path`."""
    with _open_archive(path) as (header, zip_file):
        names = [name.removesuffix(".npy") for name in zip_file.namelist() if name.endswith(".npy")]
        return decode(
            Archive(header, {name: read_archived_array(zip_file, name) for name in names})
        )


def read_notes(path: PathLike) -> dict[str, Any]:
    """Return a model's `notes` without reading its arrays."""
    with _open_archive(path) as (header, _):
        return dict(header["notes"])


def write_archive(path: PathLike, archive: Archive, decode: Callable[[Archive], object]) -> None:
    """Write `archive` atomically, if `decode` accepts it: no file is written that cannot load."""
    if Path(path).suffix.lower() != MODEL_SUFFIX and Path(path).is_file():
        raise InputError(
            f"{path}: a model would replace this file. Choose a name ending in .ptree."
        )
    _reject_newer_version(path)
    try:
        # Version 1 is written where it suffices, so that the first release can open the file.
        is_version_1 = "kind" not in archive.header and archive.arrays.keys() <= _VERSION_1_ARRAYS
        header = {
            "format": FORMAT_NAME,
            "version": 1 if is_version_1 else FORMAT_VERSION,
            **archive.header,
        }
        header_text = json.dumps(header, default=_encode_numpy_value)
        decode(Archive(json.loads(header_text), archive.arrays))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: this model cannot be saved ({error}).") from None
    byte_count = len(header_text) + sum(array.nbytes for array in archive.arrays.values())
    if byte_count + _ZIP_OVERHEAD_BYTES > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: the model would exceed the limit of {MAX_FILE_BYTES >> 30} GB. "
            "Train on fewer examples."
        )
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as zip_file:
        # A default ZipInfo has a fixed date, so equal models give identical bytes.
        zip_file.writestr(zipfile.ZipInfo(_HEADER_NAME), header_text)
        for name, array in archive.arrays.items():
            with zip_file.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.save(member, array, allow_pickle=False)


@contextmanager
def _open_archive(path: PathLike) -> Iterator[tuple[dict[str, Any], zipfile.ZipFile]]:
    with require_file(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as zip_file:
                check_archive(zip_file)
                header = json.loads(zip_file.read(_HEADER_NAME))
                if (version := msgspec.convert(header, _Signature).version) > FORMAT_VERSION:
                    raise NewerFormatError(path, version, FORMAT_VERSION)
                del header["format"], header["version"]
                yield header, zip_file
        except NewerFormatError:
            raise
        except CORRUPTION_ERRORS as error:
            cause = f"missing: {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{path}: not a valid .ptree model ({cause}). Restore it from a copy, or train "
                "it again."
            ) from None


def _reject_newer_version(path: PathLike) -> None:
    try:
        with suppress(OSError), _open_archive(path):
            return
    except NewerFormatError:
        raise
    except InputError:
        return


def _encode_numpy_value(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"JSON cannot represent a {type(value).__name__}")
