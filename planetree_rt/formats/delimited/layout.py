"""Detection of a table's dialect, header and first data row from a sample of its first rows."""

from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from planetree_rt.common.errors import prefix_errors
from planetree_rt.common.limits import MAX_DIMENSIONS
from planetree_rt.formats.delimited.cells import (
    ESCAPE_PREFIX,
    has_thousands_separator,
    normalize_name,
    parse_number,
    parse_text,
)
from planetree_rt.formats.delimited.line_syntax import LineSyntax, detect_line_syntax
from planetree_rt.formats.delimited.metadata import CELL_PREFIX, NO_METADATA, Metadata
from planetree_rt.formats.delimited.records import (
    Dialect,
    RecordError,
    count_record_lines,
    count_used_cells,
    open_text,
    read_records,
)

MAX_COLUMNS = 2 * MAX_DIMENSIONS + 2  # the frame width of the widest tree
_UNAMBIGUOUS_LABEL_NAMES = ("label", "class")  # "target" may also be a label's value
LABEL_NAMES = (*_UNAMBIGUOUS_LABEL_NAMES, "target")

_COMMA_DIALECT = Dialect(",")
# In order of priority for ties, because a comma may also be a decimal mark.
_SEPARATORS = "\t;,|"

_SEPARATOR_SEARCH_LENGTH = 2**16  # characters
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS = 200, 5 * MAX_COLUMNS
# A sample is complete with this many rows that contain numbers; a wide table needs fewer.
_SAMPLE_NUMERIC_ROWS, _WIDE_SAMPLE_NUMERIC_ROWS, _WIDE_SAMPLE_NUMBERS = 12, 3, 200
_MIN_INDEX_HEADER_LENGTH = 4  # a shorter row of 0, 1, 2 may well be data


@dataclass(frozen=True)
class Layout:
    """The columns of a table, and how to read its data rows."""

    column_count: int
    header: tuple[str, ...] | None = None
    dialect: Dialect = _COMMA_DIALECT
    first_line: int = 1  # of the data rows, counting from 1
    text_columns: frozenset[int] = frozenset()  # their sampled cells have text and no number
    nominal_values: dict[int, tuple[str, ...]] = field(default_factory=dict)  # declared by ARFF
    metadata: Metadata = NO_METADATA

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each column, which is empty without a header."""
        return self.header or ("",) * self.column_count

    def describe_column(self, column: int) -> str:
        """Return the number (from 1) and name of the column at index `column`, for a message."""
        return f"column {column + 1}" + (f" ({self.header[column]!r:.40})" if self.header else "")


class _SampleRow(NamedTuple):
    cells: list[str]  # without trailing blank cells
    is_numeric: list[bool]  # for each cell
    line: int
    next_line: int


def detect_layout(path: Path) -> Layout:
    dialect, rows = _detect_dialect(path)
    if not rows:
        return Layout(1, dialect=dialect)
    numeric_rows = [row for row in rows if any(row.is_numeric)]
    width_counts = Counter(len(row.cells) for row in numeric_rows or rows)
    column_count = max(width_counts, key=lambda width: (width_counts[width], width))
    if (header_index := _find_header_index(rows, column_count)) is None:
        while len(rows) > 1 and column_count > 1 and rows[0].is_numeric == [False]:
            rows = rows[1:]  # a title
        return Layout(column_count, None, dialect, rows[0].line, _find_text_columns(rows))
    cells, metadata = rows[header_index].cells, NO_METADATA
    if len(cells) > 1 and cells[-1].startswith(CELL_PREFIX):
        with prefix_errors(path):
            cells, metadata = cells[:-1], Metadata.parse_json(cells[-1].removeprefix(CELL_PREFIX))
    header = _parse_header(cells, column_count)
    text_columns = _find_text_columns(rows[header_index + 1 :])
    first_line = rows[header_index].next_line
    return Layout(len(header), header, dialect, first_line, text_columns, metadata=metadata)


def _parse_header(cells: list[str], column_count: int) -> tuple[str, ...]:
    """Return the column names, without the comment marker that numpy.savetxt writes."""
    first, *others = cells[1:] if cells[0] == "#" and len(cells) > column_count else cells
    return tuple(map(parse_text, [first.removeprefix("# "), *others]))


def _detect_dialect(path: Path) -> tuple[Dialect, list[_SampleRow]]:
    """Return the dialect with several columns and the largest share of numbers, and its sample."""
    with open_text(path) as file:
        prefix = file.read(_SEPARATOR_SEARCH_LENGTH)
    syntax = detect_line_syntax(prefix)
    comma_dialect, space_dialect = Dialect(",", syntax), Dialect(" ", syntax)
    if syntax is LineSyntax.MAX_COLL:
        return space_dialect, _read_sample(path, space_dialect)
    dialects = [Dialect(each, syntax) for each in _SEPARATORS if each in prefix or each == ","]
    samples = {dialect: _read_sample(path, dialect) for dialect in dialects}
    if not any(map(_has_numeric_columns, samples.values())):
        if _has_numeric_columns(rows := _read_sample(path, space_dialect)):
            return space_dialect, rows
        samples = {comma_dialect: samples[comma_dialect], **samples}  # now it wins ties
    return max(samples.items(), key=lambda item: _score_sample(item[1]))


def _has_numeric_columns(rows: list[_SampleRow]) -> bool:
    return any(len(row.cells) > 1 and any(row.is_numeric) for row in rows)


def _score_sample(rows: list[_SampleRow]) -> tuple[bool, float, bool]:
    is_numeric = [flag for row in rows for flag in row.is_numeric]
    numeric_share = sum(is_numeric) / max(len(is_numeric), 1)
    return _has_numeric_columns(rows), numeric_share, any(len(row.cells) > 1 for row in rows)


def _read_sample(path: Path, dialect: Dialect) -> list[_SampleRow]:
    """Return the first rows. A malformed record ends the sample; `Table.read` reports it."""
    rows = []
    cell_count = number_count = numeric_row_count = 0
    with suppress(RecordError), closing(read_records(path, dialect)) as records:
        for line, record in islice(records, _MAX_SAMPLE_ROWS):
            used_cells = record[: min(count_used_cells(record), MAX_COLUMNS + 1)]
            cells = [c if c.startswith(ESCAPE_PREFIX) else c.strip() for c in used_cells]
            is_numeric = list(map(_is_numeric_cell, cells))
            rows.append(_SampleRow(cells, is_numeric, line, line + count_record_lines(record)))
            cell_count += len(cells)
            number_count += sum(is_numeric)
            numeric_row_count += any(is_numeric)
            is_wide = number_count > _WIDE_SAMPLE_NUMBERS
            required_count = _WIDE_SAMPLE_NUMERIC_ROWS if is_wide else _SAMPLE_NUMERIC_ROWS
            if numeric_row_count >= required_count or cell_count > _MAX_SAMPLE_CELLS:
                break
    return rows


def _is_numeric_cell(cell: str) -> bool:
    """Count a number with thousands separators, so that it is reported instead of being split."""
    return bool(cell) and (parse_number(cell) is not None or has_thousands_separator(cell))


def _find_header_index(rows: list[_SampleRow], column_count: int) -> int | None:
    """Return the index of the text row above the data that has the most distinct names."""
    candidates = []
    for index, row in enumerate(rows):
        if row.cells[-1].startswith(CELL_PREFIX):
            return index
        if not any(row.is_numeric):
            if len(row.cells) > 1 or column_count == 1:
                candidates.append(index)
        elif len(row.cells) >= column_count:
            if not candidates and _is_numeric_header(row, rows[index + 1 :]):
                return index
            break
    return max(candidates, key=lambda index: len(set(rows[index].cells) - {""}), default=None)


def _is_numeric_header(row: _SampleRow, data_rows: list[_SampleRow]) -> bool:
    """Return whether `row` is a header that contains numbers, such as pandas's `0,1,2,label`."""
    last_name = normalize_name(row.cells[-1])
    if not data_rows or any(normalize_name(other.cells[-1]) == last_name for other in data_rows):
        return False
    is_numeric_column = map(all, zip(*(other.is_numeric for other in data_rows), strict=False))
    columns = zip(row.cells, row.is_numeric, is_numeric_column, strict=False)
    names_above_numbers = {
        cell
        for cell, is_number, has_numeric_data in columns
        if has_numeric_data and not is_number and cell.isidentifier()
    }
    if len(names_above_numbers) > 1:  # a single one may be a typo in the first data row
        return True
    if last_name in _UNAMBIGUOUS_LABEL_NAMES:
        return True
    if not row.is_numeric[-1] and all(other.is_numeric[-1] for other in data_rows):
        return last_name in LABEL_NAMES or _is_index_sequence(row.cells[:-1], 1)
    has_fractions = all(any("." in cell for cell in other.cells) for other in data_rows)
    min_length = _MIN_INDEX_HEADER_LENGTH if row.cells[0] else 1
    return has_fractions and _is_index_sequence(row.cells, min_length)


def _is_index_sequence(cells: list[str], min_length: int) -> bool:
    """Return whether `cells` is 0, 1, 2 and so on, after an optional empty cell."""
    indices = cells[1:] if cells and not cells[0] else cells
    return len(indices) >= min_length and indices == list(map(str, range(len(indices))))


def _find_text_columns(rows: list[_SampleRow]) -> frozenset[int]:
    """Return the columns that have text and no number."""
    cells = [(column, row) for row in rows for column, cell in enumerate(row.cells) if cell]
    numeric_columns = {column for column, row in cells if row.is_numeric[column]}
    return frozenset(column for column, _ in cells) - numeric_columns
