"""A synthesised drum kit, with random variation between strokes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RATE = 48000  # Hz

Waveform = NDArray[np.float64]

_MIN_VARIATION_FACTOR, _MAX_VARIATION_FACTOR = 0.92, 1.08
_DURATION_TIME_CONSTANTS = 9  # the envelope ends at -78 dB
_GLIDE_DEPTH_RATIO, _GLIDE_SECONDS = 0.5, 0.02  # the pitch starts 50% high and decays
_LOG_OFFSET_HZ = 1  # avoids the logarithm of 0 Hz
_PEAK_AMPLITUDE = 0.5


class Drum(NamedTuple):
    """A sinusoid plus band-limited noise, with an exponential decay."""

    pitch_hz: float
    tone_gain: float
    noise_centre_hz: float
    noise_width_octaves: float
    noise_gain: float
    decay_seconds: float  # the time constant of the envelope


KIT = {
    "kick": Drum(55, 1.0, 900, 1.5, 0.02, 0.06),
    "snare": Drum(190, 0.5, 2500, 1.2, 0.35, 0.04),
    "hat": Drum(0, 0.0, 9000, 0.4, 0.3, 0.015),
    "tom": Drum(140, 1.0, 500, 0.8, 0.15, 0.07),
    "clave": Drum(1700, 1.0, 3000, 1.0, 0.03, 0.012),
}


def stroke(drum: Drum, random: np.random.Generator) -> Waveform:
    """Return one hit of `drum` at RATE, with a peak amplitude of 0.5."""
    pitch_factor, centre_factor, decay_factor, noise_factor = random.uniform(
        _MIN_VARIATION_FACTOR, _MAX_VARIATION_FACTOR, 4
    )
    sample_count = round(_DURATION_TIME_CONSTANTS * drum.decay_seconds * RATE)
    times = np.arange(sample_count) / RATE
    glide = 1 + _GLIDE_DEPTH_RATIO * np.exp(-times / _GLIDE_SECONDS)
    tone = np.sin(2 * np.pi * np.cumsum(drum.pitch_hz * pitch_factor * glide) / RATE)
    frequencies_hz = np.fft.rfftfreq(sample_count, 1 / RATE) + _LOG_OFFSET_HZ
    octaves = np.log2(frequencies_hz / (drum.noise_centre_hz * centre_factor))
    response = np.exp(-0.5 * (octaves / drum.noise_width_octaves) ** 2)
    noise = np.fft.irfft(np.fft.rfft(random.normal(size=sample_count)) * response, sample_count)
    waveform = drum.tone_gain * tone + drum.noise_gain * noise_factor * noise / noise.std()
    waveform *= np.exp(-times / (drum.decay_seconds * decay_factor))
    return _PEAK_AMPLITUDE * waveform / np.abs(waveform).max()


def mix(hits: Iterable[tuple[float, Waveform]], seconds: float, rate: int = RATE) -> Waveform:
    """Return `seconds` of audio that sum `hits`, each a start time in seconds and a waveform."""
    output = np.zeros(round(seconds * rate))
    for start_seconds, waveform in hits:
        destination = output[round(start_seconds * rate) :][: len(waveform)]
        destination += waveform[: len(destination)]
    return output
