"""Listing of data files, and the labels that their names imply, for audio and tables alike."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path


def list_entries(directory: Path) -> list[Path]:
    """Return the sorted entries of `directory`, without hidden files and archive metadata."""
    return sorted(
        each for each in directory.iterdir() if not each.name.startswith((".", "__MACOSX"))
    )


def find_files(path: Path, is_match: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield `path` if it is a matching file, or the matching files at any depth below it."""
    if not path.is_dir():
        yield from [path] * is_match(path)
        return
    for entry in list_entries(path):
        if not (entry.is_symlink() and path.resolve().is_relative_to(entry.resolve())):
            yield from find_files(entry, is_match)


def get_directory_label(directory: Path) -> str:
    name = directory.resolve().name if directory.name in ("", "..") else directory.name
    return compose_name(name)


def compose_name(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS decomposes accents in file names


def strip_take_number(label: str) -> str:
    """Return `kick` for `kick 02`."""
    return re.sub(r"[\s._#(-]*\d+\)?$", "", label) or label
