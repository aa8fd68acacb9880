"""Synthetic models and a headless browser, for the page's tests and the benchmarks."""

import shutil
from contextlib import contextmanager

import numpy as np
lazy from playwright.sync_api import sync_playwright

from planetree_rt.core.examples import Examples
from planetree_trainer.feedback import assess
from planetree_trainer.learners.learn import learn

DRUM_LABELS = ("kick", "snare", "hat", "rim", "clap")
MARKUP_LABEL = "<b>rim</b>"
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def generate_clusters(labels=DRUM_LABELS, class_size=40, dimensions=2, spread=0.085, seed=0):
    """Return a Gaussian cluster per label, centred on a circle in the first two features."""
    rng = np.random.default_rng(seed)
    classes = np.repeat(np.arange(len(labels)), class_size)
    angles = 2 * np.pi * classes / len(labels) + 0.4
    points = rng.normal(0.5, spread, (len(classes), dimensions))
    points[:, :2] += 0.3 * np.c_[np.cos(angles), np.sin(angles)][:, :dimensions]
    return Examples(points, classes, tuple(labels))


def generate_swipes(recording_count=3, frame_count=25, seed=0):
    """Return 2-dimensional recordings of a swipe "left" and a swipe "right", and their labels."""
    rng = np.random.default_rng(seed)
    rightward = np.c_[np.linspace(0.2, 0.8, frame_count), np.full(frame_count, 0.5)]
    swipes = [rightward[::-1], rightward] * recording_count
    recordings = [swipe + rng.normal(0, 0.005, swipe.shape) for swipe in swipes]
    return recordings, ["left", "right"] * recording_count


def train_with_report(examples):
    return learn(examples).replace_fields(report=assess(examples, learn))


@contextmanager
def launch_chromium():
    path = shutil.which("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS) as browser,
    ):
        yield browser


def get_page_url(server):
    return server.wait_for_line(r"The page is at (\S+)")[1]
