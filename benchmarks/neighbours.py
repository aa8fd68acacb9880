"""`VPTree` compared with scikit-learn's BallTree and brute force, and with scipy's cKDTree.

One core. Each set is shuffled, and its last rows form one batch of queries: 300, or 50 on the
largest sets. Times are the best of three, and every baseline's distances are checked against
VPTree's. The sets are public tables, pixels and 10 x 10 patches of scikit-learn's photograph of
China, and four-sample windows of spoken digits. Memory is tracemalloc's peak during the build.
"""

import math
import time
from functools import partial
from pydoc_data.topics import topics

import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import cKDTree
from sklearn.datasets import load_digits, load_sample_image
from sklearn.neighbors import BallTree, NearestNeighbors
from threadpoolctl import threadpool_limits

from benchmarks.resources import BYTES_PER_MB, measure_peak_bytes
from benchmarks.timing import measure_min_seconds, print_table
from planetree_rt import VPTree
from tests.support.shared import DATA_DIRECTORY, import_shared_module

MINKOWSKI_ORDERS = {"euclidean": 2, "manhattan": 1, "chebyshev": math.inf, "angular": 2}


def split_queries(rows, item_count):
    """Return `item_count` random `rows` to index, and other rows as queries."""
    query_count = 300 if item_count * rows.shape[1] < 10**6 else 50
    indices = np.random.default_rng(0).permutation(len(rows))[: item_count + query_count]
    return np.split(np.ascontiguousarray(rows[indices], float), [-query_count])


def load_data_sets():
    load_public_set = import_shared_module("accuracy", "protocol").load
    image = load_sample_image("china.jpg")
    patches = sliding_window_view(image.mean(axis=2), (10, 10)).reshape(-1, 100)
    speech_paths = sorted(DATA_DIRECTORY.glob("digits/*/*.wav"))
    speech = np.concatenate([soundfile.read(path)[0] for path in speech_paths])
    noise = np.random.default_rng(0).normal(size=(10_050, 100))
    return {
        "handwritten digits": split_queries(load_digits().data, 1000),
        "phoneme": split_queries(load_public_set("phoneme")[0], 1000),
        "penbased": split_queries(load_public_set("penbased")[0], 4700),
        "texture": split_queries(load_public_set("texture")[0], 4700),
        "patches": split_queries(patches, 10**4),
        "more patches": split_queries(patches, 10**5),
        "pixels": split_queries(image.reshape(-1, 3), 10**5),
        "speech": split_queries(sliding_window_view(speech, 4), 10**6),
        "noise (synthetic)": split_queries(noise, 10**4),
    }


def normalise_rows(rows):
    return rows / np.linalg.norm(rows, axis=1)[:, None]


def measure_queries(set_name, items, queries, metric):
    tree, baseline_metric, baseline_queries = VPTree(items, metric), metric, queries
    if metric == "angular":  # the baselines lack it; Euclidean distance ranks unit vectors equally
        items, baseline_queries = normalise_rows(items), normalise_rows(queries)
        baseline_metric = "euclidean"
    baselines = [
        BallTree(items, metric=baseline_metric).query,
        partial(cKDTree(items).query, p=MINKOWSKI_ORDERS[metric]),
        NearestNeighbors(algorithm="brute", metric=baseline_metric).fit(items).kneighbors,
    ]
    for k in (1, 10):
        distances = tree.query(queries, k)[0]
        if metric == "angular":
            distances = 2 * np.sin(distances / 2)  # chord lengths
        baseline_calls = [partial(baseline, baseline_queries, k) for baseline in baselines]
        for call in baseline_calls:
            assert np.allclose(call()[0].reshape(distances.shape), distances, atol=1e-4)
        seconds = measure_min_seconds(partial(tree.query, queries, k), 3)
        speedups = [f"{measure_min_seconds(call, 3) / seconds:.1f}x" for call in baseline_calls]
        shape = "{:,} x {}".format(*items.shape)
        yield set_name, shape, metric, k, f"{1e6 * seconds / len(queries):.1f}", *speedups


def measure_build_and_radius(set_name, items, queries):
    peak_mb = measure_peak_bytes(VPTree, items) / BYTES_PER_MB
    build_cells, trees = [], []
    for tree_class in (VPTree, BallTree):
        start = time.perf_counter()
        trees.append(tree_class(items))
        build_cells.append(f"{1e3 * (time.perf_counter() - start):.1f}")
    vp_tree, ball_tree = trees
    radius = float(np.median(vp_tree.query(queries, 10)[0][:, -1]))

    def time_queries(tree, **radius_options):
        return (
            measure_min_seconds(partial(tree.query, queries[:1])),
            measure_min_seconds(partial(tree.query_radius, queries, radius, **radius_options)),
        )

    single_seconds, radius_seconds = time_queries(vp_tree)
    baseline_single_seconds, baseline_radius_seconds = time_queries(
        ball_tree, return_distance=True, sort_results=True
    )
    return (
        set_name,
        " / ".join(build_cells),
        f"{peak_mb:.1f}",
        f"{1e6 * single_seconds:.0f} / {1e6 * baseline_single_seconds:.0f}",
        f"{baseline_radius_seconds / radius_seconds:.1f}x",
    )


def count_distance_calls(set_name, items, queries, distance_function):
    call_count = 0

    def count_call(a, b):
        nonlocal call_count
        call_count += 1
        return distance_function(a, b)

    tree = VPTree(items, count_call)
    build_call_count, call_count = call_count, 0
    tree.query(queries)
    saved_share = 1 - call_count / (len(items) * len(queries))
    return set_name, f"{len(items):,}", f"{build_call_count / len(items):.0f}", f"{saved_share:.1%}"


def measure_callable_metrics(data_sets):
    for set_name in ("phoneme", "penbased", "texture"):
        items, queries = data_sets[set_name]
        yield count_distance_calls(set_name, items.tolist(), queries.tolist(), math.dist)
    words = sorted({word for text in topics.values() for word in text.split() if word.isalpha()})
    typos = [word[:-1] + "q" for word in words[::50]]
    yield count_distance_calls("words of Python's help", words, typos, compute_edit_distance)


def compute_edit_distance(source, target):
    row = range(len(target) + 1)
    for i, source_character in enumerate(source, 1):
        previous_row, row = row, [i]
        for j, target_character in enumerate(target):
            substitution_cost = previous_row[j] + (source_character != target_character)
            row.append(min(substitution_cost, previous_row[j + 1] + 1, row[j] + 1))
    return row[-1]


def main():
    data_sets = load_data_sets()
    other_metrics = [metric for metric in MINKOWSKI_ORDERS if metric != "euclidean"]
    cases = [(name, "euclidean") for name in data_sets]
    cases += [(name, metric) for name in ("penbased", "patches") for metric in other_metrics]
    with threadpool_limits(1):
        print_table(
            "Nearest neighbours: VPTree's time per query, and its speed-up over each baseline",
            ["set", "rows", "metric", "k", "µs", "BallTree (target 2x)", "cKDTree", "brute force"],
            (
                row
                for name, metric in cases
                for row in measure_queries(name, *data_sets[name], metric)
            ),
        )
        print_table(
            "Build, single queries and radius queries (VPTree / BallTree)",
            ["set", "build ms", "VPTree peak MB", "one query, µs", "radius speed-up"],
            (measure_build_and_radius(name, *split) for name, split in data_sets.items()),
        )
        print_table(
            "A Python callable as the metric, k = 1",
            ["set", "items", "build calls per item", "query calls saved"],
            measure_callable_metrics(data_sets),
        )


if __name__ == "__main__":
    main()
