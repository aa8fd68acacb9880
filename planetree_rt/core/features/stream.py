"""Incremental analysis of one audio channel: its recent samples, power envelope and onsets."""

import numpy as np

from planetree_rt.core.features.background import estimate_background, estimate_dc_offset
from planetree_rt.core.features.filter_bank import (
    compute_band_powers,
    compute_hop_length,
    create_filter_bank,
)
from planetree_rt.core.features.levels import Samples
from planetree_rt.core.features.onsets import CANDIDATE_COLUMN, Envelope, OnsetDetector
from planetree_rt.core.features.settings import DEFAULT_SENSITIVITY

PRIMING_SECONDS = 3
_HISTORY_SECONDS = PRIMING_SECONDS + 1  # longer than any clip or analysis window
_LEADING_SILENCE_SECONDS = 0.25  # the pre-roll of an onset at position 0
_THRESHOLD_FACTOR_RANGE = 9  # between sensitivities 0 and 1


class AudioStream:
    """Positions are sample indices from the start. Results are independent of the block size.

    A file may start with a sound or with stationary noise, which only later samples distinguish.
    Its first PRIMING_SECONDS are therefore passed as `priming_samples` to estimate the background.
    """

    def __init__(self, sample_rate: int, priming_samples: Samples | None = None) -> None:
        self.sample_rate, self.hop_length = sample_rate, compute_hop_length(sample_rate)
        self.position = 0  # the end of the last analysed hop
        self.candidate_count = 0  # in the latest output
        self._history_length = _HISTORY_SECONDS * sample_rate
        self._buffer = np.zeros(int(_LEADING_SILENCE_SECONDS * sample_rate), np.float32)
        self._buffer_start, self.write_position = -len(self._buffer), 0
        self._detector, self.threshold_factor = OnsetDetector(), 1.0
        dc_offset = 0.0 if priming_samples is None else estimate_dc_offset(priming_samples)
        self._filter_bank = create_filter_bank(sample_rate, dc_offset)
        if priming_samples is not None and len(priming_samples) >= self.hop_length:
            band_powers = compute_band_powers(
                self._filter_bank.copy(), priming_samples.copy(), self.hop_length
            )
            self._detector.prime_state(estimate_background(band_powers))

    def set_sensitivity(self, sensitivity: float) -> None:
        self.threshold_factor = _THRESHOLD_FACTOR_RANGE ** (DEFAULT_SENSITIVITY - sensitivity)
        self._detector.set_threshold_factor(self.threshold_factor)

    def process_block(self, samples: Samples) -> Envelope:
        """Append `samples`, and return the envelope of the hops that they complete."""
        start = self.write_position - self._buffer_start
        if start + len(samples) > len(self._buffer):
            self._reserve_capacity(len(samples))
            start = self.write_position - self._buffer_start
        self._buffer[start : (stop := start + len(samples))] = samples
        self.write_position += len(samples)
        pending_samples = self._buffer[self.position - self._buffer_start : stop]
        envelope, self.candidate_count = self._detector.analyse_samples(
            self._filter_bank, pending_samples, self.hop_length
        )
        self.position += len(envelope) * self.hop_length
        return envelope

    def read_envelope_history(self) -> Envelope:
        """Return the envelope of the latest seconds. It counts as the stream's latest output."""
        envelope = self._detector.read_envelope_history(self.position // self.hop_length)
        self.candidate_count = int(np.count_nonzero(envelope[:, CANDIDATE_COLUMN]))
        return envelope

    def get_row_position(self, envelope: Envelope, row: int) -> int:
        """Return the position at the end of `row` of `envelope`, which is the latest output."""
        return self.position - (len(envelope) - 1 - row) * self.hop_length

    def get_samples(self, start: int, stop: int) -> Samples:
        """Return a view of the samples between two recent positions."""
        return self._buffer[start - self._buffer_start : stop - self._buffer_start]

    def _reserve_capacity(self, sample_count: int) -> None:
        """Move the history to the start of a buffer with capacity for `sample_count` more."""
        start = max(self._buffer_start, self.write_position - self._history_length)
        history = self.get_samples(start, self.write_position)
        if len(self._buffer) < 2 * len(history) + sample_count:
            self._buffer = np.empty(2 * (len(history) + sample_count), np.float32)
        self._buffer[: len(history)] = history
        self._buffer_start = start
