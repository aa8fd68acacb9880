"""Start-up times of whole processes, and idle memory.

With a warm kernel cache, each time is the median of five runs that alternate with the baseline.
With an empty cache, each command runs once, and its baseline is the median of five runs made just
before it. The numba baselines import numba and compile one trivial function. Memory is the resident
size once the server is idle. The project's bytecode is compiled first, as pip does on installation.
"""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import planetree_rt
import planetree_trainer
from benchmarks.resources import BYTES_PER_MB, wait_until_idle
from benchmarks.timing import print_table, time_call
from planetree_trainer.learners.learn import learn
from tests.support.command import run_planetree
from tests.support.page import generate_clusters
from tests.support.server import ServerProcess
from tests.support.shared import DATA_DIRECTORY

WARM_BASELINE_CODE = "import numba; numba.njit(lambda x: x + 1)(1)"
COLD_BASELINE_CODE = "import numba; numba.njit(lambda: 0)()"
DIMENSIONS = 13
TRIAL_COUNT = 5
RANDOM_ROW_COUNT = 300
RANDOM_TABLE_SHAPES = (2, 2), (20, 4), (104, 5)  # features, classes


def time_python(code):
    return time_call(subprocess.run, [sys.executable, "-c", code], check=True)


def time_command(*arguments, env=None):
    return time_call(run_planetree, *arguments, timeout=None, env=os.environ | (env or {}))


def time_first_reply(*arguments, env=None):
    """Return the seconds from starting `planetree serve *arguments` to its first `out` reply."""
    start = time.perf_counter()
    with ServerProcess(*arguments, env=env) as server:
        server.create_client().call("pad/in", *[0.5] * DIMENSIONS, expect="out")
        return time.perf_counter() - start


def compare_with_baseline(measure_seconds, baseline_name, baseline_code):
    """Return table cells for both median times and their ratio. The first trial is a warm-up."""
    trials = [(measure_seconds(), time_python(baseline_code)) for _ in range(TRIAL_COUNT + 1)][1:]
    seconds, baseline_seconds = map(statistics.median, zip(*trials, strict=True))
    ratio = seconds / baseline_seconds
    return f"{seconds:.2f}", baseline_name, f"{baseline_seconds:.2f}", f"{ratio:.2f}x"


def measure_warm_starts(small_model_path, large_model_path):
    for name, arguments in {
        "a model": [small_model_path],
        "a show": [small_model_path.parent],
        "a show with `--web`": [small_model_path.parent, "--web", 0],
        "a model of 20,000 examples": [large_model_path],
    }.items():
        measure_seconds = partial(time_first_reply, *arguments)
        cells = compare_with_baseline(measure_seconds, "numba", WARM_BASELINE_CODE)
        yield f"First reply, {name}", *cells, "2x"
    cells = compare_with_baseline(partial(time_command, "--help"), "`import numpy`", "import numpy")
    yield "`planetree --help`", *cells, "3x"


def measure_train_commands(directory):
    cases = {"snaretraining.json": (DATA_DIRECTORY / "sp-tools" / "snaretraining.json", "2.5x")}
    rng = np.random.default_rng(0)
    for feature_count, class_count in RANDOM_TABLE_SHAPES:
        points = rng.normal(size=(RANDOM_ROW_COUNT, feature_count))
        labels = rng.integers(class_count, size=RANDOM_ROW_COUNT)
        path = directory / f"random-{feature_count}.csv"
        np.savetxt(path, np.column_stack([points, labels]), "%.6g", ",")
        name = f"{RANDOM_ROW_COUNT} rows of {feature_count} features, {class_count} random labels"
        cases[name] = path, "3x"
    for name, (path, target) in cases.items():
        measure_seconds = partial(time_command, "train", path, "-o", directory / "trained.ptree")
        yield name, *compare_with_baseline(measure_seconds, "numba", COLD_BASELINE_CODE), target


def measure_cold_starts(model_path):
    for name, measure_seconds in {
        "`serve model.ptree`, to the first reply": partial(time_first_reply, model_path),
        "`serve show/`, to the first reply": partial(time_first_reply, model_path.parent),
        "`demo`": partial(time_command, "demo"),
        "`precompile`": partial(time_command, "precompile"),
    }.items():
        baseline_trials = [time_python(COLD_BASELINE_CODE) for _ in range(TRIAL_COUNT)]
        baseline_seconds = statistics.median(baseline_trials)
        with tempfile.TemporaryDirectory() as cache_directory:
            seconds = measure_seconds(env={"NUMBA_CACHE_DIR": cache_directory})
        ratio = seconds / baseline_seconds
        yield name, f"{seconds:.1f}", f"{baseline_seconds:.2f}", f"{ratio:.1f}x"


def measure_idle_memory(model_path):
    with ServerProcess(model_path) as server:
        wait_until_idle(server)
        process = psutil.Process(server.process.pid)
        trainer_bytes = max(child.memory_info().rss for child in process.children())
        return [f"{size / BYTES_PER_MB:.0f}" for size in (process.memory_info().rss, trainer_bytes)]


def main():
    for package in planetree_rt, planetree_trainer:
        compileall.compile_dir(Path(package.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as directory:
        small_model_path = Path(directory) / "small" / "pad.ptree"
        large_model_path = Path(directory) / "large" / "pad.ptree"
        for path, class_size in ((small_model_path, 10), (large_model_path, 4000)):
            path.parent.mkdir()
            learn(generate_clusters(class_size=class_size, dimensions=DIMENSIONS)).save(path)
        print_table(
            "Start-up with a warm kernel cache",
            ["Operation", "s", "Baseline", "s", "Ratio", "Target"],
            measure_warm_starts(small_model_path, large_model_path),
        )
        print_table(
            f'`planetree train` with its score (baseline: `python -c "{COLD_BASELINE_CODE}"`)',
            ["Data", "s", "Baseline", "s", "Ratio", "Target"],
            measure_train_commands(Path(directory)),
        )
        (small_model_path.parent / "show.toml").unlink()  # discards the saved `--web` setting
        print_table(
            f'Start-up with an empty kernel cache (baseline: `python -c "{COLD_BASELINE_CODE}"`)',
            ["Command", "s", "Baseline, s", "Ratio"],
            measure_cold_starts(small_model_path),
        )
        header = ["Server, MB", "Trainer, MB"]
        print_table("Idle memory", header, [measure_idle_memory(small_model_path)])


if __name__ == "__main__":
    main()
