"""The model interface and the file of a gesture model."""

import numpy as np
import pytest

from planetree_rt import Model
from planetree_rt.common.errors import InputError
from planetree_rt.core.gestures.report import GestureReport
from planetree_rt.core.models.gesture import GestureModel
from tests.support.gestures import SHAPES, render_performances


def test_saved_model_gives_identical_events(model, tmp_path):
    model = model.replace_fields(sensitivity=0.6, report=GestureReport(0.8, 1.0, 0.7, 3))
    model.save(tmp_path / "shapes.ptree")
    loaded = Model.load(tmp_path / "shapes.ptree")
    frames, expected = render_performances(SHAPES, 2, np.random.default_rng(1))
    assert len(loaded.detect_gestures(frames)) == len(expected)
    assert loaded.detect_gestures(frames) == model.detect_gestures(frames)
    assert (loaded.sensitivity, loaded.report) == (0.6, model.report)
    np.testing.assert_array_equal(loaded.examples.points, model.examples.points)


@pytest.mark.parametrize(
    ("name", "modify"),
    [
        ("templates", lambda array: array[:, 1:]),
        ("template_table", lambda array: array[1:]),
        ("projection", lambda array: array * np.nan),
        ("window_lengths", lambda array: array * 1e6),
        ("window_lengths", lambda array: array[:0]),
        ("leaf_classes", lambda array: array + 3),
        ("leaf_classes", np.zeros_like),
    ],
)
def test_inconsistent_array_is_rejected(model, name, modify):
    archive = model.to_archive()
    archive.arrays[name] = modify(archive.arrays[name])
    with pytest.raises(InputError, match=name):
        GestureModel.from_archive(archive)


def test_predict_and_confidence_have_a_value_per_frame(model):
    frames, _ = render_performances(SHAPES, 1, np.random.default_rng(1))
    rows, labels, confidences, _ = map(list, zip(*model.detect_gestures(frames), strict=True))
    assert np.flatnonzero(model.predict(frames) != "background").tolist() == rows
    assert model.predict(frames)[rows].tolist() == labels
    assert model.confidence(frames)[rows].tolist() == confidences
    with pytest.raises(InputError, match="needs a stream"):
        model.predict(frames[0])


def test_summary_counts_recordings(model):
    summary = model.get_summary()
    assert (summary.description, summary.dimensions) == ("3 gestures, 9 recordings of 2 inputs", 2)
    assert [(each.example_count, len(each.paths)) for each in summary.classes] == [(3, 1)] * 3


def test_export_to_buffer_is_refused(model):
    with pytest.raises(InputError, match="Serve the model"):
        model.export_bytes(".wav")
