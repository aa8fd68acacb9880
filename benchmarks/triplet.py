"""The triplet tree: accuracy compared with CART, tolerance at every node, and coverage.

It uses the three 70/30 splits of each set in the "full" accuracy protocol, at the default depth, on
one core. The tolerance is verified from the paths of the training examples through the float32
planes. Coverage is the fraction of test rows that reach a determined leaf, averaged over the sets.
"""

import itertools
import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.resources import BYTES_PER_MB, measure_peak_bytes
from benchmarks.timing import print_table, time_call
from planetree_rt import Examples
from planetree_trainer.learners.triplet import grow_triplet_tree
from tests.support.shared import import_shared_module
from tests.support.triplets import compute_determined_error_rates

TOLERANCES = (0, 0.01, 0.02, 0.05, 0.1, 0.2)


def measure_accuracy(protocol, splits_by_set):
    def evaluate_split(X, y, X_test, y_test):
        start = time.perf_counter()
        model = grow_triplet_tree(Examples.from_labels(X, y))
        fit_seconds = time.perf_counter() - start
        cart = protocol.PEERS["CART"]().fit(X, y)
        accuracies = [100 * np.mean(tree.predict(X_test) == y_test) for tree in (model, cart)]
        return *accuracies, 1e3 * fit_seconds

    means = {
        set_name: np.mean([evaluate_split(*split) for split in splits], axis=0)
        for set_name, splits in splits_by_set.items()
    }
    means["mean"] = np.mean(list(means.values()), axis=0)
    for set_name, values in means.items():
        yield set_name, *(f"{value:.1f}" for value in values)


def measure_coverage(splits_by_set, tolerance, depth):
    node_error_rates, split_metrics = [], []
    for X, y, X_test, y_test in itertools.chain.from_iterable(splits_by_set.values()):
        model = grow_triplet_tree(Examples.from_labels(X, y), tolerance, depth)
        node_error_rates.extend(compute_determined_error_rates(model))
        is_correct = model.predict(X_test) == y_test
        is_determined = model.leaf_trust[model.tree.find_leaves(X_test)] == 1
        covered_accuracy = is_correct[is_determined].mean() if is_determined.any() else np.nan
        split_metrics.append([is_determined.mean(), covered_accuracy, is_correct.mean()])
    rates = [max(node_error_rates), *np.nanmean(split_metrics, axis=0)]
    return depth, f"{tolerance:.0%}", f"{len(node_error_rates):,}", *(f"{x:.1%}" for x in rates)


def measure_scaling(example_count, dimensions):
    rng, classes = np.random.default_rng(0), np.arange(example_count) % 10
    centres = rng.normal(size=(10, dimensions)) * 4 / dimensions**0.5
    points = centres[classes] + rng.normal(size=(example_count, dimensions))
    examples = Examples.from_labels(points, classes)
    seconds = time_call(grow_triplet_tree, examples)
    # Memory peaks at the root, so a shallow tree is enough.
    peak_mb = measure_peak_bytes(grow_triplet_tree, examples, max_depth=2) / BYTES_PER_MB
    return f"{example_count:,} x {dimensions}", f"{seconds:.2f}", f"{peak_mb:.0f}"


def main():
    protocol = import_shared_module("accuracy", "protocol")
    splits_by_set = {name: list(protocol.splits(name, "full")) for name in protocol.PUBLIC}
    example_shapes = [(500, 104), (5000, 104), (500, 4096), (1_000_000, 8)]
    accuracy_columns = ["accuracy, covered rows", "accuracy, all rows"]
    with threadpool_limits(1):
        print_table(
            "Triplet tree: tolerance and coverage",
            ["depth", "tolerance", "nodes", "max node error", "coverage", *accuracy_columns],
            (
                measure_coverage(splits_by_set, tolerance, depth)
                for depth, tolerance in itertools.product((6, 10), TOLERANCES)
            ),
        )
        print_table(
            "Triplet tree: accuracy, %",
            ["set", "triplet tree", "CART (target)", "triplet fit, ms"],
            measure_accuracy(protocol, splits_by_set),
        )
        print_table(
            "Triplet tree: ten overlapping Gaussian classes",
            ["examples", "fit, s", "peak MB"],
            (measure_scaling(*shape) for shape in example_shapes),
        )


if __name__ == "__main__":
    main()
