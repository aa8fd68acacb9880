import json

import numpy as np
import pytest
from click.testing import CliRunner

from planetree_rt import Examples, PlaneTree
from planetree_rt.cli.main import main
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_trainer import read_examples, separate
from tests.support.command import run_planetree
from tests.support.shapes import (
    L_SHAPE,
    classify_with_nearest_n,
    is_inside_polygon,
    make_histogram_polygon,
    predict_nearest_labels,
)

PROBES = np.random.default_rng(0).uniform(-1, 5, (2000, 2)).astype(np.float32)
SHAPES = [
    ("triangle", [[0, 0], [4, 0], [2, 3]]),
    ("triangle", [[0, 0], [4, 0], [0, 4]]),
    ("convex", [[0, 0], [3, -0.5], [4, 2], [2, 4], [-0.5, 2]]),
    ("rectilinear", L_SHAPE),
    (
        "rectilinear",
        (
            make_histogram_polygon([9, 3, 17, 1, 12, 5], [1, 4, 2, 3, 1, 2], [3, 1, 4] * 2) / 4
        ).tolist(),
    ),
]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_teaching_set(*arguments, status=0):
    result = CliRunner().invoke(main, ["teaching-set", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def save_shape(vertices):
    np.savetxt("shape.csv", vertices, "%g", ",")
    return "shape.csv"


def save_model(planes, children, points=PROBES[:200]):
    examples = Examples(points, np.zeros(len(points)), ("unused", "out", "rim tip"))
    model = ClassifierModel.from_nodes(planes, children, examples)
    model.save("m.ptree")
    return model


def save_wedge():
    """Save a model whose interior is a subtree of two leaves: right at the root, then left."""
    planes = [[3, 0, 1, 0.2], [0, 1, -0.3, 2], [2, 2, 1, 1]]
    return save_model(planes, [[~1, 1], [2, ~1], [~2, ~2]])


def predict_from_files(*files, probes=PROBES):
    examples = read_examples(files)
    return predict_nearest_labels(
        examples.points, np.array(examples.labels)[examples.classes], probes
    )


def test_spreadsheet_shape_converts_to_flucoma_sets(tmp_path):
    (tmp_path / "zone.csv").write_text("X;Y\n0;0\n4,5;0\n\n2;3,5\n")
    process = run_planetree("teaching-set", "zone.csv", "set.json", "--kind", "triangle")
    assert (
        "9 points" in process.stdout
        and "set-labels.json" in process.stdout
        and "are X, Y" in process.stdout
    )
    data, labels = (json.loads((tmp_path / n).read_text()) for n in ("set.json", "set-labels.json"))
    assert (data["cols"], labels["cols"]) == (2, 1)
    is_inside = [labels["data"][name] == ["1"] for name in data["data"]]
    predicted = predict_nearest_labels(list(data["data"].values()), is_inside, PROBES)
    assert np.array_equal(predicted, is_inside_polygon([[0, 0], [4.5, 0], [2, 3.5]], PROBES))


def test_hyperplane_converts_from_json_and_bare_buffer(tmp_path):
    (tmp_path / "plane.json").write_text("[[1, 2], [3, -1]]")
    run_teaching_set("plane.json", "a.csv", "--kind", "hyperplane")
    tree = PlaneTree([[1, 2, 3, -1, 1, 1]])
    tree.write("tree.wav")
    run_teaching_set("tree.wav", "b.csv")
    assert np.array_equal(predict_from_files("a.csv"), tree.classify(PROBES) == 2)
    assert np.array_equal(predict_from_files("b.csv"), tree.classify(PROBES))


def test_convex_model_keeps_labels():
    model = save_wedge()
    assert "3 points" in run_teaching_set("m.ptree", "set.csv")
    assert np.array_equal(predict_from_files("set.csv"), model.predict(PROBES))


@pytest.mark.parametrize(
    ("kind", "region"),
    [
        ("line", PROBES @ [1, 2] > 5),
        ("strip", abs(PROBES @ [1, 2] - 5) < 2),
        ("wedge", (PROBES > 2).all(axis=1)),
        ("convex-polygon", np.linalg.norm(PROBES - 2, axis=1) < 2),
    ],
)
def test_separator_models_convert_exactly(kind, region):
    model = separate(PROBES[:100], np.where(region, "in", "out")[:100], kind).model
    model.save("m.ptree")
    run_teaching_set("m.ptree", "set.csv")
    assert np.array_equal(predict_from_files("set.csv"), model.predict(PROBES))


def test_float32_disagreement_produces_warning():
    points = PROBES * np.float32([1e6, 1])
    save_model([[0, 1, 0, 1], [0, 3, 0, -1]], [[1, ~1], [~2, ~1]], points)
    assert "differs from the model" in run_teaching_set("m.ptree", "set.csv")
    save_model([[0, 1, 0, 1], [0, 3, 0, -1]], [[1, ~1], [~2, ~1]])
    assert "differs" not in run_teaching_set("m.ptree", "set.csv", "--force")


@pytest.mark.needs("scsynth", "sclang")
def test_nearest_n_ugen_reproduces_shapes_and_models(tmp_path):
    jobs, expected = [], []

    def add_job(probes, expected_labels, *arguments):
        jobs.append((tmp_path / f"{len(jobs)}.wav", probes))
        expected.append(expected_labels)
        return run_teaching_set(*arguments, str(jobs[-1][0]))

    for kind, vertices in SHAPES:
        add_job(PROBES, is_inside_polygon(vertices, PROBES), "--kind", kind, save_shape(vertices))
    output = add_job(PROBES, np.where(save_wedge().predict(PROBES) == "out", 2, 3), "m.ptree")
    assert "Label 2 is out" in output and "Label 3 is rim tip" in output
    wide_points = np.random.default_rng(1).normal(size=(500, 104)).astype(np.float32)
    plane = save_model([[*wide_points[0] / 9, *wide_points[1]]], [[~2, ~1]], wide_points)
    add_job(wide_points, np.where(plane.predict(wide_points) == "out", 2, 3), "m.ptree")
    box = np.stack(np.meshgrid(*[[-1, 1]] * 3), axis=-1).reshape(-1, 3)
    add_job(
        wide_points[:, :3],
        (abs(wide_points[:, :3]) < 1).all(axis=1),
        "--kind",
        "convex",
        save_shape(box),
    )
    for actual_labels, expected_labels in zip(
        classify_with_nearest_n(jobs, tmp_path), expected, strict=True
    ):
        assert np.array_equal(actual_labels, expected_labels) and len(set(expected_labels)) == 2


@pytest.mark.parametrize(
    ("planes", "children", "expected_message"),
    [
        ([[0, 0, 1, 0], [0, 0, 0, 1]], [[1, ~0], [~1, ~2]], "has 3 distinct labels"),
        ([[0, 0, 1, 0], *[[0, 0, 0, 1]] * 2], [[1, 2], [~1, ~2], [~2, ~1]], "neither class"),
        ([[0, 0, 0, 0]], [[~1, ~2]], "degenerate"),
        ([[9, 9, 1, 0], [9, 9, 0, 1]], [[1, ~1], [~2, ~1]], "no example lies within"),
    ],
)
def test_unsupported_models_are_rejected(planes, children, expected_message):
    save_model(planes, children)
    output = run_teaching_set("m.ptree", "set.csv", status=2)
    assert "m.ptree" in output and expected_message in output


def test_invalid_arguments_are_reported_and_nothing_is_overwritten(tmp_path):
    shape = save_shape([[0, 0], [1, 1], [1, 0], [0, 1]])
    assert "shape.csv: the polygon is self-crossing" in run_teaching_set(
        shape, "o.csv", "--kind=convex", status=2
    )
    assert "--kind" in run_teaching_set(shape, "o.csv", status=2)
    assert ".wav" in run_teaching_set(shape, "o.scd", "--kind=convex", status=2)
    (tmp_path / "far.json").write_text(json.dumps((np.array(L_SHAPE) + 1e7).tolist()))
    assert "float32" in run_teaching_set("far.json", "o.csv", "--kind=rectilinear", status=2)
    original_content = (tmp_path / save_shape(L_SHAPE)).read_text()
    assert "--force" in run_teaching_set(shape, shape, "--kind=rectilinear", status=2)
    assert (tmp_path / shape).read_text() == original_content and not (tmp_path / "o.csv").exists()
