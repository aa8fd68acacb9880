"""Wekinator projects: the examples of their class, numeric and gesture outputs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.common.files import PathLike
from planetree_rt.common.progress import MessageCallback
from planetree_rt.common.text import format_count, format_name_list
from planetree_rt.formats.wekinator_project import (
    INPUT_CONFIG_NAME,
    OUTPUT_CONFIG_NAME,
    find_wekinator_project,
)
from planetree_trainer.readers.rows import ReadOptions, Rows
from planetree_trainer.readers.selectors import MAX_LISTED_CHOICES, resolve_selector
from planetree_trainer.readers.wekinator_data import read_frames, read_recordings
from planetree_trainer.readers.wekinator_settings import WekinatorProject, read_settings


def read_project(path: PathLike) -> WekinatorProject:
    """Return a project's settings, with the examples of each output, which may be empty."""
    if (directory := find_wekinator_project(path)) is None:
        raise InputError(
            f"{path}: not a Wekinator project. Give the directory that contains the .wekproj "
            f"file, {INPUT_CONFIG_NAME} and {OUTPUT_CONFIG_NAME}."
        )
    project = read_settings(directory)
    rows = _read_data(project)
    messages: list[str] = []
    outputs = []
    for index, output in enumerate(project.outputs):
        selected = _select_outputs(project, rows, [index], messages.append)
        outputs.append(replace(output, examples=selected.to_examples()))
    return replace(project, outputs=tuple(outputs), warnings=tuple(messages))


def read_project_rows(directory: Path, options: ReadOptions) -> Rows:
    """Return the examples of the selected outputs, or every row if `options.labelled` is false."""
    project = read_settings(directory)
    rows = _read_data(project)
    if not len(rows.points):
        raise InputError(f"{directory}: the project is empty. Record examples and save it again.")
    if not options.labelled:
        return replace(rows, labels=(), classes=None, targets=None)
    indices = _find_outputs(project, options)
    project = _disconnect_inputs(project, indices, options.exclude)
    rows = _select_outputs(project, rows, indices, options.say)
    names = format_name_list([project.outputs[index].name for index in indices])
    kind = project.outputs[indices[0]].kind
    if not len(rows.points):
        noun = "class" if kind == "class" else "value"
        raise InputError(f"{directory}: no row has a {noun} for {names}. Record examples.")
    inputs = rows.recipe.get("inputs", range(1, len(project.input_names) + 1))
    input_names = [project.input_names[number - 1] for number in inputs]
    options.log(
        f"{directory}: {kind} output{'s' * (len(indices) > 1)} {names}; connected inputs "
        f"{format_name_list(input_names, MAX_LISTED_CHOICES)}."
    )
    return rows


def _read_data(project: WekinatorProject) -> Rows:
    return read_recordings(project) if project.outputs[0].gestures else read_frames(project)


def _disconnect_inputs(
    project: WekinatorProject, output_indices: list[int], selectors: Sequence[str]
) -> WekinatorProject:
    """Disconnect inputs instead of removing them, so that the patch's messages still fit."""
    names, directory = project.input_names, project.directory
    excluded = {resolve_selector(directory, each, "exclude", names, "input") for each in selectors}
    outputs = list(project.outputs)
    for index in output_indices:
        output = outputs[index]
        connected = output.inputs or range(1, len(names) + 1)
        if not (inputs := tuple(number for number in connected if number - 1 not in excluded)):
            raise ParameterError(
                f"{directory}: `exclude` leaves {output.name!r} with no inputs. Exclude fewer.",
                "exclude",
            )
        outputs[index] = replace(output, inputs=inputs)
    return replace(project, outputs=tuple(outputs))


def _find_outputs(project: WekinatorProject, options: ReadOptions) -> list[int]:
    """Return the outputs that `options` selects; by default the class output, or else all."""
    directory, outputs = project.directory, project.outputs
    names = tuple(output.name for output in outputs)
    class_indices = [index for index, output in enumerate(outputs) if output.kind != "numeric"]
    if options.targets:
        if outputs[0].gestures:
            raise ParameterError(f"{directory}: a gesture project. Omit `target`.", "target")
        selectors = options.targets
        return list(dict.fromkeys(
            resolve_selector(directory, each, "target", names, "output") for each in selectors
        ))  # fmt: skip
    if options.label is not None:
        index = resolve_selector(directory, options.label, "label", names, "output")
        if index not in class_indices:
            raise ParameterError(
                f"{directory}: {names[index]!r} is continuous. Select it with `target`.", "target"
            )
        return [index]
    if len(class_indices) > 1:
        choices = format_name_list([names[index] for index in class_indices], MAX_LISTED_CHOICES)
        raise ParameterError(
            f"{directory}: its class outputs are {choices}. Select one with `label`.", "label"
        )
    numeric_names = [output.name for output in outputs if output.kind == "numeric"]
    if class_indices and numeric_names:
        options.say(
            f"{directory}: ignored the numeric outputs {format_name_list(numeric_names)}. "
            "Select them as targets to train a regression model."
        )
    return class_indices or list(range(len(outputs)))


def _select_outputs(
    project: WekinatorProject, rows: Rows, indices: list[int], say: MessageCallback
) -> Rows:
    """Return the rows that teach one class or gesture output, or some numeric outputs."""
    outputs = [project.outputs[index] for index in indices]
    names = tuple(output.name for output in outputs)
    all_inputs = tuple(range(1, len(project.input_names) + 1))
    connections = [list(output.inputs or all_inputs) for output in outputs]
    inputs = sorted(set().union(*connections))
    recipe = dict(rows.recipe)
    if len(inputs) < len(all_inputs):
        recipe["inputs"] = inputs
    if any(connection != inputs for connection in connections):
        recipe["target_inputs"] = connections
    if rows.targets is None:
        return replace(rows, recipe=recipe | {"kind": "gesture"})
    rows = replace(rows, recipe=recipe, targets=rows.targets[:, indices], target_names=names)
    rows = _drop_missing_inputs(rows.drop_missing_targets(say), inputs, say)
    is_classifier = len(outputs) == 1 and outputs[0].kind == "class"
    return _convert_to_classes(rows, outputs[0].class_count or 0) if is_classifier else rows


def _drop_missing_inputs(rows: Rows, inputs: list[int], say: MessageCallback) -> Rows:
    """Drop the rows with `?` in one of `inputs` (from 1), unless that input never has a value."""
    is_missing = np.isnan(rows.points)
    if not is_missing.any():
        return rows
    is_required = np.isin(np.arange(1, is_missing.shape[1] + 1), inputs) & ~is_missing.all(axis=0)
    is_complete = ~is_missing[:, is_required].any(axis=1)
    if dropped_count := np.count_nonzero(~is_complete):
        say(
            f"{rows.path}: ignored {format_count(int(dropped_count), 'row')} with a missing input "
            f"for {format_name_list(rows.target_names or ())}."
        )
    filled = replace(rows, points=np.where(is_missing, np.float32(0), rows.points))
    return filled.select_rows(is_complete)


def _convert_to_classes(rows: Rows, class_count: int) -> Rows:
    """Return `rows` with their only target as the class. Class 0 is last, so k has the number k."""
    assert rows.targets is not None
    values = rows.targets[:, 0]
    if (is_invalid := ~np.isin(values, range(class_count + 1))).any():
        row = int(is_invalid.argmax())
        raise InputError(
            f"{rows.path}: {rows.describe_row(row)} has class {values[row]:g}, but "
            f"{format_name_list(rows.target_names or ())} has classes 0 to {class_count}. Correct "
            f"that line, or numClasses in {OUTPUT_CONFIG_NAME}."
        )
    labels = (*range(1, class_count + 1), *([] if values.all() else [0]))
    classes = np.where(values, values - 1, class_count).astype(np.int32)
    return replace(rows, labels=labels, classes=classes, targets=None, target_names=None)
