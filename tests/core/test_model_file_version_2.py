"""Version 2 of the model file: other kinds, and example ids, times and audio."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import planetree_rt as pt
from planetree_rt.core.blending import AffineLeaves
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_rt.core.models.regression import RegressionModel
from planetree_rt.core.report import RegressionReport

REGRESSION_FIXTURE = Path(__file__).parent / "fixtures" / "version-2-regression.ptree"


def build_regression_model():
    """Return y = |x| on -2..2, blended on -0.5..0.5. The fixture was saved from this model."""
    examples = pt.Examples.from_targets(
        [[-2], [0], [2]],
        [2, np.nan, 2],
        target_names=("gain",),
        takes=np.int32([4, 4, 9]),
        ids=np.int64([1, 2, 2**40]),
        times=np.float32([0, 0.5, 0]),
        audio=np.array([b"\0\xff", b"", b"clip\0"], object),
    )
    arrays = [[-2], [2]], [0], [[[1], [0]], [[-1], [0]]], [[0], [2]]
    tree = pt.PlaneTree([[0, 1, 1, 1]])
    report = RegressionReport(0.25, 0.5, [0.25], 2)
    return RegressionModel(tree, AffineLeaves(*map(np.float32, arrays)), examples, report)


def test_regression_fixture_loads_all_fields():
    model, expected = pt.Model.load(REGRESSION_FIXTURE), build_regression_model()
    assert model.predict([[-9], [-1], [0.25], [1.5]]).ravel().tolist() == [2, 1, 0.125, 1.5]
    assert (model.output_names, model.report) == (("gain",), expected.report)
    for name, array in expected.examples.get_row_arrays().items():
        np.testing.assert_array_equal(getattr(model.examples, name), array, strict=True)


@pytest.mark.parametrize(("fields", "version"), [({}, 1), ({"ids": np.int64([7])}, 2)])
def test_version_2_is_written_only_when_required(tmp_path, fields, version):
    examples = pt.Examples.from_labels([[0]], ["a"], **fields)
    ClassifierModel.from_constant(0, examples).save(tmp_path / "m.ptree")
    with zipfile.ZipFile(tmp_path / "m.ptree") as zip_file:
        assert json.loads(zip_file.read("model.json"))["version"] == version


@given(st.data())
def test_resized_arrays_are_refused_or_usable(data):
    archive = build_regression_model().to_archive()
    name = data.draw(st.sampled_from(sorted(archive.arrays)))
    shape = data.draw(st.lists(st.integers(0, 3), min_size=1, max_size=3))
    archive.arrays[name] = np.resize(archive.arrays[name], shape)
    try:
        model = RegressionModel.from_archive(archive)
    except ValueError, LookupError:  # `Model.load` reports these as a damaged file
        return
    assert model.predict([1.0]).shape == (1,)


def test_gesture_fixture_detects_the_same_events():
    """The fixture was trained on one rising and one falling ramp of 20 frames."""
    model = pt.Model.load(REGRESSION_FIXTURE.with_name("version-2-gesture.ptree"))
    stream = np.interp(np.arange(200), [50, 70, 130, 150], [0, 1, 1, 0])
    events = [(event.frame, event.label) for event in model.detect_gestures(stream)]
    assert events == [(75, "rise"), (155, "fall")]
