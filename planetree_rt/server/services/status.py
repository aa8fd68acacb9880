"""Snapshots of the served models for displays."""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.labels import format_label
from planetree_rt.core.gestures.recordings import DEFAULT_SENSITIVITY
from planetree_rt.server.engine.results import (
    read_current_result,
    read_current_values,
    read_recent_results,
)
from planetree_rt.server.event_loop import EventLoop
from planetree_rt.server.registry import ModelRegistry, ServedModel
from planetree_rt.server.services.recording import RecordingService
from planetree_rt.server.services.training import TrainingService
from planetree_rt.server.snapshots import InferenceResult, ModelContents, ModelStatus


class StatusService:
    """Thread-safe, without locks: a value may be one input old."""

    def __init__(
        self,
        loop: EventLoop,
        registry: ModelRegistry,
        recording: RecordingService,
        training: TrainingService,
    ) -> None:
        self._loop, self._registry = loop, registry
        self._recording, self._training = recording, training
        self._polled_counts: dict[ServedModel, int] = {}

    def get_model_statuses(self) -> list[ModelStatus]:
        return [
            self._get_model_status(model) for model in self._registry.models if not model.is_deleted
        ]

    def read_model_contents(self, name: str) -> ModelContents:
        """Block until the disk thread has read the model's examples."""
        model = self._registry.require_model(name, accepts_deleted=True)
        return self._loop.submit_to_disk(model.store.read_contents, key=model).result()

    def read_take_audio(self, name: str, take_id: int) -> tuple[NDArray[np.float32], int]:
        """Block until the disk thread has decoded the take. Return its samples and sample rate."""
        model = self._registry.require_model(name)
        return self._loop.submit_to_disk(model.store.read_take_audio, take_id, key=model).result()

    def poll_hits(self) -> list[tuple[str, InferenceResult]]:
        """Return the model name and result of each hit since the last call."""
        hits = []
        for model in self._registry.models:
            start, stop = self._polled_counts.get(model, 0), int(model.engine_state["recent_count"])
            self._polled_counts[model] = stop
            results = reversed(read_recent_results(model.engine_state, start, stop))
            hits += [(model.name, result) for result in results if result.loudness is not None]
        return hits

    def _get_model_status(self, model: ServedModel) -> ModelStatus:
        state, snapshot = model.engine_state, model.snapshot
        session = self._recording.get_session(model)
        take, target = session.take, session.target
        input_count = int(state["input_count"])
        return ModelStatus(
            name=model.name,
            dimensions=model.dimensions,
            uses_audio=model.uses_audio,
            revision=model.snapshot.revision,
            version=model.version,
            is_gate_open=not state["is_gate_closed"],
            recording_label=format_label(take.label) if take and take.label is not None else None,
            is_training=self._training.is_training(model),
            label_counts=model.snapshot.label_counts,
            input_count=input_count,
            point=state["point"][: model.input_width].tolist() if input_count else [],
            result=read_current_result(state),
            recent_results=read_recent_results(state, 0, int(state["recent_count"])),
            values=read_current_values(state, model.stream_values),
            event_count=int(state["event_count"]),
            kind=take.kind if take and not snapshot.kind else snapshot.kind,
            is_recording=take is not None,
            recording_values=None if target is None else target.tolist(),
            recorded_count=session.saved_count,
            output_count=snapshot.output_count if target is None else len(target),
            sensitivity=_get_gesture_sensitivity(model),
            undo_description=snapshot.undo_description,
            redo_description=snapshot.redo_description,
        )


def _get_gesture_sensitivity(model: ServedModel) -> float | None:
    if model.kind != "gesture":
        return None
    if model.settings.sensitivity is not None:
        return model.settings.sensitivity
    return getattr(model.snapshot.model, "sensitivity", DEFAULT_SENSITIVITY)
