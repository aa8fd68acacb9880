import csv
import io
import os

import numpy as np
import pytest

from planetree_rt import Examples
from planetree_rt.core.models.classifier import ClassifierModel
from tests.support.command import run_planetree
from tests.support.files import run_cli, write_file


@pytest.fixture
def model(tmp_path, monkeypatch):
    """x > 0.5 gives path 2, whose label is a formula. Path 3 has a comma in its label."""
    monkeypatch.chdir(tmp_path)
    points = [[0.8, 0], [0.9, 1], [1, 0], [0, 1], [0.1, 0], [0.2, 1]]
    examples = Examples.from_labels(points, ["=1+1"] * 3 + ["rim, típ"] * 3, columns=("x", "y"))
    classifier = ClassifierModel.from_nodes([[0.5, 0, 1, 0]], [[~0, ~1]], examples)
    classifier.save("m.ptree")
    classifier.tree.write("m.wav")
    return classifier


def parse_rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def parse_paths(result):
    return [int(row["path"]) for row in parse_rows(result)]


def test_results_match_model_and_formulas_are_escaped(model, tmp_path):
    result = run_cli("classify", "m.ptree", write_file(tmp_path / "d.csv", "0.9,0\n0.45,1\n"))
    assert result.stdout.startswith("path,label,confidence\n")
    assert [(row["path"], row["label"]) for row in parse_rows(result)] == [
        ("2", "'=1+1"),
        ("3", "rim, típ"),
    ]
    confidences = [float(row["confidence"]) for row in parse_rows(result)]
    assert confidences == pytest.approx(model.confidence([[0.9, 0], [0.45, 1]]), abs=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,label\n0.9,0,a\n0.1,1,\n",
        "remarks,Y,X,gain\nsoft,0,0.9,3\n,1,0.1,4\n",
        "0.9,0,a\n0.1,1,b\n",
        "a,0.9,0\nb,0.1,1\n",
        "0.9,0,1\n0.1,1,2\n",
        "class,one,two\n0,0.9,0\n1,0.1,1\n",
    ],
)
def test_columns_are_matched_by_name_and_labels_ignored(model, tmp_path, text):
    assert parse_paths(run_cli("classify", "m.ptree", write_file(tmp_path / "d.csv", text))) == [
        2,
        3,
    ]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("x,z\n1,2\n", "no column is called 'y'"),
        ("x,y,y\n1,2,3\n", "two columns are called 'y'"),
        ("1,2,3,4\n", "4 features, but the model takes 2"),
        ("0.9,0.1,0.7\n", "rows have 3 numbers, but the model takes 2"),
        ("0.9,kick\n", "1 features, but the model takes 2"),
        ("x,y\n1,2\n1,soft\n", "line 3, column 2"),
    ],
)
def test_mismatched_table_is_rejected_before_any_output(model, tmp_path, text, expected_message):
    valid_table = write_file(tmp_path / "good.csv", "1,2\n")
    result = run_cli(
        "classify", "m.ptree", valid_table, write_file(tmp_path / "d.csv", text), status=2
    )
    assert (expected_message in result.stderr, result.stdout) == (True, "")


def test_label_column_of_headerless_table_is_stored_in_model(model, tmp_path):
    table = write_file(tmp_path / "d.csv", "7,9,0\n7,8,1\n3,0,0\n3,1,1\n")
    run_cli("train", table, "--label", 1, "-o", "first.ptree")
    assert [row["label"] for row in parse_rows(run_cli("classify", "first.ptree", table))] == list(
        "7733"
    )


@pytest.mark.parametrize("name", ["m.ptree", "m.wav"])
def test_non_finite_row_is_kept_with_zero_confidence(model, tmp_path, name):
    result = run_cli("classify", name, write_file(tmp_path / "d.csv", "x,y\n0.9,0\nnan,0\ninf,0\n"))
    assert parse_paths(result) == [2, 3, 2]
    assert [float(row["confidence"]) > 0 for row in parse_rows(result)] == [True, False, False]
    assert "line 3, column 1 ('x') is NaN" in result.stderr


def test_bare_buffer_uses_path_as_label(model, tmp_path):
    np.save("d.npy", [[0.9, 0], [0.1, 0]])
    assert run_cli("classify", "m.wav", "d.npy").stdout.split()[1:] == [
        "2,2,1.000000",
        "3,3,1.000000",
    ]


def test_result_below_threshold_is_unknown_with_same_path(model, tmp_path):
    table = write_file(tmp_path / "d.csv", "0.9,1\n900,50\n")
    result = run_cli("classify", "m.ptree", table, "--min-confidence", 0.3)
    assert [(row["path"], row["label"]) for row in parse_rows(result)] == [
        ("2", "'=1+1"),
        ("2", "unknown"),
    ]
    run_cli("classify", "m.ptree", table, "--min-confidence", "nan", status=2)


def test_confidence_has_six_decimals(model):
    points = np.random.default_rng(0).normal(0.5, 1, (500, 2)).astype(np.float32)
    np.save("d.npy", points)
    cells = [row["confidence"] for row in parse_rows(run_cli("classify", "m.ptree", "d.npy"))]
    assert cells == [f"{value:.6f}" for value in model.confidence(points).tolist()]


def test_ids_option_adds_file_and_line_or_id(model, tmp_path):
    write_file(tmp_path / "d.csv", "x,y\n\n0.9,0\n")
    write_file(tmp_path / "d.json", {"cols": 2, "data": {"@a": [0, 0], "1.00": [0, 0]}})
    rows = parse_rows(run_cli("classify", "m.ptree", "d.csv", "d.json", "--ids"))
    assert [(row["file"], row["row"]) for row in rows] == [
        ("d.csv", "3"),
        ("d.json", "'@a"),
        ("d.json", "1.00"),
    ]


def test_input_larger_than_one_batch(model):
    points = np.random.default_rng(0).random((70_000, 2))
    np.save("d.npy", points)
    assert (
        parse_paths(run_cli("classify", "m.ptree", "d.npy")) == model.tree.classify(points).tolist()
    )


def test_output_is_utf8_in_any_locale_and_slow_libraries_are_not_imported(model, tmp_path):
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    environment = {**os.environ, **ascii_locale, "PYTHONPROFILEIMPORTTIME": "1"}
    process = run_planetree(
        "classify", "m.ptree", write_file(tmp_path / "d.csv", "0,0\n"), env=environment
    )
    assert "rim, típ" in process.stdout
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "numba" in imported
    assert not imported & {"sklearn", "matplotlib", "pandas", "soundfile", "aiohttp", "rich"}
