"""The values of a regression model's outputs over its map."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.examples import Examples
from planetree_rt.core.models.base import Model
from planetree_rt.plots.cells import Bounds

MAX_MAPPED_OUTPUTS = 32
GRID_SIZE = 48  # samples along each axis of a heat map


class OutputMap(NamedTuple):
    name: str
    value_range: tuple[float, float]  # of the targets
    targets: NDArray[np.float32]  # (n,) of the drawn examples; NaN where missing
    # (rows, GRID_SIZE) outputs at the centres of a grid over the bounds, from the bottom left.
    # One input has one row. None for more than two inputs, or without a tree.
    heat_map: NDArray[np.float32] | None


def compute_output_maps(
    model: Model | None, examples: Examples, rows: NDArray[np.int64], bounds: Bounds
) -> list[OutputMap]:
    """Return a map for each target of `examples`, whose `rows` are drawn."""
    if examples.targets is None or examples.target_names is None:
        return []
    heat_maps = []
    is_current = (
        model is not None
        and model.examples.target_names == examples.target_names
        and model.tree.dimensions == examples.dimensions
    )
    if model and is_current and examples.dimensions <= 2:
        grid = _build_grid(bounds, examples.dimensions)
        heat_maps = [
            column.reshape(-1, GRID_SIZE)
            for column in model.compute_outputs(grid)[:MAX_MAPPED_OUTPUTS]
        ]
    return [
        OutputMap(
            name=name,
            value_range=_compute_range(examples.targets[:, index]),
            targets=examples.targets[rows, index],
            heat_map=heat_maps[index] if index < len(heat_maps) else None,
        )
        for index, name in enumerate(examples.target_names)
    ]


def compute_grid_coordinates(low: float, high: float) -> NDArray[np.float64]:
    return low + (high - low) * (np.arange(GRID_SIZE) + 0.5) / GRID_SIZE


def _build_grid(bounds: Bounds, dimensions: int) -> NDArray[np.float32]:
    left, bottom, right, top = bounds
    axes = [compute_grid_coordinates(left, right), compute_grid_coordinates(bottom, top)]
    points = np.stack(np.meshgrid(*axes[:dimensions]), axis=-1).reshape(-1, dimensions)
    limit = np.finfo(np.float32).max  # the margin of `bounds` may exceed it
    return points.clip(-limit, limit).astype(np.float32)


def _compute_range(values: NDArray[np.float32]) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    return (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
