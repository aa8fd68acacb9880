"""Damaged models of every kind, and damaged clips, are either refused or usable."""

import copy
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import planetree_rt as pt
from planetree_rt.cli.summary import format_provenance, format_report, format_tree_diagram
from planetree_rt.core.features.clips import decode_clip, find_attack_index
from planetree_rt.formats.archive import write_archive
from tests.support.files import corrupt_bytes, expect_success_or_input_error, mutate_json

DIRECTORY = Path(__file__).parent
PATHS = {
    "regression": DIRECTORY / "fixtures" / "version-2-regression.ptree",
    "gesture": DIRECTORY / "fixtures" / "version-2-gesture.ptree",
    "hits": DIRECTORY / "features" / "fixtures" / "recipe-2.ptree",
}
SAMPLES, SAMPLE_RATE = soundfile.read(PATHS["hits"].with_name("recipe-1.flac"), 25_000)
EXTREME_VALUES = [0, -1, 1, 2**31 - 1, -(2**31), 1e38, np.nan, np.inf]


def use_model(model):
    points = np.linspace(-1, 1, 40, dtype=np.float32)[:, None].repeat(model.examples.dimensions, 1)
    assert len(model.compute_outputs(points)[0]) == len(points)
    assert all(map(str, [*format_provenance(model), *format_tree_diagram(model)]))
    list(format_report(model))
    model.to_kernel_model()
    if model.kind == "hits":
        model.detect_hits(SAMPLES, SAMPLE_RATE)


@pytest.fixture(scope="module", params=PATHS)
def archive(request):
    use_model(model := pt.Model.load(PATHS[request.param]))  # loads kernels before tracing memory
    return model.to_archive()


def use_archive(path, archive):
    with expect_success_or_input_error():
        write_archive(path, archive, lambda _: None)
        use_model(pt.Model.load(path))


@settings(max_examples=60)
@given(st.data())
def test_fuzzed_header_is_refused_or_usable(tmp_path, archive, data):
    header = copy.deepcopy(dict(archive.header))
    header = data.draw(mutate_json(header, "audio", "gesture", "hits", "phrases"))
    use_archive(tmp_path / "m.ptree", archive._replace(header=header))


@settings(max_examples=60)
@given(st.data())
def test_extreme_array_value_is_refused_or_usable(tmp_path, archive, data):
    names = sorted(name for name, array in archive.arrays.items() if array.dtype.kind in "iuf")
    array = archive.arrays[name := data.draw(st.sampled_from(names))].copy()
    with np.errstate(invalid="ignore"):
        value = np.float64(data.draw(st.sampled_from(EXTREME_VALUES))).astype(array.dtype)
    array.flat[data.draw(st.integers(0, array.size - 1))] = value
    use_archive(tmp_path / "m.ptree", archive._replace(arrays=archive.arrays | {name: array}))


@given(corrupt_bytes(pt.Model.load(PATHS["hits"]).examples.audio[-1], [b"\xff" * 4, b"-", b"e9"]))
def test_fuzzed_clip_is_refused_or_usable(audio):
    with expect_success_or_input_error():
        clip = decode_clip(audio)
        assert clip.onset_index <= find_attack_index(clip) < len(clip.samples)
