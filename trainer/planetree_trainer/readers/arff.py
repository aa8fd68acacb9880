"""ARFF files as tables. scipy's reader fails on the date column that Wekinator writes."""

import csv
import re
from pathlib import Path

from planetree_rt.common.errors import InputError
from planetree_rt.formats.delimited.cells import parse_number, parse_text
from planetree_rt.formats.delimited.layout import Layout
from planetree_rt.formats.delimited.line_syntax import LineSyntax
from planetree_rt.formats.delimited.records import Dialect, open_text
from planetree_rt.formats.delimited.table import Table

WEKINATOR_COLUMNS = ("ID", "Time", "Training round")  # they precede its inputs and outputs
_ATTRIBUTE = re.compile(r"""\s*@attribute\s+('(?:[^'\\]|\\.)*+'|"[^"]*+"|[^\s{]+)\s*(.*)""", re.I)
_QUOTE_SEARCH_LENGTH = 2**16  # characters of data


def open_arff(path: Path) -> Table:
    """Return the table below the `@data` line, with the attribute names as its header."""
    attributes: list[tuple[str, str]] = []
    with open_text(path) as file:
        for line_number, line in enumerate(file, 1):
            if line.strip().lower() == "@data" and attributes:
                data = file.read(_QUOTE_SEARCH_LENGTH)
                return Table(path, _build_layout(path, attributes, data, line_number + 1))
            if attribute := _ATTRIBUTE.match(line):
                attributes.append((attribute[1].strip("'\""), attribute[2].strip()))
    raise InputError(f"{path}: the ARFF file has no @attribute or no @data line. Save it again.")


def _build_layout(
    path: Path, attributes: list[tuple[str, str]], data: str, first_line: int
) -> Layout:
    """`attributes` are names and types, and `data` is the start of the text from `first_line`."""
    data = re.sub(r"(?m)^\s*%.*", "", data).lstrip()
    if data.startswith("{"):
        raise InputError(f"{path}: sparse ARFF is not supported. Save it as dense ARFF or as CSV.")
    separator = "," if "," in data or "\t" not in data else "\t"
    nominal_values = {
        column: _parse_nominal_values(kind)
        for column, (_, kind) in enumerate(attributes)
        if kind.startswith("{")
    }
    text_columns = frozenset(
        column
        for column, (_, kind) in enumerate(attributes)
        if kind.lower().startswith(("string", "date"))
        or None in map(parse_number, nominal_values.get(column, ()))
    )
    return Layout(
        len(attributes),
        tuple(name for name, _ in attributes),
        Dialect(separator, LineSyntax.ARFF, _detect_quote(data)),
        first_line,
        text_columns,
        nominal_values,
    )


def _parse_nominal_values(declaration: str) -> tuple[str, ...]:
    """Return the values in a type such as `{flat, 'on side'}`."""
    text = declaration[1:].rpartition("}")[0]
    if len(text) > csv.field_size_limit():
        return ()
    cells = csv.reader(
        [text], quotechar=_detect_quote(text), escapechar="\\", skipinitialspace=True
    )
    return tuple(filter(None, map(parse_text, next(cells, []))))


def _detect_quote(text: str) -> str:
    return next(iter(re.findall("['\"]", text)), "'")
