import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planetree_rt import Examples, PlaneTree
from planetree_rt.core.models.bare_tree import BareTreeModel
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_rt.plots.cells import MAX_SPLIT_LINES, SplitLine, partition_bounds
from planetree_rt.plots.projection import fit_projection
from planetree_rt.plots.scene import MAX_POINTS, build_scene
from planetree_rt.plots.styles import NEUTRAL_STYLE, get_colour, get_marker_shape
from planetree_rt.plots.tree_layout import MAX_ROWS
from tests.support.page import generate_clusters


def generate_tree(seed, depth, dimensions=2, leaf_probability=0.2):
    rng = np.random.default_rng(seed)
    node_count = 2**depth - 1
    leaf_flags = rng.random((node_count, 2)) < leaf_probability
    leaf_flags[node_count // 2 :] = True
    shape = (node_count, dimensions)
    return PlaneTree(np.hstack([rng.random(shape), rng.normal(size=shape), leaf_flags]))


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 7), st.integers(1, 2))
def test_cells_partition_bounds_and_match_the_evaluator(seed, depth, dimensions):
    tree = generate_tree(seed, depth, dimensions)
    cells, split_lines = partition_bounds(tree, (-1, 0, 2, 1))
    assert sum(cell.area for cell in cells) == pytest.approx(3)
    assert len(split_lines) == len(cells) - 1
    for cell in cells:
        if cell.area > 1e-7:
            assert tree.classify(cell.centre[:dimensions]) == cell.path
            assert tree.leaf_paths[cell.leaf_index] == cell.path


def test_split_line_through_two_vertices():
    cells, split_lines = partition_bounds(PlaneTree([[0, 0, 1, -1, 1, 1]]), (0, 0, 1, 1))
    assert [(cell.path, sorted(cell.vertices)) for cell in cells] == [
        (2, [(0, 0), (1, 0), (1, 1)]),
        (3, [(0, 0), (0, 1), (1, 1)]),
    ]
    assert split_lines == [SplitLine(1, [(0, 0), (1, 1)])]


@pytest.mark.parametrize("plane", [[0, 0, 0, 0], [np.nan, 0, 1, 0], [-np.inf, 0, 1, 0]])
def test_degenerate_plane_produces_one_cell(plane):
    tree = PlaneTree([[*plane, 1, 1]])
    scene = build_scene(BareTreeModel(tree))
    assert [cell.path for cell, _ in scene.cells] == [tree.classify([0.5, 0.5])]
    assert np.isfinite(scene.bounds).all()


def test_large_tree_is_collapsed_and_covers_every_leaf():
    tree = generate_tree(1, 16, leaf_probability=0)
    scene = build_scene(BareTreeModel(tree))
    row_nodes = [node for node, label in scene.tree_nodes if label]
    assert [node.row for node in row_nodes] == list(range(MAX_ROWS))
    assert sum(len(node.leaves) for node in row_nodes) == 2**16
    assert len(scene.split_lines) <= MAX_SPLIT_LINES


def test_layout_rows_are_in_order_with_example_counts():
    tree = PlaneTree([[5, 1, 1, 0], [0, 0, 1, 1], [2, 1, 1, 1]])
    examples = Examples([[9], [3], [4], [1]], [0, 1, 1, 2], ("high", "middle", "low"))
    scene = build_scene(ClassifierModel(tree, np.arange(3), examples))
    rows = [
        (node.path, node.example_count, label.text) for node, label in scene.tree_nodes if label
    ]
    assert rows == [(2, 1, "high"), (6, 2, "middle"), (7, 1, "low")]


@pytest.mark.parametrize("labels", ["ab", "abcd"])
def test_projection_separates_classes_despite_high_variance_noise(labels):
    examples = generate_clusters(labels, class_size=100, dimensions=30, spread=0.04)
    examples.points[:, 2:] *= 1000
    projection = fit_projection(examples)
    positions = projection.project_points(examples.points)
    centres = np.array(
        [positions[examples.classes == index].mean(axis=0) for index in range(len(labels))]
    )
    nearest = np.linalg.norm(positions[:, None] - centres, axis=2).argmin(axis=1)
    assert (nearest == examples.classes).mean() > 0.98
    assert positions.std(axis=0).min() > 0.1
    assert projection.title == "Discriminant projection of 30 dimensions"


def test_projection_signs_are_stable_when_examples_are_added():
    examples = generate_clusters("abc", class_size=60, dimensions=6)
    signs = set()
    for example_count in range(130, 180, 5):
        projection = fit_projection(examples.select_rows(np.arange(example_count)))
        signs.add(tuple(np.sign(projection.project_points(examples.points[:60]).mean(axis=0))))
    assert len(signs) == 1


@settings(max_examples=60)
@given(
    st.integers(0, 6), st.integers(1, 5), st.integers(1, 3), st.sampled_from([0, 1e-30, 1, 1e37])
)
def test_degenerate_examples_have_finite_bounds(example_count, dimensions, class_count, scale):
    rng = np.random.default_rng(example_count)
    points = scale * rng.integers(-1, 2, (example_count, dimensions))
    classes = np.arange(example_count) % class_count
    scene = build_scene(None, Examples(points, classes, ("a", "b", "c")))
    left, bottom, right, top = scene.bounds
    assert np.isfinite(scene.bounds).all() and left < right and bottom < top
    assert ((scene.positions > [left, bottom]) & (scene.positions < [right, top])).all()


def test_sampling_keeps_rare_class_and_is_reported_in_caption():
    classes = np.zeros(MAX_POINTS * 5, int)
    classes[[7, 70_001]] = 1
    points = np.random.default_rng(0).random((len(classes), 2))
    examples = Examples(points, classes, ("common", "rare"))
    scene = build_scene(None, examples)
    assert (scene.point_classes == 1).sum() == 2
    assert scene.caption.endswith(f"{len(scene.positions):,} of 100,000 examples")
    unsampled_scene = build_scene(None, examples.select_rows(np.arange(MAX_POINTS)))
    assert len(unsampled_scene.positions) == MAX_POINTS


def test_styles_differ_in_shape_and_colour():
    assert len({tuple(get_marker_shape(index)) for index in range(7)}) == 7
    indices = range(NEUTRAL_STYLE, 70)
    assert len({(get_colour(index), tuple(get_marker_shape(index))) for index in indices}) == 71
