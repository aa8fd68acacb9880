import os
import subprocess

from tests.support.audio import write_kit
from tests.support.command import run_planetree
from tests.support.server_requests import write_tree
from tests.support.terminal import run_in_terminal


def write_kit_with_corrupt_file(directory):
    kit = write_kit(directory / "kit", strokes=3)
    (kit / "kick" / "truncated.wav").write_bytes(b"RIFF")
    return kit


def test_messages_are_printed_with_progress_bar(tmp_path):
    with run_in_terminal(
        "train", write_kit_with_corrupt_file(tmp_path), "-o", tmp_path / "k.ptree"
    ) as screen:
        output = screen.read_until()
        assert screen.process.wait() == 0, output
    assert "truncated.wav" in output and "━" in output


def test_redirected_stdout_is_not_written_to_terminal(tmp_path):
    arguments = "train", write_kit(tmp_path / "kit", strokes=3), "-o", tmp_path / "k.ptree"
    with run_in_terminal(*arguments, stdout=subprocess.PIPE) as screen:
        output = screen.read_until()
        assert b"snare" in screen.process.stdout.read()
    assert "1-NN" not in output


def test_help_imports_no_slow_library():
    process = run_planetree("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "click" in imported and "teaching-set" in process.stdout
    assert not imported & {"numba", "numpy", "rich", "scipy", "soundfile"}


def test_first_run_reports_compilation_and_duration(tmp_path):
    (tmp_path / "x.csv").write_text("0.9\n")
    arguments = "classify", write_tree(tmp_path), tmp_path / "x.csv"
    outputs = []
    for _ in range(2):
        with run_in_terminal(
            *arguments, env={"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        ) as screen:
            outputs.append(screen.read_until())
    assert "planetree precompile" in outputs[0] and "Compiling took" in outputs[0]
    assert "Compiling" not in outputs[1] and "2,2,1" in outputs[1]
