"""The audio of one example, stored as a FLAC file whose comment has the other fields as JSON."""

import io
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
lazy import soundfile

from planetree_rt.common.errors import InputError
from planetree_rt.core.features.levels import Samples
from planetree_rt.core.features.recipe import MAX_WINDOW_MS, require_sample_rate

CONTEXT_SECONDS = 0.1  # stored before the onset
MAX_SECONDS = CONTEXT_SECONDS + MAX_WINDOW_MS / 1000
_ATTACK_SEARCH_SECONDS, _ATTACK_AMPLITUDE_RATIO = 0.15, 0.1
_PEAK_CODE = 2**15 - 1  # a clip is normalised, so 16 bits give it 96 dB of range at any level
_MAX_FLOAT_AMPLITUDE = 64  # a higher peak comes from float samples at the scale of integers
_INTEGER_FULL_SCALES = (2.0**15, 2.0**23, 2.0**31)


class Clip(NamedTuple):
    samples: Samples
    sample_rate: int
    onset_index: int
    noise_floor: float = 0.0  # the power of the background
    is_frame: bool = False  # a frame of a continuous sound, with no attack at `onset_index`


class _Metadata(msgspec.Struct):
    peak: Annotated[float, msgspec.Meta(gt=0, le=_MAX_FLOAT_AMPLITUDE)]
    onset_index: Annotated[int, msgspec.Meta(ge=0)]
    noise_floor: Annotated[float, msgspec.Meta(ge=0)]
    is_frame: bool
    sample_rate: int | None = None  # None selects that of the FLAC header


def find_attack_index(clip: Clip, amplitude_ratio: float = _ATTACK_AMPLITUDE_RATIO) -> int:
    """Return the index of the first sample that reaches `amplitude_ratio` of the peak."""
    search_length = round(_ATTACK_SEARCH_SECONDS * clip.sample_rate)
    amplitudes = np.abs(clip.samples[clip.onset_index :][:search_length])
    return clip.onset_index + int(np.argmax(amplitudes >= amplitude_ratio * amplitudes.max()))


def encode_clip(clip: Clip) -> bytes:
    peak = float(np.abs(clip.samples).max(initial=0)) or 1.0
    full_scale = 1.0
    if peak > _MAX_FLOAT_AMPLITUDE:
        full_scale = min((scale for scale in _INTEGER_FULL_SCALES if scale >= peak), default=peak)
    noise_floor = float(clip.noise_floor) / full_scale**2 if np.isfinite(clip.noise_floor) else 0.0
    metadata = _Metadata(
        peak / full_scale, int(clip.onset_index), noise_floor, clip.is_frame, int(clip.sample_rate)
    )
    # FLAC stores a high sample rate only as a multiple of 10 Hz.
    flac_rate = clip.sample_rate if clip.sample_rate < 2**16 else round(clip.sample_rate, -1)
    buffer = io.BytesIO()
    with soundfile.SoundFile(buffer, "w", flac_rate, 1, "PCM_16", format="FLAC") as file:
        file.comment = msgspec.json.encode(metadata).decode()
        file.write(np.rint(clip.samples / peak * _PEAK_CODE).astype(np.int16))
    return buffer.getvalue()


def decode_clip(audio: bytes, max_seconds: float = MAX_SECONDS) -> Clip:
    """Return the clip in `audio`, with at most `max_seconds` of samples after its onset."""
    try:
        with soundfile.SoundFile(io.BytesIO(audio)) as file:
            metadata = msgspec.json.decode(file.comment, type=_Metadata)
            sample_rate, onset_index = metadata.sample_rate or file.samplerate, metadata.onset_index
            require_sample_rate(sample_rate, "an example's audio")
            if onset_index > min(file.frames - 1, MAX_SECONDS * sample_rate):
                raise msgspec.ValidationError(f"onset_index {onset_index} is out of range")
            frame_count = onset_index + round(max_seconds * sample_rate)
            codes = file.read(frame_count, "int16", always_2d=True)[:, 0]
    except (soundfile.SoundFileError, msgspec.DecodeError) as error:
        cause = str(getattr(error, "error_string", error)).rstrip(". ")
        raise InputError(
            f"an example's audio is corrupt ({cause}). Delete its take, or train on the "
            "recordings again."
        ) from None
    samples = codes * np.float32(metadata.peak / _PEAK_CODE)
    return Clip(samples, sample_rate, onset_index, metadata.noise_floor, metadata.is_frame)
