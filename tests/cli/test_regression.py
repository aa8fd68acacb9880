import csv

import numpy as np
import pytest

from tests.support.command import run_planetree


def test_train_classify_and_show_continuous_outputs(tmp_path):
    rows = [
        f"{take},{x},{x % 3},{100 + 10 * x},{'' if x == 4 else 1e-7 * (8 - x)},7"
        for take, x in enumerate([0, 8, 2, 6, 4, 1, 7])
    ]
    (tmp_path / "poses.csv").write_text("\n".join(["take,x,battery,Freq,gain,z", *rows]))
    (tmp_path / "new.csv").write_text("z,x\n7,3\n7,5\n")
    options = "--target", "freq", "--target", "gain", "--exclude", "battery"
    output = run_planetree("train", "poses.csv", *options, "-o", "m.ptree", cwd=tmp_path).stdout
    assert "2 continuous outputs, 7 examples of 2 features" in output
    assert "Held-out error" in run_planetree("show", "m.ptree", cwd=tmp_path).stdout

    output = run_planetree("classify", "m.ptree", "new.csv", cwd=tmp_path).stdout
    header, *values = csv.reader(output.splitlines())
    assert header == ["Freq", "gain"]
    assert np.array(values, float) == pytest.approx(np.array([[130, 5e-7], [150, 3e-7]]), rel=0.1)
    assert (
        "Export to .scd"
        in run_planetree("export", "m.ptree", "m.wav", status=2, cwd=tmp_path).stderr
    )
    result = run_planetree(
        "classify", "m.ptree", "new.csv", "--min-confidence", 0.5, status=2, cwd=tmp_path
    )
    assert not result.stdout

    (tmp_path / "more.csv").write_text("x,z,Freq,gain\n9,7,190,0\n")
    output = run_planetree("train", "m.ptree", "more.csv", "-o", "n.ptree", cwd=tmp_path).stdout
    assert "2 continuous outputs, 8 examples" in output
