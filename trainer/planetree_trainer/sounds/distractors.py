"""Synthesised words, from which a hit model learns that a voice is not a hit."""

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from planetree_rt.core.features.levels import Samples
from planetree_trainer.sounds.rendering import Stroke, Style, draw_log_uniform, fade_out

DISTRACTOR_STYLES = (
    Style((0.25, 0.45), gain_range_db=(-10, 5), snr_range_db=(35, 70), is_monophonic=True),
)

_DURATION_RANGE_SECONDS = (0.06, 0.2)
_ATTACK_RANGE_SECONDS = (0.004, 0.08)
_PITCH_RANGE_HZ, _PITCH_GLIDE_PER_SECOND = (75, 260), 0.6
_VOICED_PROBABILITY = 0.7
_BREATH_GAIN_RANGE = (0.01, 0.5)
_FORMANT_RANGES_HZ = ((230, 850), (850, 2300), (2300, 3200), (3200, 4500))
_FORMANT_BANDWIDTH_RANGE_HZ = (60, 300)
_LOW_CUTOFF_RANGE_HZ, _HIGH_CUTOFF_RANGE_HZ = (30, 300), (2500, 12000)
_VOICED_SLOPE_RANGE, _UNVOICED_SLOPE_RANGE = (-2.0, 0.0), (-1.0, 1.0)  # exponents of frequency
_RMS_AMPLITUDE = 0.05

_PHONES_PER_WORD, _WORDS_PER_PHONE = 3, 4
_PHONE_GAIN_RANGE = (0.05, 1)
_PHONE_INTERVAL_RANGE_SECONDS = (0.01, 0.1)
# A noise gate or a mute switch opens abruptly on the input's hiss and offset.
_GATE_PROBABILITY, _GATE_GAIN_RANGE = 0.5, (0.01, 0.3)


def synthesise_words(count: int, sample_rate: int, rng: np.random.Generator) -> list[Stroke]:
    """Return `count` sequences of overlapping phones."""
    phones = [_synthesise_phone(sample_rate, rng) for _ in range(count // _WORDS_PER_PHONE)]
    words = []
    for _ in range(count):
        intervals = rng.uniform(*_PHONE_INTERVAL_RANGE_SECONDS, _PHONES_PER_WORD) * sample_rate
        starts = (np.cumsum(intervals) - intervals).astype(int)
        samples = np.zeros(starts[-1] + max(map(len, phones)), np.float32)
        for start, index in zip(starts, rng.integers(len(phones), size=len(starts)), strict=True):
            gain = draw_log_uniform(_PHONE_GAIN_RANGE, rng)
            samples[start:][: len(phones[index])] += gain * phones[index]
        if rng.random() < _GATE_PROBABILITY:
            length = rng.integers(starts[-1], len(samples))
            hiss = _generate_hiss(length, sample_rate, rng)
            samples = samples[:length] + draw_log_uniform(_GATE_GAIN_RANGE, rng) * hiss
        words.append(Stroke(samples, 0, -1))
    return words


def _synthesise_phone(sample_rate: int, rng: np.random.Generator) -> Samples:
    """Return a vowel or a fricative: pulses and noise, filtered by random formants."""
    seconds = draw_log_uniform(_DURATION_RANGE_SECONDS, rng)
    length = scipy.fft.next_fast_len(round(seconds * sample_rate), real=True)
    times = np.arange(length, dtype=np.float32) / sample_rate
    source: Samples = rng.standard_normal(length, np.float32)
    if is_voiced := rng.random() < _VOICED_PROBABILITY:
        glide = np.exp(rng.normal(0, _PITCH_GLIDE_PER_SECOND) * times)
        phases = np.cumsum(draw_log_uniform(_PITCH_RANGE_HZ, rng) * glide / sample_rate)
        pulses = np.diff(np.floor(phases + rng.random()), prepend=0)
        source = draw_log_uniform(_BREATH_GAIN_RANGE, rng) * source + pulses / pulses.std()

    s = 1j * scipy.fft.rfftfreq(length, 1 / sample_rate).astype(np.float32)  # in hertz
    low_hz = draw_log_uniform(_LOW_CUTOFF_RANGE_HZ, rng)
    slope = rng.uniform(*(_VOICED_SLOPE_RANGE if is_voiced else _UNVOICED_SLOPE_RANGE))
    response = (s / (s + low_hz)) ** 2 * (s + low_hz) ** slope
    for limits_hz in _FORMANT_RANGES_HZ[: rng.integers(2, len(_FORMANT_RANGES_HZ) + 1)]:
        centre_hz = draw_log_uniform(limits_hz, rng)
        width_hz = draw_log_uniform(_FORMANT_BANDWIDTH_RANGE_HZ, rng)
        resonance = centre_hz**2 / (s * s + width_hz * s + centre_hz**2)
        response *= resonance if is_voiced else 1 + resonance * s / centre_hz
    samples = _apply_filter(source, response, sample_rate, rng)
    attack_seconds = draw_log_uniform(_ATTACK_RANGE_SECONDS, rng)
    samples *= np.minimum(1, times / attack_seconds) ** rng.uniform(1, 2)
    fade_out(samples, length // 2)
    return samples


def _generate_hiss(length: int, sample_rate: int, rng: np.random.Generator) -> Samples:
    noise = rng.standard_normal(scipy.fft.next_fast_len(length, real=True), np.float32)
    offset = float(rng.normal(0, _RMS_AMPLITUDE))
    return _apply_filter(noise, 1, sample_rate, rng)[:length] + offset


def _apply_filter(
    source: Samples, response: ArrayLike, sample_rate: int, rng: np.random.Generator
) -> Samples:
    """Return `source` filtered by `response` and a random low-pass, at _RMS_AMPLITUDE."""
    frequencies_hz = scipy.fft.rfftfreq(len(source), 1 / sample_rate)
    attenuation = 1 + (frequencies_hz / draw_log_uniform(_HIGH_CUTOFF_RANGE_HZ, rng)) ** 16
    samples = scipy.fft.irfft(scipy.fft.rfft(source) * response / attenuation, len(source))
    return (samples * (_RMS_AMPLITUDE / samples.std())).astype(np.float32)
