"""How well confidence detects out-of-distribution inputs and errors, and its run-time cost.

Detection: the default learner on the first split of each set in the accuracy protocol. Each class
is left out of training in turn, and AUROC measures how well a score separates its test rows from
the others. With no class left out, AUROC measures how well the score separates correct from
incorrect predictions. The baseline is standardised 1-NN distance.

Cost: Gaussian classes, on one core. Over OSC, one server holds a model and its bare tree, and
requests alternate between them; the difference in round-trip time is the cost of confidence.
"""

import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.resources import BYTES_PER_MB, measure_peak_bytes
from benchmarks.timing import measure_min_seconds, print_table
from planetree_rt import Examples
from planetree_rt.core.confidence import build_confidence_index
from planetree_trainer.learners.learn import learn
from planetree_trainer.learners.triplet import grow_triplet_tree
from tests.support.confidence import compute_error_aurocs, compute_novelty_aurocs
from tests.support.server import ServerProcess, encode_message
from tests.support.shared import import_shared_module

EXAMPLE_SHAPES = [
    (50, 13),
    (500, 13),
    (500, 104),
    (5000, 104),
    (100_000, 104),
    (1_000_000, 8),
    (500, 4096),
]
QUERY_COUNT = 3000


def measure_aurocs(regime):
    protocol, aurocs_by_set = import_shared_module("accuracy", "protocol"), []
    for set_name in protocol.PUBLIC:
        split = next(protocol.splits(set_name, regime))
        aurocs_by_set.append(
            [*compute_novelty_aurocs(learn, *split), *compute_error_aurocs(learn, *split)]
        )
        yield set_name, *(f"{auroc:.3f}" for auroc in aurocs_by_set[-1])
    yield "mean", *(f"{auroc:.3f}" for auroc in np.nanmean(aurocs_by_set, axis=0))


def make_gaussian_model(example_count, dimensions):
    """Return a model of ten Gaussian classes, and `QUERY_COUNT` test points."""
    rng, classes = np.random.default_rng(0), np.arange(example_count + QUERY_COUNT) % 10
    points = rng.normal(size=(len(classes), dimensions)).astype(np.float32)
    points += rng.normal(size=(10, dimensions)).astype(np.float32)[classes]
    examples = Examples.from_labels(points[:example_count], classes[:example_count])
    model = grow_triplet_tree(examples.select_rows(np.arange(min(example_count, 500))))
    return replace(model, examples=examples), points[example_count:]


def measure_python_cost(example_count, dimensions):
    model, points = make_gaussian_model(example_count, dimensions)
    build_seconds = measure_min_seconds(partial(build_confidence_index, model.examples), 2)
    peak_mb = measure_peak_bytes(build_confidence_index, model.examples) / BYTES_PER_MB
    batch_seconds = measure_min_seconds(partial(model.confidence, points), 2)
    single_seconds = measure_min_seconds(partial(model.confidence, points[0]), 50)
    values = 1e3 * build_seconds, peak_mb, 1e6 * batch_seconds / len(points), 1e6 * single_seconds
    return f"{example_count:,} x {dimensions}", *(f"{value:.1f}" for value in values)


def measure_osc_cost(example_count, dimensions):
    model, points = make_gaussian_model(example_count, dimensions)
    latencies_by_model = {"bare": [], "model": []}
    with tempfile.TemporaryDirectory() as directory:
        model_path, tree_path = Path(directory, "model.ptree"), Path(directory, "bare.wav")
        model.save(model_path)
        model.tree.write(tree_path)
        with ServerProcess(model_path, tree_path) as server:
            client = server.create_client()
            client.call("model/in", *points[0].tolist(), expect="out")
            for point in points.tolist():
                for model_name, latencies in latencies_by_model.items():
                    packet = encode_message(f"/planetree/{model_name}/in", *point)
                    start = time.perf_counter()
                    client.send_raw(packet)
                    client.socket.recv(512)
                    latencies.append(time.perf_counter() - start)
    bare_us, model_us = (
        1e6 * np.quantile(latencies, [0.5, 0.99]) for latencies in latencies_by_model.values()
    )
    cells = (f"{p50:.1f} / {p99:.1f}" for p50, p99 in (bare_us, model_us, model_us - bare_us))
    return f"{example_count:,} x {dimensions}", *cells


def main():
    with threadpool_limits(1):
        print_table(
            "Cost of confidence in Python",
            ["examples", "load ms", "peak MB", "µs per point, in a batch", "µs, one point"],
            (measure_python_cost(*shape) for shape in EXAMPLE_SHAPES),
        )
        print_table(
            "Cost of confidence in an OSC round trip, µs, median / p99",
            ["examples", "bare tree", "model", "added (target 30 at 500 x 104)"],
            (measure_osc_cost(*shape) for shape in EXAMPLE_SHAPES[:4]),
        )
        for regime in ("full", "few"):
            print_table(
                f'AUROC of confidence, "{regime}" protocol',
                ["set", "left-out class", "1-NN (target)", "misclassification", "1-NN"],
                measure_aurocs(regime),
            )


if __name__ == "__main__":
    main()
