"""The syntax that Max, Pd, Arduino's serial monitor and ARFF add around delimited values."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto

_SERIAL_TIMESTAMP = re.compile(r"^\d\d:\d\d:\d\d(?:[.:]\d+)? -> ?", re.MULTILINE)
_PLOTTER_NAME = re.compile(r"\b[A-Za-z]\w*: *(?=[-+.]?\d)")  # the `x:` of `x:0.5`
_COLL_KEY = re.compile(r'\s*("[^"]*"|[^\s,]+), +(?=[^,]*$)')
_TERMINATOR = re.compile(r"(?<!\\);\s*$")
_SEMICOLON = re.compile(r"(?<!\\);")
_PD_WRAP_LENGTH = 60  # Pd continues a message on the next line only beyond this many characters


class LineSyntax(Enum):
    PLAIN = auto()
    PD_TEXT = auto()  # `1 2 flat;`
    MAX_COLL = auto()  # `key, 1 2 flat;`, in which the key becomes the first column
    SERIAL_MONITOR = auto()  # `20:15:00.100 -> 1,2,flat`, from which the timestamp is removed
    ARFF = auto()  # `%` starts a comment line


def detect_line_syntax(text: str) -> LineSyntax:
    """Return the syntax of a file that starts with `text`."""
    lines = [line for line in text.splitlines() if line.strip()]
    if 2 * len(_SERIAL_TIMESTAMP.findall(text)) > len(lines):
        return LineSyntax.SERIAL_MONITOR
    terminated = [line for line in lines if _TERMINATOR.search(line)]
    short_count = sum(len(line) <= _PD_WRAP_LENGTH for line in lines)
    if not short_count < 2 * len(terminated) == 2 * len(_SEMICOLON.findall(text)):
        return LineSyntax.PLAIN
    # `1, 2;` with one comma is a key and a value, but `1, 2, 3;` has comma-separated values.
    is_coll = all(map(_COLL_KEY.match, terminated))
    return LineSyntax.MAX_COLL if is_coll else LineSyntax.PD_TEXT


def strip_line_syntax(lines: Iterable[str], syntax: LineSyntax) -> Iterable[str]:
    """Return only the delimited values of `lines`, with one result per line."""
    match syntax:
        case LineSyntax.SERIAL_MONITOR:
            return (_PLOTTER_NAME.sub("", _SERIAL_TIMESTAMP.sub("", line)) for line in lines)
        case LineSyntax.ARFF:
            return ("" if line.lstrip().startswith("%") else line for line in lines)
        case LineSyntax.PD_TEXT:
            return _join_messages(lines)
        case LineSyntax.MAX_COLL:
            return (_COLL_KEY.sub(r"\1 ", line, count=1) for line in _join_messages(lines))
    return lines


def _join_messages(lines: Iterable[str]) -> Iterator[str]:
    """Yield each message without its semicolon, then an empty line per continuation line."""
    parts = []
    for line in lines:
        text, terminator_count = _TERMINATOR.subn("", line)
        parts.append(text.strip())
        if terminator_count or len(line.rstrip("\r\n")) <= _PD_WRAP_LENGTH:
            yield " ".join(parts)
            yield from [""] * (len(parts) - 1)
            parts.clear()
    yield " ".join(parts)
