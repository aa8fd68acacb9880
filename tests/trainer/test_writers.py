import csv
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from planetree_rt import Examples, InputError
from planetree_trainer import read_examples
from planetree_trainer.writers import write_examples
from tests.support.files import EDGE_CASE_LABELS, get_float_bits, write_file


@pytest.fixture
def examples():
    count, rng = len(EDGE_CASE_LABELS), np.random.default_rng(0)
    points = rng.normal(size=(count, 4)) * 10.0 ** rng.integers(-30, 30, (count, 4))
    takes = np.arange(count, dtype=np.int32) // 2
    columns = ("=cmd", "a, b", "3", "label")
    return Examples.from_labels(points, EDGE_CASE_LABELS, takes=takes, columns=columns)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".npz", ".json"])
def test_examples_round_trip(tmp_path, examples, suffix):
    restored = read_examples(write_examples(examples, tmp_path / f"e{suffix}"), say=len)
    assert get_float_bits(restored.points) == get_float_bits(examples.points)
    assert [restored.labels[index] for index in restored.classes] == EDGE_CASE_LABELS
    if suffix != ".json":
        assert (restored.columns, restored.takes.tolist()) == (
            examples.columns,
            examples.takes.tolist(),
        )


@pytest.mark.parametrize("suffix", [".csv", ".npz", ".json"])
def test_unlabelled_examples_round_trip(tmp_path, examples, suffix):
    unlabelled = replace(examples, classes=np.full(len(examples), -1))
    (path,) = write_examples(unlabelled, tmp_path / f"e{suffix}")
    assert get_float_bits(read_examples(path, labelled=False).points) == get_float_bits(
        examples.points
    )


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".npz", ".json"])
@pytest.mark.parametrize("labels", [("snare", "empty", "kick"), (7, 1, 3), ('"é",', "b", "=a")])
def test_class_numbers_and_empty_classes_round_trip(tmp_path, suffix, labels):
    examples = Examples([[1, 2], [3, 4], [5, 6]], np.array([2, 0, 2]), labels)
    restored = read_examples(write_examples(examples, tmp_path / f"e{suffix}"))
    assert (restored.labels, restored.classes.tolist()) == (labels, [2, 0, 2])


def test_class_numbers_survive_editing_the_table_in_pandas(tmp_path):
    examples = Examples([[1], [3], [5]], np.array([2, 0, 1]), ("snare", "kick", "hat"))
    (path,) = write_examples(examples, tmp_path / "e.csv")
    frame = pd.read_csv(path).replace("hat", "clap")
    frame[frame["label"] != "snare"].to_csv(path, index=False)
    restored = read_examples(path)
    assert (restored.labels, restored.classes.tolist()) == (
        ("snare", "kick", "hat", "clap"),
        [3, 1],
    )


@pytest.mark.parametrize("suffix", [".csv", ".npz", ".json"])
@pytest.mark.parametrize("targets", [[[0.1, np.nan], [2, 3], [4, 5]], [[1], [1], [2]]])
def test_targets_round_trip(tmp_path, suffix, targets):
    names = ("time", "=gain")[: len(targets[0])]
    examples = Examples.from_targets([[1, 2], [3, 4], [5, 6]], targets, target_names=names)
    restored = read_examples(write_examples(examples, tmp_path / f"e{suffix}"))
    assert (restored.target_names, restored.points.tolist()) == (names, examples.points.tolist())
    np.testing.assert_array_equal(restored.targets, examples.targets)


@pytest.mark.parametrize("suffix", [".csv", ".npz"])
def test_gestures_round_trip(tmp_path, suffix):
    examples = Examples.from_labels(
        np.arange(6)[:, None], list("aaabbb"), takes=np.repeat(np.int32([0, 1]), 3),
        times=np.float32([0, 0.25, 0.5] * 2), recipe={"kind": "gesture"},
    )  # fmt: skip
    restored = read_examples(write_examples(examples, tmp_path / f"e{suffix}"), say=len)
    assert (restored.recipe["kind"] == "gesture", restored.dimensions) == (True, 1)
    assert restored.times.tolist() == examples.times.tolist()
    with pytest.raises(InputError, match="cannot store gestures"):
        write_examples(examples, tmp_path / "e.json")


def test_features_with_role_names_remain_features(tmp_path):
    names = ("time", "Take", "id", "timestamp", "class", "pose")
    examples = Examples.from_labels(np.arange(60).reshape(10, 6), [1, 2] * 5, columns=names)
    restored = read_examples(write_examples(examples, tmp_path / "e.csv"))
    assert (restored.points.tolist(), restored.labels) == (examples.points.tolist(), (1, 2))


def test_no_csv_cell_is_a_formula(tmp_path, examples):
    (path,) = write_examples(examples, tmp_path / "e.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    texts = [*header, *(row[-1] for row in rows)]
    assert [text for text in texts if text.lstrip().startswith(tuple("=+-@"))] == ["-1"]


def test_flucoma_export_keeps_layout_and_ids(tmp_path):
    data = {"cols": 2, "data": {'a "1"': [0.5, 1], "b": [2, 3]}}
    labels = {"cols": 1, "data": {'a "1"': ["7"], "b": ["8"]}}
    examples = read_examples(
        [write_file(tmp_path / "d.json", data), write_file(tmp_path / "l.json", labels)]
    )
    paths = write_examples(examples, tmp_path / "out.json")
    assert [path.name for path in paths] == ["out.json", "out-labels.json"]
    assert [json.loads(path.read_text()) for path in paths] == [data, labels]


def test_unknown_extension_is_rejected(tmp_path, examples):
    with pytest.raises(InputError, match=r"e\.wav: examples are written as"):
        write_examples(examples, tmp_path / "e.wav")


@pytest.mark.parametrize("suffix", [".csv", ".npz", ".json"])
def test_connected_inputs_round_trip(tmp_path, examples, suffix):
    connected = replace(examples, recipe={"kind": "vectors", "inputs": [2, 4]})
    paths = write_examples(connected, tmp_path / f"m{suffix}")
    assert read_examples(paths, say=print).recipe["inputs"] == [2, 4]
    if suffix != ".csv":
        assert read_examples(paths, say=print, exclude=1).recipe["inputs"] == [1, 3]
