"""Selection between strikes and phrases, from the envelope and voicing of each clip."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from planetree_rt.core.examples import Examples
from planetree_rt.core.features.clip_analysis import iterate_clips
from planetree_rt.core.features.clips import Clip, find_attack_index
from planetree_rt.core.features.levels import POWER_EPSILON, Samples
from planetree_rt.core.features.recipe import Mode

_MAX_CLIPS_PER_CLASS = 16
_ANALYSIS_SECONDS = 0.6
_HOP_SECONDS = 0.01
_ATTACK_HOP_COUNT = 3
_SLOW_ATTACK_RATIO = 0.12  # -9 dB; the power of the attack, relative to the peak

_FRAME_HOP_COUNT = 4  # of the autocorrelation
_PITCH_RANGE_HZ = (70, 400)
_MIN_VOICED_CORRELATION, _MIN_VOICED_POWER_RATIO = 0.6, 0.03
_MIN_VOICED_HOP_COUNT = 5


def detect_mode(examples: Examples) -> Mode:
    """Return "phrases" if most clips of `examples`, with classes weighted equally, are words."""
    fractions = []
    for class_index in np.flatnonzero(examples.counts):
        rows = np.flatnonzero(examples.classes == class_index)
        sampled_rows = rows[:: len(rows) // _MAX_CLIPS_PER_CLASS + 1]
        clips = iterate_clips(examples.select_rows(sampled_rows), _ANALYSIS_SECONDS)
        fractions.append(np.mean([_is_word(clip) for clip in clips]))
    return "phrases" if np.mean(fractions) > 1 / 2 else "strikes"


def _is_word(clip: Clip) -> bool:
    """A word peaks in its vowel. A hummed beatbox sound is voiced too, but peaks at its attack."""
    hop_length = round(_HOP_SECONDS * clip.sample_rate)
    padding = np.zeros(_FRAME_HOP_COUNT * hop_length, np.float32)
    samples = np.concatenate([clip.samples[find_attack_index(clip) :], padding])
    powers = (sliding_window_view(samples, hop_length)[::hop_length] ** 2).mean(axis=1)
    if powers.argmax() < _ATTACK_HOP_COUNT:
        return False
    if powers[:_ATTACK_HOP_COUNT].max() < _SLOW_ATTACK_RATIO * powers.max():
        return True
    return _count_voiced_hops(samples, hop_length, clip.sample_rate) >= _MIN_VOICED_HOP_COUNT


def _count_voiced_hops(samples: Samples, hop_length: int, sample_rate: int) -> int:
    length = _FRAME_HOP_COUNT * hop_length
    spectra = np.fft.rfft(sliding_window_view(samples, length)[::hop_length], 2 * length)
    correlations = np.fft.irfft(np.abs(spectra) ** 2)[:, :length] / (length - np.arange(length))
    powers = correlations[:, 0] + POWER_EPSILON
    max_lag, min_lag = (sample_rate // pitch_hz for pitch_hz in _PITCH_RANGE_HZ)
    is_periodic = correlations[:, min_lag:max_lag].max(axis=1) > _MIN_VOICED_CORRELATION * powers
    return int(np.sum(is_periodic & (powers > _MIN_VOICED_POWER_RATIO * powers.max())))
