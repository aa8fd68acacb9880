import copy
import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from planetree_rt import InputError, Model
from planetree_rt.cli.main import main
from planetree_rt.formats import archive, array_files
from tests.support.files import (
    corrupt_bytes,
    expect_success_or_input_error,
    make_complete_model,
    mutate_json,
    write_file,
)

VERSION_1 = Path(__file__).parent / "fixtures" / "version-1.ptree"


def read_members():
    with zipfile.ZipFile(VERSION_1) as zip_file:
        return {name: zip_file.read(name) for name in zip_file.namelist()}


def read_header():
    return json.loads(read_members()["model.json"])


def write_modified_model(directory, header=None, **new_arrays):
    content = read_members()
    if header is not None:
        content["model.json"] = json.dumps(header)
    for name, array in new_arrays.items():
        np.save(file := io.BytesIO(), array)
        content[f"{name}.npy"] = file.getvalue()
    with zipfile.ZipFile(directory / "m.ptree", "w") as zip_file:
        for name, data in content.items():
            zip_file.writestr(name, data)
    return directory / "m.ptree"


def assert_all_fields_match(model):
    expected = make_complete_model()
    assert model.path_labels == {3: "kick", 4: "snäre", 5: 7}
    assert model.tree.frames.tolist() == [[0.5, 0, 1, 0, 0, 1], [0, 0, 0, 1, 1, 1]]
    assert model.leaf_trust.tolist() == [1, 0.5, 0.25]
    assert (model.labels, model.examples.columns) == (("kick", 7, "snäre"), ("x", "y"))
    assert (model.report, model.notes) == (expected.report, expected.notes)
    assert model.recipe == expected.recipe
    for name, array in expected.examples.get_row_arrays().items():
        np.testing.assert_array_equal(getattr(model.examples, name), array, strict=True)


def use_model(path):
    model = Model.load(path)
    assert 0 <= model.confidence(np.zeros(model.tree.dimensions)) <= 1
    assert CliRunner().invoke(main, ["show", str(path)], catch_exceptions=False).exit_code == 0
    model.save(path.with_stem("again"))


def test_version_1_fixture_loads_all_fields():
    assert_all_fields_match(Model.load(VERSION_1))


def test_round_trip_keeps_all_fields_and_bytes(tmp_path):
    make_complete_model().save(tmp_path / "a.ptree")
    assert_all_fields_match(Model.load(tmp_path / "a.ptree"))
    Model.load(tmp_path / "a.ptree").save(tmp_path / "b.ptree")
    assert (tmp_path / "a.ptree").read_bytes() == (tmp_path / "b.ptree").read_bytes()


def test_saving_reproduces_version_1_bytes(tmp_path):
    Model.load(VERSION_1).save(tmp_path / "m.ptree")
    with zipfile.ZipFile(tmp_path / "m.ptree") as zip_file:
        assert {name: zip_file.read(name) for name in zip_file.namelist()} == read_members()


def test_unknown_kind_is_refused(tmp_path):
    with pytest.raises(InputError, match="kind is 'forest'; expected one of classifier"):
        Model.load(write_modified_model(tmp_path, read_header() | {"kind": "forest"}))


def test_big_endian_arrays_load(tmp_path):
    rows = make_complete_model().examples.get_row_arrays()
    swapped = {name: array.astype(array.dtype.newbyteorder(">")) for name, array in rows.items()}
    assert_all_fields_match(Model.load(write_modified_model(tmp_path, **swapped)))


def test_a_newer_format_is_refused_by_name_and_never_replaced(tmp_path):
    path = write_modified_model(tmp_path, {"format": "planetree-model", "version": 3})
    before = path.read_bytes()
    for action in (Model.load, make_complete_model().save):
        with pytest.raises(InputError, match=r"m\.ptree: format version 3 is newer"):
            action(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"accuracy": "high"}, "accuracy"),
        ({"suggested_confidence": float("nan")}, "suggested_confidence"),
        ({"confusion": [[1, 0], [0, 1]]}, "confusion"),
        ({"confusion": [[-1, 0, 0]] * 3}, "confusion"),
        ({"doubtful": [[3, 0]]}, "doubtful"),
        ({"doubtful": [[0, 3]]}, "doubtful"),
        ({"surprise": 1}, "unknown"),
    ],
)
def test_a_malformed_report_is_refused(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        Model.load(
            write_modified_model(
                tmp_path, read_header() | {"report": read_header()["report"] | change}
            )
        )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"children": np.array([[1, -1], [0, -2]])}, "two paths"),
        ({"children": np.array([[5, -1], [-2, -3]])}, "node 2 is reachable but missing"),
        ({"leaf_classes": np.array([0, 1, 3])}, "outside the 3 labels"),
        ({"leaf_classes": np.array([0, 1, 2**32])}, "out of range"),
        ({"leaf_trust": np.array([1, np.nan, 1])}, "trust"),
        ({"classes": np.array([0.5, 1, 2])}, "classes is float64"),
        ({"points": np.full((3, 2), np.inf)}, "infinity"),
        ({"windows": np.zeros((3, 2, 5))}, "windows"),
        ({"names": np.full(3, 2**31, np.uint32).view("U1")}, "names"),
        ({"names": np.array([print] * 3)}, "pickled"),
    ],
)
def test_a_malformed_array_is_refused(tmp_path, change, cause):
    with pytest.raises(InputError, match=f"m.ptree: not a valid .*{cause}"):
        Model.load(write_modified_model(tmp_path, **change))


def test_flipped_bit_in_examples_is_detected(tmp_path):
    data = bytearray(VERSION_1.read_bytes())
    data[data.index(np.float32(0.9).tobytes())] ^= 1
    with pytest.raises(InputError, match="CRC"):
        Model.load(write_file(tmp_path / "m.ptree", bytes(data)))


def test_invalid_model_is_not_saved(tmp_path):
    path, model = write_file(tmp_path / "m.ptree", "old"), make_complete_model()
    with pytest.raises(InputError, match="cannot be saved"):
        replace(model, report=copy.replace(model.report, doubtful=[[99, 0]])).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_numpy_numbers_in_notes_are_saved(tmp_path):
    replace(make_complete_model(), notes={"seed": np.int64(4)}).save(tmp_path / "m.ptree")
    assert archive.read_notes(tmp_path / "m.ptree") == {"seed": 4}


def test_size_limit_boundaries(tmp_path, monkeypatch):
    unpacked = sum(map(len, read_members().values()))
    monkeypatch.setattr(array_files, "MAX_FILE_BYTES", unpacked)
    Model.load(VERSION_1)
    monkeypatch.setattr(array_files, "MAX_FILE_BYTES", unpacked - 1)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        Model.load(VERSION_1)
    monkeypatch.setattr(archive, "MAX_FILE_BYTES", 2**16 + unpacked)
    make_complete_model().save(tmp_path / "m.ptree")
    monkeypatch.setattr(archive, "MAX_FILE_BYTES", 2**16)
    with pytest.raises(InputError, match="would exceed the limit"):
        make_complete_model().save(tmp_path / "m.ptree")


@pytest.fixture
def compiled_kernels(tmp_path):
    use_model(write_modified_model(tmp_path))


@given(st.data())
def test_fuzzed_bytes_are_refused_or_usable(tmp_path, compiled_kernels, data):
    content = data.draw(
        corrupt_bytes(VERSION_1.read_bytes(), [b"\xff\xff\xff\x7f", b"\x08", b"\x0c"])
    )
    with expect_success_or_input_error():
        use_model(write_file(tmp_path / "m.ptree", content))


@settings(max_examples=200)
@given(st.data())
def test_fuzzed_headers_are_refused_or_usable(tmp_path, compiled_kernels, data):
    path = write_modified_model(tmp_path, data.draw(mutate_json(read_header(), "kind", "audio")))
    with expect_success_or_input_error():
        use_model(path)


@settings(max_examples=200)
@given(
    st.sampled_from(sorted(make_complete_model().to_archive().arrays)),
    arrays(
        st.sampled_from(["f4", ">f8", "i4", "i8", "u1", "?", "U2", "c8"]),
        array_shapes(min_dims=0, min_side=0, max_side=4) | st.sampled_from([(3,), (3, 2), (2, 2)]),
    ),
)
def test_fuzzed_arrays_are_refused_or_usable(tmp_path, compiled_kernels, name, array):
    path = write_modified_model(tmp_path, **{name: array})
    with expect_success_or_input_error():
        use_model(path)
