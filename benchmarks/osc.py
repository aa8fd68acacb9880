"""OSC throughput and latency, compared with a C server on liblo and with python-osc's server.

A C client on loopback sends random points to a full tree, and every path is verified. All servers
run concurrently and are measured in rotation, five times; the median is reported. Throughput is
measured with 32 messages in flight, and latency with one. A regression model is compared with that
tree in the same way. A trained classifier computes a confidence for each reply; liblo's server
traverses the same tree, and computes none.
"""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

import planetree_rt as pt
from benchmarks.load import compile_c, generate_load
from benchmarks.resources import wait_until_idle
from benchmarks.timing import print_table
from planetree_trainer.learners.learn import learn
from planetree_trainer.regression.learn import learn_regression
from tests.support.server import ServerProcess

RNG = np.random.default_rng(0)
INPUT_ADDRESS = "/planetree/tree/in"
TRIAL_COUNT = 5
POINT_COUNT = 1000
EXAMPLE_COUNT, CLASS_COUNT = 500, 10


class Measurement(NamedTuple):
    replies_per_second: float
    p50_us: float
    p99_us: float
    p999_us: float
    lost_count: int


def start_baseline_server(command, stack):
    """Start a server that prints its port, and return the port."""
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
    stack.callback(process.terminate)
    return int(process.stdout.readline())


def start_liblo_server(frames, directory, stack):
    frames.tofile(directory / "tree.f32")
    arguments = directory / "tree.f32", str(frames.shape[1] // 2 - 1)
    return start_baseline_server([compile_c("liblo_server.c", "-llo"), *arguments], stack)


def start_planetree_server(path, stack, **options):
    server = stack.enter_context(ServerProcess(path, **options))
    wait_until_idle(server)
    return server.port


def start_servers(frames, directory, stack):
    """Return each server's port by name."""
    path = directory / "tree.npy"
    np.save(path, frames)
    portable, python_osc_module = (
        {"PLANETREE_PORTABLE_SOCKETS": "1"},
        "benchmarks.python_osc_server",
    )
    return {
        "planetree": start_planetree_server(path, stack),
        "planetree, portable transport": start_planetree_server(path, stack, env=portable),
        "liblo": start_liblo_server(frames, directory, stack),
        "python-osc": start_baseline_server([sys.executable, "-m", python_osc_module, path], stack),
    }


def measure_server(name, port, points, expected_paths):
    message_count = 10_000 if name == "python-osc" else 100_000
    throughput = generate_load(port, INPUT_ADDRESS, points, message_count, max_in_flight=32)
    latency = generate_load(port, INPUT_ADDRESS, points, message_count // 5)
    assert (throughput.paths == np.resize(expected_paths, len(throughput.paths))).all(), name
    lost_count = throughput.lost_count + latency.lost_count
    return Measurement(throughput.replies_per_second, *latency.compute_percentiles(), lost_count)


def measure_in_rotation(ports, points, expected):
    """Return each server's median Measurement by name, with the total of its lost messages."""
    trials = {name: [] for name in ports}
    for _ in range(TRIAL_COUNT):
        for name, port in ports.items():
            trials[name].append(measure_server(name, port, points, expected[name]))
    return {
        name: Measurement(*np.median(rows, axis=0)[:-1], sum(row.lost_count for row in rows))
        for name, rows in trials.items()
    }


def print_comparison(title, medians, baseline_name):
    baseline = medians[baseline_name]
    rows = (
        [
            name,
            f"{median.replies_per_second:,.0f}",
            f"{median.replies_per_second / baseline.replies_per_second:.2f}x",
            f"{median.p50_us:.1f}",
            f"{median.p99_us:.1f}",
            f"{median.p99_us / baseline.p99_us:.2f}x",
            f"{median.p999_us:.0f}",
            median.lost_count,
        ]
        for name, median in medians.items()
    )
    ratio = f"of {baseline_name}"
    header = ["Server", "Replies per second", ratio, "Median, µs", "p99, µs", ratio, "p99.9, µs"]
    print_table(title, [*header, "Lost"], rows)


def generate_frames(dimensions, depth):
    frames = RNG.standard_normal((2**depth - 1, 2 * dimensions + 2), np.float32)
    frames[:, :dimensions] *= 0.2
    frames[:, -2:] = np.arange(len(frames))[:, None] >= len(frames) // 2
    return frames


def compare_servers(dimensions, depth):
    frames = generate_frames(dimensions, depth)
    points = RNG.standard_normal((POINT_COUNT, dimensions), np.float32)
    expected_paths = pt.PlaneTree(frames).classify(points)
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        ports = start_servers(frames, Path(directory), stack)
        medians = measure_in_rotation(ports, points, dict.fromkeys(ports, expected_paths))
    print_comparison(f"OSC, bare tree, {dimensions} dimensions, depth {depth}", medians, "liblo")
    portable, python_osc = medians["planetree, portable transport"], medians["python-osc"]
    ratio = portable.replies_per_second / python_osc.replies_per_second
    print(f"\nThe portable transport has {ratio:.1f}x the throughput of python-osc.")


def train_classifier(dimensions):
    """Return a model of overlapping Gaussian classes, and new points from their distribution."""
    classes = np.arange(EXAMPLE_COUNT + POINT_COUNT) % CLASS_COUNT
    centres = RNG.standard_normal((CLASS_COUNT, dimensions)) * 4 / dimensions**0.5
    points = (centres[classes] + RNG.standard_normal((len(classes), dimensions))).astype(np.float32)
    examples = pt.Examples.from_labels(points[:EXAMPLE_COUNT], classes[:EXAMPLE_COUNT])
    return learn(examples), RNG.permutation(points[EXAMPLE_COUNT:])


def compare_trained_model(dimensions, target_ratio):
    model, points = train_classifier(dimensions)
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        model_path, tree_path = Path(directory, "tree.ptree"), Path(directory, "tree.npy")
        model.save(model_path)
        model.tree.write(tree_path)
        ports = {
            f"planetree, with confidence (target {target_ratio}x)": start_planetree_server(
                model_path, stack
            ),
            "planetree, bare tree": start_planetree_server(tree_path, stack),
            "liblo": start_liblo_server(model.tree.frames, Path(directory), stack),
        }
        medians = measure_in_rotation(
            ports, points, dict.fromkeys(ports, model.tree.classify(points))
        )
    title = f"OSC, {EXAMPLE_COUNT} examples of {dimensions} inputs, depth {model.tree.depth}"
    print_comparison(title, medians, "liblo")


def compare_regression(dimensions, depth, output_count):
    """The regression model is trained on nonlinear targets, and its first output is verified."""
    points = RNG.standard_normal((POINT_COUNT, dimensions), np.float32)
    targets = np.sin(points[:, :3] @ RNG.standard_normal((3, output_count)))
    model = learn_regression(pt.Examples.from_targets(points, targets))
    tree = pt.PlaneTree(generate_frames(dimensions, depth))
    baseline_name = f"classifier, depth {depth}"
    expected = {
        baseline_name: tree.classify(points),
        f"regression, depth {model.tree.depth}": model.predict(points)[:, 0].view(np.int32),
    }
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        paths = Path(directory, "tree.npy"), Path(directory, "tree.ptree")
        tree.write(paths[0])
        model.save(paths[1])
        ports = {
            name: start_planetree_server(path, stack)
            for name, path in zip(expected, paths, strict=True)
        }
        medians = measure_in_rotation(ports, points, expected)
    title = f"OSC, {dimensions} inputs, {output_count} outputs (targets: rate 0.7x, p99 1.25x)"
    print_comparison(title, medians, baseline_name)


def main():
    compare_trained_model(dimensions=13, target_ratio=1.8)
    compare_trained_model(dimensions=104, target_ratio=1.2)
    compare_servers(dimensions=13, depth=8)
    compare_servers(dimensions=130, depth=11)
    compare_regression(dimensions=13, depth=8, output_count=8)


if __name__ == "__main__":
    main()
