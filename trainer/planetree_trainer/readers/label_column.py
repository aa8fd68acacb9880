"""Validation of the values in a label column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.common.limits import MAX_CLASSES
from planetree_rt.formats.delimited.cells import has_thousands_separator, parse_number
from planetree_trainer.readers.rows import Rows

# Distinct values that are parsed. Several, such as 2 and 2.0, may name the same class.
MAX_LABEL_VARIANTS = 4 * MAX_CLASSES


def apply_label_column(
    rows: Rows, label_texts: list[str], codes: NDArray[Any], column_description: str
) -> Rows:
    """Return `rows` with a column's labels.

    `label_texts` has the first `MAX_LABEL_VARIANTS` distinct values; `codes` (n,) indexes them all.
    """
    if (distinct_count := int(codes.max(initial=-1)) + 1) > len(label_texts):
        raise ParameterError(
            f"{rows.path}: {column_description} has {distinct_count:,} distinct values, which "
            f"exceeds the limit of {MAX_CLASSES:,} classes. Select the label column with `label`.",
            "label",
        )
    numbers = [parse_number(text) for text in label_texts]
    non_numbers = [
        text for text, number in zip(label_texts, numbers, strict=True) if number is None
    ]
    if non_numbers and all(map(has_thousands_separator, non_numbers)):
        raise InputError(
            f"{rows.path}: {column_description} has numbers such as {non_numbers[0]!r:.40}, not "
            "labels. Save the numbers without thousands separators."
        )
    if not non_numbers:  # in a numeric column, NaN is a missing label and not a class
        is_finite = np.isfinite(np.array(numbers, float))
        label_texts = np.where(is_finite, np.array(label_texts, object), "").tolist()
    return rows.assign_labels(label_texts, codes)
