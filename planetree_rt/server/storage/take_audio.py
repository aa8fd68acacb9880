"""The audio of a take, as one signal."""

import io
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
lazy import soundfile
lazy from scipy.signal import resample_poly

from planetree_rt.common.errors import InputError, prefix_errors
from planetree_rt.common.files import write_atomically
from planetree_rt.server.storage.example_store import ExampleStore
from planetree_rt.server.storage.show_reading import read_stored_model
lazy from planetree_rt.core.features.clips import decode_clip


def read_take_audio(store: ExampleStore, take_id: int) -> tuple[NDArray[np.float32], int]:
    """Return the take's clips in sequence, and their sample rate: the highest, if they differ."""
    if not (clips := list(map(decode_clip, store.read_take_clips(take_id)))):
        raise InputError(f"take {take_id} has no audio. `planetree show` marks the takes that do.")
    sample_rate = max(clip.sample_rate for clip in clips)
    parts = [
        clip.samples
        if clip.sample_rate == sample_rate
        else resample_poly(clip.samples, sample_rate, clip.sample_rate)
        for clip in clips
    ]
    return np.concatenate(parts, dtype=np.float32), sample_rate


def write_take_audio(directory: Path, model_name: str, take_id: int, output_path: Path) -> float:
    """Write a take of the show in `directory` as a float WAV file, and return its seconds."""
    with closing(read_stored_model(directory, model_name)) as stored, prefix_errors(model_name):
        samples, sample_rate = read_take_audio(stored.store, take_id)
    content = io.BytesIO()  # libsndfile reports a failed write without its cause
    soundfile.write(content, samples, sample_rate, "FLOAT", format="WAV")
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(content.getbuffer())
    return len(samples) / sample_rate
