"""Detection of features whose distinct values become equal in float32."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.arrays import as_float32
from planetree_rt.common.text import format_count
from planetree_rt.formats.delimited.table import Sample
from planetree_trainer.readers.rows import ReadOptions

_MIN_MERGED_SHARE = 0.05  # a few of many random values merge by chance
_MIN_RELATIVE_GAP = 1e-14  # a smaller one is float64's own rounding, as in 0.1 + 0.2


def warn_about_merged_values(
    path: Path, points: NDArray[Any], describe_feature: Callable[[int], str], options: ReadOptions
) -> None:
    """Warn if float32 merges many values in the first rows of `points` (n, D), as yet unrounded."""
    if options.model_dimensions is not None or not points.size:
        return
    values = np.sort(points[: Sample.get_row_limit(points.shape[1])].astype(float), axis=0)
    rounded = as_float32(values)
    with np.errstate(invalid="ignore", over="ignore"):
        is_distinct = np.diff(values, axis=0) > _MIN_RELATIVE_GAP * abs(values[1:])
    is_merged = is_distinct & (rounded[1:] == rounded[:-1]) & np.isfinite(rounded[1:])
    features = np.flatnonzero(is_merged.sum(axis=0) > _MIN_MERGED_SHARE * is_distinct.sum(axis=0))
    if len(features):
        feature, row = int(features[0]), is_merged[:, features[0]].argmax()
        others = f" and {format_count(len(features) - 1, 'other')}" if len(features) > 1 else ""
        options.say(
            f"{path}: in {describe_feature(feature)}{others}, distinct values such as "
            f"{values[row, feature]:.15g} and {values[row + 1, feature]:.15g} merge in float32, "
            "which has about 7 significant digits. Subtract a constant, also when playing."
        )
