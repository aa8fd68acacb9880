import io

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from planetree_rt import InputError, PlaneTree
from planetree_rt.common.files import require_file
from planetree_rt.common.limits import MAX_DIMENSIONS, MAX_FILE_BYTES
from tests.support.files import (
    corrupt_bytes,
    expect_success_or_input_error,
    get_float_bits,
    make_chain_tree,
    make_random_float_tree,
    write_file,
)

SUFFIXES = [".wav", ".json", ".csv", ".tsv", ".npy"]
FRAMES = [[0.5, 0.25, -0.75, 2, 1, 0], [0, 0, 0, 0, 0, 0], [0.5, 0.5, 100.25, 1e-6, 1, 1]]


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".WAV"])
def test_every_float_round_trips(tmp_path, suffix):
    tree = make_random_float_tree(depth=12, dimensions=9)
    tree.write(tmp_path / f"t{suffix}")
    assert get_float_bits(PlaneTree.read(tmp_path / f"t{suffix}").frames) == get_float_bits(
        tree.frames
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_nan_round_trips(tmp_path, suffix):
    PlaneTree([[np.nan, 2, 1, 1]]).write(tmp_path / f"t{suffix}")
    frames = PlaneTree.read(tmp_path / f"t{suffix}").frames
    np.testing.assert_array_equal(frames, [[np.nan, 2, 1, 1]])


def test_reads_xamrt_tree_with_tabs_and_zero_frames(tmp_path):
    text = "".join("\t".join(map(str, frame)) + "\t\n" for frame in FRAMES)
    tree = PlaneTree.read(write_file(tmp_path / "xamrt.csv", text))
    assert tree.leaf_paths.tolist() == [2, 6, 7]
    assert get_float_bits(tree.frames[[0, 2]]) == get_float_bits([FRAMES[0], FRAMES[2]])


def test_export_marks_unreachable_frames_as_leaves(tmp_path):
    PlaneTree(FRAMES).write(tmp_path / "t.wav")
    assert soundfile.read(tmp_path / "t.wav")[0][1].tolist() == [0, 0, 0, 0, 1, 1]


def test_reads_big_endian_array_and_double_aiff(tmp_path):
    np.save(tmp_path / "t.npy", np.asfortranarray(np.array(FRAMES, ">f8")))
    soundfile.write(tmp_path / "t.aiff", np.array(FRAMES), 48000, "DOUBLE")
    for name in ("t.npy", "t.aiff"):
        assert get_float_bits(PlaneTree.read(tmp_path / name).frames) == get_float_bits(
            PlaneTree(FRAMES).frames
        )


def encode_integer_wav():
    file = io.BytesIO()
    soundfile.write(file, np.array(FRAMES), 44100, format="WAV")
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.wav", encode_integer_wav(), "PCM_16.*integer samples"),
        ("t.wav", PlaneTree(FRAMES).to_bytes(".wav")[:-24], "node 3 is reachable but missing"),
        ("t.wav", b"RIFF", "not a sound file"),
        ("t.json", [[0, 1, 0, 1, 1]], "even width"),
        ("t.json", [[0, 1, 0, 1]], "node 2 is reachable but missing"),
        ("t.json", [[0, 1, 0, 1], [0, 1, 1]], "frame 2 is not 4 numbers"),
        ("t.json", [[0, None, 1, 1]], "frame 1 is not 4 numbers"),
        ("t.json", {"cols": 1}, "not a tree"),
        ("t.json", "[" * 100_000, "nested too deeply"),
        ("t.json", "", "empty"),
        ("t.csv", "0,1,0,1\n0,1,1\n0,1,1,1\n", "line 2 has 3 values"),
        ("t.csv", "0,1,1,kick\n", "column 4 contains text"),
        ("t.csv", "0,1,1,\n0,1,1,1\n", "line 1, column 4: '' is not a number"),
        ("t.npy", b"\x93NUMPY", "not a valid .npy"),
        ("t.scd", "()", "not a readable tree format"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_name_file_and_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        PlaneTree.read(write_file(tmp_path / name, content))


def test_pickled_array_is_rejected(tmp_path):
    np.save(tmp_path / "t.npy", np.array(FRAMES, object))
    with pytest.raises(InputError, match="pickled"):
        PlaneTree.read(tmp_path / "t.npy")


@pytest.mark.parametrize("suffix", [".wav", ".scd"])
@pytest.mark.parametrize(
    ("depth", "dimensions", "cause"),
    [(1, 512, "limit of 511"), (24, 1, "limit of 23"), (22, 16, "256 MB")],
)
def test_export_over_limit_keeps_existing_file(tmp_path, suffix, depth, dimensions, cause):
    path = write_file(tmp_path / f"t{suffix}", "old")
    with pytest.raises(InputError, match=cause):
        make_chain_tree(depth, dimensions).write(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_export_at_limits_succeeds(tmp_path):
    make_chain_tree(1, 511).write(tmp_path / "wide.wav")
    assert PlaneTree.read(tmp_path / "wide.wav").dimensions == 511
    make_chain_tree(23).check_ugen_limits()
    make_chain_tree(22, 15).check_ugen_limits()  # exactly 256 MB


def test_dimension_limit_boundary(tmp_path):
    make_chain_tree(1, MAX_DIMENSIONS).write(tmp_path / "t.csv")
    assert PlaneTree.read(tmp_path / "t.csv").dimensions == MAX_DIMENSIONS
    make_chain_tree(1, MAX_DIMENSIONS + 1).write(tmp_path / "t.npy")
    with pytest.raises(InputError, match="limit of 4,096"):
        PlaneTree.read(tmp_path / "t.npy")


def test_file_size_limit_boundary(tmp_path):
    path = tmp_path / "sparse.csv"
    with path.open("wb") as file:
        file.truncate(MAX_FILE_BYTES)
        assert require_file(path) == path
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 2 GB"):
        PlaneTree.read(path)
    path.unlink()


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(data=st.data())
def test_fuzzed_trees_are_rejected_or_usable(tmp_path, suffix, data):
    path = write_file(tmp_path / f"t{suffix}", PlaneTree(FRAMES).to_bytes(suffix))
    PlaneTree.read(path).classify([0, 0])  # compiles before memory is traced
    fragments = [b"\xff\xff\xff\x7f", b"9" * 12, b"1e999", b"[", b'"', b"\n", b"-", b"null"]
    write_file(path, data.draw(corrupt_bytes(path.read_bytes(), fragments)))
    with expect_success_or_input_error():
        tree = PlaneTree.read(path)
        assert tree.classify(np.zeros(tree.dimensions)) in tree.leaf_paths
