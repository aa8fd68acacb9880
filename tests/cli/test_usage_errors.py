"""Messages for common mistakes in command-line arguments."""

from pathlib import Path

import pytest

from tests.support.files import make_complete_model, run_cli, write_file


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_complete_model().save("m.ptree")
    write_file(Path("d[1].csv"), "x,y\n0,0\n4,0\n2,3\n")
    write_file(Path("one.csv"), "x,y\n0,a\n1,a\n")
    write_file(Path("each.csv"), "x,y\n0,a\n1,b\n2,c\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("show m", "Did you mean m.ptree?"),
        ("export m t.wav", "Did you mean m.ptree?"),
        ("teaching-set m t.wav", "Did you mean m.ptree?"),
        ("classify m.ptree d[1]", "Did you mean d[1].csv?"),
        ("train one -o n.ptree", "Did you mean one.csv?"),
        ("train one.csv -o n", "Try n.ptree."),
        ("classify d[1].csv m.ptree", "Put the model, m.ptree, first."),
        ("export new.wav m.ptree", "Put the model, m.ptree, first."),
        ("classify gone.ptree m.ptree", "gone.ptree: no such file"),
        ("teaching-set d[1].csv t.json", ". If it is a shape"),
    ],
)
def test_error_message_suggests_correction(command, message):
    assert message in run_cli(*command.split(), status=2).stderr


@pytest.mark.parametrize(
    ("table", "message"),
    [("one.csv", "only one class"), ("each.csv", "Every class has only one example")],
)
def test_degenerate_class_sizes_produce_warning(table, message):
    assert message in run_cli("train", table, "-o", "n.ptree").stderr
