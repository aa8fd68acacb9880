"""A matplotlib figure of a model's map or outputs, tree diagram and confusion matrix."""

import io
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import PathLike, write_atomically
from planetree_rt.core.models.bare_tree import BareTreeModel
from planetree_rt.core.models.base import Model
from planetree_rt.core.models.interface_types import ModelSummary
from planetree_rt.core.tree import PlaneTree
from planetree_rt.plots.fonts import select_font_families
from planetree_rt.plots.regression_figure import (
    PANEL_HEIGHT_INCHES,
    PANEL_WIDTH_INCHES,
    compute_output_grid_shape,
    draw_outputs,
)
from planetree_rt.plots.scene import ConfusionMatrix, Scene, build_scene
from planetree_rt.plots.styles import (
    FOREGROUND_COLOUR,
    NEUTRAL_COLOUR,
    NEUTRAL_STYLE,
    get_colour,
    get_marker_shape,
)
from planetree_rt.plots.text import truncate_label

IMAGE_FORMATS = ("png", "svg", "pdf")
MAX_VECTOR_POINTS = 2000  # more points are drawn smaller, and rasterised
MIN_TREE_HEIGHT_ROWS = 8
WHITE_TEXT_FRACTION = 0.55  # a confusion cell above this fraction of its row is dark
# Labels are user text, so a dollar sign must not start a formula.
RC_PARAMS = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none", "font.size": 9}

DOTS_PER_INCH = 110
MAP_WIDTH_INCHES = 5.2
TREE_WIDTH_INCHES = 4.0
TREE_ROW_INCHES = 0.17
TREE_MARGIN_INCHES = 0.8
MIN_MATRIX_WIDTH_INCHES = 3.6
MATRIX_CELL_INCHES = 0.3
MATRIX_MARGIN_INCHES = 1.2
MIN_HEIGHT_INCHES = 4.6


class _NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        """Return the PNG that a notebook displays, which then needs no pyplot import."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def plot(model: Model | PlaneTree, path: PathLike | None = None) -> Figure:
    """Return a figure of a model, a bare tree or a fitted estimator.

    With `path`, also save it as PNG, SVG or PDF.
    """
    model = _convert_to_model(model)
    image_format = Path(path or "").suffix.lower().lstrip(".")
    if path is not None and image_format not in IMAGE_FORMATS:
        raise InputError(f"{path}: unsupported image format. Use the extension .png, .svg or .pdf.")
    scene = build_scene(model)
    texts = [label.text for label in scene.class_labels] + [output.name for output in scene.outputs]
    families = select_font_families([*texts, *scene.projection.axis_names])
    with matplotlib.rc_context(RC_PARAMS | {"font.family": families}):  # type: ignore[arg-type]
        figure = (_draw_regression if scene.outputs else _draw_classification)(scene, model)
        if path is not None:
            with write_atomically(path) as temporary_path:
                figure.savefig(temporary_path, format=image_format)
    return figure


def _create_figure(scene: Scene, width_inches: float, min_height_inches: float) -> Figure:
    row_count = sum(label is not None for _, label in scene.tree_nodes)
    height_inches = max(min_height_inches, TREE_ROW_INCHES * row_count + TREE_MARGIN_INCHES)
    return _NotebookFigure((width_inches, height_inches), dpi=DOTS_PER_INCH, layout="constrained")


def _draw_classification(scene: Scene, model: Model) -> Figure:
    widths = _compute_panel_widths(scene)
    min_height = max(MIN_HEIGHT_INCHES, widths.get("matrix", 0) - 1)
    figure = _create_figure(scene, sum(widths.values()), min_height)
    panels = figure.subplot_mosaic([list(widths)], width_ratios=list(widths.values()))
    if "map" in panels:
        _draw_map(panels["map"], scene)
    _draw_tree(panels["tree"], scene, model.get_summary())
    if scene.confusion_matrix and model.report:
        _draw_confusion_matrix(panels["matrix"], scene.confusion_matrix, model.report.score)
    elif model.report:
        figure.suptitle(model.report.describe(), size="medium", wrap=True)
    return figure


def _draw_regression(scene: Scene, model: Model) -> Figure:
    row_count, column_count = compute_output_grid_shape(scene)
    widths = [column_count * PANEL_WIDTH_INCHES, TREE_WIDTH_INCHES]
    figure = _create_figure(scene, sum(widths), row_count * PANEL_HEIGHT_INCHES)
    grid = figure.add_gridspec(1, 2, width_ratios=widths)
    draw_outputs(figure.add_subfigure(grid[0]), scene, model)
    _draw_tree(figure.add_subfigure(grid[1]).add_subplot(), scene, model.get_summary())
    return figure


def _convert_to_model(source: object) -> Model:
    match getattr(source, "model_", source):
        case Model() as model:
            return model
        case PlaneTree() as tree:
            return BareTreeModel(tree)
    raise InputError(
        f"model is a {type(source).__name__}; expected a Model, a PlaneTree or a fitted "
        "estimator. Read a .ptree file with Model.load."
    )


def _compute_panel_widths(scene: Scene) -> dict[str, float]:
    """Return the width in inches of each panel that has content, from left to right."""
    widths = {"map": MAP_WIDTH_INCHES} if len(scene.positions) or scene.cells else {}
    widths["tree"] = TREE_WIDTH_INCHES
    if scene.confusion_matrix:
        cells_width = MATRIX_CELL_INCHES * len(scene.confusion_matrix.labels)
        widths["matrix"] = max(MIN_MATRIX_WIDTH_INCHES, MATRIX_MARGIN_INCHES + cells_width)
    return widths


def _draw_map(axes: Axes, scene: Scene) -> None:
    polygons = [cell.vertices for cell, _ in scene.cells]
    colours = [get_colour(label.style_index) for _, label in scene.cells]
    axes.add_collection(PolyCollection(polygons, facecolors=colours, alpha=0.16, linewidths=0))
    segments = [line.endpoints for line in scene.split_lines]
    line_widths = [max(0.5, 1.9 - 0.3 * line.path.bit_length()) for line in scene.split_lines]
    axes.add_collection(LineCollection(segments, colors=FOREGROUND_COLOUR, linewidths=line_widths))
    for style_index, vertices in scene.curves:
        axes.plot(*vertices.T, color=get_colour(style_index), linewidth=1)
    is_dense = bool(scene.curves) or len(scene.positions) > MAX_VECTOR_POINTS
    for class_index in np.unique(scene.point_classes):
        x, y = scene.positions[scene.point_classes == class_index].T
        _draw_markers(axes, x, y, class_index, area=6 if is_dense else 28, rasterized=is_dense)
    text_box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    for text, (x, y) in scene.annotations:
        axes.text(x, y, truncate_label(text), ha="center", va="center", size=11,
                  color=FOREGROUND_COLOUR, bbox=text_box, in_layout=False)  # fmt: skip
    left, bottom, right, top = scene.bounds
    x_name, y_name = map(truncate_label, scene.projection.axis_names)
    axes.set(xlim=(left, right), ylim=(bottom, top), xlabel=x_name, ylabel=y_name)
    axes.set_title(scene.caption)
    if scene.projection.dimensions == 1:
        axes.set_yticks([])


def _draw_tree(axes: Axes, scene: Scene, summary: ModelSummary) -> None:
    nodes_by_path = {node.path: node for node, _ in scene.tree_nodes}
    max_level = max(node.level for node in nodes_by_path.values())
    edges = []
    for node, label in scene.tree_nodes:
        x = max_level if label else node.level
        if parent := nodes_by_path.get(node.path // 2):
            edges.append([(parent.level, parent.row), (parent.level, node.row), (x, node.row)])
        if label is None:
            continue
        if label.style_index != NEUTRAL_STYLE:
            _draw_markers(axes, x, node.row, label.style_index, area=70, clip_on=False)
        text = truncate_label(label.text)
        details = [f"path {node.path}"] if summary.classes else []
        if nodes_by_path[1].example_count:
            details.append(f"n = {node.example_count:,}")
        if details:
            text += f"  ({', '.join(details)})"
        axes.annotate(text, (x, node.row), (9, 0), textcoords="offset points", va="center")
    axes.add_collection(LineCollection(edges, colors=NEUTRAL_COLOUR, linewidths=1.2, zorder=0))
    last_row = max(node.row for node in nodes_by_path.values())
    margin_rows = max(0.6, (MIN_TREE_HEIGHT_ROWS - last_row) / 2)
    axes.set(xlim=(-0.2, max_level), ylim=(last_row + margin_rows, -margin_rows))
    axes.set_title(f"Depth {summary.depth}, {summary.leaf_count:,} leaves")
    axes.set_axis_off()


def _draw_confusion_matrix(axes: Axes, matrix: ConfusionMatrix, accuracy: float) -> None:
    counts = np.array(matrix.counts)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if fractions[row, column] > WHITE_TEXT_FRACTION else FOREGROUND_COLOUR
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    texts = [truncate_label(label.text) for label in matrix.labels]
    axes.set_xticks(range(len(texts)), texts, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(texts)), texts)
    title = f"Held-out accuracy: {accuracy:.1%}"
    if matrix.omitted_class_count:
        title += f" ({matrix.omitted_class_count:,} classes with fewer errors omitted)"
    axes.set(xlabel="predicted class", ylabel="true class", title=title)


def _draw_markers(
    axes: Axes, x: ArrayLike, y: ArrayLike, style_index: int, area: float, **options: Any
) -> None:
    """Draw a marker at each position. `area` is in square points, for a shape of radius 1."""
    vertices = get_marker_shape(style_index)
    extent = np.abs(vertices).max()  # matplotlib scales every marker to the same bounding box
    marker: Any = [*vertices, vertices[0]]
    colour = get_colour(style_index)
    axes.scatter(x, y, area * extent**2, colour, marker=marker, linewidths=0, **options)
