import numpy as np
import pytest

from planetree_rt.audio.drums import KIT, RATE, mix, stroke
from planetree_trainer.learners.learn import learn
from planetree_trainer.sounds.material import read_sounds
from planetree_trainer.sounds.window import choose_window
from tests.support.audio import (
    classify_file,
    generate_noise,
    synthesise_pattern,
    synthesise_word,
    train_audio_model,
    write_audio,
    write_kit,
)
from tests.support.shared import DATA_DIRECTORY

DRUM_NAMES = ["kick", "hat", "snare", "tom", "hat", "clave", "snare"]


@pytest.fixture(scope="module")
def kit_directory(tmp_path_factory):
    return write_kit(tmp_path_factory.mktemp("kit"), KIT)


def test_drum_hits_select_shortest_window_and_all_windows_are_reported(kit_directory):
    lines = []
    examples = choose_window(read_sounds([kit_directory]), lines.append)
    assert (examples.recipe["listen_ms"], examples.recipe["mode"]) == (5, "strikes")
    assert np.array_equal(examples.points, examples.windows[:, 0])
    assert " ".join(lines[1].split()) == "5 ms 100.0% 5 ms after onset <- chosen"
    assert lines[7].startswith("the whole sound") and lines[7].endswith("200 ms after it ends")


def test_sounds_with_identical_attacks_select_longer_window(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(15):
        for name in ("hat", "tom"):
            attack, tail = stroke(KIT["clave"], rng), stroke(KIT[name], rng) / 2
            write_audio(tmp_path / name / f"{index}.wav", mix([(0, attack), (0.025, tail)], 0.5))
    assert choose_window(read_sounds([tmp_path])).recipe["listen_ms"] == 40


def test_words_select_whole_sound_window_and_phrases_mode(tmp_path):
    rng = np.random.default_rng(0)
    words = {"up": [500, 900, 2000], "down": [500, 900, 350]}
    for name, formants_hz in words.items():
        for index in range(8):
            samples = synthesise_word(formants_hz, rng)
            write_audio(tmp_path / "words" / name / f"{index}.wav", samples)
    model = train_audio_model(tmp_path / "words")
    assert (model.recipe["listen_ms"], model.recipe["mode"]) == (0, "phrases")
    expected_labels = ["down", "up", "up", "down"]
    speech = mix(
        [(i + 0.5, synthesise_word(words[name], rng)) for i, name in enumerate(expected_labels)], 5
    )
    speech += 1e-3 * generate_noise(5, 1)
    assert classify_file(model, write_audio(tmp_path / "speech.wav", speech)) == expected_labels


def test_explicit_window_is_not_changed(kit_directory):
    assert choose_window(read_sounds([kit_directory], listen_ms=33)).recipe["listen_ms"] == 33


def test_one_example_per_class_trains_usable_model(tmp_path):
    model = train_audio_model(write_kit(tmp_path / "kit", KIT, strokes=1))
    path = write_audio(tmp_path / "new.wav", synthesise_pattern(DRUM_NAMES))
    assert classify_file(model, path) == DRUM_NAMES


@pytest.mark.parametrize("listen_ms", [None, 80, 0])
def test_labels_are_invariant_to_sample_rate_and_gain(kit_directory, tmp_path, listen_ms):
    model = train_audio_model(kit_directory, listen_ms=listen_ms)
    for sample_rate, gain in [(44100, 1), (22050, 1), (96000, 1), (16000, 1), (RATE, 0.25)]:
        samples = gain * synthesise_pattern(DRUM_NAMES, 0.5)
        path = write_audio(tmp_path / "new.wav", samples, sample_rate)
        assert classify_file(model, path) == DRUM_NAMES, (sample_rate, gain)


def test_continuous_mode_classifies_sustained_timbres(tmp_path):
    times = np.arange(2 * RATE) / RATE
    timbres = {"buzz": 0.3 * (times * 150 % 1 - 0.5), "hiss": 0.05 * generate_noise(2)}
    for name, samples in timbres.items():
        write_audio(tmp_path / "sustained" / f"{name}.wav", samples)
    model = train_audio_model(tmp_path / "sustained", continuous=True)
    assert model.examples.counts.tolist() == [49, 49]
    parts = [timbres["hiss"][::-1] / 4, 1e-4 * generate_noise(2), timbres["buzz"] / 4]
    path = write_audio(tmp_path / "new.wav", np.concatenate(parts), 44100)
    frame_labels = classify_file(model, path)
    assert len(frame_labels) == pytest.approx(100, abs=3)
    assert frame_labels[:48] == ["hiss"] * 48 and frame_labels[-48:] == ["buzz"] * 48


@pytest.mark.needs("shared")
def test_spoken_digit_accuracy():
    digits = read_sounds([DATA_DIRECTORY / "digits"])
    is_test = np.array([int(name[:-4].split("_")[-1]) >= 10 for name in digits.names])
    model = learn(choose_window(digits.select_rows(~is_test)))
    is_correct = [
        classify_file(model, DATA_DIRECTORY / "digits" / name) == [name[0]]
        for name in digits.names[is_test]
    ]
    assert len(is_correct) == 300 and np.mean(is_correct) >= 0.985
