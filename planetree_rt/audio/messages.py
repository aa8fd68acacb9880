"""The commands that a capture process receives, and the reports that it sends. Both are pickled.

A job is one model's detector. Times are from `time.perf_counter`, which all processes share.
"""

import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.audio.scsynth_source import ScsynthAddress
from planetree_rt.core.features.settings import DetectionSettings
lazy from planetree_rt.core.models.base import Model

LEVEL_INTERVAL_SECONDS = 0.02
# After a job's packet prefix: rank, path, class number, confidence, loudness, velocity and age.
HIT_ARGUMENTS = struct.Struct(">3i4f")


class InputChannel(NamedTuple):
    address: ScsynthAddress | None  # None for the device or the file
    channel: int | None  # from 1; None for a device's first channel, or the mean of a file's


@dataclass(frozen=True)
class ConfigureJob:
    """Create a job with `recipe`, or change an existing job's input and settings."""

    job_id: int
    input_channel: InputChannel
    settings: DetectionSettings
    recipe: dict[str, Any]


@dataclass(frozen=True)
class SetModel:
    """Replace a job's model once it is loaded. Without a model, the job only detects onsets."""

    job_id: int
    model: Model | None
    recipe: dict[str, Any]
    packet_prefix: bytes


@dataclass(frozen=True)
class RemoveJob:
    job_id: int


@dataclass(frozen=True)
class StartRecording:
    job_id: int
    recording_id: int
    recipe: dict[str, Any]


@dataclass(frozen=True)
class StopRecording:
    """Report the job's pending sounds, then RecordingStopped."""

    job_id: int


@dataclass(frozen=True)
class StartCapture:
    """Start the input, once the models of earlier commands are loaded."""


@dataclass(frozen=True)
class Barrier:
    """Returned as a report, once all earlier commands have taken effect."""

    barrier_id: int


@dataclass(frozen=True)
class Quit:
    """Close the input and exit."""


Command = (
    ConfigureJob | SetModel | RemoveJob | StartRecording | StopRecording | StartCapture | Barrier
    | Quit
)  # fmt: skip


class OpenFailed(NamedTuple):
    message: str


class InputOpened(NamedTuple):
    name: str
    is_file: bool
    channel_count: int


class Levels(NamedTuple):
    levels_db: tuple[float, ...]  # one per LEVEL_INTERVAL_SECONDS, oldest first
    end_time: float


class DetectedOnset(NamedTuple):
    time: float
    loudness: float
    hits: tuple[tuple[str, int, float, float], ...]  # label, class number, confidence, velocity
    features: bytes  # float32


class Progress(NamedTuple):
    """Sent periodically. `levels` and `onsets` are those since the previous report."""

    start_time: float  # 0 before StartCapture
    block_count: int
    new_overflow_count: int
    levels: dict[InputChannel, Levels]
    onsets: dict[int, list[DetectedOnset]]  # by job id


class RecordedSound(NamedTuple):
    recording_id: int
    windows: NDArray[np.float32]  # (W, D)
    audio: bytes


class RecordingStopped(NamedTuple):
    recording_id: int


class InputGap(NamedTuple):
    address: ScsynthAddress
    message: str


class Notice(NamedTuple):
    message: str


class EndOfInput(NamedTuple):
    message: str


Report = (
    OpenFailed | InputOpened | Progress | RecordedSound | RecordingStopped | InputGap | Notice
    | EndOfInput | Barrier
)  # fmt: skip
