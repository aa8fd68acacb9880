import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from planetree_rt import InputError
from planetree_rt.formats import array_files
from planetree_trainer import read_examples
from tests.support.files import corrupt_bytes, expect_success_or_input_error, write_file

X, Y = np.array([[0.5, 1], [2, 3], [4, 5]]), np.array([16777217, 3, 3])


def assert_expected_examples(examples):
    assert examples.points.tolist() == X.tolist()
    assert (examples.labels, examples.classes.tolist()) == ((3, 16777217), [1, 0, 0])
    assert examples.names.tolist() == ["row 0", "row 1", "row 2"]


def test_single_array_is_read_as_table(tmp_path):
    np.save(tmp_path / "last.npy", np.column_stack([X, Y]).astype(">f8"))
    np.save(tmp_path / "first.npy", np.column_stack([Y, X]))
    assert_expected_examples(read_examples(tmp_path / "last.npy"))
    assert_expected_examples(read_examples(tmp_path / "first.npy", label=1))


def test_labels_are_read_from_following_file(tmp_path):
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", Y)
    assert_expected_examples(read_examples([tmp_path / "X.npy", tmp_path / "y.npy"]))


@pytest.mark.parametrize(
    "content",
    [
        {"X": X, "y": Y, "weights": Y + 1},
        {"arr_0": X, "arr_1": Y.astype("S")},
        {"data": X, "target": Y[:, None]},
        {"table": np.column_stack([X, Y])},
    ],
)
def test_npz_arrays_are_identified_by_name_or_shape(tmp_path, content):
    np.savez_compressed(tmp_path / "a.npz", **content)
    assert_expected_examples(read_examples(tmp_path / "a.npz"))


def test_label_selects_array(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, drum=Y, player=Y + 1)
    with pytest.raises(InputError, match=r"'drum', 'player'. Select one with `label`"):
        read_examples(tmp_path / "a.npz")
    assert_expected_examples(read_examples(tmp_path / "a.npz", label="drum"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"X": np.where(X == 3, np.nan, X), "y": Y}, r"row 1, column 1 \(counting from 0\) is NaN"),
        ({"X": X, "y": [1, np.nan, 2]}, "row 1 has no label"),
        ({"X": X, "y": Y[:2]}, r"labels have shape \(2,\); expected \(3,\)"),
        ({"X": X * 1j, "y": Y}, "complex"),
        ({"X": X, "y": Y.astype(object)}, "pickled"),
        ({"X": X[None], "y": Y}, r"shape \(1, 3, 2\)"),
        ({"a": X, "b": X}, "cannot identify the feature array"),
    ],
)
def test_invalid_npz_is_rejected(tmp_path, content, cause):
    np.savez(tmp_path / "a.npz", **content)
    with pytest.raises(InputError, match=f"a.npz: .*{cause}"):
        read_examples(tmp_path / "a.npz")


def test_targets_are_columns_or_arrays(tmp_path):
    np.save(tmp_path / "table.npy", np.column_stack([Y / 4, X]))
    np.savez(tmp_path / "a.npz", X=X, gain=Y / 4, pan=Y)
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", Y[:, None] / 4)
    for name, target in [("table.npy", 1), ("a.npz", "gain"), ("X.npy", str(tmp_path / "y.npy"))]:
        examples = read_examples(tmp_path / name, targets=target)
        assert examples.points.tolist() == X.tolist()
        assert examples.targets.tolist() == np.float32(Y[:, None] / 4).tolist()


def test_size_limit_counts_decoded_float32_bytes(tmp_path, monkeypatch):
    np.savez_compressed(
        tmp_path / "a.npz", X=np.zeros((1000, 10), np.uint8), y=np.zeros(1000, bool)
    )
    monkeypatch.setattr(array_files, "MAX_FILE_BYTES", 40_000)
    assert len(read_examples(tmp_path / "a.npz")) == 1000
    monkeypatch.setattr(array_files, "MAX_FILE_BYTES", 39_999)
    with pytest.raises(InputError, match=r"decodes to .* of float32, which exceeds the limit"):
        read_examples(tmp_path / "a.npz")


def test_header_larger_than_file_is_rejected(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="truncated"):
        read_examples(tmp_path / "a.npy")


@given(st.data())
def test_fuzzed_npz_bytes_are_rejected_or_read(tmp_path, data):
    np.savez_compressed(file := io.BytesIO(), X=X, y=Y)
    path = write_file(
        tmp_path / "a.npz", data.draw(corrupt_bytes(file.getvalue(), [b"\xff\xff\xff\x7f"]))
    )
    with expect_success_or_input_error():
        assert len(read_examples(path))


@given(
    st.dictionaries(
        st.sampled_from(["X", "y", "takes", "columns", "other"]),
        arrays(
            st.sampled_from(["f2", "f8", "i8", "?", "U2", "S2", "M8[s]", "f4,i4"]),
            array_shapes(min_dims=0, min_side=0, max_side=3),
        ),
    )
)
def test_fuzzed_arrays_are_rejected_or_read(tmp_path, content):
    np.savez(tmp_path / "a.npz", **{"X": X, **content})
    with expect_success_or_input_error():
        assert len(read_examples(tmp_path / "a.npz", say=len))
