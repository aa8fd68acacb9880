"""Synthetic recordings with known onsets and labels."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy.signal import fftconvolve

from planetree_rt.audio.drums import KIT, RATE, Drum, mix, stroke
from planetree_rt.core.features.files import sounds_in_file
from planetree_trainer.learners.learn import learn
from planetree_trainer.sounds.material import read_sounds
from planetree_trainer.sounds.training import train_audio
from planetree_trainer.sounds.window import choose_window
from tests.support.shared import DATA_DIRECTORY

CYMBAL = Drum(0, 0.0, 6000, 1.0, 0.3, 0.5)

_PATTERN_NOISE_RMS = 1e-4
_NOISE_CORNER_HZ = 20  # coloured noise is flat below this frequency
_ONSET_AMPLITUDE_RATIO = 0.1  # of the peak
_JITTER_SECONDS = 0.008
_LEADING_SECONDS, _TRAILING_SECONDS = 0.5, 2
_FADE_SECONDS, _FADE_MARGIN_SECONDS = 0.05, 0.02  # a fade ends this long before the next onset
_REVERB_GAIN = 0.5  # a quarter of the direct sound's energy
FRICATIVE_LENGTH = 3000  # samples
_VOWEL_SECONDS_RANGE, _PITCH_HZ_RANGE = (0.14, 0.2), (110, 140)
_HARMONIC_COUNT = 29
_FORMANT_LOG_WIDTH = 0.25


def write_audio(path, samples, sample_rate=RATE, **options):
    """Resample `samples` from RATE to `sample_rate`, write them, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, soxr.resample(samples, RATE, sample_rate), sample_rate, **options)
    return path


def write_kit(directory, names=("kick", "snare", "hat"), strokes=8):
    """Write one subdirectory of `strokes` clips for each drum, and return `directory`."""
    rng = np.random.default_rng(0)
    for name in names:
        for index in range(strokes):
            write_audio(directory / name / f"{index}.wav", stroke(KIT[name], rng))
    return directory


def synthesise_pattern(names, interval_seconds=0.25, seed=1):
    """Return one hit per name, from `interval_seconds` and at that interval, over noise."""
    rng = np.random.default_rng(seed)
    hits = [(interval_seconds * (i + 1), stroke(KIT[name], rng)) for i, name in enumerate(names)]
    samples = mix(hits, interval_seconds * (len(names) + 2))
    return samples + rng.normal(0, _PATTERN_NOISE_RMS, len(samples))


def generate_noise(seconds, exponent=0, seed=0):
    """Return noise of unit RMS whose power is f ** -exponent: 0 is white, 1 pink and 2 brown."""
    sample_count = round(seconds * RATE)
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=sample_count))
    frequencies_hz = np.maximum(np.fft.rfftfreq(sample_count, 1 / RATE), _NOISE_CORNER_HZ)
    samples = np.fft.irfft(spectrum * frequencies_hz ** (-exponent / 2), sample_count)
    return samples / samples.std()


def read_from_onset(path):
    """Return a one-shot at RATE, from the first sample above a tenth of its peak."""
    samples, sample_rate = soundfile.read(path, always_2d=True)
    samples = soxr.resample(samples.mean(axis=1), sample_rate, RATE)
    return samples[np.argmax(np.abs(samples) > _ONSET_AMPLITUDE_RATIO * np.abs(samples).max()) :]


def synthesise_hits(include_cymbal=False):
    rng = np.random.default_rng(2)
    return [stroke(drum, rng) for drum in [*KIT.values(), *[CYMBAL] * include_cymbal] * 4]


def read_beatbox_hits(labels=("kick", "snare", "hihat", "tom", "crash")):
    directories = [DATA_DIRECTORY / "beatbox" / "hits" / label for label in labels]
    paths = [path for directory in directories for path in sorted(directory.iterdir())]
    return [read_from_onset(path) for path in paths]


def synthesise_groove(
    sounds, count=120, gaps=(0.125, 0.25, 0.375), range_db=6, noise_db=-80, reverb=0,
    one_voice=False, seed=0,
):  # fmt: skip
    """Return a recording of `count` hits drawn from `sounds`, and their onset times.

    `gaps` are the possible inter-onset intervals and `reverb` is the RT60, both in seconds.
    With `one_voice`, each sound fades out before the next onset.
    """
    rng = np.random.default_rng(seed)
    intervals = rng.choice(gaps, count) + rng.uniform(-_JITTER_SECONDS, _JITTER_SECONDS, count)
    onset_times = _LEADING_SECONDS + np.cumsum(intervals) - intervals
    hits = []
    for onset_time, interval in zip(onset_times, intervals, strict=True):
        sound = sounds[rng.integers(len(sounds))] * 10 ** (-rng.uniform(0, range_db) / 20)
        if one_voice:
            remaining_seconds = interval - _FADE_MARGIN_SECONDS - np.arange(len(sound)) / RATE
            sound = sound * np.clip(remaining_seconds / _FADE_SECONDS, 0, 1) ** 2
        hits.append((onset_time, sound))
    seconds = onset_times[-1] + _TRAILING_SECONDS
    samples = mix(hits, seconds)
    if reverb:
        response = generate_noise(reverb, seed=seed) * np.logspace(0, -3, round(reverb * RATE))
        response = _REVERB_GAIN * response / np.linalg.norm(response)
        samples += fftconvolve(samples, response)[: len(samples)]
    return 0.5 * samples + generate_noise(seconds, 1, seed) * 10 ** (noise_db / 20), onset_times


def compute_f_measure(detected_times, reference_times, tolerance_seconds=0.05):
    """Return the onset F-measure. Each onset is matched at most once."""
    unmatched_times, match_count = list(detected_times), 0
    for reference in reference_times:
        matches = [time for time in unmatched_times if abs(time - reference) <= tolerance_seconds]
        if matches:
            unmatched_times.remove(matches[0])
            match_count += 1
    return 2 * match_count / (len(detected_times) + len(reference_times))


def synthesise_word(formants_hz, rng):
    """Return a fricative followed by one voiced syllable per formant."""
    fricative = 0.02 * np.diff(rng.normal(size=FRICATIVE_LENGTH))
    segments = [fricative * np.linspace(0.2, 1, len(fricative))]
    for formant_hz in formants_hz:
        times = np.arange(round(rng.uniform(*_VOWEL_SECONDS_RANGE) * RATE)) / RATE
        harmonics_hz = rng.uniform(*_PITCH_HZ_RANGE) * np.arange(1, _HARMONIC_COUNT + 1)[:, None]
        gains = 0.02 + np.exp(-((np.log(harmonics_hz / formant_hz) / _FORMANT_LOG_WIDTH) ** 2))
        vowel = (gains * np.sin(2 * np.pi * harmonics_hz * times)).sum(axis=0)
        segments.append(0.4 * vowel / np.abs(vowel).max() * np.hanning(len(times)))
    return np.concatenate(segments)


def train_audio_model(directory, **options):
    """Return a model trained on the recordings in `directory`. `options` go to `read_sounds`."""
    return learn(choose_window(read_sounds([directory], say=print, **options)))


def classify_file(model, path):
    """Return the label of each sound in the file at `path`."""
    return [model.predict(sound.features) for sound in sounds_in_file(path, model.recipe)]


def synthesise_notes(notes, seed=1):
    """Return `notes`, each a time in seconds, a drum's name and a gain, mixed over noise."""
    rng = np.random.default_rng(seed)
    hits = [(time, gain * stroke(KIT[name], rng)) for time, name, gain in notes]
    samples = mix(hits, notes[-1][0] + 0.7)
    return np.float32(samples + rng.normal(0, _PATTERN_NOISE_RMS, len(samples)))


@cache
def train_hit_kit():
    """Return a fully trained hit model of kick, snare and hat. It is trained once per process."""
    with tempfile.TemporaryDirectory() as directory:
        return train_audio(write_kit(Path(directory), strokes=6))
