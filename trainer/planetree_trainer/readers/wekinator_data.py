"""The recorded data of a Wekinator project: ARFF rows, or gesture recordings."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from planetree_rt.common.arrays import as_float32
from planetree_rt.common.errors import InputError
from planetree_rt.common.text import format_count
from planetree_rt.formats.wekinator_project import DATA_PATH, GESTURE_DATA_PATH, GESTURE_MODEL_PATH
from planetree_rt.formats.wekinator_xml import XmlConfig, read_project_text
from planetree_trainer.readers.arff import WEKINATOR_COLUMNS, open_arff
from planetree_trainer.readers.rows import Rows, get_unique_names
from planetree_trainer.readers.wekinator_settings import WekinatorProject

_FIRST_INPUT_COLUMN = len(WEKINATOR_COLUMNS)
_ROUND_COLUMN = _FIRST_INPUT_COLUMN - 1


def read_frames(project: WekinatorProject) -> Rows:
    """Return the input rows, with the value of every output as a target. `?` is NaN."""
    input_count, output_count = len(project.input_names), len(project.outputs)
    path = project.directory / DATA_PATH
    rows = _build_empty_rows(path, project)
    if not path.exists():
        return replace(rows, targets=np.empty((0, output_count), np.float32))
    read_project_text(path)  # raises the error that names Wekinator's charset
    table = open_arff(path)
    layout = table.layout
    if layout.column_count != _FIRST_INPUT_COLUMN + input_count + output_count:
        raise InputError(
            f"{path}: {layout.column_count} attributes; expected {_FIRST_INPUT_COLUMN} "
            f"metadata columns, {format_count(input_count, 'input')} and "
            f"{format_count(output_count, 'output')}. Save the project again."
        )
    data = table.read(range(_FIRST_INPUT_COLUMN, layout.column_count), [_ROUND_COLUMN])
    return replace(
        rows,
        points=np.ascontiguousarray(data.numbers[:, :input_count]),
        keys=data.line_numbers,
        takes=data.text_columns[0].codes,
        targets=data.numbers[:, input_count:],
        describe_feature=lambda feature: layout.describe_column(_FIRST_INPUT_COLUMN + feature),
    )


def read_recordings(project: WekinatorProject) -> Rows:
    """Return the frames of a gesture project in order, with one take per recording."""
    input_count, gesture_count = len(project.input_names), project.outputs[0].class_count or 0
    path, key_name, read_cells = project.directory / GESTURE_DATA_PATH, "line", _read_csv_cells
    if not path.exists():  # Wekinator itself loads the copy in the model file
        path, key_name, read_cells = (
            project.directory / GESTURE_MODEL_PATH,
            "example",
            _read_xml_cells,
        )
    rows = _build_empty_rows(path, project)
    recordings, keys, classes = [], [], []
    for key, cells in read_cells(path, input_count) if path.exists() else ():
        try:
            width, gesture, values = int(cells[0]), int(cells[1]), np.array(cells[2:], float)
        except ValueError, IndexError:
            width = gesture = 0
        if width != input_count or not 1 <= gesture <= gesture_count or len(values) % width:
            raise InputError(
                f"{path}: {key_name} {key} is not the input count {input_count}, a gesture from 1 "
                f"to {gesture_count}, and complete frames of numbers. Correct or remove it."
            )
        if len(values):
            recordings.append(as_float32(values.reshape(-1, width)))
            keys.append(key)
            classes.append(gesture - 1)
    takes = np.repeat(np.arange(len(keys), dtype=np.int32), list(map(len, recordings)))
    return replace(
        rows,
        points=np.concatenate([rows.points, *recordings]),
        keys=np.array(keys, np.int64)[takes],
        key_name=key_name,
        labels=tuple(range(1, gesture_count + 1)),
        classes=np.array(classes, np.int32)[takes],
        takes=takes,
        describe_feature=lambda feature: f"input {feature + 1}",
    )


def _build_empty_rows(path: Path, project: WekinatorProject) -> Rows:
    return Rows(
        path,
        np.empty((0, len(project.input_names)), np.float32),
        np.empty(0, np.int64),
        columns=get_unique_names(project.input_names),
        recipe={"kind": "vectors", "source": "Wekinator"},
    )


def _read_csv_cells(path: Path, input_count: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each recording's line number and cells: the input count, the gesture, the values."""
    for line_number, line in enumerate(read_project_text(path).splitlines(), 1):
        if (text := line.strip().rstrip(",")) and not text.startswith("#"):
            yield line_number, text.split(",")


def _read_xml_cells(path: Path, input_count: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each recording's number from 1, and the cells that the CSV file would have."""
    gestures = XmlConfig.read(path).element.iterfind("data/allExamples/*")
    numbered = ((number, each) for number, group in enumerate(gestures, 1) for each in group)
    for key, (gesture, example) in enumerate(numbered, 1):
        values = example.iterfind("timeSeries/tsArray/*/measurements/*")
        yield key, [str(input_count), str(gesture), *(value.text or "" for value in values)]
