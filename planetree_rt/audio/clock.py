"""Timestamps for audio blocks, without the jitter of their arrival."""

from collections import deque

_WINDOW_BLOCK_COUNT = 32


class SampleClock:
    """Scheduling only ever delays a block, so the smallest recent offset is the true one."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate, self._elapsed_seconds = sample_rate, 0.0
        self._offsets: deque[float] = deque(maxlen=_WINDOW_BLOCK_COUNT)

    def estimate_end_time(self, sample_count: int, arrival_time: float) -> float:
        """Return the time of the last of `sample_count` new samples."""
        self._elapsed_seconds += sample_count / self._sample_rate
        self._offsets.append(arrival_time - self._elapsed_seconds)
        return min(self._offsets) + self._elapsed_seconds

    def reset(self) -> None:
        """Call this after samples were lost."""
        self._offsets.clear()
