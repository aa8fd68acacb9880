"""An SQLite file with a complete copy in memory.

Reads use the copy, and each transaction is repeated on the file. Another program can therefore
replace or delete the file without destroying its content.
"""

import json
import os
import secrets
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import FileSignature, read_signature, write_atomically
from planetree_rt.server.storage.show_directory import find_backup_path

_BUSY_TIMEOUT_SECONDS = 1
_TOKEN_KEY = "commit_token"  # a random value that identifies the content after each commit
_INVALID_SIGNATURE = (0, 0, 0)  # differs from that of every file
_INVALID_CONTENT_CODES = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_JOURNAL_SUFFIXES = ("-journal", "-wal", "-shm")


class DatabaseError(InputError):
    """SQLite failed to read or write, so the same change may succeed later."""


class MirroredDatabase:
    """A database with a `facts` table of JSON values. It is only in memory while `path` is None."""

    def __init__(self, mirror: sqlite3.Connection, path: Path | None = None) -> None:
        self._mirror, self.path = mirror, path
        self._statements: list[tuple[str, Sequence[Sequence[object]]]] = []
        self.verified_signature: FileSignature | None = None  # while the file equalled the copy

    @property
    def has_file_changed(self) -> bool:
        return self.path is not None and read_signature(self.path) != self.verified_signature

    def query(self, sql: str, *parameters: object) -> list[Any]:
        return self._mirror.execute(sql, parameters).fetchall()

    def query_column(self, sql: str) -> list[Any]:
        return [value for (value,) in self._mirror.execute(sql)]

    def query_value(self, sql: str, *parameters: object) -> Any:
        """Return the first column of the first row, or None."""
        return (self._mirror.execute(sql, parameters).fetchone() or [None])[0]

    def execute(self, sql: str, *parameters: object) -> sqlite3.Cursor:
        """Run a statement that writes. It must be deterministic."""
        self._statements.append((sql, [parameters]))
        return self._mirror.execute(sql, parameters)

    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        self._statements.append((sql, rows))
        self._mirror.executemany(sql, rows)

    def insert_row(self, sql: str, *parameters: object) -> int:
        """Run an INSERT statement, and return the new row's id."""
        return self.execute(sql, *parameters).lastrowid or 0

    def read_fact(self, key: str) -> Any:
        return json.loads(self.query_value("SELECT json FROM facts WHERE key = ?", key) or "null")

    def write_fact(self, key: str, value: Any) -> None:
        self.execute("REPLACE INTO facts VALUES (?, ?)", key, json.dumps(value))

    def get_used_bytes(self) -> int:
        page_count, free_count, page_size = (
            self.query_value(f"PRAGMA {name}")
            for name in ("page_count", "freelist_count", "page_size")
        )
        return int((page_count - free_count) * page_size)

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Commit the block's statements to both the file and the copy, or to neither."""
        previous_token = self.read_fact(_TOKEN_KEY)
        try:
            with translate_errors(self.path), self._mirror:
                self._mirror.execute("BEGIN")
                yield
                self.write_fact(_TOKEN_KEY, secrets.token_hex(8))
                if self.path is not None:
                    self._commit_to_file(self.path, previous_token)
        finally:
            self._statements = []

    def write_file(
        self, path: Path, backup_path: Path | None = None, mode_source: Path | None = None
    ) -> None:
        """Atomically write the whole database to `path`, which receives all later commits."""
        with write_atomically(path, mode_source) as temporary_path, translate_errors(path):
            with closing(sqlite3.connect(temporary_path)) as connection:
                connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
                self._mirror.backup(connection)
            if backup_path is not None:
                with write_atomically(backup_path, path) as temporary_backup_path:
                    shutil.copyfile(path, temporary_backup_path)
            _detach_journals(path, backup_path)
        self.path, self.verified_signature = path, read_signature(path)

    def repair_file(self) -> Path | None:
        """Rewrite the file if it differs from the copy. Return the path of its backup, if so."""
        if self.path is None or (signature := read_signature(self.path)) is None:
            return None
        with translate_errors(self.path):
            try:
                with closing(_connect_file(self.path)) as connection:
                    is_current = _read_token(connection) == self.read_fact(_TOKEN_KEY)
            except sqlite3.Error as error:
                if _get_primary_code(error) not in _INVALID_CONTENT_CODES:
                    raise
                is_current = False
        if is_current:
            self.verified_signature = signature
            return None
        self.write_file(self.path, backup_path := find_backup_path(self.path))
        return backup_path

    def close(self) -> None:
        self._mirror.close()

    def _commit_to_file(self, path: Path, expected_token: str) -> None:
        # A new connection each time, because an open one would not notice a replaced file.
        with closing(_connect_file(path)) as connection, connection:
            # A commit must survive a power failure, which on macOS requires fullfsync.
            connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON;")
            connection.execute("BEGIN IMMEDIATE")
            if _read_token(connection) != expected_token:
                self.verified_signature = _INVALID_SIGNATURE
                raise DatabaseError(f"{path}: another program replaced it. Send the command again.")
            for sql, rows in self._statements:
                connection.executemany(sql, rows)
        self.verified_signature = read_signature(path)


def connect_memory() -> sqlite3.Connection:
    # At startup the main thread opens it; afterwards only the model's disk thread uses it.
    return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)


def copy_to_memory(path: Path) -> sqlite3.Connection:
    """Return a verified in-memory copy of the database at `path`."""
    mirror = connect_memory()
    try:
        with translate_errors(path), closing(_connect_file(path)) as connection:
            # With the read lock already held, `backup` cannot wait indefinitely for a writer.
            connection.executescript("BEGIN; SELECT count(*) FROM sqlite_master;")
            connection.backup(mirror)
            if mirror.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise create_damage_error(path, "the integrity check failed")
    except BaseException:
        mirror.close()
        raise
    return mirror


def create_damage_error(path: Path | None, cause: object) -> DatabaseError:
    return DatabaseError(
        f"{path}: damaged, or not a .takes file ({cause!s:.100}). The file was not changed. "
        "Restore it from a backup, or move it out of the show."
    )


@contextmanager
def translate_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = _get_primary_code(error)
        if code in _INVALID_CONTENT_CODES:
            raise create_damage_error(path, error) from None
        remedy = "Check that its directory is writable and has free space."
        if code == sqlite3.SQLITE_BUSY:
            remedy = "Close the program that has it open, and send the command again."
        raise DatabaseError(
            f"{path}: cannot be written or read ({error}). The file was not changed. {remedy}"
        ) from None


def _get_primary_code(error: sqlite3.Error) -> int:
    """`sqlite_errorcode` is an extended code, and is absent if Python raised `error` itself."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_OK) & 0xFF


def _detach_journals(path: Path, backup_path: Path | None) -> None:
    """Move the journals of `path` to `backup_path`, or delete them.

    SQLite finds a journal by name alone, so it would apply them to the file that replaces `path`.
    """
    for suffix in _JOURNAL_SUFFIXES:
        journal_path = Path(f"{path.resolve()}{suffix}")
        if backup_path is not None and journal_path.exists():
            journal_path.move(f"{backup_path}{suffix}")
        journal_path.unlink(missing_ok=True)


def _connect_file(path: Path) -> sqlite3.Connection:
    # Not `as_uri`: it makes the host of a Windows UNC path an authority, which SQLite rejects.
    uri = f"file:{quote(os.fsencode(path), safe='')}?mode=rw"  # does not create a missing file
    return sqlite3.connect(uri, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, uri=True)


def _read_token(connection: sqlite3.Connection) -> Any:
    rows = connection.execute("SELECT json FROM facts WHERE key = ?", (_TOKEN_KEY,)).fetchall()
    return json.loads(rows[0][0]) if rows else None
