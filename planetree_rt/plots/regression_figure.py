"""The panels of a regression model's figure, one for each output."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import SubFigure
from numpy.typing import NDArray

from planetree_rt.core.models.base import Model
from planetree_rt.plots.outputs import OutputMap, compute_grid_coordinates
from planetree_rt.plots.scene import Scene
from planetree_rt.plots.styles import HEAT_COLOURS, NEUTRAL_COLOUR, get_colour
from planetree_rt.plots.text import truncate_label

MAX_PANELS = 12
MAX_COLUMNS = 4
PANEL_WIDTH_INCHES = 3.9
PANEL_HEIGHT_INCHES = 3.3
MAX_VECTOR_POINTS = 500  # more points in one panel are drawn smaller, and rasterised


def compute_output_grid_shape(scene: Scene) -> tuple[int, int]:
    """Return the number of rows and columns of panels."""
    panel_count = min(len(scene.outputs), MAX_PANELS)
    row_count = math.ceil(panel_count / MAX_COLUMNS)
    return row_count, math.ceil(panel_count / row_count)


def draw_outputs(figure: SubFigure, scene: Scene, model: Model) -> None:
    """Draw a heat map per output for one or two inputs, and otherwise predicted against target."""
    outputs, shape = scene.outputs[:MAX_PANELS], compute_output_grid_shape(scene)
    predictions = model.compute_outputs(model.examples.points[scene.rows])
    for index, output in enumerate(outputs):
        axes = figure.add_subplot(
            *shape, index + 1, title=truncate_label(output.name), box_aspect=1
        )
        if output.heat_map is None:
            _draw_predictions(axes, output, predictions[index])
        else:
            _draw_heat_map(axes, scene, output, output.heat_map)
    lines = [model.report.describe()] if model.report else []
    if len(outputs) < len(scene.outputs):
        lines.append(f"The first {len(outputs)} of {len(scene.outputs):,} outputs.")
    figure.suptitle("\n".join(lines), size="medium", wrap=True)


def _get_marker_options(output: OutputMap) -> dict[str, Any]:
    is_dense = len(output.targets) > MAX_VECTOR_POINTS
    return {"s": 6 if is_dense else 22, "linewidths": 0.5, "rasterized": is_dense}


def _draw_heat_map(
    axes: Axes, scene: Scene, output: OutputMap, values: NDArray[np.float32]
) -> None:
    left, bottom, right, top = scene.bounds
    x_name, y_name = map(truncate_label, scene.projection.axis_names)
    colours: dict[str, Any] = {
        "cmap": ListedColormap(HEAT_COLOURS),
        "norm": Normalize(*output.value_range),
    }
    x, y = scene.positions.T
    if len(values) == 1:  # the unused vertical axis shows the output
        y, y_name = output.targets, "output"
        axes.plot(compute_grid_coordinates(left, right), values[0], color="white", linewidth=2)
        axes.scatter(x, y, 0)  # sets the limits
        bottom, top = axes.get_ylim()
    extent = (left, right, bottom, top)
    image = axes.imshow(
        values, extent=extent, origin="lower", aspect="auto", interpolation="bilinear", **colours
    )
    options = colours | _get_marker_options(output)
    axes.scatter(x, y, c=output.targets, edgecolors="white", zorder=3, **options)
    axes.set(xlim=(left, right), ylim=(bottom, top), xlabel=x_name, ylabel=y_name)
    axes.figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.05, 1)))


def _draw_predictions(axes: Axes, output: OutputMap, predictions: NDArray[np.float32]) -> None:
    axes.plot(output.value_range, output.value_range, color=NEUTRAL_COLOUR, linewidth=1)
    axes.scatter(output.targets, predictions, color=get_colour(0), **_get_marker_options(output))
    axes.set(xlabel="target (training examples)", ylabel="predicted")
