"""The arguments of `train_gestures`, and the held-out score."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from planetree_rt.common.errors import InputError
from planetree_trainer.gestures.api import train_gestures
from planetree_trainer.gestures.learn import learn_gestures
from planetree_trainer.gestures.scoring import score_gestures
from tests.support.gestures import SHAPES, perform_gesture, record_gestures

RAMP = np.linspace(0, 1, 20)


@pytest.fixture(scope="module")
def model():
    return train_gestures(*record_gestures(SHAPES, 2, np.random.default_rng(0)), score=True)


def test_score_is_high_for_distinct_gestures_and_low_for_mixed_labels(model):
    assert (model.report.score, model.report.folds) == (1, 2)
    classes = np.array([0, 1, 2, 0, 1, 2], np.int32)[model.examples.takes]
    assert score_gestures(replace(model.examples, classes=classes), learn_gestures).score < 0.4


def test_each_fold_holds_out_whole_recordings_except_a_single_one(model):
    training_takes = []

    def fit(examples):
        training_takes.append(set(examples.takes.tolist()))
        return model

    examples = model.examples
    score_gestures(examples.select_rows(examples.takes != 5), fit)
    assert training_takes == [{1, 3, 4}, {0, 2, 4}]
    assert score_gestures(examples.select_rows(examples.takes % 2 == 0), fit) is None


def test_training_is_deterministic_and_can_be_interrupted(model):
    np.testing.assert_array_equal(learn_gestures(model.examples).tree.planes, model.tree.planes)

    def interrupt(task, fraction):
        if fraction > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learn_gestures(model.examples, progress=interrupt)


def test_recordings_at_different_rates_with_named_columns():
    random, (path, _) = np.random.default_rng(0), SHAPES["vee"]
    recordings = [
        pd.DataFrame(perform_gesture((path, rate), random), columns=["x", "y"])
        for rate in (30, 30, 150)
    ]
    times = [1e9 + np.linspace(0, 1, len(each)) for each in recordings]
    model = train_gestures(recordings, [7] * 3, times=times)
    frames = pd.DataFrame(perform_gesture((path, 200), random), columns=["x", "y"])[["y", "x"]]
    events = model.detect_gestures(frames, np.linspace(0, 1, len(frames)))
    assert [event.label for event in events] == [7]


@pytest.mark.parametrize(
    ("recordings", "labels", "options", "message"),
    [
        ([], [], {}, "at least one recording"),
        ([RAMP], None, {}, "1 recordings and 0 labels"),
        ([RAMP, [1.0]], ["a", "b"], {}, "recording 1: .* at least 2 frames"),
        ([RAMP, np.ones((5, 2))], ["a", "b"], {}, "recording 1: frames have 2 values"),
        ([[0, np.nan]], ["a"], {}, "recording 0: row 1, .* NaN"),
        ([RAMP], ["a"], {"times": [RAMP[::-1]]}, "must not decrease"),
        ([RAMP], ["a"], {"sensitivity": 2}, "sensitivity"),
        ([RAMP], ["a"], {"seed": -1}, "seed is -1"),
        ([RAMP], ["background"], {}, "Record a gesture"),
        ([RAMP * 0], ["a"], {}, "same values"),
        ([RAMP] * 129, range(129), {}, "129 gestures exceed"),
        ([RAMP, np.linspace(1, 0, 9000)], ["a", "b"], {}, "'b' has .* more than 100 times"),
    ],
)
def test_invalid_argument_raises_input_error(recordings, labels, options, message):
    with pytest.raises(InputError, match=message):
        train_gestures(recordings, labels, **options)


def test_examples_without_takes_are_rejected(model):
    with pytest.raises(InputError, match="Add a take column"):
        train_gestures(replace(model.examples, takes=None))
