"""Splitting of a text file into records of cells. All row syntax is handled here."""

import csv
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import read_text, require_file
from planetree_rt.formats.delimited.line_syntax import LineSyntax, strip_line_syntax

_BACKSLASH_SYNTAXES = (LineSyntax.PD_TEXT, LineSyntax.MAX_COLL, LineSyntax.ARFF)
MAX_LINE_LENGTH = 2**22  # characters; bounds the memory for the cells of one line


@dataclass(frozen=True)
class Dialect:
    """The syntax of a table's rows."""

    separator: str = ","
    syntax: LineSyntax = LineSyntax.PLAIN
    quote: str = '"'


class RecordError(InputError):
    """A record cannot be split into cells in the given dialect."""


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 file for streaming, without translating its line endings."""
    try:
        with require_file(path).open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        read_text(path)  # raises the InputError for an unsupported encoding
        raise


def read_records(
    path: Path, dialect: Dialect, first_line: int = 1
) -> Generator[tuple[int, list[str]]]:
    """Yield the line number (from 1) and the cells of each non-blank record from `first_line`."""
    is_at_end = False

    def read_lines(file: TextIO) -> Iterator[str]:
        for line in iter(partial(file.readline, MAX_LINE_LENGTH + 1), ""):
            if len(line) > MAX_LINE_LENGTH:
                raise RecordError(
                    f"{path}: line {line_number} is longer than the limit of "
                    f"{MAX_LINE_LENGTH:,} characters. Write one row per line."
                )
            yield line

    def mark_end(lines: Iterable[str]) -> Iterator[str]:
        nonlocal is_at_end
        yield from lines
        is_at_end = True

    line_number = first_line
    with open_text(path) as file:
        lines = islice(read_lines(file), first_line - 1, None)
        reader = csv.reader(
            mark_end(strip_line_syntax(lines, dialect.syntax)),
            delimiter=dialect.separator,
            quotechar=dialect.quote,
            escapechar="\\" if dialect.syntax in _BACKSLASH_SYNTAXES else None,
            skipinitialspace=True,
        )
        try:
            for cells in reader:
                # csv reads past the last line only inside quotes. Its strict mode would detect
                # that too, but rejects a space after a closing quote.
                if is_at_end:
                    line_number += sum(map(_count_line_breaks, cells[:-1]))
                    raise RecordError(
                        f"{path}: line {line_number} opens a quote that is never closed. "
                        "Add the closing quote."
                    )
                if any(map(str.strip, cells)):
                    yield line_number, cells
                line_number = first_line + reader.line_num
        except csv.Error:
            raise RecordError(
                f"{path}: line {line_number} opens a quote that is never closed, or has a value "
                f"of more than {csv.field_size_limit():,} characters. Correct that line."
            ) from None


def count_used_cells(cells: list[str]) -> int:
    """Return the length of `cells` without its trailing blank cells."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count


def count_record_lines(cells: list[str]) -> int:
    """Return the number of lines that a record spans. Quoted cells may contain line breaks."""
    return 1 + sum(map(_count_line_breaks, cells))


def _count_line_breaks(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")
