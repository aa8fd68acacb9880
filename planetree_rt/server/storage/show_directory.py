"""A show's directory: its files, and the lock that excludes a second server."""

import hashlib
import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
lazy import fcntl
lazy import tempfile

lazy from filelock import FileLock, Timeout
lazy from platformdirs import user_data_path

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import remove_stale_temporary_files, sync_directory
from planetree_rt.server.config import SettingChange, write_setting_changes
from planetree_rt.server.signals import Signal

TAKES_SUFFIX, SETTINGS_FILE_NAME = ".takes", "show.toml"
PREVIOUS_SUFFIX = ".previous"  # appended to the name of the tree that a training replaced

_HASH_LENGTH = 8
_MAX_NAME_LENGTH = 48
_PORTABLE_NAME = re.compile(rf"\w[\w-]{{0,{_MAX_NAME_LENGTH - 1}}}")
_WINDOWS_DEVICE_NAME = re.compile(r"con|prn|aux|nul|(com|lpt)\w", re.IGNORECASE)


def validate_model_name(name: str) -> None:
    """Raise InputError unless `name` is a valid file name on every operating system."""
    if not _PORTABLE_NAME.fullmatch(name) or _WINDOWS_DEVICE_NAME.fullmatch(name):
        raise InputError(
            f"{name!r:.60} cannot name a new model, because it is also used as a file name. Use up "
            f"to {_MAX_NAME_LENGTH} letters, digits, - and _ (and no device name, such as aux)."
        )


class ShowDirectory:
    """Thread-safe. With no `path`, the first write creates a directory among the user's data.

    A later server with the same `source_paths`, the files on its command line, resumes that show.
    """

    def __init__(self, path: Path | None, source_paths: Sequence[Path] = ()) -> None:
        self.path, self._source_paths = path, source_paths
        self.created = Signal[[Path]]()
        self.recovery_path: Path | None = None
        self.outdated_path: Path | None = None  # a show of `source_paths` that was not resumed
        self._unsaved_changes: dict[tuple[str | None, str], SettingChange] = {}
        self._mutex, self._locks = threading.RLock(), ExitStack()
        self._is_locked = False
        self._directory_status: os.stat_result | None = None
        if path is not None:
            path.mkdir(parents=True, exist_ok=True)
            self._acquire_lock(path)
        elif source_paths:
            self._resume_show()

    @property
    def is_missing(self) -> bool:
        """Whether the directory was moved or deleted after it was opened."""
        if self.path is None or self._directory_status is None:
            return False
        try:
            return not os.path.samestat(self.path.stat(), self._directory_status)
        except OSError:
            return True

    def prepare_for_writing(self) -> Path:
        """Create and lock the directory if necessary, and return its path."""
        with self._mutex:
            if self.path is None:
                name_hashes = _hash_sources(self._source_paths) if self._source_paths else ()
                path = _create_data_directory("shows", *name_hashes)
                self._acquire_lock(path)
                self.path = path
                self.created.emit(path)
                self.save_settings([])
            elif not self._is_locked:
                self._acquire_lock(self.path)  # the directory was read-only at startup
            return self.path

    def prepare_recovery_directory(self) -> Path:
        """Return a directory for the models that can no longer be saved in the show."""
        with self._mutex:
            if self.recovery_path is None or not self.recovery_path.exists():
                self.recovery_path = _create_data_directory("recovery")
            return self.recovery_path

    def save_settings(self, changes: Iterable[SettingChange]) -> None:
        """Write `changes` to show.toml. With no directory, keep them until one is created."""
        with self._mutex:
            self._unsaved_changes |= {(change.model_name, change.key): change for change in changes}
            if self.is_missing:
                raise InputError(
                    f"{self.path} was moved or deleted, so the setting is not saved. Restart the "
                    "server with the show's new path."
                )
            if self.path is not None:
                settings_path = self.path / SETTINGS_FILE_NAME
                if self._unsaved_changes or not settings_path.exists():
                    write_setting_changes(settings_path, self._unsaved_changes.values())
                    self._unsaved_changes = {}

    def find_files(self, suffix: str) -> dict[str, Path]:
        return find_model_files(self.path, suffix) if self.path and not self.is_missing else {}

    def close(self) -> None:
        self._locks.close()

    def _resume_show(self) -> None:
        """Open the newest show that was taught from the present content of the source files."""
        path_hash, content_hash = _hash_sources(self._source_paths)
        paths = sorted(_get_data_path("shows").glob(f"*-{path_hash}-*"), reverse=True)
        for path in paths:
            if f"-{content_hash}-" in path.name:
                with suppress(InputError):  # another server is using it
                    self._acquire_lock(path)
                    self.path = path
                    return
        self.outdated_path = next(iter(paths), None)

    def _acquire_lock(self, path: Path) -> None:
        self._directory_status = path.stat()
        with ExitStack() as locks:
            try:
                locks.enter_context(FileLock(path / ".lock", timeout=0, thread_local=False))
                if sys.platform != "win32":  # elsewhere, a locked file can be deleted
                    _lock_directory(path, locks)
            except Timeout, BlockingIOError:
                raise InputError(
                    f"{path}: another server is already using this show. Stop that server, or "
                    "serve a copy of the directory."
                ) from None
            except OSError:
                return  # a read-only show is still served; each failed write reports its own error
            self._locks, self._is_locked = locks.pop_all(), True
        remove_stale_temporary_files(path)


def find_model_files(directory: Path, suffix: str) -> dict[str, Path]:
    """Return the files with `suffix`, by model name."""
    return {
        path.stem: path
        for path in sorted(directory.iterdir())
        if path.suffix.lower() == suffix and not path.name.startswith(".")
    }


def find_backup_path(path: Path) -> Path:
    """Return an unused name that ends in .old."""
    candidates = (path.with_name(f"{path.name}.{number}.old") for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


def move_to_backup(path: Path) -> Path:
    return path.rename(find_backup_path(path))


def _lock_directory(path: Path, locks: ExitStack) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    locks.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return  # NFS cannot lock a directory


def _get_data_path(category: str) -> Path:
    return user_data_path("planetree", appauthor=False) / category


def _create_data_directory(category: str, *name_parts: str) -> Path:
    (parent := _get_data_path(category)).mkdir(parents=True, exist_ok=True)
    prefix = "-".join([time.strftime("%Y-%m-%d-%H%M"), *name_parts, ""])
    path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    sync_directory(parent)
    return path


def _hash_sources(paths: Sequence[Path]) -> tuple[str, str]:
    """Return a hash of the resolved `paths`, and one of the content of the files among them."""
    path_hash, content_hash = hashlib.sha256(), hashlib.sha256()
    for path in sorted(path.resolve() for path in paths):
        path_hash.update(os.fsencode(path) + b"\0")
        with suppress(OSError), path.open("rb") as file:
            content_hash.update(hashlib.file_digest(file, "sha256").digest())
    return path_hash.hexdigest()[:_HASH_LENGTH], content_hash.hexdigest()[:_HASH_LENGTH]
