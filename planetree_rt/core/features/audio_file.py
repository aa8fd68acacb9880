"""Decodes an audio file block by block, as one channel."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
lazy import soundfile

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import PathLike
from planetree_rt.core.features.levels import Samples
from planetree_rt.core.features.recipe import require_sample_rate
from planetree_rt.core.features.stream import PRIMING_SECONDS
from planetree_rt.formats.riff import UnfinalisedWavFile, find_stale_size_offset

MAX_CLIP_SECONDS = PRIMING_SECONDS  # a shorter recording is a clip, which contains one example
_UNKNOWN_FRAME_COUNT = 2**63 - 1  # libsndfile's value for a header without a length
_MAX_HEADER_BYTES = 8192  # a larger file without frames has samples that its header omits
_PROBE_BLOCK_COUNT = 20  # seconds, spread over the file, in which channels are compared
_MIN_MIX_POWER = 0.2  # of the power that the mean of uncorrelated channels would have


class AudioFile:
    """An open audio file, read as mono: `channel` (from 1), or the mean of all channels.

    Channels that cancel in their mean, as with inverted polarity, give way to the loudest one.
    """

    def __init__(self, path: PathLike, channel: int | None = None) -> None:
        self.path, self._requested_channel = Path(path), channel
        if not self.path.is_file():
            raise InputError(f"{path}: no such file. Check the path.")
        with ExitStack() as stack:
            self._file = stack.enter_context(self._open_decoder())
            self.sample_rate: int = self._file.samplerate
            self.channel_count: int = self._file.channels
            self.duration_seconds: float = self._file.frames / self.sample_rate
            require_sample_rate(self.sample_rate, path)
            require_channel(channel, self._file.channels, path)
            self._require_length()
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def is_clip(self) -> bool:
        return self.duration_seconds < MAX_CLIP_SECONDS

    def read_samples(self, duration_seconds: float, start_seconds: float | None = None) -> Samples:
        """Return up to `duration_seconds` of samples, from `start_seconds` or the last read."""
        return select_channel(self.read_frames(duration_seconds, start_seconds), self.mono_channel)

    def read_frames(self, duration_seconds: float, start_seconds: float | None = None) -> Samples:
        """Like `read_samples`, with every channel: (frames, channels)."""
        try:
            if start_seconds is not None:
                start = round(start_seconds * self.sample_rate)
                if start != self._file.tell():
                    self._file.seek(min(start, self._file.frames))
            frame_count = round(duration_seconds * self.sample_rate)
            return self._file.read(frame_count, "float32", always_2d=True)
        except soundfile.SoundFileError as error:
            raise InputError(
                f"{self.path}: the audio is truncated or corrupt ({_describe_error(error)}). "
                "Copy the file again, or save its intact part in an audio editor."
            ) from None

    def read_blocks(
        self, start_seconds: float = 0.0, end_seconds: float = math.inf
    ) -> Iterator[Samples]:
        """Yield blocks of PRIMING_SECONDS, so that the first one can prime an AudioStream."""
        block = self.read_samples(min(PRIMING_SECONDS, end_seconds - start_seconds), start_seconds)
        while len(block):
            yield block
            start_seconds += PRIMING_SECONDS
            block = self.read_samples(min(PRIMING_SECONDS, max(0, end_seconds - start_seconds)))

    @contextmanager
    def _open_decoder(self) -> Iterator[soundfile.SoundFile]:
        with ExitStack() as stack:
            try:
                source: Path | UnfinalisedWavFile = self.path
                if size_offset := find_stale_size_offset(self.path):
                    source = stack.enter_context(UnfinalisedWavFile(self.path, size_offset))
                decoder = stack.enter_context(soundfile.SoundFile(source))
            # soundfile raises TypeError for a .raw file.
            except (soundfile.SoundFileError, OSError, UnicodeError, TypeError) as error:
                raise InputError(
                    f"{self.path}: cannot be read as audio ({_describe_error(error)}). If it is "
                    "not truncated, convert it to WAV, AIFF, FLAC, OGG or MP3."
                ) from None
            yield decoder

    def _require_length(self) -> None:
        is_omitted = not self._file.frames and self.path.stat().st_size > _MAX_HEADER_BYTES
        if is_omitted or self._file.frames == _UNKNOWN_FRAME_COUNT:
            raise InputError(
                f"{self.path}: its header gives no length, as when a recording is not finalised. "
                "Open it in an audio editor and save it again."
            )

    @cached_property
    def mono_channel(self) -> int | None:
        """The channel to read, from 1, or None for the mean."""
        channel_count = self._file.channels
        if self._requested_channel or channel_count == 1:
            return self._requested_channel
        products = np.zeros((channel_count, channel_count))
        step = max(self._file.frames // _PROBE_BLOCK_COUNT, self.sample_rate)
        # A second decoder, because seeking alters an MP3 decoder's state.
        with self._open_decoder() as decoder, suppress(soundfile.SoundFileError):
            for start in range(0, decoder.frames, step):
                decoder.seek(start)
                block = np.nan_to_num(decoder.read(self.sample_rate), posinf=0, neginf=0)
                products += np.einsum("ij,ik->jk", block, block)
        do_cancel = products.sum() < _MIN_MIX_POWER * products.trace()
        return int(products.diagonal().argmax()) + 1 if do_cancel else None


def _describe_error(error: Exception) -> str:
    return str(getattr(error, "error_string", error)).rstrip(". ")


def select_channel(frames: Samples, channel: int | None) -> Samples:
    """Return `channel` (from 1) of `frames` (frames, channels), or the mean of all channels."""
    channel_count = frames.shape[1]
    if channel or channel_count == 1:
        return np.ascontiguousarray(frames[:, (channel or 1) - 1])
    return np.einsum("ij,j->i", frames, np.full(channel_count, 1 / channel_count, np.float32))


def require_channel(channel: int | None, channel_count: int, source: object) -> None:
    if channel is not None and not 1 <= channel <= channel_count:
        raise InputError(f"{source} has no channel {channel}. Choose from 1 to {channel_count}.")
