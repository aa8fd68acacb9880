from dataclasses import replace

import numpy as np
import pytest

from planetree_rt import Examples, PlaneTree
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_rt.core.report import Report
from planetree_trainer import read_examples
from tests.support.files import (
    get_float_bits,
    make_chain_tree,
    make_complete_model,
    make_random_float_tree,
    run_cli,
    write_file,
)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_complete_model().save("m.ptree")
    return make_complete_model()


def get_normalised_stdout(result):
    return " ".join(result.stdout.split())


@pytest.mark.parametrize("name", ["t.wav", "t.json", "t.csv", "t.npy"])
def test_export_replaces_earlier_export_and_lists_paths(model, name):
    run_cli("export", "m.ptree", name)
    assert "1 kick 1 3 2 7 0 5 3 snäre 2 4" in get_normalised_stdout(
        run_cli("export", "m.ptree", name)
    )
    assert get_float_bits(PlaneTree.read(name).frames) == get_float_bits(model.tree.frames)


def test_scd_export_includes_labels_and_accepts_bare_buffer(tmp_path):
    run_cli("export", "m.ptree", "t.scd")
    assert '4, "snäre"' in (tmp_path / "t.scd").read_text(encoding="utf-8")
    run_cli("export", "m.ptree", "t.wav")
    run_cli("export", "t.wav", "t.scd")
    assert '4, "4"' in (tmp_path / "t.scd").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("data.csv", "0.1,0.2,0.3,2\n0.4,0.5,0.6,1\n", []),
        ("data.json", '{"cols": 1, "data": {"a": [1]}}', []),
        ("piece.scd", "{ SinOsc.ar }.play", []),
        ("data.csv", "1,kick\n", ["--examples"]),
    ],
)
def test_export_replaces_other_files_only_with_force(tmp_path, name, content, options):
    path = write_file(tmp_path / name, content)
    assert "--force" in run_cli("export", "m.ptree", name, *options, status=2).stderr
    assert path.read_text() == content
    run_cli("export", "m.ptree", name, "--force", *options)
    assert path.read_text(encoding="utf-8") != content


def test_examples_export_as_flucoma_files(model):
    assert "e.json and e-labels.json" in run_cli("export", "m.ptree", "e.json", "--examples").stdout
    examples = read_examples(["e.json", "e-labels.json"])
    assert (get_float_bits(examples.points), examples.labels) == (
        get_float_bits(model.examples.points),
        ("kick", "7", "snäre"),
    )


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["m.ptree", "t.mp3"], "a tree is written as"),
        (["m.ptree", "m.ptree", "--force"], "a tree is written as"),
        (["m.ptree", "nowhere/t.wav"], "cannot be written"),
        (["missing.ptree", "t.wav"], "no such file"),
        (["wide.npy", "t.wav"], "limit of 511"),
        (["wide.npy", "t.csv", "--examples"], "contains no examples"),
    ],
)
def test_export_rejects_invalid_arguments(arguments, expected_message):
    make_chain_tree(1, 512).write("wide.npy")
    assert expected_message in run_cli("export", *arguments, status=2).stderr


def test_show_prints_classes_tree_and_report():
    output = get_normalised_stdout(run_cli("show", "m.ptree"))
    for expected_text in [
        "3 classes, 3 examples of 2 features; depth 2, 3 leaves",
        "taught live",
        "1 |- 2 | |- 4: snäre (1 example) | `- 5: 7 (1 example) `- 3: kick (1 example)",
        "75.0% (1-NN on the same 3 folds: 50.0%)",
        "This estimate is optimistic",
        "1 3 1 kick 1 . 3 snäre 1 1",
        "id é: labelled snäre, predicted kick",
        "--min-confidence 0.37 ",
    ]:
        assert expected_text in output


def test_show_escapes_control_characters_in_labels(model):
    labels = ("\x1b[2J", "two\nlines", "[bold]")
    replace(model, examples=replace(model.examples, labels=labels)).save("m.ptree")
    output = run_cli("show", "m.ptree").stdout
    assert all(text in output for text in (r"\x1b[2J", r"two\nlines", "[bold]"))
    assert "\x1b" not in output


def test_show_lists_confusions_when_table_is_too_wide():
    confusion = np.eye(30, dtype=int)
    confusion[4, 7] = 3
    examples = Examples.from_labels(np.arange(30)[:, None], np.arange(30))
    report = Report(0.9, 0.9, 5, confusion.tolist(), [], False, 0.0)
    ClassifierModel.from_constant(0, examples, report=report).save("m.ptree")
    assert "4 classified as 7: 3 times" in run_cli("show", "m.ptree").stdout


def test_show_collapses_subtrees_of_large_bare_buffer():
    make_random_float_tree(12, 1).write("t.npy")
    output = run_cli("show", "t.npy").stdout
    assert "depth 12, 4,096 leaves" in output
    assert output.count("... 128 leaves") == 32


def test_show_writes_plot(tmp_path):
    run_cli("show", "m.ptree", "--plot", "m.png")
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")
