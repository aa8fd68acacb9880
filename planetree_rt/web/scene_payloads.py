"""Encodes scenes, takes and scores as the JSON objects that the page renders."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.text import format_count
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.base import Model
from planetree_rt.core.report import RegressionReport, Report
from planetree_rt.plots.outputs import MAX_MAPPED_OUTPUTS, OutputMap
from planetree_rt.plots.scene import Scene
from planetree_rt.plots.styles import HEAT_COLOURS
from planetree_rt.server.snapshots import ModelContents, TakeSummary
from planetree_rt.web.json_values import JsonObject, encode_float, normalise_positions

MAX_DOUBTFUL_EXAMPLES = 30
MAX_TAKES_PER_CLASS = 500
MAX_TAKE_TARGETS = 8


def encode_scene(scene: Scene) -> JsonObject:
    positions = normalise_positions(scene.positions, scene)
    return {
        "caption": scene.caption,
        "axis_names": scene.projection.axis_names,
        "bounds": scene.bounds,
        "points": {
            "x": [x for x, _ in positions],
            "y": [y for _, y in positions],
            "classes": scene.point_classes.tolist(),
        },
        "cells": [
            {
                "path": cell.path,
                "style_index": label.style_index,
                "vertices": normalise_positions(cell.vertices, scene),
            }
            for cell, label in scene.cells
        ],
        "curves": [
            {"style_index": style_index, "vertices": normalise_positions(vertices, scene)}
            for style_index, vertices in scene.curves
        ],
        "outputs": [
            _encode_output(output, is_mapped=index < MAX_MAPPED_OUTPUTS)
            for index, output in enumerate(scene.outputs)
        ],
        "split_lines": [
            {"path": line.path, "endpoints": normalise_positions(line.endpoints, scene)}
            for line in scene.split_lines
        ],
        "annotations": [
            {"text": text, "position": normalise_positions(position, scene)}
            for text, position in scene.annotations
        ],
        "tree_nodes": [
            {
                "path": node.path,
                "level": node.level,
                "row": node.row,
                "example_count": node.example_count,
                "label": label and asdict(label),
            }
            for node, label in scene.tree_nodes
        ],
    }


def encode_model_contents(contents: ModelContents, scene: Scene) -> JsonObject:
    """Return the response to /scene. `summary` is None until the model has a tree."""
    model, examples = contents.model, contents.examples
    ranges = np.c_[examples.points.min(0), examples.points.max(0)].tolist() if examples else []
    return encode_scene(scene) | {
        "summary": _encode_summary(model) if model else None,
        "needs_training": contents.needs_training,
        "input_ranges": ranges,
        "take_groups": _encode_take_groups(contents, scene),
        "score": _encode_score(contents, scene),
    }


def _encode_output(output: OutputMap, is_mapped: bool) -> JsonObject:
    def encode_levels(values: NDArray[np.float32]) -> Any:
        """Return indices into `HEAT_COLOURS`, with -1 for NaN."""
        levels = np.interp(values, output.value_range, (0, len(HEAT_COLOURS) - 1))
        return np.where(np.isnan(values), -1, levels.round()).astype(int).tolist()

    return {
        "name": output.name,
        "range": output.value_range,
        "point_levels": encode_levels(output.targets) if is_mapped else None,
        "heat_map": None if output.heat_map is None else encode_levels(output.heat_map),
    }


def _encode_take_groups(contents: ModelContents, scene: Scene) -> list[JsonObject]:
    """Return the takes of each class, newest first. A regression model has one unlabelled group."""
    takes_by_label: dict[str | None, list[TakeSummary]] = defaultdict(list)
    for take in reversed(contents.takes):
        takes_by_label[take.label].append(take)
    targets = contents.examples.targets if contents.examples else None

    def encode_take(take: TakeSummary) -> JsonObject:
        first_targets = None
        if targets is not None:
            first_row = np.argmax(contents.take_ids == take.id)
            first_targets = list(map(encode_float, targets[first_row, :MAX_TAKE_TARGETS]))
        return {
            "id": take.id,
            "example_count": take.example_count,
            "has_audio": take.has_audio,
            "targets": first_targets,
        }

    return [
        {
            "label": label and asdict(label),
            "take_count": len(takes),
            "takes": list(map(encode_take, takes[:MAX_TAKES_PER_CLASS])),
        }
        for label in [*scene.class_labels, None]
        if (takes := takes_by_label[label.text if label else None])
    ]


def _encode_summary(model: Model) -> JsonObject:
    summary = model.get_summary()
    return {
        "kind": summary.kind,
        "depth": summary.depth,
        "leaf_count": summary.leaf_count,
        "output_names": [field.name for field in model.get_output_schema().fields],
    }


def _encode_score(contents: ModelContents, scene: Scene) -> JsonObject | None:
    model, matrix = contents.model, scene.confusion_matrix
    if model is None or (report := model.report) is None:
        return None
    sentences, doubtful_examples = [report.describe()], []
    if isinstance(report, Report):
        doubtful_examples = _encode_doubtful_examples(contents, model.examples, report, scene)
        if report.flatters:
            sentences.append(report.optimism_warning)
    if matrix and matrix.omitted_class_count:
        omitted_classes = format_count(matrix.omitted_class_count, "class", "classes")
        sentences.append(f"The table omits {omitted_classes} with fewer errors.")
    return {
        "headline": f"{report.error:.1%} error"
        if isinstance(report, RegressionReport)
        else f"{report.score:.1%}",
        "description": " ".join(sentences),
        "labels": list(map(asdict, matrix.labels)) if matrix else [],
        "confusion_counts": matrix.counts if matrix else [],
        "doubtful_examples": doubtful_examples,
    }


def _encode_doubtful_examples(
    contents: ModelContents, examples: Examples, report: Report, scene: Scene
) -> list[JsonObject]:
    """`examples` are those of the model, which `report` refers to."""
    encoded_examples = []
    for row, predicted_class in report.doubtful:
        if (example_id := int(contents.trained_ids[row])) < 0:
            continue  # removed since training
        name = "" if examples.names is None else str(examples.names[row])
        position = scene.projection.project_points(examples.points[row])
        encoded_examples.append(
            {
                "id": example_id,
                "name": name or f"example {example_id}",
                "label": asdict(scene.model_labels[examples.classes[row]]),
                "predicted_label": asdict(scene.model_labels[predicted_class]),
                "position": normalise_positions(position, scene),
            }
        )
        if len(encoded_examples) == MAX_DOUBTFUL_EXAMPLES:
            break
    return encoded_examples
