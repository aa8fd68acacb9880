import numpy as np
import pytest

from planetree_rt import Examples
from planetree_trainer.clock_inputs import find_clock_inputs

TAKES = np.repeat(np.arange(4, dtype=np.int32), 30)
STEPS = np.tile(np.arange(30), 4)
SMOOTH_SWEEP = (1 - np.cos(np.pi * STEPS / 29)) / 2


def find_clocks(values, seed, has_signal=True, takes=TAKES):
    sensor = np.random.default_rng(seed).normal(size=len(TAKES)) + 2 * (TAKES % 2) * has_signal
    examples = Examples.from_labels(np.column_stack([sensor, values]), TAKES % 2, takes=takes)
    return find_clock_inputs(examples)


def make_milliseconds(seed):
    return np.cumsum(np.random.default_rng(seed).integers(12, 29, len(TAKES))) + 3000 * TAKES


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("takes", [TAKES, None, np.arange(len(TAKES), dtype=np.int32)])
def test_clocks_and_counters_are_found(seed, takes):
    milliseconds = make_milliseconds(seed)
    for values in milliseconds, np.arange(len(TAKES)), 1.9e9 + milliseconds / 20:
        assert find_clocks(values, seed, takes=takes if values.max() > 200 else TAKES) == (2,)


@pytest.mark.parametrize("seed", range(5))
def test_seconds_and_restarting_clocks_are_found(seed):
    assert find_clocks(make_milliseconds(seed) / 1000, seed) == (2,)
    assert find_clocks(5000 + 20 * STEPS + 900 * (TAKES % 2), seed, has_signal=False) == (2,)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("values", "has_signal"),
    [
        (STEPS * 30, True),
        (STEPS * 10 + 500 * (TAKES % 2), True),
        (np.linspace(0, 1, len(TAKES)), True),
        (np.linspace(-90, 90, len(TAKES)), True),
        (200 * (TAKES + SMOOTH_SWEEP), True),
        (5000 * TAKES, True),
        (np.linspace(0, 1023, len(TAKES)).round(), False),
    ],
)
def test_swept_sensors_are_not_clocks(seed, values, has_signal):
    assert find_clocks(values, seed, has_signal) == ()


def test_only_varying_input_is_kept():
    points = np.column_stack([make_milliseconds(0), np.ones(len(TAKES))])
    assert find_clock_inputs(Examples.from_labels(points, TAKES, takes=TAKES)) == ()
