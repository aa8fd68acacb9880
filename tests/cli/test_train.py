import csv
import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from planetree_rt import Model
from planetree_trainer import read_examples
from tests.support.files import make_complete_model, run_cli, write_file, write_wekinator_project
from tests.support.shared import DATA_DIRECTORY, import_shared_module

XOR = "x,y,label\n0,0,a\n1,1,a\n\n0,1,b\n1,0,b\n"


@pytest.fixture(autouse=True)
def blobs(tmp_path, monkeypatch):
    """Write three well-separated classes to d.csv. Row i is on line i + 2."""
    monkeypatch.chdir(tmp_path)
    labels = np.array(["hat", "kick", "snare"]).repeat(15)
    centres = np.array([[0, 0], [10, 0], [0, 10]]).repeat(15, axis=0)
    points = centres + np.random.default_rng(0).normal(size=(45, 2))
    rows = (f"{x},{y},{label}\n" for (x, y), label in zip(points, labels, strict=True))
    write_file(tmp_path / "d.csv", "x,y,label\n" + "".join(rows))
    return points, labels


def run_train(*arguments, status=0):
    return run_cli("train", *arguments, "-o", "m.ptree", status=status)


def run_classify(*arguments):
    return list(csv.DictReader(io.StringIO(run_cli("classify", "m.ptree", *arguments).stdout)))


@pytest.mark.parametrize("options", [[], ["--triplet", "--tolerance", 0.01, "--abstain"]])
def test_training_saves_correct_model_and_prints_report(blobs, options):
    output = run_train("d.csv", *options).stdout
    assert Model.load("m.ptree").predict(blobs[0]).tolist() == blobs[1].tolist()
    assert "Held-out accuracy: " in output
    assert "1-NN on the same 5 folds: 100.0%" in output
    assert "--min-confidence 0." in output


def test_mislabelled_row_is_identified_by_line(tmp_path):
    lines = (tmp_path / "d.csv").read_text().splitlines()
    lines[20] = lines[20].replace("kick", "snare")
    output = run_train(write_file(tmp_path / "d.csv", "\n".join(lines))).stdout
    assert "line 21: labelled snare, predicted kick" in output


def test_seed_and_depth_are_applied_and_training_is_deterministic(tmp_path):
    run_train("d.csv", "--seed", 7, "--max-depth", 2)
    first_content = (tmp_path / "m.ptree").read_bytes()
    model = Model.load("m.ptree")
    assert (model.notes["seed"], model.tree.depth) == (7, 2)
    run_train("d.csv", "--seed", 7, "--max-depth", 2)
    assert (tmp_path / "m.ptree").read_bytes() == first_content


def test_wekinator_project_keeps_class_numbers_and_warns_of_single_takes(tmp_path):
    rows = [f"{k},{k + i / 100},{i % 3},{k}" for k in (2, 4) for i in range(10)]
    assert (
        "This estimate is optimistic"
        in run_train(write_wekinator_project(tmp_path / "project", rows)).stdout
    )
    model = Model.load("m.ptree")
    assert (model.labels, model.predict([4, 1])) == ((1, 2, 3, 4), 4)


def test_model_and_table_combine_as_data(tmp_path):
    run_cli("train", "d.csv", "-o", "first.ptree")
    run_train(
        "first.ptree", write_file(tmp_path / "more.csv", "y,x,label\n20,30,clap\n21,30,clap\n")
    )
    model = Model.load("m.ptree")
    assert (model.labels, model.predict([30, 20])) == (("hat", "kick", "snare", "clap"), "clap")


def test_clusters_need_no_labels(blobs):
    np.save("bare.npy", blobs[0])
    run_train("bare.npy", "--clusters", 4)
    assert len({row["label"] for row in run_classify("bare.npy")}) == 4


def test_separator_saves_exact_tree(tmp_path):
    run_train(write_file(tmp_path / "xor.csv", XOR), "--separator", "strip")
    assert [row["label"] for row in run_classify("xor.csv")] == list("aabb")


def test_inseparable_data_lists_lines_and_exits_1(tmp_path):
    output = run_train(
        write_file(tmp_path / "xor.csv", XOR), "--separator", "line", status=1
    ).stdout
    assert all(f"line {number}" in output for number in (2, 3, 5, 6))
    assert not (tmp_path / "m.ptree").exists()


def test_max_depth_bounds_level_minimising_separator(tmp_path):
    options = [write_file(tmp_path / "xor.csv", XOR), "--separator", "min-levels", "--max-depth"]
    assert "within 1 level" in run_train(*options, 1, status=1).stdout
    assert "proved to be the minimum" in run_train(*options, 2).stdout


def test_separator_timeout_is_reported_and_exits_1():
    rng = np.random.default_rng(0)
    np.savez("noise.npz", X=rng.normal(size=(400, 6)), y=rng.integers(0, 2, 400))
    output = run_train("noise.npz", "--separator", "two-level", "--time-limit", 0, status=1).stdout
    assert "Timed out" in output


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--separator", "line", "--triplet"], "cannot be combined"),
        (["--clusters", 2, "--max-depth", 10], "cannot be combined"),
        (["--separator", "strip", "--max-depth", 3], "cannot be combined"),
        (["--time-limit", 5], "without --separator"),
        (["--abstain"], "without --triplet"),
        (["--listen-ms", 20], "applies only to audio"),
        (["--continuous"], "applies only to audio"),
        (["--triplet", "--tolerance", "nan"], "not a finite number"),
        (["--max-depth", 31], "--max-depth"),
    ],
)
def test_invalid_options_are_rejected(options, expected_message):
    assert expected_message in run_train("d.csv", *options, status=2).stderr


@pytest.mark.parametrize(
    ("output", "expected_message"),
    [("d.csv", "must end in .ptree"), ("no/m.ptree", "cannot be written")],
)
def test_output_is_checked_before_data_is_read(output, expected_message):
    assert expected_message in run_cli("train", "missing.csv", "-o", output, status=2).stderr


@pytest.mark.parametrize("protection", ["notes", "takes", "damage"])
def test_protected_model_is_replaced_only_with_force(tmp_path, protection):
    path = tmp_path / "m.ptree"
    replace(make_complete_model(), notes={"taught_live": protection == "notes"}).save(path)
    if protection == "takes":
        (tmp_path / "m.takes").touch()
    original_content = write_file(
        path, path.read_bytes()[: -30 if protection == "damage" else None]
    ).read_bytes()
    assert "--force" in run_train("d.csv", status=2).stderr
    assert path.read_bytes() == original_content
    run_train("d.csv", "--force")
    assert len(Model.load(path).examples) == 45


def test_live_model_retrained_from_itself_stays_protected():
    make_complete_model().save("m.ptree")
    run_train("m.ptree", "--force")
    assert "taught live" in run_train("d.csv", status=2).stderr


def test_force_does_not_replace_newer_format():
    with zipfile.ZipFile("m.ptree", "w") as archive:
        archive.writestr("model.json", '{"format": "planetree-model", "version": 3}')
    assert "version 3 is newer" in run_train("d.csv", "--force", status=2).stderr


def synthesise_hit(frequency_hz, seed):
    """Return 0.25 s of silence and a 0.25 s decaying tone, at 32 kHz."""
    time = np.arange(8000) / 32000
    noise = np.random.default_rng(seed).normal(0, 0.02, len(time))
    return np.append(
        np.zeros(8000), (np.sin(2 * np.pi * frequency_hz * time) + noise) * np.exp(-30 * time) / 2
    )


@pytest.fixture
def kit(tmp_path):
    for name, frequency_hz in [("low", 200), ("high", 3000)]:
        (tmp_path / "kit" / name).mkdir(parents=True)
        for take in range(4):
            soundfile.write(
                f"kit/{name}/{take}.wav",
                synthesise_hit(frequency_hz * (1 + take / 50), take),
                32000,
            )


def test_audio_trains_from_directories_and_classifies_recording(kit):
    assert "(lowers the score by at most" in run_train("kit", "--listen-ms", 20).stdout
    assert Model.load("m.ptree").recipe["listen_ms"] == 20
    soundfile.write(
        "=groove.wav", np.concatenate([synthesise_hit(3050, 8), synthesise_hit(205, 9)]), 32000
    )
    rows = run_classify("=groove.wav")
    assert [(row["label"], row["file"]) for row in rows] == [
        ("high", "'=groove.wav"),
        ("low", "'=groove.wav"),
    ]
    assert [float(row["time"]) for row in rows] == pytest.approx([0.25, 0.75], abs=0.01)
    assert [row["label"] for row in run_classify("kit")] == ["high"] * 4 + ["low"] * 4


def test_audio_model_retrains_with_its_fixed_window(kit):
    run_cli("train", "kit", "--listen-ms", 20, "-o", "first.ptree")
    run_train("first.ptree")
    assert Model.load("m.ptree").recipe == Model.load("first.ptree").recipe


def test_saved_audio_models_merge_and_change_their_settings(kit):
    run_cli("train", "kit", "--mode", "phrases", "-o", "first.ptree")
    run_cli("train", "kit", "--listen-ms", 20, "-o", "second.ptree")
    run_train("first.ptree", "second.ptree", "--mode", "strikes", "--threshold", -30)
    model = Model.load("m.ptree")
    assert (model.recipe["mode"], len(model.examples)) == ("strikes", 16)
    hit = synthesise_hit(205, 9)
    soundfile.write("bleed.wav", np.concatenate([hit, hit / 30]), 32000)
    [row] = run_classify("bleed.wav")
    assert (row["label"], 0 < float(row["velocity"]) <= 1) == ("low", True)
    assert len(run_classify("bleed.wav", "--threshold", -60)) == 2


def test_audio_and_vectors_cannot_be_mixed(kit):
    assert "d.csv: a marker file that matches no" in run_train("kit", "d.csv", status=2).stderr
    run_train("d.csv")
    assert "Pass only one kind" in run_train("kit", "m.ptree", status=2).stderr
    assert "cannot classify audio" in run_cli("classify", "m.ptree", "kit", status=2).stderr


@pytest.mark.needs("shared", "scsynth")
def test_classify_matches_ugen_on_real_drum_hits():
    source = DATA_DIRECTORY / "sp-tools" / "snaretraining.json"
    run_train(source)
    run_cli("export", "m.ptree", "snare.wav")
    frames = soundfile.read("snare.wav", dtype="float32")[0]
    oracle = import_shared_module("supercollider", "ugen_oracle")
    expected = oracle.classify_with_ugen(frames, read_examples(source).points)
    assert [int(row["path"]) for row in run_classify(source)] == expected.tolist()
    assert len(set(expected)) >= 4
