import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from planetree_rt.audio.drums import KIT, RATE, mix, stroke
from planetree_rt.core.features.descriptors import FEATURE_COUNT
from planetree_rt.core.features.files import detect_sounds, sounds_in_file
from planetree_rt.core.features.recipe import DEFAULT_WINDOWS_MS, WHOLE_SOUND, Recipe
from planetree_rt.core.features.segmenters import create_segmenter
from planetree_rt.core.features.stream import AudioStream
from tests.support.audio import (
    compute_f_measure,
    generate_noise,
    read_beatbox_hits,
    synthesise_groove,
    synthesise_hits,
    synthesise_pattern,
    synthesise_word,
)

DRUM_NAMES = ["kick", "hat", "snare", "tom", "clave", "hat"]
PATTERN = synthesise_pattern(DRUM_NAMES).astype(np.float32)
ONSET_TIMES = 0.25 * np.arange(1, 7)


def analyse_samples(samples, recipe=None):
    blocks = np.array_split(np.float32(samples), range(3 * RATE, len(samples), 3 * RATE))
    return list(detect_sounds(iter(blocks), RATE, recipe or Recipe()))


def detect_onset_times(samples, recipe=None):
    return [sound.time for sound in analyse_samples(samples, recipe)]


def stream_pattern(block_sizes, recipe, for_training):
    """Return the sounds in PATTERN, and the stream position at which each was returned."""
    stream = AudioStream(RATE)
    segmenter = create_segmenter(stream, recipe, for_training)
    block_ends = np.cumsum(np.resize(block_sizes, len(PATTERN) // min(block_sizes) + 1))
    sounds, positions = [], []
    for block in np.split(PATTERN, block_ends[block_ends < len(PATTERN)]):
        for sound in segmenter.process_envelope(stream.process_block(block)):
            sounds.append(sound)
            positions.append(stream.position)
    return sounds, np.array(positions)


@settings(max_examples=25)
@given(
    st.lists(st.integers(17, 20000), min_size=1, max_size=5),
    st.sampled_from(
        [
            *(Recipe(mode, ms) for mode in ("strikes", "phrases") for ms in (5, 160, WHOLE_SOUND)),
            Recipe("continuous", 80, (80,)),
        ]
    ),
    st.booleans(),
)
def test_results_are_independent_of_block_size(block_sizes, recipe, for_training):
    expected, _ = stream_pattern([len(PATTERN)], recipe, for_training)
    actual, _ = stream_pattern(block_sizes, recipe, for_training)
    assert expected and [sound[:2] for sound in actual] == [sound[:2] for sound in expected]
    assert np.array_equal(
        [sound.windows for sound in actual], [sound.windows for sound in expected]
    )


def test_onset_time_is_accurate_and_sound_is_returned_when_window_is_full():
    sounds, positions = stream_pattern([48], Recipe(listen_ms=5), for_training=False)
    onset_times = np.array([sound.time for sound in sounds])
    assert onset_times == pytest.approx(ONSET_TIMES, abs=0.0005)
    assert positions / RATE - onset_times == pytest.approx(0.0055, abs=0.00051)


@pytest.mark.parametrize("window_ms", DEFAULT_WINDOWS_MS)
def test_training_and_inference_features_are_identical(window_ms):
    training_sounds, _ = stream_pattern([512], Recipe(), for_training=True)
    inference_sounds, _ = stream_pattern([512], Recipe(listen_ms=window_ms), for_training=False)
    expected = [sound.windows[DEFAULT_WINDOWS_MS.index(window_ms)] for sound in training_sounds]
    assert np.shape(expected) == (len(DRUM_NAMES), FEATURE_COUNT)
    assert np.array_equal([sound.features for sound in inference_sounds], expected)


def test_gain_changes_loudness_but_not_features():
    for loud, quiet in zip(analyse_samples(PATTERN), analyse_samples(PATTERN / 4), strict=True):
        assert loud.loudness - quiet.loudness == pytest.approx(12.04, abs=0.01)
        assert quiet.features == pytest.approx(loud.features, abs=0.01)


def test_loudness_is_rms_in_dbfs():
    tone = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(4800) / RATE) * np.linspace(1, 0.99, 4800)
    assert analyse_samples(mix([(0.3, tone)], 1))[0].loudness == pytest.approx(-9.03, abs=0.1)


@pytest.mark.parametrize(
    "options",
    [{"range_db": 24}, {"range_db": 12, "noise_db": -50, "reverb": 0.6}],
    ids=["wide dynamic range", "noise and reverberation"],
)
def test_onset_f_measure_on_synthesised_drums(options):
    hits = synthesise_hits(include_cymbal="reverb" in options)
    samples, reference_times = synthesise_groove(hits, **options)
    assert compute_f_measure(detect_onset_times(samples), reference_times) >= 0.95


@pytest.mark.needs("shared")
def test_onset_f_measure_on_beatbox_hits():
    samples, reference_times = synthesise_groove(
        read_beatbox_hits(), gaps=(0.25, 0.375, 0.5), noise_db=-55
    )
    assert compute_f_measure(detect_onset_times(samples), reference_times) >= 0.95


@pytest.mark.parametrize("seconds", [1, 20])
def test_silence_and_stationary_signals_have_no_onsets(seconds):
    times = np.arange(seconds * RATE) / RATE
    signals = [0 * times, 0.3 + 0 * times, 0.1 * (50 * times % 1), 0.2 * np.sin(2000 * times)]
    signals += [
        gain * generate_noise(seconds, exponent) for exponent in range(3) for gain in (1e-4, 0.2)
    ]
    assert [detect_onset_times(samples) for samples in signals] == [[]] * len(signals)


def test_threshold_adapts_to_rising_noise_floor():
    rng = np.random.default_rng(0)
    samples = generate_noise(12, 1) * np.geomspace(1e-4, 0.02, 12 * RATE)
    samples += mix([(time, stroke(KIT["snare"], rng)) for time in (1, 6, 11)], 12)
    assert detect_onset_times(samples) == pytest.approx([1, 6, 11], abs=0.002)


@pytest.mark.parametrize(("interval_seconds", "onset_count"), [(0.025, 1), (0.065, 2)])
def test_onset_within_minimum_interval_is_suppressed(interval_seconds, onset_count):
    click = stroke(KIT["clave"], np.random.default_rng(0))
    samples = mix([(0.3, click / 2), (0.3 + interval_seconds, click)], 1)
    assert len(detect_onset_times(samples)) == onset_count


def test_much_louder_onset_overrides_minimum_interval():
    rng = np.random.default_rng(0)
    samples = mix([(0.3, stroke(KIT["clave"], rng) / 100), (0.33, stroke(KIT["snare"], rng))], 1)
    assert detect_onset_times(samples, Recipe(listen_ms=5)) == pytest.approx([0.3, 0.33], abs=0.001)
    assert detect_onset_times(samples, Recipe(listen_ms=80)) == pytest.approx([0.33], abs=0.001)


def test_quiet_hat_is_detected_over_loud_bass():
    bass = 0.5 * np.sin(2 * np.pi * 60 * np.arange(2 * RATE) / RATE)
    hat = stroke(KIT["hat"], np.random.default_rng(0)) / 30
    assert detect_onset_times(bass + mix([(1, hat)], 2)) == pytest.approx([1], abs=0.002)


def test_soft_onset_is_detected():
    burst = 0.1 * generate_noise(1) * np.hanning(RATE)
    samples = mix([(1, burst)], 3) + 1e-3 * generate_noise(3, 1)
    assert detect_onset_times(samples) == pytest.approx([1.05], abs=0.06)


def test_phrases_mode_returns_one_sound_per_multisyllabic_word():
    rng = np.random.default_rng(0)
    samples = mix([(time, synthesise_word([500, 1500, 800], rng)) for time in (0.5, 1.5)], 3)
    assert len(detect_onset_times(samples)) > 2
    phrase_times = detect_onset_times(samples, Recipe("phrases", WHOLE_SOUND))
    assert phrase_times == pytest.approx([0.5, 1.5], abs=0.01)


def test_continuous_frames_are_gated_by_loudness():
    tone = np.sin(2000 * np.arange(RATE) / RATE)
    samples = np.concatenate([0.005 * tone, 0.1 * tone, 0.005 * tone])
    frame_times = detect_onset_times(samples, Recipe("continuous", 80, (80,), gate_db=-40))
    assert frame_times == pytest.approx(np.arange(0.96, 1.99, 0.04))


def test_dc_offset_and_invalid_samples_do_not_affect_onsets():
    samples = PATTERN + 0.1
    samples[[5000, 6000, 7000]] = np.nan, np.inf, 1e30
    sounds = analyse_samples(samples)
    assert [sound.time for sound in sounds] == pytest.approx(ONSET_TIMES, abs=0.001)
    assert np.isfinite([sound.features for sound in sounds]).all()


@settings(max_examples=40)
@given(
    st.lists(st.floats(width=32), max_size=30),
    st.integers(1, 400),
    st.sampled_from([4000, 11025, 44101, 384000]),
)
def test_features_are_finite_for_arbitrary_samples(values, repeat_count, sample_rate):
    samples = np.repeat(np.array(values, np.float32), repeat_count)
    recipe = Recipe(windows_ms=(3, 20, 2000, WHOLE_SOUND))
    for sound in detect_sounds(iter([samples]), sample_rate, recipe, for_training=True):
        assert np.isfinite(sound.windows).all()
        assert 0 <= sound.time <= len(samples) / sample_rate + 0.003


def test_memory_use_is_independent_of_recording_length(tmp_path):
    def measure_peak_bytes(repeat_count):
        soundfile.write(tmp_path / "long.wav", np.tile(PATTERN, repeat_count), RATE)
        tracemalloc.start()
        sound_count = sum(1 for _ in sounds_in_file(tmp_path / "long.wav", Recipe().to_dict()))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert sound_count == repeat_count * len(DRUM_NAMES)
        return peak_bytes

    analyse_samples(PATTERN)  # loads the kernels before the measurement
    assert measure_peak_bytes(120) < 1.2 * measure_peak_bytes(12)
