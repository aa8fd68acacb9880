"""Reading and writing large files, and the end-to-end times of the four file commands.

Readers and writers run in this process, best of three, and are compared with pandas, numpy or json.
Unlike those baselines, planetree's readers also detect the layout, validate every value and name
every row. Commands run as subprocesses with warm kernel caches, best of two (the largest runs
once), so their times include start-up; memory is the peak resident size, sampled every 5 ms. Their
baseline is a script that uses pandas and a numpy traversal, and computes no confidence. All data is
synthetic: ten Gaussian classes.
"""

import json
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.resources import measure_command
from benchmarks.timing import measure_min_seconds, print_table
from planetree_rt import Examples, Model, PlaneTree
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_trainer import read_examples
from planetree_trainer.writers import write_examples
from tests.support.command import PLANETREE_COMMAND
from tests.support.files import write_wekinator_project

PANDAS_CLASSIFY_SCRIPT = """
import sys, numpy as np, pandas as pd
frames = np.load("tree.npy")
points = pd.read_csv(sys.argv[1]).drop(columns="label").to_numpy("f4")
size, paths, active = points.shape[1], np.ones(len(points), int), np.arange(len(points))
while len(active):
    node = frames[paths[active] - 1]
    right = ~(np.einsum("ij,ij->i", points[active] - node[:, :size], node[:, size:-2]) > 0)
    paths[active] = 2 * paths[active] + right
    active = active[np.where(right, node[:, -1], node[:, -2]) == 0]
pd.DataFrame({"path": paths, "label": paths, "confidence": 1.0}).to_csv(sys.stdout, index=False)
"""


def make_examples(row_count, dimensions):
    centres = np.random.default_rng(dimensions).normal(0, 1.5, (10, dimensions))
    rng = np.random.default_rng(row_count)
    classes = rng.integers(0, 10, row_count)
    points = centres[classes] + rng.standard_normal((row_count, dimensions), np.float32)
    return Examples(points, classes, tuple(f"drum {number}" for number in range(10)))


def compare_times(description, function, baseline_name, baseline_function):
    """Return a table row with both times and their ratio."""
    milliseconds = 1e3 * measure_min_seconds(function, 3)
    baseline_ms = 1e3 * measure_min_seconds(baseline_function, 3)
    speedup = f"{baseline_ms / milliseconds:.1f}x"
    return description, f"{milliseconds:,.1f}", baseline_name, f"{baseline_ms:,.1f}", speedup


def measure_csv_files():
    for row_count, dimensions in [(500, 104), (100_000, 20), (1_000_000, 20), (1_000_000, 2)]:
        examples = make_examples(row_count, dimensions)
        (path,) = write_examples(examples, f"{row_count}x{dimensions}.csv")
        yield compare_times(
            f"Read CSV, {row_count:,} x {dimensions} ({path.stat().st_size / 1e6:.1f} MB)",
            partial(read_examples, path),
            "pandas",
            partial(pd.read_csv, path),
        )
    examples = make_examples(20_000, 20)
    labels = np.array(examples.labels)[examples.classes]
    data_frame = pd.DataFrame(examples.points).assign(label=labels)
    yield compare_times(
        "Write CSV, 20,000 x 20",
        lambda: write_examples(examples, "planetree.csv"),
        "pandas",
        lambda: data_frame.to_csv("baseline.csv", index=False),
    )


def measure_other_formats():
    examples = make_examples(20_000, 24)
    flucoma_paths = write_examples(examples, "set.json")

    def read_with_json():
        points, labels = (json.loads(path.read_text())["data"] for path in flucoma_paths)
        return np.array(list(points.values()), "f4"), np.unique([labels[key][0] for key in points])

    def write_with_json():
        points = dict(enumerate(examples.points.tolist()))
        Path("baseline.json").write_text(json.dumps({"cols": 24, "data": points}))

    yield compare_times(
        "Read FluCoMa sets, 20,000 x 24",
        lambda: read_examples(flucoma_paths),
        "json",
        read_with_json,
    )
    yield compare_times(
        "Write FluCoMa sets, 20,000 x 24",
        lambda: write_examples(examples, "planetree.json"),
        "json",
        write_with_json,
    )

    points = make_examples(200_000, 2).points
    rows = [f"{i // 500},{x:.6f},{y:.6f},{i // 500 % 4 + 1}" for i, (x, y) in enumerate(points)]
    project_directory = write_wekinator_project(Path("project"), rows)
    arff_path = project_directory / "current" / "currentData.arff"
    yield compare_times(
        "Read Wekinator project, 200,000 x 2",
        lambda: read_examples(project_directory),
        "pandas",
        lambda: pd.read_csv(arff_path, skiprows=8, header=None, usecols=range(2, 6), na_values="?"),
    )
    large_examples = make_examples(1_000_000, 20)
    np.savez("large.npz", X=large_examples.points, y=large_examples.classes)
    ClassifierModel.from_constant(0, large_examples).save("large.ptree")
    for description, function in {
        "Read NPZ": partial(read_examples, "large.npz"),
        "Load .ptree": partial(Model.load, "large.ptree"),
    }.items():
        yield compare_times(
            f"{description}, 1,000,000 x 20",
            function,
            "numpy.load, no validation",
            lambda: dict(np.load("large.npz")),
        )


def measure_tree_files():
    frames = np.random.default_rng(0).standard_normal((4095, 210), np.float32)
    frames[:, -2:] = (np.arange(4095) >= 2047)[:, None]
    tree = PlaneTree(frames)
    yield compare_times(
        "Write CSV tree, 4,095 x 210",
        lambda: tree.write("tree.csv"),
        "numpy",
        lambda: np.savetxt("baseline.csv", frames, "%.9g", ","),
    )
    yield compare_times(
        "Read CSV tree, 4,095 x 210",
        lambda: PlaneTree.read("tree.csv"),
        "numpy",
        lambda: np.loadtxt("tree.csv", "f4", delimiter=","),
    )


def generate_commands():
    """Yield (description, command). Later commands read the output of earlier ones."""

    def make_command(arguments):
        return f"planetree {arguments}", [*PLANETREE_COMMAND, *arguments.split()]

    yield make_command("train 500x20.csv -o m.ptree")
    yield make_command("show m.ptree")
    yield make_command("show m.ptree --plot m.png")
    for extension in ("wav", "scd", "npy"):
        yield make_command(f"export m.ptree tree.{extension}")
    for table in ("500x20.csv", "100000x20.csv", "1000000x20.csv"):
        yield make_command(f"classify m.ptree {table}")
        yield make_command(f"classify tree.wav {table}")
        yield f"pandas and numpy, {table}", [sys.executable, "-c", PANDAS_CLASSIFY_SCRIPT, table]


def measure_commands():
    write_examples(make_examples(500, 20), "500x20.csv")
    for description, command in generate_commands():
        repeat_count = 1 if "1000000" in description else 2
        trials = [measure_command(command, poll_seconds=0.005) for _ in range(repeat_count)]
        seconds, peak_mb = min(trials)
        yield f"`{description}`", f"{seconds:.2f}", f"{peak_mb:,.0f}"


def main():
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        header = ["Operation", "planetree, ms", "Baseline", "Baseline, ms", "Speed-up"]
        print_table("CSV tables (target: 2x on large files)", header, measure_csv_files())
        print_table("Other example formats", header, measure_other_formats())
        print_table("Trees (target: 2x)", header, measure_tree_files())
        header = ["Command", "Seconds", "Peak MB"]
        print_table("Commands, including start-up", header, measure_commands())


if __name__ == "__main__":
    main()
