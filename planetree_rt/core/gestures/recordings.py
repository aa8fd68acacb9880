"""The recordings in a set of examples, and the constants that all users of gestures share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.common.labels import format_label
from planetree_rt.core.examples import UNLABELLED, Examples

BACKGROUND_LABEL = "background"  # marks recordings of ordinary movement, which give no event
DEFAULT_SENSITIVITY = 0.5
MIN_FRAME_COUNT = 2  # a shorter recording is ignored


class Recording(NamedTuple):
    rows: NDArray[np.int64]  # indices into the examples, in recording order
    class_index: int
    is_background: bool


def find_recordings(examples: Examples) -> list[Recording]:
    """Return one recording per take and class, except unlabelled and single-frame takes."""
    if examples.takes is None:
        raise InputError(
            "the examples have no takes, so the start and end of each gesture are unknown. "
            "Add a take column with one value per recording."
        )
    order = np.lexsort((examples.classes, examples.takes))
    is_boundary = (np.diff(examples.takes[order]) != 0) | (np.diff(examples.classes[order]) != 0)
    return [
        Recording(rows, index, format_label(examples.labels[index]) == BACKGROUND_LABEL)
        for rows in np.split(order, np.flatnonzero(is_boundary) + 1)
        if len(rows) >= MIN_FRAME_COUNT and (index := int(examples.classes[rows[0]])) != UNLABELLED
    ]


def validate_sensitivity(sensitivity: float) -> float:
    if not 0 <= sensitivity <= 1:
        raise ParameterError(
            f"`sensitivity` is {sensitivity}; expected a number from 0 to 1", "sensitivity"
        )
    return float(sensitivity)
