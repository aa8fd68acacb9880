"""Division of labelled frames into gesture recordings."""

from dataclasses import replace

import numpy as np

from planetree_rt.common.errors import InputError, ParameterError
from planetree_trainer.readers.rows import Rows


def split_recordings(rows: Rows) -> Rows:
    """Return `rows` with one take per run of one take and class, and times from its start."""
    if rows.classes is None or rows.recipe["kind"] == "audio":
        content = "targets" if rows.classes is None else "sounds"
        raise ParameterError(
            f"{rows.path}: has {content}, but `gestures` requires labelled frames. Omit it.",
            "gestures",
        )
    if rows.takes is None and np.ptp(rows.classes):
        raise InputError(
            f"{rows.path}: has several gestures but no take column, so its recordings cannot be "
            "separated. Add a column headed 'take', or save one table per recording in a "
            "directory for each gesture."
        )
    is_start = np.diff(rows.classes, prepend=-1) != 0
    if rows.takes is not None:  # each gesture's takes may be numbered from 1
        is_start[1:] |= np.diff(rows.takes) != 0
    if len(is_start) > 1 and 2 * np.count_nonzero(is_start) > len(is_start):
        raise InputError(
            f"{rows.path}: most takes have only one consecutive row. A gesture needs several "
            "frames: sort the rows by take, and then by time."
        )
    takes = np.cumsum(is_start, dtype=np.int32) - 1
    times = rows.times
    if times is not None:
        times = times - times[is_start][takes]
        steps = np.diff(times, prepend=0)[~is_start]
        # A clock that is coarser than the frames, or that goes back, cannot give their rate.
        if (steps < 0).any() or 2 * np.count_nonzero(steps) <= len(steps):
            times = None
    return replace(rows, takes=takes, times=times, recipe=rows.recipe | {"kind": "gesture"})
