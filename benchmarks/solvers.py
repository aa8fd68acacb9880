"""The exact separators: time relative to scipy's ConvexHull, scaling, memory and hard cases.

Each time is one call of `separate` on float64 points and int64 labels, from rounding the input to
the verified model or the reduced witness, with kernels already compiled. The baseline is the best
of two runs of ConvexHull on the same million points; hard cases use the baseline of the first such
set. Planted sets come from the reference generator, with three seeds each; the median and the
maximum are reported. "Flipped" changes the label of one random point, which makes the set
inseparable or requires a larger separator. Memory is tracemalloc's peak, which is complete because
numpy allocates the kernels' arrays. Command times include start-up, the held-out score and saving;
"first run" starts with an empty kernel cache.
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from benchmarks.resources import measure_peak_bytes
from benchmarks.timing import measure_min_seconds, print_table, time_call
from planetree_trainer import separate
from tests.support.command import run_planetree
from tests.support.shared import import_shared_module

MILLION = 10**6
SEEDS = (11, 12, 13)
TIME_LIMIT_SECONDS = 20


class PlantedCase(NamedTuple):
    kind: str
    generator_name: str
    size: int | None  # of the planted separator
    target_ratio: int | None  # to the time of ConvexHull


PLANTED_CASES = [
    PlantedCase("line", "line", None, 3),
    PlantedCase("strip", "strip", None, 3),
    PlantedCase("wedge", "wedge", None, 3),
    PlantedCase("double-wedge", "double_wedge", None, 3),
    PlantedCase("three-parallel", "three_parallel", None, 3),
    PlantedCase("convex-polygon", "convex_polygon", 5, 3),
    PlantedCase("zigzag", "zigzag", None, 3),
    PlantedCase("two-level", "two_level", None, 3),
    PlantedCase("two-level", "two_level_3", None, 3),
    PlantedCase("two-level", "two_level_4", None, 3),
    PlantedCase("axis-two-level", "axis_min_levels", 2, 3),
    PlantedCase("axis-three-level", "axis_min_levels", 3, 3),
    PlantedCase("axis-crossing", "axis_crossing", None, 3),
    PlantedCase("min-levels", "min_levels", 3, 6),
    PlantedCase("min-levels", "min_levels", 4, 30),
    PlantedCase("axis-min-levels", "axis_min_levels", 6, 30),
    PlantedCase("min-parallel", "min_parallel_lines", 6, None),
    PlantedCase("monotone-chain", "zigzag", None, None),
    PlantedCase("one-direction", "one_direction_min_levels", 3, None),
]


def make_planted_set(generator_name, point_count, seed, size=None):
    generators = import_shared_module("geometry", "make_cases")
    return generators.planted(generator_name, point_count, seed, size)


def time_convex_hull(points):
    return min(time_call(ConvexHull, points) for _ in range(2))


def time_solver(points, labels, kind):
    """Return the seconds of one `separate` call, and a short description of its result."""
    separate(points[:40], labels[:40], kind)  # loads the kernels
    start = time.perf_counter()
    result = separate(points, labels, kind, TIME_LIMIT_SECONDS)
    seconds = time.perf_counter() - start
    if result.witness is not None:
        return seconds, f"no ({len(result.witness):,} rows)"
    outcome = str(result.size or "yes") if result.found else "undecided"
    return seconds, outcome + (f" (stopped; bound {result.lower_bound})" if result.stopped else "")


def measure_planted_cases():
    for kind, generator_name, size, target_ratio in PLANTED_CASES:
        trials_by_variant = {"planted": [], "flipped": []}
        for seed in SEEDS:
            points, labels = make_planted_set(generator_name, MILLION, seed, size)
            baseline_seconds = time_convex_hull(points)
            for variant, trials in trials_by_variant.items():
                if variant == "flipped":
                    row = np.random.default_rng(seed).integers(MILLION)
                    labels[row] = (labels[row] + 1) % (labels.max() + 1)
                seconds, outcome = time_solver(points, labels, kind)
                trials.append((seconds / baseline_seconds, seconds, outcome))
        cells = []
        for trials in trials_by_variant.values():
            _, (ratio, seconds, outcome), (max_ratio, _, _) = sorted(trials)
            cells += [f"{seconds * 1000:,.0f} ms", f"{ratio:.1f}x ({max_ratio:.1f}x)", outcome]
        target = f"{target_ratio}x" if target_ratio else "none"
        yield kind, f"{generator_name} {size or ''}".strip(), *cells, target


def measure_scaling():
    for kind, generator_name, size in (
        ("line", "line", None),
        ("two-level", "two_level", None),
        ("min-levels", "min_levels", 3),
    ):
        points, labels = make_planted_set(generator_name, 10 * MILLION, SEEDS[0], size)
        times, cells = [], []
        for point_count in (MILLION // 10, MILLION, 10 * MILLION):
            solve = partial(separate, points[:point_count], labels[:point_count], kind)
            times.append(measure_min_seconds(solve, 2))
            bytes_per_point = measure_peak_bytes(solve) / point_count
            cells.append(f"{times[-1] * 1000:,.0f} ms, {bytes_per_point:.0f} B per point")
        yield kind, *cells, f"{times[1] / times[0]:.1f}x"


def measure_hard_cases():
    baseline_seconds = time_convex_hull(make_planted_set("line", MILLION, SEEDS[0])[0])
    ring = import_shared_module("geometry", "make_cases").ring(4000)
    rng = np.random.default_rng(0)

    def make_random_set(point_count):
        return rng.random((point_count, 2)), rng.integers(0, 2, point_count)

    def make_tree_set(dimensions, level_count):
        points = rng.normal(size=(10_000, dimensions))
        root, left, right = rng.normal(size=(3, dimensions)) @ points.T > 0
        return points, root if level_count == 1 else np.where(root, left, right)

    ring_kinds = ("two-level", "zigzag", "double-wedge", "wedge", "strip", "three-parallel")
    cases = [
        *(("ring(4000)", ring, kind, "30x") for kind in ring_kinds),
        *(("300 random labels", make_random_set(300), "min-levels", "150x") for _ in SEEDS),
        ("800 random labels", make_random_set(800), "axis-min-levels", "none"),
        ("100,000 random labels", make_random_set(100_000), "ham-sandwich", "none"),
        ("10,000 planted, D = 64", make_tree_set(64, 1), "line", "none"),
        *(
            (f"10,000 planted, D = {dimensions}", make_tree_set(dimensions, 2), "two-level", "none")
            for dimensions in (3, 5, 8)
        ),
    ]
    for description, (points, labels), kind, target in cases:
        seconds, outcome = time_solver(points, labels, kind)
        ratio = seconds / baseline_seconds
        yield description, kind, f"{seconds * 1000:,.0f} ms", f"{ratio:.1f}x", outcome, target


def measure_train_command(directory):
    data_path, model_path = directory / "data.npz", directory / "m.ptree"
    for kind, generator_name, size, point_count in (
        ("two-level", "two_level", None, 200),
        ("axis-min-levels", "axis_min_levels", 3, 200),
        ("two-level", "two_level", None, MILLION),
    ):
        points, labels = make_planted_set(generator_name, point_count, SEEDS[0], size)
        np.savez(data_path, X=points, y=labels)
        cache_directory = directory / kind
        arguments = "train", data_path, "--separator", kind, "-o", model_path
        env = os.environ | {"NUMBA_CACHE_DIR": str(cache_directory)}
        run_command = partial(run_planetree, *arguments, env=env)
        first_run_cell = "" if cache_directory.exists() else f"{time_call(run_command):.1f} s"
        yield kind, f"{point_count:,}", first_run_cell, f"{time_call(run_command):.1f} s"


def main():
    columns = ["time", "of ConvexHull (max)", "result"]
    print_table(
        "Separators on a million points",
        ["kind", "planted", *columns, *(f"flipped: {column}" for column in columns), "target"],
        measure_planted_cases(),
    )
    print_table(
        "Separators: scaling and peak memory",
        ["kind", "10^5 points", "10^6", "10^7", "10^5 to 10^6 (target: 12x, which is n log n)"],
        measure_scaling(),
    )
    print_table(
        "Separators: hard cases",
        ["input", "kind", "time", "of ConvexHull", "result", "target"],
        measure_hard_cases(),
    )
    with tempfile.TemporaryDirectory() as directory:
        print_table(
            "planetree train --separator",
            ["kind", "examples", "first run", "later runs"],
            measure_train_command(Path(directory)),
        )


if __name__ == "__main__":
    main()
