"""Detection of inputs that only count up, such as `millis()` or a frame counter.

A clock separates the takes perfectly, so a learner prefers it. Later, it exceeds every plane.
"""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.examples import Examples

_MIN_EXAMPLES = 8
_MAX_SENSOR_INTEGER = 4095  # of a 12-bit converter
_MIN_ROUNDED_INTEGER = 2**24  # from here, float32 rounds successive ticks to one value
_CHUNKS_PER_RUN, _MIN_CHUNK_STEPS = 4, 4
_RATE_TOLERANCE, _MIN_STEADY_SHARE = 0.3, 0.75
_MIN_EXPLAINED_SHARE = 0.2


def find_clock_inputs(examples: Examples) -> tuple[int, ...]:
    """Return the numbers (from 1) of the clock inputs of `examples`, in recording order.

    An input that is swept upward is not a clock if it returns for another take, if its rate
    varies, or if no other input distinguishes the takes. Some varying input always remains.
    """
    points = examples.points
    if len(examples) < _MIN_EXAMPLES or examples.recipe["kind"] == "audio":
        return ()
    groups = _find_groups(examples)
    is_boundary = groups[1:] != groups[:-1]
    if examples.takes is None and is_boundary.mean() > 0.5:  # shuffled rows are one recording
        is_boundary[:] = False
    is_rising = ((points[1:] >= points[:-1]) | is_boundary[:, None]).all(axis=0)
    is_varying = points.max(axis=0) > points.min(axis=0)
    evidence = {
        int(column): _classify_rising_input(points[:, column].astype(float), is_boundary)
        for column in np.flatnonzero(is_rising & is_varying)
    }
    clocks = [column for column, kind in evidence.items() if kind == "certain"]
    possible = [column for column, kind in evidence.items() if kind == "possible"]
    sensors = np.setdiff1d(np.flatnonzero(is_varying), clocks + possible)
    if possible and any(_distinguishes_groups(points[:, column], groups) for column in sensors):
        clocks += possible
    has_other_input = len(clocks) < np.count_nonzero(is_varying)
    return tuple(sorted(column + 1 for column in clocks)) if has_other_input else ()


def _find_groups(examples: Examples) -> NDArray[np.intp]:
    """Return an index (n,) that is equal for rows of one take, or else of one class or target."""
    if examples.takes is not None:
        return np.unique_inverse(examples.takes).inverse_indices
    if examples.targets is not None:
        return np.unique(examples.targets, axis=0, return_inverse=True)[1]
    return np.unique_inverse(examples.classes).inverse_indices


def _classify_rising_input(values: NDArray[np.float64], is_boundary: NDArray[np.bool_]) -> str:
    """Return "certain", "possible" or "sensor" for `values` (n,) that never fall within a take."""
    steps = np.diff(values)
    never_falls = bool((steps >= 0).all())
    if values.min() < 0 or values.max() <= 1:
        return "sensor"
    if never_falls and values.min() >= _MIN_ROUNDED_INTEGER:
        return "certain"
    if np.mean(steps > 0) <= 0.5:
        return "sensor"
    is_large_integer = values.max() > _MAX_SENSOR_INTEGER and (values == values.round()).all()
    is_steady = _has_steady_rate(steps, is_boundary)
    if is_large_integer and (never_falls or is_steady):  # a device may restart between takes
        return "certain"
    return "possible" if never_falls and is_steady else "sensor"


def _has_steady_rate(steps: NDArray[np.float64], is_boundary: NDArray[np.bool_]) -> bool:
    """Compare mean steps over chunks of each take, which averages out a clock's jitter."""
    if is_boundary.mean() > 0.5:  # single frames were added, so every step is a boundary
        runs = [steps]
    else:
        first, *others = np.split(steps, np.flatnonzero(is_boundary))
        runs = [first, *(run[1:] for run in others)]
    rates = np.array([
        chunk.mean()
        for run in runs
        if len(run)
        for chunk in np.array_split(run, np.clip(len(run) // _MIN_CHUNK_STEPS, 1, _CHUNKS_PER_RUN))
    ])  # fmt: skip
    median = np.median(rates)
    return bool(np.mean(abs(rates - median) < _RATE_TOLERANCE * median) >= _MIN_STEADY_SHARE)


def _distinguishes_groups(values: NDArray[np.float32], groups: NDArray[np.intp]) -> bool:
    """Return whether the group means explain a substantial share of the variance of `values`."""
    counts = np.bincount(groups)
    if not 1 < len(counts) < len(values):
        return False
    residuals = values - (np.bincount(groups, values) / counts)[groups]
    within_variance = (residuals**2).sum() / (len(values) - len(counts))
    return bool(within_variance < (1 - _MIN_EXPLAINED_SHARE) * values.var(ddof=1, dtype=float))
