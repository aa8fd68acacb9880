"""Prints text with control characters escaped: results to stdout, warnings to stderr."""

import sys
from collections.abc import Iterable

from planetree_rt.common.text import escape_unencodable, escape_unprintable


def print_line(text: str = "") -> None:
    print(escape_unencodable(escape_unprintable(text), sys.stdout.encoding), flush=True)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print_line(line)


def print_warning(text: str) -> None:
    print(escape_unprintable(text), file=sys.stderr, flush=True)
