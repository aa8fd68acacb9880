"""Operations on one recording: an array with a row per frame."""

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

_NOISE_BLOCK_LENGTH = 8
_NOISE_QUANTILE = 0.25  # of the blocks, so that the estimate comes from the quiet ones
_TRIM_FRACTION = 0.05  # of the recording's extent; a smaller displacement is stillness
_TRIM_NOISE_FACTOR = 3.0
_TRIM_SMOOTHING_FRACTION = 0.04  # of the recording's length


def interpolate_frames(frames: Doubles, positions: Doubles) -> Doubles:
    """Return `frames` linearly interpolated at the fractional row indices `positions`."""
    indices = np.clip(positions.astype(int), 0, len(frames) - 2)
    fractions = (positions - indices).clip(0, 1)[:, None]
    return frames[indices] + fractions * (frames[indices + 1] - frames[indices])


def resample_frames(frames: Doubles, count: int) -> Doubles:
    """Return `count` frames. As in a live stream, downsampling averages the frames."""
    if count >= len(frames):
        return interpolate_frames(frames, np.linspace(0, len(frames) - 1, count))
    sums = np.cumulative_sum(frames - frames[0], axis=0, include_initial=True)
    boundary_sums = interpolate_frames(sums, np.linspace(0, len(frames), count + 1))
    return frames[0] + np.diff(boundary_sums, axis=0) * count / len(frames)


def smooth_frames(frames: Doubles, radius: int) -> Doubles:
    """Return the mean of the frames within `radius` rows of each, repeating the end frames."""
    width = 2 * radius + 1
    padded = np.pad(frames, ((radius, radius), (0, 0)), "edge")
    sums = np.cumulative_sum(padded, axis=0, include_initial=True)
    return (sums[width:] - sums[:-width]) / width


def measure_amplitude(frames: Doubles) -> float:
    """Return the RMS distance of the frames from their mean."""
    return float(np.sqrt(frames.var(axis=0).sum()))


def estimate_noise(recordings: list[Doubles]) -> Doubles:
    """Return the standard deviation of each input's white noise, from its second differences."""
    variances = [
        resample_frames(np.diff(frames, 2, axis=0) ** 2 / 6, len(frames) // _NOISE_BLOCK_LENGTH)
        for frames in recordings
        if len(frames) >= _NOISE_BLOCK_LENGTH
    ]
    if not variances:
        return np.zeros(recordings[0].shape[1])
    return np.sqrt(np.quantile(np.vstack(variances), _NOISE_QUANTILE, axis=0).clip(0))


def find_movement(frames: Doubles, noise: Doubles) -> slice:
    """Return the rows between the stillness at each end, or all rows if nothing moves."""
    start, end = 0, len(frames)
    for _ in range(2):  # the second pass smooths in proportion to the trimmed length
        radius = int(_TRIM_SMOOTHING_FRACTION * (end - start) / 2)
        smoothed = smooth_frames(frames[start:end], radius)
        from_first, from_last = (np.linalg.norm(smoothed - smoothed[i], axis=1) for i in (0, -1))
        extent = max(from_first.max(), from_last.max())
        threshold = max(_TRIM_FRACTION * extent, _TRIM_NOISE_FACTOR * np.linalg.norm(noise))
        if extent <= 2 * threshold:
            break
        first, last = (from_first > threshold).argmax(), (from_last > threshold)[::-1].argmax()
        margin = 2 + (end - start - first - last) // 25
        start, end = start + max(first - margin, 0), end - max(last - margin, 0)
    return slice(int(start), int(end))
