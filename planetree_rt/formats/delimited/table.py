"""Reading of selected columns of a delimited file, as numbers or as text."""

import math
import re
from array import array
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.common.files import PathLike
from planetree_rt.common.limits import MAX_EXAMPLES
from planetree_rt.common.text import format_count
from planetree_rt.formats.delimited.cells import has_thousands_separator, parse_number, parse_text
from planetree_rt.formats.delimited.layout import MAX_COLUMNS, Layout, detect_layout
from planetree_rt.formats.delimited.records import RecordError, count_used_cells, read_records

_SAMPLE_CELL_COUNT, _MIN_SAMPLE_ROWS = 50_000, 30
_AMBIGUOUS_COMMA = re.compile(r"\D*[1-9]\d{0,2},\d{3}\s*")  # 1,500 may be 1500 or 1.5


class TextColumn(NamedTuple):
    """A dictionary-encoded column."""

    distinct_cells: list[str]  # unparsed, in order of first appearance
    codes: NDArray[np.int32]  # (rows,) indices into `distinct_cells`

    def parse_values(self, max_count: int | None = None) -> list[str]:
        """Return the text of each distinct cell, or of the first `max_count`."""
        return list(map(parse_text, self.distinct_cells[:max_count]))


class TableData(NamedTuple):
    numbers: NDArray[np.float32]  # (rows, number columns)
    text_columns: list[TextColumn]
    line_numbers: NDArray[np.int64]  # (rows,) counting from 1


@dataclass(frozen=True)
class Sample:
    """The first rows of a table, from which the roles of its columns are inferred."""

    MAX_ROWS: ClassVar[int] = 5000

    values: NDArray[np.float64]  # (rows, columns) NaN if invalid; a text column has indices into:
    texts_by_column: dict[int, list[str]]

    @classmethod
    def get_row_limit(cls, column_count: int) -> int:
        return min(max(_SAMPLE_CELL_COUNT // column_count, _MIN_SAMPLE_ROWS), cls.MAX_ROWS)


@dataclass(frozen=True)
class Table:
    path: Path
    layout: Layout
    missing_value: float | None = math.nan  # for an empty cell or "n/a"; None makes it an error

    @classmethod
    def open(cls, path: PathLike) -> Self:
        return cls(Path(path), detect_layout(Path(path)))

    def __post_init__(self) -> None:
        if self.layout.column_count > MAX_COLUMNS:
            raise InputError(
                f"{self.path}: more columns than the limit of {MAX_COLUMNS:,}. Use fewer features."
            )

    def read(self, number_columns: Sequence[int], text_columns: Sequence[int] = ()) -> TableData:
        """Return the given columns of every non-blank row. Other columns are not parsed."""
        layout, parser = self.layout, _NumberParser(self, number_columns)
        # Typed arrays, so that no Python object per cell outlives its row.
        numbers, line_numbers = array("f"), array("q")
        encoders = [(column, dict[str, int](), array("i")) for column in text_columns]
        with closing(read_records(self.path, layout.dialect, layout.first_line)) as records:
            for line_number, cells in records:
                if len(cells) != layout.column_count:
                    self._check_cell_count(cells, line_number)
                if len(line_numbers) == MAX_EXAMPLES:
                    raise InputError(
                        f"{self.path}: more rows than the limit of {MAX_EXAMPLES:,}. Split it."
                    )
                line_numbers.append(line_number)
                numbers.fromlist(parser.parse_row(cells, line_number))
                for column, code_by_cell, codes in encoders:
                    codes.append(code_by_cell.setdefault(cells[column], len(code_by_cell)))
        parser.check_decimal_marks()
        return TableData(
            np.asarray(numbers).reshape(len(line_numbers), len(number_columns)),
            [TextColumn(list(distinct), np.asarray(codes)) for _, distinct, codes in encoders],
            np.asarray(line_numbers, np.int64),
        )

    def read_sample(self) -> Sample:
        """Return the first rows. Malformed ones are omitted, because `read` reports them."""
        layout, width = self.layout, self.layout.column_count
        encoders = {column: dict[str, int]() for column in layout.text_columns if column < width}
        rows = []
        records = read_records(self.path, layout.dialect, layout.first_line)
        with suppress(RecordError), closing(records):
            for _, cells in islice(records, Sample.get_row_limit(width)):
                if len(cells) >= width:
                    rows.append([
                        encoders[column].setdefault(cell.strip(), len(encoders[column]))
                        if column in encoders
                        else parse_number(cell)
                        for column, cell in enumerate(cells[:width])
                    ])  # fmt: skip
        texts_by_column = {column: list(encoder) for column, encoder in encoders.items()}
        return Sample(np.array(rows, float).reshape(len(rows), width), texts_by_column)

    def _check_cell_count(self, cells: list[str], line_number: int) -> None:
        """Raise InputError unless `cells` has every column, followed only by blank cells."""
        layout, used_count = self.layout, count_used_cells(cells)
        if not used_count <= layout.column_count <= len(cells):
            reference = "the header has" if layout.header else "the other lines have"
            raise InputError(
                f"{self.path}: line {line_number} has {format_count(used_count, 'value')}, but "
                f"{reference} {layout.column_count}. Correct or remove that line, and quote any "
                f"value that contains {layout.dialect.separator!r}."
            )


@dataclass
class _NumberParser:
    """Parses the numeric cells of successive rows, and records which decimal marks they use."""

    table: Table
    columns: Sequence[int]
    point_line: int | None = None  # the last line with a decimal point
    comma_line: int | None = None  # the last line with a comma in a number
    has_unambiguous_comma: bool = False  # one that cannot be a thousands separator

    def parse_row(self, cells: list[str], line_number: int) -> list[float]:
        selected = [cells[column] for column in self.columns]
        text = "".join(selected)
        if "." in text:
            self.point_line = line_number
        if "," in text:
            self.comma_line = line_number
            self.has_unambiguous_comma = self.has_unambiguous_comma or any(
                "," in cell and not _AMBIGUOUS_COMMA.fullmatch(cell) for cell in selected
            )
            selected = [cell.replace(",", ".") for cell in selected]
        # The common case of `parse_number`, for a whole row at once.
        if text.isascii() and "_" not in text:
            try:
                return list(map(float, selected))
            except ValueError:
                pass
        return [self._parse_cell(cells[column], line_number, column) for column in self.columns]

    def check_decimal_marks(self) -> None:
        """Raise InputError if a mark in the parsed rows may be a thousands separator."""
        path, separator = self.table.path, self.table.layout.dialect.separator
        remedy = "Save the numbers with decimal points and no thousands separators."
        if self.comma_line and self.point_line:
            raise InputError(
                f"{path}: a number on line {self.comma_line} has a comma, but one on line "
                f"{self.point_line} has a point, so either may be a thousands separator. {remedy}"
            )
        # Spreadsheets separate cells with semicolons only in locales with a decimal comma.
        if self.comma_line and not self.has_unambiguous_comma and separator != ";":
            raise InputError(
                f"{path}: the comma in a number on line {self.comma_line} may be a decimal comma "
                f"or a thousands separator. {remedy}"
            )

    def _parse_cell(self, cell: str, line_number: int, column: int) -> float:
        if (number := parse_number(cell, self.table.missing_value)) is not None:
            return number
        layout = self.table.layout
        cause = (
            f"{self.table.path}: line {line_number}, {layout.describe_column(column)}: "
            f"{cell.strip()!r:.40} is not a number."
        )
        if has_thousands_separator(cell):
            raise InputError(f"{cause} Save the numbers without thousands separators.")
        if column in layout.text_columns:
            raise ParameterError(
                f"{cause} Features must be numbers: ignore the column with `exclude`, or, if it "
                "contains the labels, select it with `label`.",
                "exclude",
                "label",
            )
        raise InputError(f"{cause} Write a plain number, such as -1234.5, or remove the line.")
