import warnings
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.font_manager import findSystemFonts
from matplotlib.ft2font import FT2Font

import planetree_rt as pt
from planetree_rt.plots.regression_figure import MAX_PANELS
from planetree_trainer.gestures.api import train_gestures
from planetree_trainer.regression.learn import learn_regression
from planetree_trainer.sounds.material import read_sounds
from planetree_trainer.sounds.training import train_audio_examples
from tests.support.audio import write_kit
from tests.support.page import generate_clusters, generate_swipes, train_with_report


def render_svg_texts(model, output_directory):
    pt.plot(model, output_directory / "model.svg")
    texts = ElementTree.parse(output_directory / "model.svg").iter(
        "{http://www.w3.org/2000/svg}text"
    )
    return [text.text for text in texts]


def test_plot_draws_map_tree_and_confusion_matrix(tmp_path):
    model = train_with_report(generate_clusters("abc"))
    figure = pt.plot(model, tmp_path / "model.PNG")
    assert (tmp_path / "model.PNG").read_bytes().startswith(b"\x89PNG")
    map_axes, tree_axes, matrix_axes = figure.axes
    assert sum(len(markers.get_offsets()) for markers in map_axes.collections[2:]) == 120
    assert len(tree_axes.texts) == len(model.tree.leaf_paths)
    counts = np.array(model.report.confusion)
    assert [int(text.get_text()) for text in matrix_axes.texts] == counts[counts > 0].tolist()
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_plot_renders_labels_literally_and_titles_the_projection(tmp_path):
    labels = ["<b>rim</b>", r"$\nope$", "bell\a"]
    texts = render_svg_texts(train_with_report(generate_clusters(labels, dimensions=5)), tmp_path)
    assert [texts.count(text) for text in ("<b>rim</b>", r"$\nope$", r"bell\x07")] == [3, 3, 3]
    assert "Discriminant projection of 5 dimensions" in texts


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_plot_labels_bare_tree_by_path(dimensions, tmp_path):
    tree = pt.PlaneTree([[0.5] * dimensions + [1] * dimensions + [1, 1]])
    assert {"2", "3", "Depth 1, 2 leaves"} <= set(render_svg_texts(tree, tmp_path))


@pytest.mark.parametrize(
    ("name", "message"), [("tree.doc", "Use the extension"), ("no/tree.png", "cannot be written")]
)
def test_plot_rejects_invalid_path_without_writing(name, message, tmp_path):
    with pytest.raises(pt.InputError, match=message):
        pt.plot(pt.PlaneTree([[0, 1, 1, 1]]), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_plot_rejects_unsupported_model_type():
    with pytest.raises(pt.InputError, match=r"Model\.load"):
        pt.plot("drums.ptree")


def train_regression(dimensions, output_count=2):
    """Return a model whose output k is k + 2 times the first input, less the last input."""
    points = np.random.default_rng(0).random((80, dimensions))
    targets = points[:, :1] * np.arange(2, output_count + 2) - points[:, -1:]
    return learn_regression(pt.Examples.from_targets(points, targets))


@pytest.mark.parametrize("dimensions", [1, 2])
def test_regression_heat_map_matches_predictions(dimensions, tmp_path):
    model = train_regression(dimensions)
    figure = pt.plot(model, tmp_path / "model.png")
    images = [image for axes in figure.axes for image in axes.images]
    assert [image.axes.get_title() for image in images] == list(model.examples.target_names)
    left, right, bottom, top = images[1].get_extent()
    values = images[1].get_array()
    row, column = len(values) // 4, 30
    x = left + (right - left) * (column + 0.5) / values.shape[1]
    y = bottom + (top - bottom) * (row + 0.5) / len(values)
    assert images[1].origin == "lower"
    assert values[row, column] == pytest.approx(model.predict([x, y][:dimensions])[1], abs=1e-5)


def test_regression_of_more_inputs_plots_predicted_against_target():
    model = train_regression(dimensions=4, output_count=MAX_PANELS + 1)
    *output_axes, _ = pt.plot(model).axes
    assert len(output_axes) == MAX_PANELS
    expected = np.c_[model.examples.targets[:, 1], model.predict(model.examples.points)[:, 1]]
    assert np.allclose(output_axes[1].collections[0].get_offsets(), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_regression_with_constant_and_missing_targets_is_plotted(dimensions, tmp_path):
    points = np.random.default_rng(0).random((6, dimensions))
    targets = np.c_[np.full(6, 440), [np.nan, 1, 2, 3, np.nan, 5]]
    examples = pt.Examples.from_targets(points, targets, target_names=("$freq$", "gain"))
    assert {"$freq$", "gain"} <= set(render_svg_texts(learn_regression(examples), tmp_path))


def test_gesture_plot_traces_each_recording():
    recordings, labels = generate_swipes()
    map_axes, tree_axes = pt.plot(train_gestures(recordings, labels)).axes
    for line, recording in zip(map_axes.lines, recordings, strict=True):
        assert np.allclose(line.get_xydata(), recording)
    assert {text.get_text().split("  ")[0] for text in tree_axes.texts} >= {"left", "no event"}


def test_hit_model_plot_labels_subtrees_by_instrument(tmp_path):
    examples = read_sounds(write_kit(tmp_path, ("kick", "snare"), strokes=3))
    tree_axes = pt.plot(train_audio_examples(examples, is_quick=True)).axes[1]
    leaf_texts = [text.get_text() for text in tree_axes.texts]
    assert {text.split("  ")[0] for text in leaf_texts} - {"no event"} == {"kick", "snare"}
    assert not [text for text in leaf_texts if "n = " in text]


def test_cjk_labels_use_a_system_font(tmp_path, caplog):
    labels = ["太鼓", "ハイハット", "박수"]
    model = train_with_report(generate_clusters(labels))
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        figure = pt.plot(model, tmp_path / "model.png")
        figure.savefig(tmp_path / "model.pdf")
    fonts = map(FT2Font, findSystemFonts())
    if not any(all(font.get_char_index(ord(text[0])) for text in labels) for font in fonts):
        pytest.skip("needs a CJK font")
    assert not caught_warnings  # matplotlib warns of each missing glyph
    assert not caplog.records
