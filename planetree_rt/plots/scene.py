"""The geometry of a model's map, tree diagram and confusion matrix."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.labels import Label, format_label
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.base import Model
from planetree_rt.core.report import Report
from planetree_rt.core.sampling import MIN_ROWS_PER_CLASS, sample_stratified
from planetree_rt.core.tree import PlaneTree
from planetree_rt.plots.cells import Bounds, Cell, SplitLine, Vertex, partition_bounds
from planetree_rt.plots.outputs import OutputMap, compute_output_maps
from planetree_rt.plots.projection import (
    Float64Array,
    Projection,
    build_axis_aligned_projection,
    fit_projection,
)
from planetree_rt.plots.styles import NEUTRAL_STYLE
from planetree_rt.plots.tree_layout import LayoutNode, compute_tree_layout

MAX_POINTS = 20_000
MAX_LABELS = 24  # on the map, and on each axis of the confusion matrix
MAX_CURVES = 200
MAX_CURVE_VERTICES = 100
NO_EVENT_TEXT = "no event"  # a leaf of a hit or gesture model that has no class
MARGIN_FRACTION = 0.08  # of the points' range, on each side
# The margin of an axis whose range is zero is the larger of these two.
MIN_ABSOLUTE_MARGIN = 0.5
MIN_RELATIVE_MARGIN = 1e-3
ANNOTATION_OFFSET_FRACTION = 0.05  # of the map's height, so that text does not cover a tight class
STRIP_JITTER = 0.3  # in a one-dimensional map, whose classes are 1 apart vertically

_NO_EXAMPLES = Examples(np.zeros((0, 2), np.float32), np.zeros(0, np.int32), ())


@dataclass(frozen=True)
class StyledLabel:
    text: str
    style_index: int  # a class index, the index of a leaf with no class, or NEUTRAL_STYLE


class Annotation(NamedTuple):
    text: str
    position: Vertex


class Curve(NamedTuple):
    style_index: int
    vertices: Float64Array  # (n, 2)


class ConfusionMatrix(NamedTuple):
    labels: list[StyledLabel]
    counts: list[list[int]]  # [true class][predicted class]
    omitted_class_count: int  # the classes with fewest errors, beyond MAX_LABELS


@dataclass(frozen=True, eq=False)
class Scene:
    caption: str
    projection: Projection
    bounds: Bounds
    rows: NDArray[np.int64]  # (n,) the sampled examples
    positions: Float64Array  # (n, 2)
    point_classes: NDArray[np.int32]  # (n,)
    curves: list[Curve]  # the recordings of a gesture model
    outputs: list[OutputMap]  # of a regression model
    cells: list[tuple[Cell, StyledLabel]]
    split_lines: list[SplitLine]
    annotations: list[Annotation]
    tree_nodes: list[tuple[LayoutNode, StyledLabel | None]]  # an expanded node has no label
    class_labels: list[StyledLabel]  # of the examples, by class index
    model_labels: list[StyledLabel]  # a renamed class has its old name here until training
    confusion_matrix: ConfusionMatrix | None


def build_scene(
    model: Model | None, examples: Examples | None = None, bounds: Bounds | None = None
) -> Scene:
    """Return the scene of `model`, `examples` or both.

    `examples` replaces `model.examples`, and may have other labels, width or kind.
    """
    if examples is None:
        examples = model.examples if model else _NO_EXAMPLES
    class_labels = _style_labels(examples.labels)
    model_labels = _style_labels(model.labels if model else ())

    rows = sample_stratified(examples.classes, MAX_POINTS, min_per_class=MIN_ROWS_PER_CLASS)
    if len(rows):
        projection = fit_projection(examples)
    else:
        projection = build_axis_aligned_projection(examples.dimensions)
    positions = projection.project_points(examples.points[rows])
    point_classes = examples.classes[rows]
    if examples.dimensions == 1:
        positions[:, 1] = _compute_strip_heights(point_classes)
    splits_points = (
        model and model.is_tree_on_inputs and model.tree.dimensions == examples.dimensions
    )
    if bounds is None:
        if model and splits_points and not len(rows):
            bounds = _compute_tree_bounds(model.tree, projection)
        else:
            bounds = _compute_bounds(positions)

    tree_nodes, cells = [], []
    split_lines: list[SplitLine] = []
    if model:
        tree = model.tree
        # A hit model evaluates a subtree per instrument, so an example has no single leaf.
        is_counted = splits_points and not (model.labels and model.leaf_class_numbers.min() == 0)
        leaves = tree.find_leaves(examples.points) if is_counted else np.zeros(0, np.int32)
        leaf_example_counts = np.bincount(leaves, minlength=len(tree.leaf_paths))
        labeller = _LeafLabeller(
            model, model.leaf_class_numbers - 1, leaf_example_counts, model_labels
        )
        tree_nodes = [
            (node, None if node.leaves is None else labeller.label_leaves(node.leaves))
            for node in compute_tree_layout(tree, leaf_example_counts)
        ]
        if splits_points and tree.dimensions <= 2:
            unlabelled_cells, split_lines = partition_bounds(tree, bounds)
            cells = [(cell, labeller.label_cell(cell)) for cell in unlabelled_cells]

    caption = projection.title
    if len(rows) < len(examples):
        caption += f", with {len(rows):,} of {len(examples):,} examples"
    if cells:
        annotations = _annotate_cells(cells)
    else:
        annotations = _annotate_classes(positions, point_classes, class_labels, bounds)
    report = model.report if model else None
    return Scene(
        caption=caption,
        projection=projection,
        bounds=bounds,
        rows=rows,
        positions=positions,
        point_classes=point_classes,
        curves=_trace_takes(examples, projection) if examples.recipe["kind"] == "gesture" else [],
        outputs=compute_output_maps(model, examples, rows, bounds),
        cells=cells,
        split_lines=split_lines,
        annotations=annotations,
        tree_nodes=tree_nodes,
        class_labels=class_labels,
        model_labels=model_labels,
        confusion_matrix=_reduce_confusion(report.confusion, model_labels)
        if isinstance(report, Report)
        else None,
    )


class _LeafLabeller(NamedTuple):
    model: Model
    leaf_classes: NDArray[np.int32]  # -1 for a leaf with no class
    leaf_example_counts: NDArray[np.int64]
    class_labels: list[StyledLabel]

    def label_leaves(self, leaves: NDArray[np.int64]) -> StyledLabel:
        """Return the label of one leaf or of a collapsed subtree."""
        classes, example_counts = self.leaf_classes[leaves], self.leaf_example_counts[leaves]
        if classes.max() < 0 and self.model.labels:
            return StyledLabel(NO_EVENT_TEXT, NEUTRAL_STYLE)
        if len(present_classes := np.unique(classes[classes >= 0])) == 1:
            return self.class_labels[present_classes[0]]
        if classes.min() < 0:
            if len(leaves) == 1:  # a bare tree's result is its path, so each has a style
                style_index = NEUTRAL_STYLE if self.model.is_trained else int(leaves[0])
                return StyledLabel(str(self.model.tree.leaf_paths[leaves[0]]), style_index)
        elif example_counts.any():
            majority_label = self.class_labels[np.bincount(classes, example_counts).argmax()]
            return StyledLabel(f"{majority_label.text} and others", NEUTRAL_STYLE)
        return StyledLabel(f"{len(leaves):,} leaves", NEUTRAL_STYLE)

    def label_cell(self, cell: Cell) -> StyledLabel:
        if cell.leaf_index is None:
            return StyledLabel("", NEUTRAL_STYLE)
        return self.label_leaves(np.array([cell.leaf_index]))


def _style_labels(labels: tuple[Label, ...]) -> list[StyledLabel]:
    return [StyledLabel(format_label(label), index) for index, label in enumerate(labels)]


def _trace_takes(examples: Examples, projection: Projection) -> list[Curve]:
    """Return the path on the map of each of the last `MAX_CURVES` takes."""
    if examples.takes is None or examples.dimensions == 1:
        return []
    curves = []
    for take in np.unique(examples.takes)[-MAX_CURVES:]:
        rows = np.flatnonzero(examples.takes == take)
        points = examples.points[rows[:: 1 + len(rows) // MAX_CURVE_VERTICES]]
        curves.append(Curve(int(examples.classes[rows[0]]), projection.project_points(points)))
    return curves


def _compute_strip_heights(classes: NDArray[np.int32]) -> Float64Array:
    """Return y values centred on zero that give each class its own jittered horizontal strip."""
    present_classes, strip_indices = np.unique(classes, return_inverse=True)
    jitter = np.random.default_rng(0).uniform(-STRIP_JITTER, STRIP_JITTER, len(classes))
    return (len(present_classes) - 1) / 2 - strip_indices + jitter


def _compute_tree_bounds(tree: PlaneTree, projection: Projection) -> Bounds:
    """Return bounds that contain the unit square and every plane's finite offset."""
    offsets = tree.planes[:, : tree.dimensions]
    positions = projection.project_points(offsets[np.isfinite(offsets).all(axis=1)])
    return _compute_bounds(np.vstack([positions, [[0, 0], [1, 1]]]))


def _compute_bounds(positions: Float64Array) -> Bounds:
    if not len(positions):
        return 0, 0, 1, 1
    low, high = positions.min(axis=0), positions.max(axis=0)
    zero_range_margin = np.maximum(MIN_ABSOLUTE_MARGIN, MIN_RELATIVE_MARGIN * np.abs(low))
    margin = np.where(high > low, MARGIN_FRACTION * (high - low), zero_range_margin)
    (left, bottom), (right, top) = (low - margin).tolist(), (high + margin).tolist()
    return left, bottom, right, top


def _annotate_cells(cells: list[tuple[Cell, StyledLabel]]) -> list[Annotation]:
    """Return an annotation in the largest cell of each label."""
    largest_cells: dict[StyledLabel, Cell] = {}
    for cell, label in sorted(cells, key=lambda pair: -pair[0].area):
        if label.style_index != NEUTRAL_STYLE:
            largest_cells.setdefault(label, cell)
    annotations = [Annotation(label.text, cell.centre) for label, cell in largest_cells.items()]
    return annotations[:MAX_LABELS]


def _annotate_classes(
    positions: Float64Array,
    classes: NDArray[np.int32],
    class_labels: list[StyledLabel],
    bounds: Bounds,
) -> list[Annotation]:
    """Return an annotation just above the median position of each of the largest classes."""
    y_offset = ANNOTATION_OFFSET_FRACTION * (bounds[3] - bounds[1])
    counts = np.bincount(classes[classes >= 0])
    annotations = []
    for class_index in np.argsort(-counts, kind="stable")[:MAX_LABELS]:
        if counts[class_index]:
            x, y = np.median(positions[classes == class_index], axis=0)
            annotations.append(Annotation(class_labels[class_index].text, (x, y + y_offset)))
    return annotations


def _reduce_confusion(
    confusion: list[list[int]], class_labels: list[StyledLabel]
) -> ConfusionMatrix:
    """Return the submatrix of the `MAX_LABELS` non-empty classes that have the most errors."""
    counts = np.array(confusion)
    totals = counts.sum(axis=0) + counts.sum(axis=1)
    error_counts = totals - 2 * counts.diagonal()
    present = np.flatnonzero(totals)
    selected = np.sort(present[np.argsort(-error_counts[present], kind="stable")[:MAX_LABELS]])
    return ConfusionMatrix(
        labels=[class_labels[index] for index in selected],
        counts=counts[np.ix_(selected, selected)].tolist(),
        omitted_class_count=len(present) - len(selected),
    )
