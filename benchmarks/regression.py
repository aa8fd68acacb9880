"""Continuous outputs: error and smoothness on saved Wekinator projects, and training time.

The protocol trains on the first half of each take and tests on the rest. "Error" is the mean
absolute error, and "step" the largest change over 1% of the straight path between two takes; both
are percentages of the output's range. The peer is a one-hidden-layer network, as in Wekinator.
"""

import statistics
import time

import numpy as np

import planetree_rt as pt
from planetree_trainer.pipeline import TrainingOptions, train_model
from tests.support.shared import DATA_DIRECTORY, import_shared_module


def predict_with_planetree(points, targets, takes, queries):
    examples = pt.Examples.from_targets(points, targets, takes=takes.astype(np.int32))
    return train_model(examples, TrainingOptions()).model.predict(queries)[:, 0]


def print_accuracy():
    protocol = import_shared_module("evaluation", "regression")
    print(f"{'Project':<16}{'error':>7}{'step':>7}{'network':>9}{'step':>7}")
    rows = {
        project.name: [
            *protocol.evaluate_project(project, predict_with_planetree),
            *protocol.evaluate_project(project, protocol.predict_with_baseline),
        ]
        for project in sorted((DATA_DIRECTORY / "wekinator/regression").iterdir())
    }
    rows["mean"] = np.nanmean(list(rows.values()), axis=0)
    for name, scores in rows.items():
        print(f"{name:<16}" + "{:7.2f}{:7.2f}{:9.2f}{:7.2f}".format(*scores))


def print_training_time(take_count, frame_count, input_count, output_count):
    random = np.random.default_rng(0)
    takes = np.repeat(np.arange(take_count, dtype=np.int32), frame_count)
    points = random.normal(size=(take_count, input_count))[takes]
    points += random.normal(0, 0.1, points.shape)
    targets = random.random((take_count, output_count))[takes]
    examples = pt.Examples.from_targets(points, targets, takes=takes)
    durations = []
    for _ in range(5):
        start_time = time.perf_counter()
        train_model(examples, TrainingOptions())
        durations.append(time.perf_counter() - start_time)
    print(
        f"{take_count} takes of {frame_count} frames, {input_count} inputs, {output_count} "
        f"outputs: trained in {statistics.median(durations):.2f} s"
    )


def main():
    print_accuracy()
    print_training_time(5, 100, 10, 8)
    print_training_time(50, 2000, 63, 32)


if __name__ == "__main__":
    main()
