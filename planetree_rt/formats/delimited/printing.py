"""Formatting of float32 rows as decimal text that parses back to the same bits."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

# Nine significant digits identify any float32, also when it is parsed through float64. Values
# from 1e9 get an exponent, so no integer literal overflows sclang's 32 bits.
_NUMBER_FORMAT = "%.9g"
_NEGATIVE_ZERO = re.compile(r"-0(?![.\d])")  # JSON and sclang parse -0 as the integer 0
_VALUES_PER_BATCH = 2**16


def format_number_rows(values: NDArray[np.float32], separator: str = ",") -> Iterator[list[str]]:
    """Yield a line for each row of `values` (n, D), in batches.

    Non-finite values are written as NaN, Infinity and -Infinity.
    """
    row_format = separator.join([_NUMBER_FORMAT] * values.shape[1])
    rows_per_batch = max(_VALUES_PER_BATCH // values.shape[1], 1)
    for start in range(0, len(values), rows_per_batch):
        rows = values[start : start + rows_per_batch].tolist()
        text = _NEGATIVE_ZERO.sub("-0.0", "\n".join(row_format % tuple(row) for row in rows))
        yield text.replace("nan", "NaN").replace("inf", "Infinity").split("\n")
