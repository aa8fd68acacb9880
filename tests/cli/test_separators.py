"""`planetree train --separator`, from the input table to the OSC reply."""

import re
import signal
import subprocess

import numpy as np

from planetree_rt import Model, PlaneTree
from tests.support.command import run_planetree
from tests.support.terminal import run_in_terminal

RNG = np.random.default_rng(0)
POINTS = RNG.uniform(-1, 1, (400, 2)).round(4)


def write_table(path, points, labels):
    rows = (f"{x},{y},{label}" for (x, y), label in zip(points, labels, strict=True))
    path.write_text("\n".join(["x,y,pad", *rows]))
    return path


def test_separator_tree_exports_and_serves(tmp_path, start_server):
    labels = np.where(abs(POINTS).sum(axis=1) < 0.7, "bell", "rim")
    table_path, model_path = (
        write_table(tmp_path / "pads.csv", POINTS, labels),
        tmp_path / "pads.ptree",
    )
    output = run_planetree(
        "train", table_path, "--separator", "convex-polygon", "-o", model_path
    ).stdout
    assert "with 4 edges separates all 400 examples. That is proved to be the minimum." in output

    run_planetree("export", model_path, tmp_path / "pads.wav")
    paths, path_labels = (
        PlaneTree.read(tmp_path / "pads.wav").classify(POINTS),
        Model.load(model_path).path_labels,
    )
    assert [path_labels[path] for path in paths] == labels.tolist()

    with start_server(model_path).create_client() as client:
        for point, path, label in zip(POINTS[:40].tolist(), paths, labels, strict=False):
            assert client.call("pads/in", *point, expect="out")[:2] == [path, label]


def test_printed_witness_rows_are_inseparable(tmp_path):
    labels = np.where(POINTS[:, 0] > POINTS[:, 1], "a", "b")
    mislabelled_row = int(np.argmin(np.linalg.norm(POINTS - (0.5, -0.5), axis=1)))
    labels[mislabelled_row] = "b"
    options = "--separator", "line", "-o", tmp_path / "m.ptree"
    output = run_planetree(
        "train", write_table(tmp_path / "all.csv", POINTS, labels), *options, status=1
    ).stdout
    rows = [int(number) - 2 for number in re.findall(r"line (\d+): ", output)]
    assert mislabelled_row in rows and len(rows) == 4
    run_planetree(
        "train", write_table(tmp_path / "few.csv", POINTS[rows], labels[rows]), *options, status=1
    )


def test_progress_is_displayed_and_interrupt_saves_best_tree(tmp_path):
    points, labels = RNG.random((3000, 2)).round(6), RNG.integers(0, 2, 3000)
    table_path, model_path = (
        write_table(tmp_path / "noise.csv", points, labels),
        tmp_path / "m.ptree",
    )
    options = ["--separator", "min-levels", "--time-limit", "1000", "-o", model_path]
    bound_pattern = re.compile("At least [5-9] levels")
    with run_in_terminal(
        "train", table_path, *options, stdout=subprocess.PIPE, text=True
    ) as screen:
        assert bound_pattern.search(screen.read_until(bound_pattern))
        screen.process.send_signal(signal.SIGINT)
        output = screen.process.communicate(timeout=200)[0]
    assert screen.process.returncode == 0
    assert re.search(r"Interrupted\. A tree with \d+ levels.* lower bound is [5-9] levels", output)
    assert np.array_equal(Model.load(model_path).predict(points).astype(int), labels)
