"""The recent frames of one input, from which detectors are initialised and levels are measured."""

from collections import deque
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from planetree_rt.audio.inputs import AudioBlock
from planetree_rt.audio.messages import LEVEL_INTERVAL_SECONDS, Levels
from planetree_rt.common.jit import kernel
from planetree_rt.core.features.audio_file import select_channel
from planetree_rt.core.features.levels import Samples, compute_loudness
from planetree_rt.core.features.recipe import MIN_SAMPLE_RATE

_HISTORY_SECONDS = 0.4  # longer than a detector's estimation of the background
_LEVEL_OVERLAP_SECONDS = 0.005  # the window of `compute_loudness`
_MAX_AMPLITUDE = 1e10  # a larger sample, or NaN, counts as 0
_DC_ESTIMATE_COUNT = 25  # measurements


class InputStream:
    """`priming_frames` are the first seconds of a file, until its first block arrives."""

    def __init__(
        self,
        sample_rate: int,
        channel_count: int,
        default_channel: int | None = None,
        priming_frames: Samples | None = None,
    ) -> None:
        self.sample_rate, self.channel_count = sample_rate, channel_count
        self.priming_frames, self.end_time = priming_frames, 0.0
        self._default_channel = default_channel
        self._history: deque[Samples] = deque()
        self._history_length = 0
        self._recent_means = np.zeros((channel_count, _DC_ESTIMATE_COUNT))  # ring buffers
        self._measurement_count = 0
        self._overlap_length = round(_LEVEL_OVERLAP_SECONDS * sample_rate)
        self._unmeasured_blocks = [np.zeros((self._overlap_length, channel_count), np.float32)]

    def append_block(self, block: AudioBlock) -> None:
        history, self.priming_frames, self.end_time = self._history, None, block.end_time
        self._unmeasured_blocks.append(block.frames)
        history.append(block.frames)
        self._history_length += len(block.frames)
        while self._history_length - len(history[0]) > _HISTORY_SECONDS * self.sample_rate:
            self._history_length -= len(history.popleft())

    def clear_history(self) -> None:
        self._history.clear()
        self._history_length = 0

    def has_channel(self, channel: int | None) -> bool:
        return (channel or 1) <= self.channel_count

    def select_channel(self, frames: Samples, channel: int | None) -> Samples:
        """The result may be a strided view."""
        channel = channel or self._default_channel
        return frames[:, channel - 1] if channel else select_channel(frames, None)

    def read_history(self, channel: int | None) -> Samples | None:
        """Return the latest samples of `channel`, or None before the first block."""
        if not self._history:
            return None
        return self.select_channel(np.concatenate(self._history), channel)

    def measure_levels(self, channels: Iterable[int | None]) -> dict[int | None, Levels]:
        """Return the loudness of each interval that was completed since the previous call."""
        frames, overlap_length = np.concatenate(self._unmeasured_blocks), self._overlap_length
        interval_length = round(LEVEL_INTERVAL_SECONDS * self.sample_rate)
        interval_count, remainder = divmod(len(frames) - overlap_length, interval_length)
        self._unmeasured_blocks = [frames[interval_count * interval_length :].copy()]
        if interval_count:
            _remove_dc_offsets(frames, self._recent_means, self._measurement_count)
            self._measurement_count += 1
        end_time, levels = self.end_time - remainder / self.sample_rate, {}
        for channel in channels:
            samples = np.ascontiguousarray(self.select_channel(frames, channel))
            levels_db = _measure_intervals(
                samples, self.sample_rate, interval_length, overlap_length
            )
            levels[channel] = Levels(tuple(levels_db.tolist()), end_time)
        return levels


def load_level_kernels() -> None:
    """Compile the kernels of `InputStream.measure_levels`, or load them from the cache."""
    stream = InputStream(MIN_SAMPLE_RATE, 1)
    stream.append_block(AudioBlock(None, np.zeros((MIN_SAMPLE_RATE, 1), np.float32), 0.0))
    stream.measure_levels([1])


@kernel(refcount=False)
def _remove_dc_offsets(frames: Samples, recent_means: NDArray[np.float64], index: int) -> None:
    """Subtract the median of each channel's recent means, which no low-frequency transient biases.

    A detector ignores the offset too. `index` is the number of earlier calls.
    """
    mean_count = min(index + 1, _DC_ESTIMATE_COUNT)
    for channel in range(frames.shape[1]):
        means, total = recent_means[channel], 0.0
        for row in range(len(frames)):
            if not abs(frames[row, channel]) < _MAX_AMPLITUDE:
                frames[row, channel] = 0
            total += frames[row, channel]
        means[index % _DC_ESTIMATE_COUNT], median = total / len(frames), -np.inf
        for i in range(mean_count):
            rank = 0
            for j in range(mean_count):
                rank += means[j] < means[i]
            if rank <= mean_count // 2:
                median = max(median, means[i])
        for row in range(len(frames)):
            frames[row, channel] -= median


@kernel
def _measure_intervals(
    samples: Samples, sample_rate: int, interval_length: int, overlap_length: int
) -> NDArray[np.float64]:
    levels_db = np.empty((len(samples) - overlap_length) // interval_length)
    for index in range(len(levels_db)):
        interval = samples[index * interval_length : (index + 1) * interval_length + overlap_length]
        levels_db[index] = compute_loudness(interval, sample_rate)
    return levels_db
