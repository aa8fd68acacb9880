"""Conversion of a time column to seconds."""

import re
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from planetree_rt.formats.delimited.cells import parse_number
from planetree_rt.formats.delimited.table import TextColumn
from planetree_trainer.readers.column_contents import MIN_EPOCH_SECONDS
from planetree_trainer.readers.column_names import get_time_unit

_CLOCK_TIME = re.compile(r"(?:(\d{1,9}):)?(\d{1,9}):(\d\d(?:[.,]\d+)?)")


def parse_clock_time(text: str) -> float | None:
    """Return the seconds in `m:ss.fff` or `h:mm:ss.fff`, or None for other text."""
    if not (match := _CLOCK_TIME.fullmatch(text)):
        return None
    return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", "."))


def parse_time_column(name: str, column: TextColumn) -> NDArray[np.float64] | None:
    """Return each row's time in seconds, or None if neither `name` nor the values give a unit."""
    texts = [cell.strip() for cell in column.distinct_cells]
    values = np.array(list(map(parse_number, texts)), float)
    if not np.isfinite(values).all():
        values = np.array(list(map(_parse_timestamp, texts)), float)
        return values[column.codes] if np.isfinite(values).all() else None
    if unit := get_time_unit(name):
        return values[column.codes] * unit
    for unit in (1.0, 1e-3, 1e-6, 1e-9):  # a Unix time reveals its unit by its magnitude
        if ((values * unit >= MIN_EPOCH_SECONDS) & (values * unit < 4 * MIN_EPOCH_SECONDS)).all():
            return values[column.codes] * unit
    return None


def _parse_timestamp(text: str) -> float | None:
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        return parse_clock_time(text)
    return (timestamp - datetime(2000, 1, 1, tzinfo=timestamp.tzinfo)).total_seconds()
