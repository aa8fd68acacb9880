"""File checks and atomic writes."""

import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
lazy import fcntl

from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_FILE_BYTES

PathLike = str | os.PathLike[str]
type FileSignature = tuple[int, int, int]

_WINDOWS_RETRY_COUNT, _WINDOWS_RETRY_SECONDS = 20, 0.05
_STALE_AGE_SECONDS = 600  # a newer temporary file may belong to a write in progress


def require_file(path: PathLike) -> Path:
    """Return `path` if it is a file of at most `MAX_FILE_BYTES`; otherwise raise InputError."""
    path = Path(path)
    if not path.is_file():
        cause = "is a directory, not a file" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {cause}. Check the path.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 30} GB. Split it.")
    return path


def read_text(path: PathLike) -> str:
    try:
        return require_file(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f'{path}: not UTF-8 text. Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").'
        ) from None


def read_signature(path: Path) -> FileSignature | None:
    """Return a value that changes when the file is written or replaced, or None with no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


@contextmanager
def write_atomically(path: PathLike, mode_source: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path to write, then rename it to `path` atomically and durably.

    The file gets the permissions of `mode_source` or, by default, of the file that it replaces.
    """
    target = Path(path).resolve()
    temporary_path = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        mode_source = mode_source or target
        has_mode = mode_source.exists()
        temporary_path.touch(0o600 if has_mode else 0o666, exist_ok=False)
        yield temporary_path
        with temporary_path.open("r+b") as file:
            if has_mode:
                with suppress(OSError):  # FAT and some network file systems have no permissions
                    shutil.copymode(mode_source, temporary_path)
            _sync_descriptor(file.fileno())
        _replace_file(temporary_path, target)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}). Nothing was changed. "
            "Check that the directory exists, is writable and has free space."
        ) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()
    sync_directory(target.parent)


def _replace_file(source: Path, target: Path) -> None:
    """Retry on Windows, which refuses while a process such as a virus scanner has `target` open."""
    for _ in range(_WINDOWS_RETRY_COUNT if os.name == "nt" else 0):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(_WINDOWS_RETRY_SECONDS)
    source.replace(target)


def remove_stale_temporary_files(directory: Path) -> None:
    """Delete the temporary files that `write_atomically` left in `directory` after a crash."""
    for path in directory.glob(f".{'[0-9a-f]' * 12}.part"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _STALE_AGE_SECONDS:
                path.unlink()


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk, so that a rename survives a power failure."""
    with suppress(OSError):  # Windows cannot open a directory, and journals renames itself
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            _sync_descriptor(descriptor)
        finally:
            os.close(descriptor)


def _sync_descriptor(descriptor: int) -> None:
    if sys.platform == "darwin":  # its fsync leaves the data in the drive's cache
        with suppress(OSError):  # network file systems reject F_FULLFSYNC
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
