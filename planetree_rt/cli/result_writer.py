"""Writes a model's results to stdout as CSV."""

import sys
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.arrays import as_points
from planetree_rt.common.labels import UNKNOWN, Label, format_label
from planetree_rt.common.text import escape_unprintable
from planetree_rt.core.models.base import Model
from planetree_rt.formats.delimited.cells import format_safe_cell

_ROWS_PER_BATCH = 2**16
_CELL_FORMATS = {"i": "%d", "f": "%.6f", "s": "%s"}  # by OSC type tag


class ResultWriter:
    """Writes UTF-8: a column per field of the output schema, then `extra_column_names`."""

    def __init__(
        self, model: Model, min_confidence: float, extra_column_names: Sequence[str] = ()
    ) -> None:
        self._model, self._min_confidence = model, min_confidence
        self._is_terminal = sys.stdout.isatty()
        schema = model.get_output_schema()
        self._fields = schema.fields
        self._format_label = cache(self.format_cell)
        cell_formats = [
            # Continuous outputs have any scale, so they keep all the digits of a float32.
            "%.9g" if schema.address == "values" else _CELL_FORMATS[field.osc_type]
            for field in self._fields
        ]
        self._row_format = ",".join(cell_formats + ["%s"] * len(extra_column_names)) + "\n"
        names = [*(field.name for field in self._fields), *extra_column_names]
        _write_text(",".join(map(self.format_cell, names)) + "\n")

    def format_cell(self, text: str) -> str:
        """Return `text` as a cell that is safe for a spreadsheet and for the terminal."""
        return format_safe_cell(escape_unprintable(text) if self._is_terminal else text)

    def write_rows(self, points: NDArray[np.float32], *extra_columns: Sequence[str]) -> None:
        """Write the results for `points` (n, D). Each extra column holds n formatted cells."""
        for start in range(0, len(points), _ROWS_PER_BATCH):
            batch = slice(start, start + _ROWS_PER_BATCH)
            columns = self._compute_columns(points[batch])
            rows = zip(*columns, *(column[batch] for column in extra_columns), strict=True)
            _write_text("".join([self._row_format % row for row in rows]))

    def write_event(self, path: int, label: Label, confidence: float, *extra_cells: object) -> None:
        """Write one result that a detector has already computed."""
        text = UNKNOWN if confidence < np.float32(self._min_confidence) else format_label(label)
        _write_text(self._row_format % (path, self._format_label(text), confidence, *extra_cells))

    def _compute_columns(self, points: NDArray[np.float32]) -> list[Iterable[object]]:
        points = as_points(points, self._model.examples.dimensions)
        outputs = self._model.compute_outputs(points, self._min_confidence)
        return [
            map(self._format_label, output.tolist()) if field.osc_type == "s" else output.tolist()
            for field, output in zip(self._fields, outputs, strict=True)
        ]


def _write_text(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()
