"""Conversion of callers' values to the one array type that kernels are compiled for."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.common.errors import InputError

_FLOAT32 = np.dtype(np.float32)
_FLOAT64 = np.dtype(np.float64)
_MAX_STRUCT_DIMENSIONS = 48  # numpy converts a longer float64 array faster than struct does


def as_float32(values: ArrayLike, parameter_name: str = "points") -> NDArray[np.float32]:
    """Return a native, writable, C-ordered float32 array. Values that overflow become infinity."""
    if type(values) is np.ndarray and values.dtype == _FLOAT32 and values.flags.carray:
        return values
    try:
        with np.errstate(over="ignore"):
            return np.array(values, np.float32, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{parameter_name} must be numbers in rows of equal length ({error})"
        ) from None


def as_points(values: ArrayLike, dimensions: int) -> NDArray[np.float32]:
    """Return one point (D,) or a batch (n, D) as float32."""
    points = as_float32(values)
    if points.ndim == 0 and dimensions == 1:
        return points.reshape(1)
    if points.shape == (0,):
        return points.reshape(0, dimensions)
    if points.ndim not in (1, 2) or points.shape[-1] != dimensions:
        raise InputError(
            f"points has shape {points.shape}; expected ({dimensions},) or (n, {dimensions}), "
            f"because the tree takes {dimensions} numbers per point"
        )
    return points


def pack_point(values: Any, dimensions: int) -> bytes | None:
    """Return one point as float32 bytes, which is faster than creating an array.

    Return None unless `values` is a flat list, tuple or float array of length `dimensions`.
    """
    value_type = type(values)
    if value_type is np.ndarray:
        if values.ndim != 1 or len(values) != dimensions:
            return None
        if values.dtype is _FLOAT32:
            return values.tobytes()
        if values.dtype is not _FLOAT64 or dimensions > _MAX_STRUCT_DIMENSIONS:
            return None
        values = values.tolist()
    elif (
        value_type not in (list, tuple)
        or len(values) != dimensions
        or type(values[0]) is np.ndarray
    ):
        return None
    try:
        return _get_packer(dimensions)(*values)
    except struct.error, OverflowError:
        return None


@cache
def _get_packer(dimensions: int) -> Callable[..., bytes]:
    return struct.Struct(f"{dimensions}f").pack


def require_finite(points: NDArray[np.float32]) -> None:
    """Raise InputError, with the indices of the first one, if `points` (n, D) has NaN or inf."""
    if points.size and not (np.isfinite(points.min()) and np.isfinite(points.max())):
        row, column = np.argwhere(~np.isfinite(points))[0]
        cause = "NaN" if np.isnan(points[row, column]) else "infinity, or too large for float32"
        raise InputError(
            f"row {row}, column {column} (counting from 0) is {cause}. Correct or remove that row."
        )
