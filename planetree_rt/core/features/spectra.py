"""Band spectrograms. Frames are defined in seconds and bands in hertz, for any sample rate."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.core.features.fft import PowerSpectrumAnalyser
from planetree_rt.core.features.levels import Samples
from planetree_rt.core.features.recipe import USABLE_BANDWIDTH_RATIO

MEL_BAND_COUNT = 26
FRAME_SECONDS = 1024 / 48000
FRAME_STEP_SECONDS = FRAME_SECONDS / 2
_MEL_BREAK_HZ = 700
_BAND_EDGE_TOLERANCE_HZ = 1
_ONE_SIDED_POWER_FACTOR = 2.0  # a real FFT omits the negative frequencies
_ZERO_OFFSET = np.zeros(1, np.int64)


class FramePlan(NamedTuple):
    frames: NDArray[np.int64]  # (frames, 3): start index, length, and row of `tapers`
    tapers: NDArray[np.float32]  # window functions, zero-padded to one length

    def select_frames(self, start: int, stop: int) -> FramePlan:
        return FramePlan(self.frames[start:stop], self.tapers)


class BandAnalyser:
    """Triangular filters: band i rises from `edges_hz[i]` and falls to `edges_hz[i + 2]`."""

    def __init__(self, sample_rate: int, edges_hz: NDArray[np.float64], fft_size: int) -> None:
        self._fft_size = fft_size
        bins_hz = np.fft.rfftfreq(fft_size, 1 / sample_rate)
        self._bin_positions = np.interp(
            bins_hz[bins_hz < edges_hz[-1]], edges_hz, np.arange(len(edges_hz))
        )
        self._edge_bins = np.searchsorted(self._bin_positions, np.arange(len(edges_hz)))
        self._spectrum_analyser = PowerSpectrumAnalyser(fft_size, len(self._bin_positions))
        usable_hz = USABLE_BANDWIDTH_RATIO * sample_rate + _BAND_EDGE_TOLERANCE_HZ
        self._usable_band_count = int(np.count_nonzero(edges_hz[2:] <= usable_hz))

    def compute_spectrogram(
        self,
        samples: Samples,
        plan: FramePlan,
        offsets: NDArray[np.int64] = _ZERO_OFFSET,
    ) -> NDArray[np.float64]:
        """Return the powers of the frames of `plan`, at each of `offsets`.

        The shape is (offsets * frames, bands). Frames are zero-padded past the last sample.
        """
        frames = _extract_frames(samples, offsets, plan.frames, plan.tapers, self._fft_size)
        spectra = self._spectrum_analyser.compute_powers(frames)
        return _apply_band_filters(
            spectra, self._bin_positions, self._edge_bins, self._usable_band_count
        )


class MelAnalyser(BandAnalyser):
    def __init__(self, sample_rate: int, max_frequency_hz: float) -> None:
        self.max_frame_length = round(FRAME_SECONDS * sample_rate)
        edges_hz = np.geomspace(_MEL_BREAK_HZ, _MEL_BREAK_HZ + max_frequency_hz, MEL_BAND_COUNT + 2)
        fft_size = 1 << (self.max_frame_length - 1).bit_length()
        super().__init__(sample_rate, edges_hz - _MEL_BREAK_HZ, fft_size)


def create_taper(
    length: int, rise_fraction: float = 0.5, fall_fraction: float = 0.5
) -> NDArray[np.float64]:
    """Return an asymmetric Tukey window of unit energy. The defaults give a Hann window."""
    position = (np.arange(length) + 0.5) / length
    ramp = np.minimum(1, np.minimum(position / rise_fraction, (1 - position) / fall_fraction))
    taper = np.sin(np.pi / 2 * ramp) ** 2
    return taper / np.linalg.norm(taper)


def plan_frames(*groups: tuple[ArrayLike, NDArray[np.float64]]) -> FramePlan:
    """Return the plan for `groups`, each a pair of start indices and their common taper."""
    tapers = np.zeros((len(groups), max(len(taper) for _, taper in groups)), np.float32)
    frames = []
    for index, (starts, taper) in enumerate(groups):
        tapers[index, : len(taper)] = taper
        frames += [(round(start), len(taper), index) for start in np.atleast_1d(starts)]
    return FramePlan(np.array(frames, np.int64), tapers)


@kernel
def _extract_frames(
    samples: Samples,
    offsets: NDArray[np.int64],
    planned_frames: NDArray[np.int64],
    tapers: NDArray[np.float32],
    fft_size: int,
) -> NDArray[np.float32]:
    frame_count = len(planned_frames)
    frames = np.zeros((len(offsets) * frame_count, fft_size), np.float32)
    for row in range(len(frames)):
        offset, planned_frame = offsets[row // frame_count], planned_frames[row % frame_count]
        source, taper = samples[offset + planned_frame[0] :], tapers[planned_frame[2]]
        frame = frames[row]
        for i in range(min(len(source), planned_frame[1])):
            frame[i] = source[i] * taper[i]
    return frames


@kernel
def _apply_band_filters(
    spectra: NDArray[np.float32],
    bin_positions: NDArray[np.float64],
    edge_bins: NDArray[np.int64],
    usable_band_count: int,
) -> NDArray[np.float64]:
    """Apply triangular filters to power spectra.

    `bin_positions` are fractional indices into the band edges. `edge_bins` has the first bin at or
    above each edge.
    """
    band_count = len(edge_bins) - 2
    powers = np.empty((len(spectra), band_count))
    for row in range(len(spectra)):
        previous_rising_power = 0.0
        for edge in range(band_count + 1):
            rising_power = falling_power = 0.0
            for i in range(np.uint64(edge_bins[edge]), np.uint64(edge_bins[edge + 1])):
                rising_power += spectra[row, i] * (bin_positions[i] - edge)
                falling_power += spectra[row, i] * (edge + 1 - bin_positions[i])
            if edge:
                power = previous_rising_power + falling_power
                powers[row, edge - 1] = _ONE_SIDED_POWER_FACTOR * power
            previous_rising_power = rising_power
        # At a low sample rate, the missing bands repeat the highest usable one.
        for band in range(usable_band_count, band_count):
            powers[row, band] = powers[row, usable_band_count - 1]
    return powers
