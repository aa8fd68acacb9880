import numpy as np
import pandas as pd
import pytest

import planetree_rt as pt
from planetree_trainer import separate

FRAME = pd.DataFrame({"tilt": [0.0, 0.1, 1.0, 0.9], "reach": [1.0, 0.9, 0.0, 0.1]})
LABELS = ["rest", "rest", "point", "point"]


@pytest.fixture(scope="module")
def model():
    return separate(FRAME, LABELS, "line").model


def test_data_frame_columns_are_matched_by_name(model):
    shuffled = FRAME[["reach", "tilt"]].rename(columns=str.upper).assign(pose=LABELS)
    assert model.predict(shuffled).tolist() == LABELS
    assert (model.confidence(shuffled) == model.confidence(FRAME.to_numpy())).all()
    with pytest.raises(pt.InputError, match="no column is called 'reach'"):
        model.predict(FRAME.rename(columns={"reach": "other"}))


def test_batch_confidence_equals_single_point_confidence(model):
    points = np.random.default_rng(0).random((5000, 2))
    assert model.confidence(points)[::97].tolist() == [model.confidence(p) for p in points[::97]]


def test_min_confidence_above_one_is_refused(model):
    with pytest.raises(pt.InputError, match="from 0 to 1"):
        model.predict(FRAME, min_confidence=50)


def test_saving_never_replaces_a_file_of_another_kind(model, tmp_path):
    (table := tmp_path / "examples.csv").write_text("1,a\n")
    with pytest.raises(pt.InputError, match=r"ending in \.ptree"):
        model.save(table)
    assert table.read_text() == "1,a\n"


def test_callable_metric_receives_data_frame_rows():
    index = pt.VPTree(FRAME, metric=lambda a, b: abs(a - b).sum())
    assert index.query(FRAME)[1].ravel().tolist() == [0, 1, 2, 3]
