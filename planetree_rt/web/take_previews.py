"""SVG previews and WAV files of takes."""

import io

import numpy as np
from numpy.typing import NDArray
lazy import soundfile

from planetree_rt.plots.styles import COLOURS

PREVIEW_WIDTH = 200
PREVIEW_HEIGHT = 40
MAX_TRACES = 6


def render_waveform(samples: NDArray[np.float32]) -> str:
    """Return the peak envelope of `samples` (n,), scaled to the full height."""
    columns = np.array_split(np.abs(samples), PREVIEW_WIDTH)
    peaks = np.array([column.max(initial=0) for column in columns])
    peaks = peaks / (peaks.max() or 1)
    return _render_polylines([np.c_[0.5 - peaks / 2, 0.5 + peaks / 2].ravel()])


def render_traces(points: NDArray[np.float32], is_in_take: NDArray[np.bool_]) -> str:
    """Return a trace of each of the first inputs during a take, scaled to all `points` (n, D)."""
    inputs, rows = points[:, :MAX_TRACES].astype(np.float64), np.flatnonzero(is_in_take)
    rows = rows[np.linspace(0, len(rows) - 1, np.clip(len(rows), 2, PREVIEW_WIDTH)).astype(int)]
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    return _render_polylines(list(((inputs[rows] - low) / np.where(high > low, high - low, 1)).T))


def encode_wav(samples: NDArray[np.float32], sample_rate: int) -> bytes:
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, sample_rate, format="WAV", subtype="FLOAT")
    return buffer.getvalue()


def _render_polylines(traces: list[NDArray[np.float64]]) -> str:
    """Each trace has equally spaced values from 0, at the bottom, to 1."""
    polylines = []
    for trace, colour in zip(traces, COLOURS, strict=False):
        xs, ys = np.linspace(0, PREVIEW_WIDTH, len(trace)), 1 + (1 - trace) * (PREVIEW_HEIGHT - 2)
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        polylines.append(f'<polyline points="{points}" stroke="{colour}"/>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {PREVIEW_WIDTH} {PREVIEW_HEIGHT}" '
        f'preserveAspectRatio="none" fill="none" stroke-width="1.3">{"".join(polylines)}</svg>'
    )
