from dataclasses import replace

import numpy as np
import pytest

from planetree_rt import InputError
from planetree_rt.audio.drums import KIT, RATE, mix, stroke
from planetree_rt.core.features.clip_analysis import reanalyse_examples
from planetree_rt.core.features.recipe import Recipe
from planetree_rt.core.features.settings import DetectionSettings
from planetree_trainer.sounds.material import read_sounds
from planetree_trainer.sounds.training import train_audio, train_audio_examples
from tests.support.audio import (
    synthesise_pattern,
    synthesise_word,
    train_hit_kit,
    write_audio,
    write_kit,
)
from tests.support.shared import DATA_DIRECTORY

NAMES = ["kick", "hat", "snare", "hat"]


def retrain(examples=None, **options):
    examples = train_hit_kit().examples if examples is None else examples
    return train_audio_examples(examples, is_quick=True, **options)


def detect_labels(model):
    return [hit.label for hit in model.detect_hits(synthesise_pattern(NAMES, 0.8), RATE)]


def test_percussion_gets_hit_model_with_report():
    model = train_hit_kit()
    recipe, report = Recipe.from_dict(model.recipe), model.report
    assert (model.kind, recipe.mode, len(model.examples)) == ("hits", "strikes", 18)
    assert recipe.listen_ms <= 20
    assert report.score > 0.95 and report.folds == 3 and not report.flatters
    assert np.trace(report.confusion) > 0.95 * np.sum(report.confusion)


def test_score_from_two_clips_per_class_is_reported_as_optimistic():
    examples = train_hit_kit().examples
    rows = np.concatenate([np.flatnonzero(examples.classes == index)[:2] for index in (0, 1)])
    report = train_audio_examples(examples.select_rows(rows), listen_ms=20).report
    assert report.flatters and "fewer than 3 examples" in report.optimism_warning


def test_score_is_chance_level_for_indistinguishable_classes(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(12):
        write_audio(tmp_path / "ab"[index % 2] / f"{index}.wav", stroke(KIT["tom"], rng), 8000)
    assert 0.3 < train_audio(tmp_path).report.score < 0.75


def test_words_get_phrases_and_training_reports_analysis(tmp_path):
    rng, lines = np.random.default_rng(0), []
    for label, formants_hz in {"up": [500, 1500], "down": [1500, 500]}.items():
        words = [(0.3 + 0.9 * i, synthesise_word(formants_hz, rng)) for i in range(6)]
        write_audio(tmp_path / f"{label}.wav", mix(words, 6))
    model = train_audio(tmp_path, log=lines.append)
    assert (model.kind, model.examples.counts.tolist()) == ("classifier", [6, 6])
    assert lines[-1].startswith("Mode: phrases. Window: ") and "Delay: " in lines[-1]
    hits = model.detect_hits(mix([(0.5, synthesise_word([1500, 500], rng))], 2), RATE)
    assert [hit.label for hit in hits] == ["down"]


@pytest.mark.needs("shared")
def test_beatboxing_gets_strikes():
    assert read_sounds(DATA_DIRECTORY / "beatbox" / "hits").recipe["mode"] == "strikes"


def test_mode_and_window_stay_fixed_until_released():
    model = retrain(mode="phrases", listen_ms=33)
    for each in (model, retrain(model.examples)):
        assert (each.recipe["mode"], each.recipe["listen_ms"]) == ("phrases", 33)
        assert detect_labels(each) == NAMES
    released = retrain(model.examples, mode="auto")
    assert (released.kind, released.recipe["listen_ms"]) == ("hits", 20)
    assert detect_labels(released) == NAMES


def test_clips_are_retrained_as_continuous_and_back():
    model = retrain(mode="continuous", listen_ms=20)
    assert model.examples.audio.tolist() == train_hit_kit().examples.audio.tolist()
    labels = detect_labels(model)
    assert len(labels) > 3 * len(NAMES) and set(labels) == set(NAMES)
    assert detect_labels(retrain(model.examples, mode="strikes")) == NAMES


def test_frames_refuse_other_modes_and_longer_windows(tmp_path):
    examples = read_sounds(write_kit(tmp_path, strokes=2), continuous=True)
    assert retrain(examples, listen_ms=40).recipe["listen_ms"] == 40
    with pytest.raises(InputError, match="have no onsets"):
        retrain(examples, mode="strikes")
    with pytest.raises(InputError, match="frames of 80 ms"):
        retrain(examples, listen_ms=160)


def test_settings_are_stored_and_survive_retraining():
    model = retrain(settings=DetectionSettings(threshold_db=-1))
    model = retrain(model.examples, settings=DetectionSettings(sensitivity=0.7))
    assert Recipe.from_dict(model.recipe).resolve_settings() == (-1, 0.7, 25)
    assert detect_labels(model) == []


def test_stored_audio_reproduces_features(tmp_path):
    examples = read_sounds(write_kit(tmp_path, strokes=1))
    actual = reanalyse_examples(examples, Recipe.from_dict(examples.recipe)).windows
    assert actual == pytest.approx(examples.windows, abs=0.1)


def test_examples_without_audio_use_stored_windows(tmp_path):
    examples = read_sounds(write_kit(tmp_path, strokes=4))
    examples.audio[0] = b""
    model = retrain(examples, listen_ms=40)
    assert (model.kind, model.recipe["version"], detect_labels(model)) == ("classifier", 1, NAMES)
    with pytest.raises(InputError, match="no audio"):
        retrain(examples, listen_ms=33)


@pytest.mark.parametrize(("mode", "other_mode"), [("strikes", "phrases"), ("phrases", "strikes")])
def test_examples_without_audio_keep_their_mode(tmp_path, mode, other_mode):
    examples = replace(read_sounds(write_kit(tmp_path, strokes=3), mode=mode), audio=None)
    assert retrain(examples, mode=mode).recipe["mode"] == mode
    with pytest.raises(InputError, match="no audio"):
        retrain(examples, mode=other_mode)


def test_class_without_examples_keeps_other_class_numbers():
    examples = train_hit_kit().examples
    rows = np.flatnonzero(examples.classes != 1)
    model = retrain(replace(examples.select_rows(rows), ids=rows + 100), max_depth=5)
    hits = model.detect_hits(synthesise_pattern(["snare", "hat"]), RATE)
    assert [(hit.label, hit.number) for hit in hits] == [("snare", 3), ("hat", 1)]
    assert (model.examples.ids.tolist(), model.tree.depth) == ((rows + 100).tolist(), 5)


def test_one_example_gives_model_that_detects_it():
    examples = train_hit_kit().examples.select_rows(np.array([0]))
    hits = retrain(examples).detect_hits(synthesise_pattern(["hat"] * 3), RATE)
    assert [hit.label for hit in hits] == ["hat"] * 3


@pytest.mark.parametrize(
    "options", [{"mode": "drums"}, {"listen_ms": 1}, {"max_depth": 2}, {"seed": -1}]
)
def test_invalid_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        retrain(**options)


def test_progress_callback_interrupts_training():
    def interrupt(task, fraction):
        if fraction > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_audio_examples(train_hit_kit().examples, progress=interrupt)


def test_numbered_recordings_of_one_sound_are_one_class(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("hat1", "hat2", "kick1"):
        write_audio(tmp_path / f"{name}.wav", mix([(0.2, stroke(KIT[name[:-1]], rng))], 3.5))
    examples = read_sounds(tmp_path, say=print)
    assert (examples.labels, examples.counts.tolist()) == (("hat", "kick"), [2, 1])


def test_dropped_sounds_are_reported(tmp_path):
    rng, lines = np.random.default_rng(0), []
    strokes = [
        (0.3 + 0.8 * i, gain * stroke(KIT["tom"], rng)) for i, gain in enumerate([1, 1, 0.01, 1])
    ]
    read_sounds(write_audio(tmp_path / "tom.wav", mix(strokes, 4)), say=lines.append)
    assert lines == ["tom.wav: 3 sounds; dropped 1 much quieter than the rest"]


def test_cymbal_taught_while_ringing_is_detected_in_isolation(tmp_path):
    rng = np.random.default_rng(0)
    ride = KIT["hat"]._replace(decay_seconds=0.5, noise_width_octaves=0.8, noise_centre_hz=6000)

    def play_strokes(drum, interval_seconds, count):
        times = 0.5 + interval_seconds * np.arange(count)
        notes = [(time, stroke(drum, rng) * rng.uniform(0.3, 0.6)) for time in times]
        return mix(notes, times[-1] + 4)

    for name, drum in {"ride": ride, "kick": KIT["kick"]}.items():
        write_audio(tmp_path / f"{name}.wav", play_strokes(drum, 0.2, 12))
    hits = train_audio(tmp_path).detect_hits(play_strokes(ride, 0.6, 20), RATE)
    assert [hit.label for hit in hits] == ["ride"] * 20
