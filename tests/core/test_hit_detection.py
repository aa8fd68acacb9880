from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from planetree_rt import InputError, Model
from planetree_rt.audio.drums import KIT, RATE, mix, stroke
from planetree_rt.core.features.clips import decode_clip
from planetree_rt.core.features.files import sounds_in_file
from planetree_rt.core.features.recipe import Recipe
from planetree_rt.core.features.settings import DetectionSettings
from planetree_rt.core.hit_detection import HitDetector, detect_hits_in_file
from planetree_trainer.sounds.training import train_audio_examples
from tests.support.audio import (
    FRICATIVE_LENGTH,
    generate_noise,
    synthesise_notes,
    synthesise_pattern,
    synthesise_word,
    train_hit_kit,
)

NAMES = ["kick", "hat", "snare", "hat", "kick", "snare"]
PATTERN = np.float32(synthesise_pattern(NAMES))
FIXTURES = Path(__file__).parent / "features" / "fixtures"


@pytest.fixture
def model():
    return train_hit_kit()


def detect_labels(model, samples, sample_rate=RATE, **options):
    return [hit.label for hit in model.detect_hits(samples, sample_rate, **options)]


def assert_hits_match(hits, notes):
    actual = sorted((round(hit.time, 2), hit.label) for hit in hits)
    assert actual == sorted((round(time, 2), name) for time, name, _ in notes)


def record_sounds(samples, block_size=512, **options):
    detector = HitDetector(None, RATE, DetectionSettings(**options))
    detector.start_recording()
    for start in range(0, len(samples), block_size):
        detector.process_block(np.float32(samples[start : start + block_size]))
    return detector.stop_recording()


def test_hit_has_path_and_number_of_its_label(model):
    hits = model.detect_hits(PATTERN, RATE)
    assert [hit.label for hit in hits] == NAMES
    assert [model.path_labels[hit.path] for hit in hits] == NAMES
    assert [model.labels[hit.number - 1] for hit in hits] == NAMES
    assert [hit.time for hit in hits] == pytest.approx(0.25 * np.arange(1, 7), abs=0.002)
    assert min(hit.confidence for hit in hits) >= model.report.suggested_confidence


def test_simultaneous_instruments_have_one_hit_each(model):
    pairs = [("kick", "hat"), ("snare", "hat"), ("kick", "snare")]
    notes = [(0.3 * (i + 1), name, 0.8) for i, pair in enumerate(pairs) for name in pair]
    assert_hits_match(model.detect_hits(synthesise_notes(notes), RATE), notes)


@pytest.mark.parametrize("interval_seconds", [0.04, 0.07])
def test_every_stroke_of_roll_is_detected(model, interval_seconds):
    notes = [(0.3 + interval_seconds * i, "snare", 1) for i in range(12)]
    assert_hits_match(model.detect_hits(synthesise_notes(notes), RATE), notes)


def test_decay_longer_than_in_training_has_no_hits(model):
    rng, times = np.random.default_rng(0), [0.3, 0.45, 0.6]
    strokes = [(time, stroke(KIT["snare"]._replace(decay_seconds=0.12), rng)) for time in times]
    assert_hits_match(model.detect_hits(mix(strokes, 2), RATE), [(t, "snare", 1) for t in times])


def test_velocity_follows_each_instruments_own_level(model):
    notes = [(0.3, "kick", 1), (0.3, "hat", 0.4), (0.9, "kick", 0.4), (0.9, "hat", 1)]
    hits = model.detect_hits(synthesise_notes(notes), RATE)
    kicks, hats = ([hit.velocity for hit in hits if hit.label == name] for name in ("kick", "hat"))
    expected_soft = 1 - 8 / 24  # 8 dB below the examples, in a range of 24 dB
    assert kicks == pytest.approx([1, expected_soft], abs=0.12)
    assert hats == pytest.approx([expected_soft, 1], abs=0.12)


def test_threshold_rejects_bleed_and_keeps_ghost_notes(model):
    samples = synthesise_notes([(0.3, "snare", 1), (0.8, "snare", 0.1), (1.3, "snare", 0.01)])
    counts = [len(model.detect_hits(samples, RATE, threshold_db=db)) for db in (-90, None, -20)]
    assert counts == [3, 2, 1]


def test_min_interval_drops_close_onsets_but_not_simultaneous_ones(model):
    notes = [(0.3, "kick", 1), (0.3, "hat", 1), (0.45, "snare", 1), (0.6, "hat", 1)]
    hits = model.detect_hits(synthesise_notes(notes), RATE, min_interval_ms=200)
    assert_hits_match(hits, [*notes[:2], notes[3]])


def test_sensitivity_changes_number_of_masked_hits(model):
    notes = [(0.3 + 0.04 * i, "snare", (1, 0.35)[i % 2]) for i in range(40)]
    samples = synthesise_notes(notes)
    low, high = (len(model.detect_hits(samples, RATE, sensitivity=value)) for value in (0, 1))
    assert 20 <= low < high


@pytest.mark.parametrize("exponent", [0, 1, 2])
def test_steady_noise_has_no_hits(model, exponent):
    assert model.detect_hits(0.1 * generate_noise(30, exponent), RATE) == []


@pytest.mark.parametrize("exponent", [0, 1, 2])
def test_steady_noise_is_not_recorded(exponent):
    assert record_sounds(0.1 * generate_noise(120, exponent), block_size=RATE) == []


def test_vowels_have_no_confident_hits(model):
    rng = np.random.default_rng(0)
    words = [
        (0.3 + 0.7 * i, synthesise_word([400 + 100 * i, 1500], rng)[FRICATIVE_LENGTH:])
        for i in range(8)
    ]
    hits = model.detect_hits(mix(words, 6) + 1e-4 * generate_noise(6), RATE)
    assert [hit for hit in hits if hit.confidence >= model.report.suggested_confidence] == []


@pytest.mark.parametrize("value", [1e5, 1e9, 3e38, np.inf, np.nan])
def test_one_corrupt_sample_does_not_mask_later_hits(model, value):
    samples = PATTERN / 4
    samples[RATE // 10] = value
    assert [hit.label for hit in model.detect_hits(samples, RATE) if hit.time > 0.2] == NAMES


@pytest.mark.parametrize("scale", [2**15, 2**23, 2**31])
def test_floats_at_integer_scale_are_classified(model, scale):
    assert detect_labels(model, PATTERN * scale) == NAMES


@pytest.mark.parametrize("sample_rate", [22050, 32000, 44100, 96000])
def test_other_sample_rates_are_classified(model, sample_rate):
    assert detect_labels(model, soxr.resample(PATTERN, RATE, sample_rate), sample_rate) == NAMES


def test_stereo_and_integer_samples_are_converted(model):
    codes = np.int16(np.column_stack([PATTERN, PATTERN]) * 2**15)
    expected = [hit.loudness for hit in model.detect_hits(PATTERN, RATE)]
    actual = [hit.loudness for hit in model.detect_hits(codes, RATE)]
    assert actual == pytest.approx(expected, abs=0.01)
    assert model.detect_hits([], RATE) == []
    with pytest.raises(InputError, match=r"\(n, channels\)"):
        model.detect_hits(codes.T, RATE)
    with pytest.raises(InputError, match="sensitivity"):
        model.detect_hits(PATTERN, RATE, sensitivity=np.nan)


@settings(max_examples=10)
@given(st.integers(17, 20000))
def test_hits_and_clips_are_independent_of_block_size(block_size):
    results = []
    for size in (block_size, len(PATTERN)):
        detector = HitDetector(train_hit_kit(), RATE)
        detector.start_recording()
        blocks = np.split(PATTERN, range(size, len(PATTERN), size))
        hits = [onset.hits for block in blocks for onset in detector.process_block(block)]
        results.append((hits, [sound.audio for sound in detector.stop_recording()]))
    assert results[0] == results[1] and len(results[0][1]) == len(NAMES)


def test_hit_is_returned_when_its_window_is_full_even_across_model_change(model):
    detector, ages = HitDetector(model, RATE), []
    for block in PATTERN.reshape(-1, 48):
        ages += [detector.time - onset.time for onset in detector.process_block(block)]
        detector.set_model(model)
    assert len(ages) == len(NAMES)
    assert min(ages) >= detector.recipe.listen_ms / 1000 - 1e-9 and max(ages) <= 0.021


def test_input_that_starts_from_digital_silence_is_heard(model):
    noisy_pattern = PATTERN + 0.003 * generate_noise(len(PATTERN) / RATE)
    samples = np.float32(np.r_[np.zeros(RATE), noisy_pattern])
    onsets = HitDetector(model, RATE).process_block(samples)
    assert [hit.label for onset in onsets for hit in onset.hits] == NAMES
    times = [sound.time for sound in record_sounds(samples)]
    assert times == pytest.approx(1 + 0.25 * np.arange(1, 7), abs=0.005)


def test_start_of_faint_noise_is_not_recorded():
    samples = np.r_[np.zeros(RATE // 2), synthesise_pattern(["kick"] * 6, 0.2, 0)]
    assert len(record_sounds(samples)) == 6


def test_words_after_digital_silence_are_separate_phrases():
    rng, times = np.random.default_rng(0), [0.5, 1.3, 2.1]
    words = mix([(time, synthesise_word([500, 1500], rng)) for time in times], 3)
    samples = np.float32(np.r_[np.zeros(RATE), words + 0.002 * generate_noise(3)])
    detector = HitDetector(None, RATE, recipe=Recipe("phrases", 0).to_dict())
    actual = [onset.time - 1 for onset in detector.process_block(samples)]
    assert [time for time in actual if time > 0.1] == pytest.approx(times, abs=0.08)


def test_recording_separates_roll_and_applies_settings():
    samples = synthesise_notes([(0.3 + 0.08 * i, "snare", (1, 0.5)[i % 2]) for i in range(12)])
    sounds = record_sounds(samples)
    assert [sound.time for sound in sounds] == pytest.approx(0.3 + 0.08 * np.arange(12), abs=0.003)
    clip = decode_clip(sounds[0].audio)
    assert (clip.onset_index / RATE, len(clip.samples) / RATE) == pytest.approx((0.1, 0.18), 0.02)
    assert len(record_sounds(samples, min_interval_ms=200)) == 4
    assert record_sounds(samples, threshold_db=-3) == []


def test_recording_keeps_syllables_of_word_together():
    rng = np.random.default_rng(0)
    words = [(0.3 + 0.9 * i, synthesise_word([500, 1500], rng)) for i in range(12)]
    assert len(record_sounds(mix(words, 12) + 1e-4 * generate_noise(12))) == 12


def test_version_1_model_keeps_its_results():
    model, path = Model.load(FIXTURES / "recipe-1.ptree"), FIXTURES / "recipe-1.flac"
    expected = [
        (sound.time, model.predict(sound.features), model.confidence(sound.features))
        for sound in sounds_in_file(path, model.recipe)
    ]
    for hits in (detect_hits_in_file(model, path), model.detect_hits(*soundfile.read(path))):
        assert [(hit.time, hit.label, hit.confidence) for hit in hits] == expected
    assert len(expected) == 6


@cache
def retrain_kit(mode, listen_ms):
    return train_audio_examples(
        train_hit_kit().examples, mode=mode, listen_ms=listen_ms, is_quick=True
    )


@pytest.mark.parametrize(
    "analyses", list(permutations([("strikes", 20), ("phrases", 0), ("phrases", 160)], 2)), ids=str
)
def test_change_of_mode_or_window_neither_loses_nor_repeats_a_sound(analyses):
    first_model, second_model = (retrain_kit(*analysis) for analysis in analyses)
    names = ["kick", "snare", "hat"]
    samples = np.float32(synthesise_pattern(names, 0.6))
    for delay_ms in (-20, 1, 3, 6, 12, 25, 60, 150, 250, 500):  # from the second onset
        detector, index = HitDetector(first_model, RATE), RATE * (1200 + delay_ms) // 1000
        detector.start_recording()
        onsets = detector.process_block(samples[:index])
        detector.set_model(second_model)
        onsets += detector.process_block(samples[index:])
        assert [hit.label for onset in onsets for hit in onset.hits] == names, delay_ms
        times = [sound.time for sound in detector.stop_recording()]
        assert times == pytest.approx([0.6, 1.2, 1.8], abs=0.005)


@pytest.mark.parametrize("interval_seconds", [0.05, 0.1, 0.15, 0.2, 0.3, 0.5])
def test_noise_floor_after_digital_silence_is_not_recorded(interval_seconds):
    notes = [(interval_seconds + 0.2 * index, "kick", 1) for index in range(6)]
    signal = synthesise_notes(notes)
    signal += 1e-4 * generate_noise(len(signal) / RATE)
    times = [sound.time - 0.5 for sound in record_sounds(np.r_[np.zeros(RATE // 2), signal])]
    assert times == pytest.approx([time for time, _, _ in notes], abs=0.005)
