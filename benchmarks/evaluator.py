"""The evaluator compared with scalar C (scalar_traversal.c, `cc -O3 -ffp-contract=off`).

Both traverse the same normally distributed float32 points and must return the same paths. The time
for planetree is the whole call `tree.classify(points)`; the C function is called through ctypes
with preallocated arguments and output. The two alternate, and the minimum of each is reported.
There are too many distinct points for a branch predictor to memorise. Single points are compared
with a numpy traversal.
"""

import ctypes
import itertools
import statistics
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import numba
import numpy as np

import planetree_rt as pt
from benchmarks.load import compile_c
from benchmarks.resources import BYTES_PER_MB, measure_peak_bytes
from benchmarks.timing import measure_min_seconds, print_table
from planetree_trainer.learners.learn import learn
from tests.support.trees import make_random_frames, sample_points_on_planes

RNG = np.random.default_rng(0)
POINT_COUNT = 50_000
TRAINING_POINT_COUNT = 2000
TIMING_COLUMNS = ["C, ns per point", "planetree, ns per point", "Speed-up"]


class Comparison(NamedTuple):
    c_ns_per_point: float
    planetree_ns_per_point: float

    @property
    def speedup(self):
        return self.c_ns_per_point / self.planetree_ns_per_point

    def format_cells(self):
        return *(f"{nanoseconds:.1f}" for nanoseconds in self), f"{self.speedup:.2f}x"


def sample_normal_points(point_count, dimensions):
    return RNG.standard_normal((point_count, dimensions), np.float32)


def train_tree(dimensions, class_count):
    """Return a trained, unbalanced tree, and test points from its training distribution."""
    centres = sample_normal_points(2 * class_count, dimensions) * 6 / dimensions**0.5
    clusters = RNG.integers(len(centres), size=TRAINING_POINT_COUNT + POINT_COUNT)
    noise = sample_normal_points(len(clusters), dimensions)
    training_points, test_points = np.split(
        (centres[clusters] + noise).astype(np.float32), [TRAINING_POINT_COUNT]
    )
    labels = clusters[:TRAINING_POINT_COUNT] % class_count
    return learn(pt.Examples.from_labels(training_points, labels)).tree, test_points


def combine_calls(functions):
    return lambda: [function() for function in functions]


def get_pointer(array):
    return ctypes.c_void_p(array.ctypes.data)


def compare_with_c(c_function, tree, points, batch_size=None):
    batch_size = batch_size or len(points)
    frames, c_paths = tree.frames, np.empty(len(points), np.int32)
    batches = [
        (points[start : start + batch_size], c_paths[start : start + batch_size])
        for start in range(0, len(points), batch_size)
    ]
    traverse_in_c = partial(c_function, get_pointer(frames), ctypes.c_size_t(tree.dimensions))
    run_c = combine_calls(
        [
            partial(
                traverse_in_c, get_pointer(batch), ctypes.c_size_t(len(batch)), get_pointer(out)
            )
            for batch, out in batches
        ]
    )
    run_planetree = combine_calls([partial(tree.classify, batch) for batch, _ in batches])
    run_c()
    assert np.array_equal(np.concatenate(run_planetree()), c_paths)
    trials = [[measure_min_seconds(run, 2) for run in (run_c, run_planetree)] for _ in range(3)]
    return Comparison(*np.min(trials, axis=0) * 1e9 / len(points))


def generate_tree_cases():
    """Yield (description, tree, points)."""
    for dimensions, depth in itertools.product((2, 4, 8, 13, 23, 52, 110), (4, 8, 11)):
        tree = pt.PlaneTree(make_random_frames(RNG, dimensions, depth))
        yield "full", tree, sample_normal_points(POINT_COUNT, dimensions)
    for dimensions, class_count in ((2, 4), (6, 5), (13, 8), (40, 6), (104, 10)):
        yield "trained", *train_tree(dimensions, class_count)
    frames = make_random_frames(RNG, 13, 4)
    points = sample_points_on_planes(RNG, frames, POINT_COUNT)
    yield "points on planes", pt.PlaneTree(frames), points


def measure_trees(c_function):
    speedups = []
    for description, tree, points in generate_tree_cases():
        comparison = compare_with_c(c_function, tree, points)
        speedups.append(comparison.speedup)
        yield description, tree.dimensions, tree.depth, *comparison.format_cells()
    padding = [""] * 4
    yield "**geometric mean** (target 2x)", *padding, f"{statistics.geometric_mean(speedups):.2f}x"
    yield "**worst** (target 1x)", *padding, f"{min(speedups):.2f}x"


def measure_batch_sizes(c_function):
    tree = pt.PlaneTree(make_random_frames(RNG, 13, 8))
    for batch_size in (8, 32, 256, 1000, 100_000, 1_000_000, 4_000_000):
        points = sample_normal_points(max(batch_size, 32_000), 13)
        comparison = compare_with_c(c_function, tree, points, batch_size)
        peak_bytes = measure_peak_bytes(tree.classify, points[:batch_size].astype(np.float64))
        yield f"{batch_size:,}", *comparison.format_cells(), f"{peak_bytes / BYTES_PER_MB:.1f}"


def traverse_in_numpy(point, frames):
    path, dimensions = 1, len(point)
    while True:
        frame = frames[path - 1]
        side = 0 if (point - frame[:dimensions]) @ frame[dimensions:-2] > 0 else 1
        path = 2 * path + side
        if frame[side - 2]:
            return path


def measure_single_points():
    frames, points = make_random_frames(RNG, 13, 8), sample_normal_points(2000, 13)
    tree, frame_lists, point_lists = pt.PlaneTree(frames), frames.tolist(), points.tolist()
    cases = {
        "numpy traversal (baseline)": (partial(traverse_in_numpy, frames=frames), list(points)),
        "`tree.classify(float32 array)`": (tree.classify, list(points)),
        "`tree.classify(float64 array)`": (tree.classify, list(points.astype(float))),
        "`tree.classify(list)`": (tree.classify, point_lists),
        "`pt.classify(list, array)`": (partial(pt.classify, treedata=frames), point_lists),
        "`pt.classify(list, nested lists)`": (
            partial(pt.classify, treedata=frame_lists),
            point_lists,
        ),
    }
    for name, (function, inputs) in cases.items():
        seconds = measure_min_seconds(combine_calls([partial(function, point) for point in inputs]))
        yield name, f"{seconds / len(inputs) * 1e6:.2f}"


def main():
    library = ctypes.CDLL(str(compile_c("scalar_traversal.c", "-shared", "-fPIC")))
    with patch.object(numba.config, "NUMBA_NUM_THREADS", 1):
        print_table(
            f"{POINT_COUNT:,} points, one core",
            ["Tree", "D", "Depth", *TIMING_COLUMNS],
            measure_trees(library.compute_paths),
        )
    print_table(
        f"Batch sizes, D 13, depth 8, up to {numba.config.NUMBA_NUM_THREADS} cores (target 1x)",
        ["Points", *TIMING_COLUMNS, "Peak MB, from float64"],
        measure_batch_sizes(library.compute_paths),
    )
    print_table("One point, D 13, depth 8", ["Call", "Microseconds"], measure_single_points())


if __name__ == "__main__":
    main()
