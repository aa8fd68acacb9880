"""Class labels. Labels are compared as text, so 2, 2.0 and "2" name the same class."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_CLASSES, MAX_LABEL_BYTES

Label = str | int | float | bool

UNKNOWN = "unknown"  # the label of a result whose confidence is below the threshold


def format_label(label: Label) -> str:
    """Return the text by which `label` is sent, displayed and compared."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def validate_label(label: object) -> Label:
    """Return `label` as a built-in value that can be stored and sent over OSC."""
    value = label.item() if isinstance(label, np.generic) else label
    if not isinstance(value, Label) or (isinstance(value, float) and not np.isfinite(value)):
        raise InputError(f"the label {value!r:.60} is neither text nor a finite number. Rename it.")
    text = format_label(value)
    encoded = text.encode(errors="replace")
    if not 0 < len(encoded) <= MAX_LABEL_BYTES or "\0" in text or encoded.decode() != text:
        raise InputError(
            f"the label {text!r:.60} must be 1 to {MAX_LABEL_BYTES} bytes of text with no NUL "
            "character. Rename it."
        )
    return value


def validate_labels(labels: Sequence[object]) -> tuple[Label, ...]:
    """Return `labels` as a table of valid, distinct labels."""
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"{len(labels):,} classes exceed the limit of {MAX_CLASSES:,}. "
            "Check that the labels are classes, not measurements."
        )
    table = tuple(map(validate_label, labels))
    for text, count in Counter(map(format_label, table)).items():
        if count > 1:
            raise InputError(f"{count} classes have the same name, {text!r:.60}. Rename one.")
    return table


def encode_labels(labels: Any) -> tuple[tuple[Label, ...], NDArray[np.int32]]:
    """Return the sorted table of the distinct `labels` (n,), and each label's index in it."""
    values = np.asarray(labels)
    if values.ndim != 1:
        raise InputError(f"labels has shape {values.shape}; expected (n,), one label per point")
    if values.dtype == object:
        values = np.array([validate_label(value) for value in values])
    if values.dtype.kind == "i" and values.size and 0 <= values.min() <= values.max() < MAX_CLASSES:
        is_present = np.bincount(values) > 0  # ten times faster than sorting
        classes = (np.cumsum(is_present, dtype=np.int32) - 1)[values]
        return validate_labels(np.flatnonzero(is_present).tolist()), classes
    table, inverse = np.unique(values, return_inverse=True)
    return validate_labels(table.tolist()), inverse.astype(np.int32)
