"""Commands refuse to destroy the only copy of a user's labels or code."""

import subprocess
from pathlib import Path

import pytest

import planetree_rt as pt
from tests.support.command import PLANETREE_COMMAND, run_planetree
from tests.support.server_requests import write_model


def test_clustering_a_model_in_place_requires_force(tmp_path):
    path = write_model(tmp_path / "only.ptree")
    arguments = "train", path, "--clusters", 2, "-o", path
    assert "only copy" in run_planetree(*arguments, status=2).stderr
    assert pt.Model.load(path).labels == ("high", "low")
    run_planetree(*arguments, "--force")
    run_planetree(*arguments)  # cluster numbers are not a user's labels


def test_export_replaces_only_unedited_source(tmp_path):
    arguments = "export", write_model(tmp_path / "m.ptree"), (source_path := tmp_path / "m.scd")
    run_planetree(*arguments)
    run_planetree(*arguments)
    source_path.write_text(edited := source_path.read_text() + "~mine = 1;\n")
    assert "was edited" in run_planetree(*arguments, status=2).stderr
    assert source_path.read_text() == edited
    run_planetree(*arguments, "--force")
    assert "~mine" not in source_path.read_text()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", [["show", "m.ptree"], ["classify", "m.ptree", "m.ptree"]])
def test_full_disk_on_stdout_is_reported(tmp_path, command):
    write_model(tmp_path / "m.ptree")
    with Path("/dev/full").open("wb") as full_device:
        result = subprocess.run(
            [*PLANETREE_COMMAND, *command], cwd=tmp_path, stdout=full_device, stderr=subprocess.PIPE
        )
    assert (result.returncode, result.stderr.count(b"\n")) == (2, 1)
    assert b"stdout: No space left on device" in result.stderr
