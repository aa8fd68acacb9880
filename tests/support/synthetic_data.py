"""Seeded synthetic data sets for the learners' tests and benchmarks."""

import numpy as np

from planetree_rt import Examples

TEST_ROW_COUNT = 600


def make_blobs(class_count=3, rows_per_class=10, dimensions=4, gap=6.0, seed=0):
    """Return X_train, y_train, X_test and y_test of unit-variance Gaussian classes.

    `gap` is the standard deviation of the class centres.
    """
    rng = np.random.default_rng(seed)
    centres = gap * rng.normal(size=(class_count, dimensions))
    y_train = np.repeat(np.arange(class_count), rows_per_class)
    y_test = np.arange(TEST_ROW_COUNT) % class_count
    return rng.normal(centres[y_train]), y_train, rng.normal(centres[y_test]), y_test


def make_rings(row_count=150, seed=0):
    """Return X_train, y_train, X_test and y_test of three concentric rings."""
    rng = np.random.default_rng(seed)
    y = np.arange(row_count + TEST_ROW_COUNT) % 3
    angles, radii = rng.uniform(0, 2 * np.pi, len(y)), rng.normal(1 + 2 * y, 0.25)
    X = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return X[:row_count], y[:row_count], X[row_count:], y[row_count:]


def make_takes(class_count=3, takes_per_class=3, frame_count=40, gap=0.0, dimensions=6, seed=0):
    """Return examples in takes of near-duplicate frames.

    `gap` is each class's offset along its own axis. At 0, all classes have the same distribution.
    """
    rng = np.random.default_rng(seed)
    takes = np.repeat(np.arange(class_count * takes_per_class), frame_count)
    y = takes % class_count
    take_centres = rng.normal(size=(class_count * takes_per_class, dimensions))
    means = take_centres[takes] + gap * np.eye(class_count, dimensions)[y]
    return Examples.from_labels(rng.normal(means, 0.02), y, takes=takes.astype(np.int32))


def compute_accuracy(model, points, labels):
    return np.mean(model.predict(points) == labels)
