"""Confidence and abstention agree across Python, the command line and OSC."""

import csv

import numpy as np
import pytest

from planetree_rt import Model
from tests.support.command import run_planetree
from tests.support.shared import DATA_DIRECTORY

PROBES = [[-1.5, 0.0], [3.5, 0.0], [1.0, 0.0], [-1.5, 40.0]]  # kick, snare, overlap, outlier


def parse_column(process, name):
    return [row[name] for row in csv.DictReader(process.stdout.splitlines())]


def test_python_cli_and_osc_give_same_confidence(tmp_path, start_server):
    points = np.random.default_rng(0).normal(size=(400, 2)) + [[0, 0], [2, 0]] * 200
    rows = zip(points, ["kick", "snare"] * 200, strict=True)
    hits, probes, path = (tmp_path / name for name in ("hits.csv", "probes.csv", "m.ptree"))
    hits.write_text("".join(f"{x},{y},{label}\n" for (x, y), label in rows))
    np.savetxt(probes, PROBES, delimiter=",")
    options = "--triplet --tolerance 0.05 --abstain --max-depth 2"
    run_planetree("train", hits, "-o", path, *options.split())
    model = Model.load(path)
    assert model.predict(PROBES)[:3].tolist() == ["kick", "snare", "undetermined"]
    labels = ["kick", "snare", "unknown", "unknown"]
    assert model.predict(PROBES, 0.5).tolist() == labels
    paths, confidence = model.tree.classify(PROBES).tolist(), model.confidence(PROBES)

    process = run_planetree("classify", path, probes, "--min-confidence", 0.5)
    assert (
        parse_column(process, "label") == labels
        and list(map(int, parse_column(process, "path"))) == paths
    )
    assert list(map(float, parse_column(process, "confidence"))) == pytest.approx(
        confidence, abs=1e-3
    )

    client = start_server(path, "--min-confidence", 0.5).create_client()
    replies = [client.call("m/in", *probe, expect="out") for probe in PROBES]
    assert replies == [list(reply) for reply in zip(paths, labels, confidence, strict=True)]


@pytest.mark.needs("shared")
def test_beatbox_has_lower_confidence_than_trained_words(tmp_path):
    for digit in "012":
        (tmp_path / "words" / digit).mkdir(parents=True)
        for clip in DATA_DIRECTORY.glob(f"digits/{digit}/*_?.wav"):
            (tmp_path / "words" / digit / clip.name).write_bytes(clip.read_bytes())
    path = tmp_path / "m.ptree"
    run_planetree("train", tmp_path / "words", "-o", path, "--triplet")

    def compute_confidences(pattern):
        process = run_planetree("classify", path, *DATA_DIRECTORY.glob(pattern))
        return np.array(parse_column(process, "confidence"), float)

    in_distribution, out_of_distribution = (
        compute_confidences("digits/[012]/*_1?.wav"),
        compute_confidences("beatbox/hits/*/*.wav"),
    )
    assert np.median(in_distribution) > 0.9
    assert np.mean(out_of_distribution[:, None] < in_distribution) > 0.9
