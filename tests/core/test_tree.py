import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import planetree_rt as pt
from tests.support.trees import (
    GRID_PATHS,
    GRID_POINTS,
    GRID_TREE,
    compute_reference_paths,
    make_random_frames,
    sample_edge_case_points,
)

SPLIT = [[0.5, 1.0, 1, 1]]  # above 0.5 is path 2


def build_chain_tree(depth):
    """Return a tree in which every left child is a leaf."""
    children = [[~level, level + 1] for level in range(depth)]
    children[-1][1] = ~depth
    return pt.PlaneTree.from_nodes([[-level, 1] for level in range(depth)], children)[0]


def test_grid_from_ugen_help_file():
    assert pt.PlaneTree(GRID_TREE).classify(GRID_POINTS).tolist() == GRID_PATHS
    for frames in (GRID_TREE, np.array(GRID_TREE), np.float32(GRID_TREE), pt.PlaneTree(GRID_TREE)):
        assert [pt.classify(point, frames) for point in GRID_POINTS] == GRID_PATHS


@given(st.integers(1, 40), st.integers(1, 7), st.integers(0, 600), st.integers(0, 999))
def test_every_traversal_matches_reference(dimensions, depth, count, seed):
    rng = np.random.default_rng(seed)
    frames = make_random_frames(rng, dimensions, depth, early_leaves=seed % 4 / 6)
    points, tree = sample_edge_case_points(rng, frames, count), pt.PlaneTree(frames)
    expected = compute_reference_paths(frames, points).tolist()
    assert tree.classify(points).tolist() == expected
    assert tree.leaf_paths[tree.find_leaves(points)].tolist() == expected
    assert pt.PlaneTree(tree.frames).classify(points).tolist() == expected
    assert [tree.classify(point) for point in points[:20]] == expected[:20]
    assert [pt.classify(point, frames) for point in points[:20].tolist()] == expected[:20]


def make_read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [5, 70_001])  # the larger is traversed in chunks, by threads
@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.float64,
        np.asfortranarray,
        make_read_only,
        lambda points: points.astype(">f4"),
        lambda points: points.repeat(2, axis=1)[:, ::2],
        lambda points: list(map(tuple, points.tolist())),
    ],
)
def test_points_of_any_type_and_layout(convert, count):
    rng = np.random.default_rng(1)
    frames = make_random_frames(rng, 13, 8, early_leaves=0.1)
    points, tree = sample_edge_case_points(rng, frames, count), pt.PlaneTree(frames)
    expected, converted = compute_reference_paths(frames, points), convert(points)
    assert np.array_equal(tree.classify(converted), expected)
    for row in range(5):
        assert type(tree.classify(converted[row])) is int
        assert (
            tree.classify(converted[row])
            == pt.classify(converted[row], convert(frames))
            == expected[row]
        )


@pytest.mark.filterwarnings("error")
def test_numbers_too_large_for_float32_are_infinite():
    tree = pt.PlaneTree([[0, 0, 1, 1, 1, 1]])
    for point in ([1e300, -1e200], np.array([1e300, -1e200])):
        assert tree.classify(point) == tree.classify([point])[0] == 3  # inf - inf goes right


def test_one_dimensional_point_differs_from_batch():
    tree = pt.PlaneTree(SPLIT)
    assert tree.classify(0.9) == tree.classify([0.9]) == 2
    assert tree.classify([[0.9]]).tolist() == tree.classify([np.array([0.9])]).tolist() == [2]
    assert tree.classify([]).shape == (0,)


def test_closed_gate_repeats_previous_path():
    tree = pt.PlaneTree(SPLIT)
    paths = tree.classify([[1], [1], [0], [0], [0], [0]], gate=[0, 1, -1, np.nan, 1e-40, 0.001])
    assert paths.tolist() == [pt.NOT_YET, 2, 2, 2, 2, 3]
    assert (tree.classify([1], gate=0), tree.classify([1], gate=1)) == (pt.NOT_YET, 2)
    with pytest.raises(pt.InputError, match=r"gate has shape \(3,\)"):
        tree.classify([[1], [0]], gate=[1, 1, 1])


@pytest.mark.parametrize("convert", [copy.deepcopy, np.array, np.float32])
def test_classify_detects_frames_modified_between_calls(convert):
    frames = convert(SPLIT)
    assert pt.classify([0.9], frames) == 2
    frames[0][0] = 1.5
    assert pt.classify([0.9], frames) == 3
    frames[0][2] = 0  # not on this point's path, but the UGen could crash there
    with pytest.raises(pt.InputError, match="node 2 is reachable but missing"):
        pt.classify([0.9], frames)


def test_unreachable_frames_are_ignored():
    frames = np.array([[0, 1, 1, 0], [np.nan, np.inf, 0, 0], [-1, 1, np.nan, -1]])
    assert pt.PlaneTree(frames).classify([[1], [-0.5], [-2]]).tolist() == [2, 6, 7]
    assert [pt.classify([x], frames) for x in (1, -0.5, -2)] == [2, 6, 7]


@pytest.mark.parametrize("frames", [[], [[0, 1]], [[0, 1, 1, 1, 1]], [0, 1, 1, 1], [["a"] * 4]])
def test_frames_of_the_wrong_shape_are_refused(frames):
    for given_frames in (frames, np.array(frames)):
        with pytest.raises(pt.InputError, match="frames"):
            pt.classify([0.0], given_frames)


@pytest.mark.parametrize(
    "points", [[1], [1, 2, 3], [[1, 2, 3]], ["a", "b"], [[1], [1, 2]], np.array([["a", "b"]])]
)
def test_points_of_the_wrong_shape_are_refused(points):
    with pytest.raises(pt.InputError, match="numbers"):
        pt.PlaneTree(GRID_TREE).classify(points)


def test_depth_30_is_the_limit():
    assert build_chain_tree(30).classify([-99]) == 2**31 - 1
    assert build_chain_tree(30).classify([[-99], [1]]).tolist() == [2**31 - 1, 2]
    with pytest.raises(pt.InputError, match="limit of 30"):
        build_chain_tree(31)


def test_tree_can_be_pickled_after_use():
    tree = pt.PlaneTree(GRID_TREE)
    path = tree.classify([0.2, 0.9])
    assert pickle.loads(pickle.dumps(tree)).classify([0.2, 0.9]) == path
