"""Immutable views of the server's state, for other threads and processes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.examples import Examples
from planetree_rt.core.models.base import Model
from planetree_rt.core.models.interface_types import KernelModel, OutputSchema


@dataclass(frozen=True, eq=False)
class ModelSnapshot:
    """The stored state of a model, which the disk thread passes to the event loop."""

    kernel_model: KernelModel | None = None
    output_schema: OutputSchema | None = None
    revision: int = 0  # 0 until the model has a tree
    dimensions: int = 0  # 0 until the model has a tree or an example
    recipe: dict[str, Any] | None = None
    label_counts: dict[str, int] = field(default_factory=dict)  # ordered by class number
    model: Model | None = None  # the served model
    kind: str | None = None  # "classifier", "regression", "gesture" or "bare_tree"; None if empty
    example_count: int = 0
    output_count: int = 0  # of a regression model
    is_deleted: bool = False
    undo_description: str | None = None  # of the step that `undo` would revert
    redo_description: str | None = None

    @property
    def uses_audio(self) -> bool:
        return (self.recipe or {}).get("kind") == "audio"


@dataclass(frozen=True)
class InferenceResult:
    path: int
    label: str
    confidence: float
    class_number: int  # 0 for "unknown" and for a bare tree
    loudness: float | None  # only for a sound from the audio input
    velocity: float | None = None  # likewise; from 0 to 1


class HitStatus(NamedTuple):
    label: str
    class_number: int
    confidence: float
    velocity: float


class OnsetStatus(NamedTuple):
    age_seconds: float  # before the end of `AudioStatus.levels_db`
    level_db: float
    hits: tuple[HitStatus, ...]  # empty without a tree, and for a sound that is no instrument


@dataclass(frozen=True)
class AudioStatus:
    """A model's audio input, and its detection settings with the defaults resolved."""

    is_connected: bool  # whether samples are arriving
    is_from_scsynth: bool
    levels_db: list[float]  # on the scale of `threshold_db`, oldest first
    level_interval_seconds: float
    onsets: list[OnsetStatus]  # within the span of `levels_db`, oldest first
    threshold_db: float
    sensitivity: float
    min_interval_ms: float
    mode: str
    window_ms: float  # 0 for the whole sound
    channel: int  # from 1
    channel_count: int  # of the device; 0 if the model has none


@dataclass(frozen=True)
class ModelStatus:
    name: str
    dimensions: int  # 0 until a new model's first example
    uses_audio: bool
    revision: int  # 0 until the model has a tree
    version: int  # changes with the tree, the examples and the report
    is_gate_open: bool
    recording_label: str | None  # of the running take
    is_training: bool
    label_counts: dict[str, int]  # examples per label, ordered by class number; may be 0
    input_count: int
    point: list[float]  # the last input, which may contain NaN; empty before the first
    result: InferenceResult | None  # the current result
    recent_results: list[InferenceResult]  # the last hits and class changes, newest first
    audio: AudioStatus | None = None  # of an audio model, and of an empty one that has an input
    values: list[float] = field(default_factory=list)  # the current regression outputs
    event_count: int = 0  # of the hits and gestures so far
    kind: str | None = None  # as in `ModelSnapshot`, or that of the first take
    is_recording: bool = False
    recording_values: list[float] | None = None  # the target of the running regression take
    recorded_count: int = 0  # of the frames or sounds in the running take
    output_count: int = 0
    sensitivity: float | None = None  # of a gesture model
    undo_description: str | None = None
    redo_description: str | None = None


@dataclass(frozen=True)
class ServerStatus:
    show_directory: str | None  # None until it is created
    level_dbfs: float | None  # of the audio input, if there is one
    recent_warnings: list[str]  # printed on the terminal, oldest first
    models: list[ModelStatus]


class TakeSummary(NamedTuple):
    id: int
    label: str | None  # None for regression
    example_count: int
    has_audio: bool


@dataclass(frozen=True)
class ModelContents:
    model: Model | None
    examples: Examples | None  # the current examples, which may differ from `model.examples`
    ids: NDArray[np.int64]  # of each row of `examples`, for the `remove` message
    trained_ids: NDArray[np.int64]  # of each row of `model.examples`; -1 if it was removed
    takes: tuple[TakeSummary, ...] = ()  # oldest first
    take_ids: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))  # per row
    needs_training: bool = False  # the examples have changed since the tree was trained
