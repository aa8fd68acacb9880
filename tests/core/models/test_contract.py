"""What every kind of model must do, through every interface. A new kind adds a factory here."""

import csv
import inspect
import pickle

import numpy as np
import pytest
from numba import typeof

import planetree_rt as pt
from planetree_rt.core.models.bare_tree import BareTreeModel
from planetree_rt.core.models.loading import load_model
from planetree_trainer.pipeline import LEARNERS, TrainingOptions, train_model
from tests.support.audio import train_hit_kit
from tests.support.command import run_planetree

DIMENSIONS = 3
SWIPE = np.linspace(-1, 1, 20)[:, None] * [1, 0.5, 0]
# A stream with two gestures, so that it is an input for every kind but audio.
POINTS = np.vstack([SWIPE[[0] * 30], SWIPE, SWIPE[[-1] * 40], -SWIPE, SWIPE[[0] * 40]])
POINTS = np.float32(POINTS + np.random.default_rng(1).normal(0, 0.01, POINTS.shape))
DTYPE_KINDS = {"i": "i", "f": "f", "s": "O"}


def train_classifier():
    points = np.random.default_rng(0).normal(size=(60, DIMENSIONS))
    labels = np.array(["low", "high", "both"])[(points[:, :2] > 0).sum(axis=1)]
    return train_model(pt.Examples.from_labels(points, labels), TrainingOptions()).model


def train_regression():
    points = np.random.default_rng(0).normal(size=(60, DIMENSIONS))
    examples = pt.Examples.from_targets(points, np.sin(points[:, :2]) * [1e-3, 440])
    return train_model(examples, TrainingOptions()).model


def train_swipes():
    takes, labels = np.repeat(np.int32([0, 1]), len(SWIPE)), np.array(["right", "left"])
    examples = pt.Examples.from_labels(
        np.vstack([SWIPE, -SWIPE]), labels[takes], takes=takes, recipe={"kind": "gesture"}
    )
    return train_model(examples, TrainingOptions()).model


FACTORIES = {
    "hits": train_hit_kit,
    "gesture": train_swipes,
    "regression": train_regression,
    "classifier": train_classifier,
    "bare_tree": lambda: BareTreeModel(train_classifier().tree),
}


@pytest.fixture(scope="module", params=FACTORIES)
def model(request):
    model = FACTORIES[request.param]()
    assert model.kind == request.param
    return model


@pytest.fixture
def points(model):
    return model.examples.points if model.recipe["kind"] == "audio" else POINTS


@pytest.fixture
def model_path(model, tmp_path):
    path = tmp_path / ("m.ptree" if model.is_trained else "m.wav")
    model.save(path)
    return path


def compute_output_rows(model, points):
    """Return the results for `points`, without the frames at which a detector has no event."""
    rows = zip(*(column.tolist() for column in model.compute_outputs(points)), strict=True)
    rows = [row for row in rows if model.is_tree_on_inputs or row[0]]
    assert len(rows) >= 2
    return rows


def find_concrete_kinds(base):
    own = set() if inspect.isabstract(base) else {base.kind}
    return own.union(*map(find_concrete_kinds, base.__subclasses__()))


def test_every_kind_has_a_factory():
    assert find_concrete_kinds(pt.Model) == set(FACTORIES)


def test_trained_kind_has_a_learner(model):
    assert model.is_trained == any(
        learner.model_kind == model.kind for learner in LEARNERS.values()
    )


def test_outputs_match_schema(model, points):
    columns = model.compute_outputs(points)
    assert [(column.shape, column.dtype.kind) for column in columns] == [
        ((len(points),), DTYPE_KINDS[field.osc_type]) for field in model.get_output_schema().fields
    ]
    assert all(len(column) == 0 for column in model.compute_outputs(points[:0]))


def test_confidence_is_a_fraction_and_zero_for_nan(model, points):
    confidences = model.confidence(np.vstack([points, [np.nan] * model.examples.dimensions]))
    assert confidences.min() == confidences[-1] == 0 < confidences.max() <= 1


def test_result_depends_only_on_earlier_points(model, points):
    for count in (1, len(points) // 2):
        np.testing.assert_array_equal(model.predict(points[:count]), model.predict(points)[:count])


def test_wrong_width_is_refused(model):
    for method in (model.predict, model.confidence):
        with pytest.raises(pt.InputError, match=rf"expected \({model.examples.dimensions},\)"):
            method([0.0] * (model.examples.dimensions + 1))


def test_summary_describes_model(model, points):
    summary = model.get_summary()
    assert (summary.kind, summary.dimensions) == (model.kind, points.shape[1])
    assert (summary.leaf_count, summary.example_count) == (
        len(model.path_labels),
        len(model.examples),
    )
    assert [entry.label for entry in summary.classes] == list(model.labels)


def test_file_and_pickle_round_trips_keep_outputs(model, points, model_path):
    for restored in (load_model(model_path), pickle.loads(pickle.dumps(model))):
        assert restored.get_summary() == model.get_summary()
        assert compute_output_rows(restored, points) == compute_output_rows(model, points)


def test_kernel_model_has_the_common_numba_type(model):
    reference = BareTreeModel(pt.PlaneTree([[0, 1, 1, 1]])).to_kernel_model()
    assert typeof(model.to_kernel_model()) == typeof(reference)


def test_osc_replies_equal_outputs(model, points, model_path, start_server):
    client, address = start_server(model_path).create_client(), model.get_output_schema().address
    for point in points.tolist():
        client.send("m/in", *point)
    expected_rows = compute_output_rows(model, points)
    assert [tuple(client.wait_for(address)) for _ in expected_rows] == expected_rows


def test_classify_command_prints_outputs(model, points, model_path, tmp_path):
    np.save(tmp_path / "points.npy", points)
    output = run_planetree("classify", model_path, tmp_path / "points.npy").stdout
    header, *rows = csv.reader(output.splitlines())
    names = [field.name for field in model.get_output_schema().fields]
    assert header[: len(names)] == names
    for cells, expected in zip(rows, compute_output_rows(model, points), strict=True):
        printed = [type(value)(cell) for value, cell in zip(expected, cells, strict=False)]
        assert printed == pytest.approx(expected, abs=1e-6)


def test_show_command_describes_and_plots_model(model, model_path, tmp_path):
    output = run_planetree("show", model_path, "--plot", tmp_path / "m.png").stdout
    assert model.get_summary().description in output
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")
