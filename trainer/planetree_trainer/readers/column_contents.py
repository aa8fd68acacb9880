"""What the values in a sample of rows reveal about the role of a column."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.formats.delimited.table import Sample

Values = NDArray[np.float64]

MIN_EPOCH_SECONDS = 1e9  # a Unix time since 2001
_FILE_NAME = re.compile(
    r".+\.(wav|aiff?|flac|mp3|ogg|m4a|csv|txt|json|npy|png|jpe?g|mp4|mov)", re.I
)
_TIMESTAMP = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}([T ,].*)?|\d+:\d\d([:.,]\d+)*( ?[ap]m)?", re.I
)
_MIN_ROW_COUNT = 10  # a smaller table may well have one example per class
_MIN_RUN_LENGTH = 4  # the mean number of consecutive rows with one label or take
_MAX_PREDICTED_ROWS = 400
_LOW_ACCURACY, _HIGH_ACCURACY = 0.65, 0.9


def has_file_names(sample: Sample, column: int) -> bool:
    return _matches_all_texts(_FILE_NAME, sample, column)


def has_timestamps(sample: Sample, column: int) -> bool:
    return _matches_all_texts(_TIMESTAMP, sample, column)


def has_words(sample: Sample, column: int) -> bool:
    """Return whether a column is text other than numbers with units, such as `12%` or `$5`."""
    texts = sample.texts_by_column.get(column, ())
    return any(re.match(r"\W*[^\W\d]|\D+$", text) for text in texts)


def is_unique(values: Values) -> bool:
    return len(np.unique(values)) == len(values) >= _MIN_ROW_COUNT


def is_row_index(values: NDArray[Any]) -> bool:
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def has_runs(values: Values) -> bool:
    """Return whether equal values are mostly consecutive, as recorded labels and takes are."""
    run_count = int((values[1:] != values[:-1]).sum()) + 1
    return _MIN_RUN_LENGTH * run_count <= len(values)


def has_integers(values: Values) -> bool:
    return bool((values == np.round(values)).all())


def has_class_numbers(values: Values) -> bool:
    """Return whether `values` are small integers, as when classes are numbered from 0 or 1."""
    max_value = 2 * len(np.unique(values)) + 10
    return has_integers(values) and bool(((values >= -1) & (values <= max_value)).all())


def has_classes(values: Values) -> bool:
    return has_class_numbers(values) and not is_unique(values)


def is_counting(values: Values) -> bool:
    """Return whether `values` are Unix times, or mostly move in one direction."""
    if len(values) and (values >= MIN_EPOCH_SECONDS).all():
        return True
    steps = np.diff(values[np.isfinite(values)])
    fewer_count, more_count = sorted([int((steps > 0).sum()), int((steps < 0).sum())])
    return more_count > max(1, 3 * fewer_count, len(steps) / _MIN_RUN_LENGTH)


def is_counter(values: Values) -> bool:
    return len(values) > 2 and bool(np.mean(np.diff(values) == 1) > 0.5)


def describe_non_label(sample: Sample, column: int, others: list[int]) -> str | None:
    """Return what a numeric column seems to contain instead of labels, or None.

    `others` are the remaining numeric columns.
    """
    values = sample.values[:, column]
    values = values[np.isfinite(values)]
    distinct, counts = np.unique_counts(values)
    if not has_integers(values) and 2 * len(distinct) > len(values):
        return "measurements"
    is_numbered = has_class_numbers(values)
    if not is_numbered and max(4, len(values) / 2) < len(distinct) < len(values):
        return "measurements"
    if len(values) < _MIN_ROW_COUNT or len(distinct) < 2:
        return None
    if is_unique(values):
        return "a different value in every row"
    if not is_numbered and len(distinct) > 4:
        has_rare_values = len(distinct) > 7 and np.count_nonzero(counts == 1) > 1
        if has_rare_values or measure_predictability(sample, column, others) < 0.5:
            return "measurements"
    if (alternative := find_label_alternative(sample, others)) is not None:
        if not is_numbered and len(distinct) > len(np.unique(sample.values[:, alternative])):
            return "measurements"
        if measure_predictability(sample, column, others) < _LOW_ACCURACY:
            return "take numbers" if has_runs(values) else "measurements"
    return None


def find_label_alternative(sample: Sample, columns: list[int]) -> int | None:
    """Return the first or last of the numeric `columns` if it has runs of predictable classes."""
    for column in columns[:1] + columns[-1:]:
        values = sample.values[:, column]
        if has_classes(values) and has_runs(values) and np.ptp(values):
            others = [other for other in columns if other != column]
            if is_predictable(sample, column, others):
                return column
    return None


def is_predictable(sample: Sample, column: int, others: list[int]) -> bool:
    return measure_predictability(sample, column, others) >= _HIGH_ACCURACY


def measure_predictability(sample: Sample, column: int, others: list[int]) -> float:
    """Return the share of rows whose nearest neighbour in `others` has their value in `column`."""
    if not others or len(sample.values) < 2:
        return 0.0
    rows = np.random.default_rng(0).permutation(len(sample.values))[:_MAX_PREDICTED_ROWS]
    points = np.nan_to_num(sample.values[np.ix_(rows, others)]).clip(-1e38, 1e38)
    points -= points.mean(axis=0)
    points /= np.maximum(points.std(axis=0), 1e-38)
    distances = (points**2).sum(axis=1) - 2 * points @ points.T  # without each row's constant term
    np.fill_diagonal(distances, np.inf)
    values = sample.values[rows, column]
    return float(np.mean(values[distances.argmin(axis=1)] == values))


def _matches_all_texts(pattern: re.Pattern[str], sample: Sample, column: int) -> bool:
    texts = list(filter(None, sample.texts_by_column.get(column, ())))
    return bool(texts) and all(map(pattern.fullmatch, texts))
