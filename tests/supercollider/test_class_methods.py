import numpy as np
import pytest

import planetree_rt as pt
from tests.support.shared import import_shared_module
from tests.support.supercollider import export_rows, start_sclang
from tests.support.trees import (
    GRID_PATHS,
    GRID_POINTS,
    GRID_TREE,
    make_random_frames,
    sample_edge_case_points,
)

pytestmark = pytest.mark.needs("sclang")


@pytest.fixture(scope="module")
def lang():
    """sclang with the Quark as its only extension, so without sc3-plugins."""
    with start_sclang() as default_lang:
        extension_directory = default_lang.evaluate("Platform.systemExtensionDir")
    with start_sclang(exclude=[extension_directory]) as lang:
        assert lang.evaluate("\\PlaneTree.asClass") is None
        yield lang


def test_classify_matches_grid_from_ugen_help_page(lang):
    assert (
        lang.evaluate(f"{GRID_POINTS}.collect(PlaneTreeRT.classify(_, {GRID_TREE}))") == GRID_PATHS
    )


@pytest.mark.needs("shared", "scsynth")
@pytest.mark.parametrize("dimensions", [1, 2, 8, 13, 104])
def test_classify_matches_ugen_for_edge_case_points(lang, tmp_path, dimensions):
    rng = np.random.default_rng(dimensions)
    frames = make_random_frames(rng, dimensions, depth=5)
    frames[1:15, -2:] = rng.choice([0, 0, 0, -0.0, 1e-40, 0.5, -1, np.nan], (14, 2))
    points = sample_edge_case_points(rng, frames, 1500)
    float64_points = points.astype(np.float64) * (1 + 1e-9)  # sclang Floats are float64
    paths = lang.evaluate(f"""
        var tree = {export_rows(tmp_path / "tree", frames)};
        var points = {export_rows(tmp_path / "points", float64_points)};
        points.collect(PlaneTreeRT.classify(_, tree))""")
    oracle = import_shared_module("supercollider", "ugen_oracle")
    assert paths == oracle.classify_with_ugen(frames, points).tolist()


def test_classify_accepts_all_collection_types(lang):
    points = "[[0.9], 0.9, FloatArray[0.9], List[0.9], [1]]"
    trees = "[[[0.5, 1, 1, 1]], [FloatArray[0.5, 1, 1, 1]], List[List[0.5, 1, 1, 1]]]"
    paths = lang.evaluate(f"{trees}.collect {{ |t| {points}.collect(PlaneTreeRT.classify(_, t)) }}")
    assert paths == [[2] * 5] * 3


def test_treedist_counts_edges_between_paths(lang):
    pairs = [[4, 5], [4, 7], [2, 4], [9, 9], [1, 2**31 - 1], [4.0, 7.0]]
    assert lang.evaluate(f"{pairs}.collect {{ |p| PlaneTreeRT.treedist(*p) }}") == [
        2,
        4,
        1,
        0,
        30,
        4,
    ]


@pytest.mark.parametrize(
    ("code", "expected_message"),
    [
        ("PlaneTreeRT.classify([1], [[0, 1, 0, 1]])", "node 2 is reachable but missing"),
        ("PlaneTreeRT.classify([1, 2], [[0, 1, 1, 1]])", "has 4 values; expected 6"),
        (f"PlaneTreeRT.treedist({pt.NOT_YET}, 2)", "paths must be at least 1"),
        ("{ PlaneTreeRT.kr(0, [1, 2]) }.asSynthDef", "Install sc3-plugins"),
        ("{ PlaneTreeRT.kr(Buffer(s, 1, 4), [1, 2]) }.asSynthDef", "has 4 channels; expected 6"),
        ("{ PlaneTreeRT.kr(0, 0 ! 512) }.asSynthDef", "1 to 511 inputs"),
    ],
)
def test_invalid_arguments_raise_descriptive_errors(lang, code, expected_message):
    assert expected_message in lang.evaluate(f"try {{ {code} }} {{ |error| error.errorString }}")
