import csv

import numpy as np

from tests.support.command import run_planetree


def test_gestures_are_trained_from_directories_and_found_at_another_rate(tmp_path):
    random = np.random.default_rng(0)

    def write_stream(path, rate_hz, key_seconds, key_values):
        seconds = np.arange(0, key_seconds[-1], 1 / rate_hz)
        values = np.interp(seconds, key_seconds, key_values) + random.normal(0, 0.005, len(seconds))
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, np.c_[seconds, values], delimiter=",", header="Time (s),x", comments="")

    for index in range(2):
        write_stream(tmp_path / f"data/up/{index}.csv", 30, [0, 0.6], [0, 1])
        write_stream(tmp_path / f"data/down/{index}.csv", 30, [0, 0.6], [1, 0])
    write_stream(tmp_path / "show.csv", 200, [0, 2, 2.6, 5, 5.6, 8], [0, 0, 1, 1, 0, 0])

    output = run_planetree("train", "data", "--gestures", "-o", "m.ptree", cwd=tmp_path).stdout
    assert "2 gestures, 4 recordings" in output and "Held-out F-measure" in output
    output = run_planetree("classify", "m.ptree", "show.csv", cwd=tmp_path).stdout
    events = list(csv.DictReader(output.splitlines()))
    assert [(row["label"], int(row["frame"]) // 200) for row in events] == [("up", 2), ("down", 5)]
