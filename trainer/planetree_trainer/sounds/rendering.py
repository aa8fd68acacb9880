"""Performances mixed from training clips: overlapping, simultaneous, fast and noisy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.fft

from planetree_rt.core.features.clips import Clip, find_attack_index
from planetree_rt.core.features.levels import Samples, compute_loudness

_PRE_ROLL_SECONDS = 0.04  # of a stroke, before its attack; the first half fades in
_SHORT_PRE_ROLL_SECONDS, _MAX_BACKGROUND_RATIO = 0.001, 0.003  # used above this power ratio
_LEAD_AMPLITUDE_RATIO, _MAX_LEAD_SECONDS = 0.04, 0.02
_MAX_STROKE_SECONDS = 1.5
_FADE_SECONDS = 0.03
_LEVEL_SECONDS = 0.15
_LEADING_SECONDS = 0.25  # longer than the warm-up of the onset detector

# The variation between copies of a clip
_MAX_PITCH_CHANGE = 0.03
_TILT_DB_PER_OCTAVE, _RIPPLE_DB = 0.75, 2.0  # standard deviations
_RIPPLE_OCTAVES = np.arange(-5, 6)  # from 1 kHz
_MIN_FREQUENCY_HZ = 30
# Reverberation also stands for a less damped instrument, whose decay fluctuates for longer.
_REVERB_PROBABILITY, _REVERB_GAIN_RANGE_DB = 0.35, (-12, 3)
_REVERB_TIME_RANGE_SECONDS, _REVERB_RISE_SECONDS = (0.3, 1.2), 0.03  # to -60 dB; to its peak
_MIN_STROKE_SECONDS = 0.7  # with the padding that contains the reverberation

_NOISE_SECONDS = 4
_NOISE_EXPONENTS = (0, 1, 1, 2)  # white, pink and brown
_MAX_STEADY_NOISE_EXPONENT, _STEADY_NOISE_RMS = 3, 0.05
_STROKES_PER_PERFORMANCE = 20
_MAX_SIMULTANEOUS_DELAY_SECONDS = 0.008
_DAMPING_PROBABILITY = 0.7  # that a stroke fades out the previous one on its instrument


class Stroke(NamedTuple):
    samples: Samples
    attack_index: int
    row: int  # of its example
    lead_seconds: float = 0.0  # a slow attack is audible this long before `attack_index`


class Note(NamedTuple):
    time: float
    class_index: int
    row: int
    lead_seconds: float


class Performance(NamedTuple):
    samples: Samples
    notes: list[Note]  # in time order


class Style(NamedTuple):
    interval_range_seconds: tuple[float, float]  # log-uniform
    simultaneous_probability: float = 0.0  # of a second instrument, and then of a third
    max_class_count: int | None = None
    gain_range_db: tuple[float, float] = (-6, 4)
    snr_range_db: tuple[float, float] = (22, 65)
    is_monophonic: bool = False  # each sound ends before the next
    stroke_count: int = _STROKES_PER_PERFORMANCE


TRAINING_STYLES = (
    *[Style((0.07, 0.45), 0.3)] * 5,
    Style((0.07, 0.45), 0.3, max_class_count=3),
    *[Style((0.03, 0.14), max_class_count=1)] * 2,  # rolls and flams
    Style((0.1, 0.4), is_monophonic=True),
    Style((0.5, 1.5), 0.1, is_monophonic=True, stroke_count=8),  # complete decays
)
SCORING_STYLES = (Style((0.11, 0.45), 0.05, gain_range_db=(-1, 1), snr_range_db=(40, 65)),)


def create_strokes(
    clip: Clip, row: int, sample_rate: int, count: int, rng: np.random.Generator
) -> list[Stroke]:
    """Return `count` copies of `clip` at `sample_rate`, varied in pitch and spectrum.

    The first copy is not varied.
    """
    attack_index = find_attack_index(clip)
    lead_length = attack_index - find_attack_index(clip, _LEAD_AMPLITUDE_RATIO)
    lead_seconds = min(lead_length / clip.sample_rate, _MAX_LEAD_SECONDS)
    pre_roll = _measure_pre_roll(clip, attack_index)
    stop = attack_index + round(_MAX_STROKE_SECONDS * clip.sample_rate)
    samples = clip.samples[attack_index - pre_roll : stop].copy()
    fade_out(samples[::-1], pre_roll // 2)
    fade_out(samples, (len(samples) - pre_roll) // 4)
    fft_size = scipy.fft.next_fast_len(
        max(len(samples), round(_MIN_STROKE_SECONDS * clip.sample_rate)) + pre_roll, real=True
    )
    spectrum = scipy.fft.rfft(samples, fft_size, norm="forward")
    frequencies_hz = scipy.fft.rfftfreq(fft_size, 1 / clip.sample_rate)
    octaves = np.log2(np.maximum(frequencies_hz, _MIN_FREQUENCY_HZ) / 1000)
    strokes = []
    for index in range(count):
        depth = min(index, 1)
        gains_db = rng.normal(0, _RIPPLE_DB, len(_RIPPLE_OCTAVES))
        gains_db += rng.normal(0, _TILT_DB_PER_OCTAVE) * _RIPPLE_OCTAVES
        gains = np.interp(octaves, _RIPPLE_OCTAVES, 10 ** (depth * gains_db / 20))
        stretch = 1 + depth * rng.uniform(-_MAX_PITCH_CHANGE, _MAX_PITCH_CHANGE)
        # An inverse FFT of another length resamples the clip.
        length = round(fft_size * stretch * sample_rate / clip.sample_rate)
        length = scipy.fft.next_fast_len(length)
        varied = scipy.fft.irfft(spectrum * gains.astype(np.float32), length, norm="forward")
        if index and rng.random() < _REVERB_PROBABILITY:
            varied = _add_reverberation(varied, sample_rate, rng)
        else:
            varied = varied[: len(samples) * length // fft_size]
        strokes.append(Stroke(varied, pre_roll * length // fft_size, row, lead_seconds))
    return strokes


def _measure_pre_roll(clip: Clip, attack_index: int) -> int:
    """Omit the decay of an earlier stroke, whose fade-in would be an onset labelled "no hit"."""
    length = min(attack_index, round(_PRE_ROLL_SECONDS * clip.sample_rate))
    background = clip.samples[attack_index - length :][: length // 2]
    attack = clip.samples[attack_index:][: length // 2]
    if background @ background > _MAX_BACKGROUND_RATIO * (attack @ attack):
        return min(length, round(_SHORT_PRE_ROLL_SECONDS * clip.sample_rate))
    return length


def _add_reverberation(samples: Samples, sample_rate: int, rng: np.random.Generator) -> Samples:
    seconds = rng.uniform(*_REVERB_TIME_RANGE_SECONDS)
    times = np.arange(round(seconds * sample_rate), dtype=np.float32) / sample_rate
    envelope = np.minimum(times / _REVERB_RISE_SECONDS, 1) ** 2 * 10 ** (-3 * times / seconds)
    response = envelope * rng.standard_normal(len(times), np.float32)
    response *= 10 ** (rng.uniform(*_REVERB_GAIN_RANGE_DB) / 20) / np.linalg.norm(response)
    response[0] = 1
    size = scipy.fft.next_fast_len(len(samples) + len(response), real=True)
    spectrum = scipy.fft.rfft(samples, size) * scipy.fft.rfft(response, size)
    output = scipy.fft.irfft(spectrum, size)[: len(samples)]
    fade_out(output, len(output) // 4)
    return output


def fade_out(samples: Samples, length: int) -> None:
    """Fade the last `length` of `samples` to zero, in place."""
    length = min(length, len(samples))
    samples[len(samples) - length :] *= np.arange(length, 0, -1, dtype=np.float32) / max(length, 1)


def draw_log_uniform(limits: tuple[float, float], rng: np.random.Generator) -> float:
    return limits[0] * (limits[1] / limits[0]) ** rng.random()


def generate_noise(
    length: int, sample_rate: int, exponent: float, rng: np.random.Generator
) -> Samples:
    """Return periodic noise of unit RMS whose power is proportional to f ** -exponent."""
    frequencies_hz = np.maximum(scipy.fft.rfftfreq(length, 1 / sample_rate), _MIN_FREQUENCY_HZ)
    spectrum = rng.standard_normal(2 * len(frequencies_hz), np.float32).view(np.complex64)
    samples = scipy.fft.irfft(
        spectrum * frequencies_hz.astype(np.float32) ** (-exponent / 2), length
    )
    return samples / samples.std()


class Renderer:
    def __init__(self, sample_rate: int, rng: np.random.Generator) -> None:
        self.sample_rate, self._rng = sample_rate, rng
        length = scipy.fft.next_fast_len(_NOISE_SECONDS * sample_rate, real=True)
        self._noises = [generate_noise(length, sample_rate, each, rng) for each in _NOISE_EXPONENTS]

    def render_performances(
        self, kit: dict[int, list[Stroke]], styles: tuple[Style, ...], count: int
    ) -> Iterator[Performance]:
        """Yield `count` performances on `kit`, which has the strokes of each class index."""
        attack_length = round(_LEVEL_SECONDS * self.sample_rate)
        levels = [
            compute_loudness(samples[: attack_index + attack_length], self.sample_rate)
            for (samples, attack_index, *_), *_ in kit.values()
        ]
        for index in range(count):
            style = styles[index % len(styles)]
            yield self._mix_notes(kit, self._compose_notes(list(kit), style), style, levels)

    def render_noise(self, count: int) -> Iterator[Performance]:
        """Yield `count` performances of steady noise, from white to rumble, with no notes."""
        for exponent in np.linspace(0, _MAX_STEADY_NOISE_EXPONENT, count).tolist():
            noise = generate_noise(len(self._noises[0]), self.sample_rate, exponent, self._rng)
            yield Performance(_STEADY_NOISE_RMS * noise, [])

    def _compose_notes(self, classes: list[int], style: Style) -> list[tuple[float, int]]:
        rng, notes, time = self._rng, [], _LEADING_SECONDS
        classes = rng.permutation(classes)[: style.max_class_count].tolist()
        for _ in range(style.stroke_count):
            rng.shuffle(classes)
            count = min(int(rng.geometric(1 - style.simultaneous_probability)), 3)
            delays = np.sort(rng.uniform(0, _MAX_SIMULTANEOUS_DELAY_SECONDS, count)).tolist()
            notes += [(time + delay, each) for delay, each in zip(delays, classes, strict=False)]
            time += draw_log_uniform(style.interval_range_seconds, rng)
        return notes

    def _mix_notes(
        self,
        kit: dict[int, list[Stroke]],
        notes: list[tuple[float, int]],
        style: Style,
        levels: list[float],
    ) -> Performance:
        rng, sample_rate = self._rng, self.sample_rate
        length = round((notes[-1][0] + style.interval_range_seconds[1]) * sample_rate)
        noise_db = float(np.median(levels)) - rng.uniform(*style.snr_range_db)
        output = np.resize(self._noises[rng.integers(len(self._noises))], length)
        output *= 10 ** (noise_db / 20)
        fade_length, played = round(_FADE_SECONDS * sample_rate), []
        for index, (time, class_index) in enumerate(notes):
            stroke = kit[class_index][rng.integers(len(kit[class_index]))]
            start, stop = round(time * sample_rate) - stroke.attack_index, length
            if style.is_monophonic:
                later = (t for t, _ in notes[index:] if t > time + _MAX_SIMULTANEOUS_DELAY_SECONDS)
                stop = round(next(later, length) * sample_rate)
            elif rng.random() < _DAMPING_PROBABILITY:
                later = (t for t, other in notes[index + 1 :] if other == class_index)
                stop = round(next(later, length) * sample_rate) + fade_length
            samples = stroke.samples[: min(stop, length) - start]
            samples = samples * 10 ** (rng.uniform(*style.gain_range_db) / 20)
            if len(samples) < len(stroke.samples):
                fade_out(samples, fade_length)
            output[start : start + len(samples)] += samples
            played.append(Note(time, class_index, stroke.row, stroke.lead_seconds))
        return Performance(output, played)
