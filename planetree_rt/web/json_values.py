"""Conversions of numbers to the values that the page's JSON uses."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from planetree_rt.plots.scene import Scene

JsonObject = dict[str, Any]

POSITION_DECIMALS = 4


def encode_float(value: float | None) -> float | None:
    """Return None for NaN and infinity, which JSON cannot represent."""
    return float(value) if value is not None and math.isfinite(value) else None


def normalise_positions(positions: ArrayLike, scene: Scene) -> Any:
    """Return `positions` (..., 2) as fractions of the map's width and height, in nested lists."""
    low, high = np.reshape(scene.bounds, (2, 2))
    return ((np.asarray(positions) - low) / (high - low)).round(POSITION_DECIMALS).tolist()
