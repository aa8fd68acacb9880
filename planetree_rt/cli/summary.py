"""Formats a model as lines of text, for `train`, `show` and `export`."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from rich.cells import cell_len, set_cell_size

from planetree_rt.common.labels import format_label
from planetree_rt.common.text import escape_unprintable, format_count
from planetree_rt.core.models.base import Model
from planetree_rt.core.report import Report
lazy from planetree_rt.core.features.recipe import Recipe, find_audio_recipe_error, format_window
lazy from planetree_rt.plots.tree_layout import compute_tree_layout

_MAX_CONFUSION_CLASSES = 20  # a wider table would wrap
_MAX_LIST_LENGTH = 10
_MAX_LABELS_PER_BRANCH = 3
_MIN_THRESHOLD = 1e-6  # the resolution of the confidence in `classify`


def format_headline(path: Path, model: Model) -> str:
    summary = model.get_summary()
    leaves = format_count(summary.leaf_count, "leaf", "leaves")
    return f"{path}: {summary.description}; depth {summary.depth}, {leaves}."


def format_provenance(model: Model) -> Iterator[str]:
    """Yield how the model was trained, and what input it accepts."""
    notes = model.notes
    details = [f"{key} {notes[key]}" for key in ("learner", "seed", "revision") if key in notes]
    if notes.get("taught_live"):
        details.append("taught live")
    if details:
        yield f"Training: {', '.join(details)}."
    if model.recipe["kind"] != "audio":
        source = f" ({model.recipe['source']})" if "source" in model.recipe else ""
        columns = model.examples.columns
        yield f"Input: vectors{source}" + (f": {_join_names(columns)}." if columns else ".")
    elif incompatibility := find_audio_recipe_error(model.recipe):
        yield f"Input: audio, but {incompatibility}"
    else:
        recipe = Recipe.from_dict(model.recipe)
        yield f"Input: audio ({recipe.mode}), window: {format_window(recipe.listen_ms)}."


def format_class_table(model: Model, include_paths: bool = False) -> Iterator[str]:
    """Yield a blank line and a table of the classes, or nothing if the model has none."""
    if not (classes := model.get_summary().classes):
        return
    rows = [["number", "label", "examples", "paths"]]
    rows += [
        [str(each.number), each.label, f"{each.example_count:,}", " ".join(map(str, each.paths))]
        for each in classes
    ]
    yield ""
    yield from _align_columns([row if include_paths else row[:3] for row in rows], (1, 3))


def format_report(model: Model) -> Iterator[str]:
    if (report := model.report) is None:
        return
    yield ""
    yield report.describe()
    if isinstance(report, Report):
        yield from _format_class_report(model, report)


def _format_class_report(model: Model, report: Report) -> Iterator[str]:
    """Yield the confusion table, likely mislabels and suggested confidence threshold."""
    if report.flatters:
        yield report.optimism_warning
    labels = list(map(format_label, model.labels))
    yield ""
    yield from _format_confusion(report, labels)
    if report.doubtful:
        yield ""
        yield "Examples most likely mislabelled:"
        names, classes = model.examples.names, model.examples.classes
        for row, predicted in report.doubtful[:_MAX_LIST_LENGTH]:
            name = f"example {row + 1}" if names is None else names[row]
            yield f"  {name}: labelled {labels[classes[row]]}, predicted {labels[predicted]}"
    yield ""
    yield (
        f"Suggested threshold: --min-confidence {_format_threshold(report.suggested_confidence)} "
        f'({report.threshold_criterion}; below it, the label is "unknown").'
    )


def format_tree_diagram(model: Model) -> Iterator[str]:
    """Yield a line per node and leaf. In a large tree, the least used subtrees are collapsed."""
    tree, class_numbers, classes = model.tree, model.leaf_class_numbers, model.get_summary().classes
    example_counts = np.zeros(len(tree.leaf_paths), np.int64)
    if len(model.examples) and model.is_tree_on_inputs:
        leaves = tree.find_leaves(model.examples.points)
        example_counts = np.bincount(leaves, minlength=len(example_counts))
    branches = {branch.path: branch for branch in compute_tree_layout(tree, example_counts)}

    def format_subtree(path: int, prefix: str, indent: str) -> Iterator[str]:
        branch, line = branches[path], f"{prefix}{path}"
        if branch.leaves is None:
            yield line
            yield from format_subtree(2 * path, f"{indent}|- ", f"{indent}|  ")
            yield from format_subtree(2 * path + 1, f"{indent}`- ", f"{indent}   ")
            return
        if len(branch.leaves) > 1:
            line += f" ... {len(branch.leaves):,} leaves"
        numbers = np.unique(class_numbers[branch.leaves])
        if labels := [classes[number - 1].label for number in numbers if number]:
            line += f": {_join_names(labels, _MAX_LABELS_PER_BRANCH)}"
        if model.is_trained and model.is_tree_on_inputs:
            line += f" ({format_count(branch.example_count, 'example')})"
        yield line

    yield "Tree, by path (the left branch, above the plane, comes first):"
    yield from format_subtree(1, "", "")


def _format_confusion(report: Report, labels: list[str]) -> Iterator[str]:
    counts = np.array(report.confusion)
    present = np.flatnonzero(counts.any(axis=0) | counts.any(axis=1))
    if len(present) <= _MAX_CONFUSION_CLASSES:
        yield "Confusion (a row per true class, a column per predicted class number):"
        rows = [["", "", *(str(index + 1) for index in present)]]
        rows += [
            [
                str(index + 1),
                labels[index],
                *(str(count or ".") for count in counts[index, present]),
            ]
            for index in present
        ]
        yield from _align_columns(rows, (1,))
        return
    np.fill_diagonal(counts, 0)
    pairs = sorted(np.argwhere(counts).tolist(), key=lambda pair: -counts[*pair])
    yield "Most frequent confusions:" if pairs else "No class was confused with another."
    for actual, predicted in pairs[:_MAX_LIST_LENGTH]:
        frequency = format_count(counts[actual, predicted], "time")
        yield f"  {labels[actual]} classified as {labels[predicted]}: {frequency}"


def _align_columns(rows: list[list[str]], left_aligned: tuple[int, ...]) -> Iterator[str]:
    """Yield `rows` with each column right-aligned, unless its index is in `left_aligned`."""
    rows = [list(map(escape_unprintable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            set_cell_size(cell, width) if index in left_aligned else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield ("  " + "  ".join(cells)).rstrip()


def _join_names(names: Sequence[str], max_count: int = _MAX_LIST_LENGTH) -> str:
    omitted = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + omitted


def _format_threshold(threshold: float) -> str:
    """Round down to two significant digits. Rounding up would reject additional examples."""
    if threshold < _MIN_THRESHOLD:
        return "0"
    decimals = 1 - math.floor(math.log10(threshold))
    return f"{math.floor(threshold * 10**decimals) / 10**decimals:.{decimals}f}"
