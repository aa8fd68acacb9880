"""The served models. `ModelRegistry` is the only Python code that changes their state."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.arrays import as_float32
from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_MODELS
from planetree_rt.osc.peers import deduplicate_peers
from planetree_rt.server.config import ModelSettings, SettingChange, Settings
from planetree_rt.server.engine.inference_engine import InferenceEngine, Vector
from planetree_rt.server.engine.kind_kernels import load_kind_kernel
from planetree_rt.server.engine.state import ASK_INPUT, MAX_SUBSCRIBERS, VECTOR_INPUT, Record
from planetree_rt.server.messenger import Messenger
from planetree_rt.server.signals import Signal
from planetree_rt.server.snapshots import ModelSnapshot
from planetree_rt.server.storage.model_store import ModelStore
from planetree_rt.server.storage.show_directory import ShowDirectory, validate_model_name


@dataclass(eq=False)
class ServedModel:
    """Read-only outside the registry. The disk thread uses only `name` and `store`."""

    name: str
    index: int
    store: ModelStore
    engine_state: Record
    stream_values: NDArray[np.float32]
    settings: ModelSettings
    snapshot: ModelSnapshot = field(default_factory=ModelSnapshot)
    version: int = 0  # incremented when the page must fetch the model's contents again
    is_recreated: bool = False  # after its deletion, which the store records until it is taught
    sends_to_targets: bool = True
    subscribers: list[int] = field(default_factory=list)  # ordered by last renewal
    listeners: list[int] = field(default_factory=list)  # targets and subscribers

    @property
    def dimensions(self) -> int:
        """The width of the examples or, if there are none, of the tree; 0 with neither."""
        return self.snapshot.dimensions

    @property
    def input_width(self) -> int:
        """The width that the engine accepts: the tree's or, with no tree, the last input's."""
        return int(self.engine_state["dimensions"])

    @property
    def kind(self) -> str | None:
        return self.snapshot.kind

    @property
    def is_deleted(self) -> bool:
        """A deleted model stays in the registry, so that `undo` can restore it."""
        return self.snapshot.is_deleted and not self.is_recreated

    @property
    def has_tree(self) -> bool:
        return self.snapshot.kernel_model is not None

    @property
    def accepts_vectors(self) -> bool:
        return self.has_tree or bool(self.engine_state["is_recording"])

    @property
    def uses_audio(self) -> bool:
        return self.snapshot.uses_audio

    @property
    def example_count(self) -> int:
        return self.snapshot.example_count


class ModelRegistry:
    """Any thread may read `models`; the methods belong to the event loop's thread."""

    def __init__(
        self, engine: InferenceEngine, messenger: Messenger, show: ShowDirectory, settings: Settings
    ) -> None:
        self._engine, self._messenger = engine, messenger
        self._show, self._settings = show, settings
        self.models: tuple[ServedModel, ...] = ()  # by index
        self._models_by_name: dict[str, ServedModel] = {}
        self.model_created = Signal[[ServedModel]]()  # by a command, with no snapshot yet
        self.model_updated = Signal[[ServedModel]]()
        self.frames_recorded = Signal[[ServedModel, NDArray[np.float32], NDArray[np.float64]]]()

    def find_model(self, name: str) -> ServedModel | None:
        return self._models_by_name.get(name)

    def require_model(self, name: str, accepts_deleted: bool = False) -> ServedModel:
        if (model := self.find_model(name)) is None:
            names = ", ".join(model.name for model in self.models if not model.is_deleted)
            raise InputError(
                f"there is no model {name!r:.60}. Create it with `record` or `add`, or use one "
                f"that is served: {names or 'none yet':.400}."
            )
        if model.is_deleted and not accepts_deleted:
            raise InputError(f"there is no model {name!r:.60}: it was deleted. `undo` restores it.")
        return model

    def find_or_create_model(self, name: str) -> ServedModel:
        if (model := self.find_model(name)) is None:
            validate_model_name(name)
            model = self.create_model(name)
            self.model_created.emit(model)
            return model
        was_deleted, model.is_recreated = model.is_deleted, True
        if was_deleted:
            self.model_created.emit(model)
        return model

    def create_model(self, name: str) -> ServedModel:
        index = len(self.models)
        if index == MAX_MODELS:
            raise InputError(
                f"{name!r} exceeds the limit of {MAX_MODELS} models per server. "
                "Start another server."
            )
        for other in self.models:
            if other.name.casefold() == name.casefold():
                raise InputError(
                    f"the models {name!r} and {other.name!r} would share a file on macOS and "
                    "Windows. Rename one."
                )
        store = ModelStore(
            name, self._show, self._messenger.console.print_warning, load_kind_kernel
        )
        settings = self._settings.get_model_settings(name)
        state, values = self._engine.get_model_state(index), self._engine.get_stream_values(index)
        model = ServedModel(name, index, store, state, values, settings)
        self._write_settings(model)
        self._update_listeners(model)
        self._models_by_name[name] = model
        self.models += (model,)
        return model

    def install_snapshot(
        self, model: ServedModel, snapshot: ModelSnapshot, increment_version: bool = True
    ) -> None:
        """Serve `snapshot`, which the model's store returned."""
        kernel_model, schema = snapshot.kernel_model, snapshot.output_schema
        is_new_tree = kernel_model is not model.snapshot.kernel_model
        if is_new_tree and snapshot.model and kernel_model and schema:
            self.flush_record_buffer()  # its frames have the previous width
            self._engine.install_model(model.index, model.name, kernel_model, schema)
            model.engine_state["dimensions"] = snapshot.model.examples.dimensions
            model.engine_state["has_tree"] = True
        elif is_new_tree:
            self._engine.remove_model(model.index)
        model.snapshot = snapshot
        model.version += increment_version
        self.model_updated.emit(model)

    def follow_stored_deletion(self, model: ServedModel) -> None:
        """Let the next snapshot decide whether the model is deleted."""
        model.is_recreated = False

    def increment_version(self, model: ServedModel) -> None:
        model.version += 1

    def set_gate(self, model: ServedModel, is_open: bool) -> None:
        model.engine_state["is_gate_closed"] = not is_open

    def set_vector_recording(self, model: ServedModel, is_enabled: bool) -> None:
        """Set whether the engine copies the model's input vectors to the record buffer."""
        model.engine_state["is_recording"] = is_enabled

    def change_setting(self, model: ServedModel, key: str, value: Any) -> None:
        """A `value` of None restores the top-level setting."""
        self._settings = self._settings.apply_changes([SettingChange(model.name, key, value)])
        model.settings = self._settings.get_model_settings(model.name)
        self._write_settings(model)

    def exclude_targets(self, model: ServedModel) -> None:
        """Stop copying the model's replies to the targets, which an adapter serves instead."""
        model.sends_to_targets = False
        self._update_listeners(model)

    def set_subscription(self, model: ServedModel, peer: int, is_subscribed: bool) -> None:
        """At the limit, evict the oldest subscriber: restarted clients leave closed ports."""
        others = [other for other in model.subscribers if len(deduplicate_peers([other, peer])) > 1]
        model.subscribers = [*others, peer][-MAX_SUBSCRIBERS:] if is_subscribed else others
        self._update_listeners(model)

    def require_width(self, name: str, expected_width: int, width: int) -> None:
        if width != expected_width:
            raise InputError(
                f"{name!r} takes {expected_width} numbers, but got {width}. Send "
                f"{expected_width}, or teach these under another model name or after `clear`."
            )

    def require_vector_input(self, model: ServedModel, width: int) -> None:
        """Raise InputError unless the model can process a vector of `width` numbers now.

        A take accepts every width, and reports the frames that it dropped when it ends.
        """
        if not model.accepts_vectors:
            raise InputError(f"{model.name!r} has no tree yet. Record examples, then send `train`.")
        if not model.engine_state["is_recording"]:
            self.require_width(model.name, model.input_width, width)

    def submit_vector(self, model: ServedModel, values: Vector, source: int, peer: int) -> bool:
        """Validate and submit an input. One that no tree can process is still displayed."""
        if not model.accepts_vectors:
            self.submit_input(model, values, source, peer)
        self.require_vector_input(model, len(values) - (source == ASK_INPUT))
        return self.submit_input(model, values, source, peer)

    def submit_input(self, model: ServedModel, values: Vector, source: int, peer: int) -> bool:
        """Process a validated input in the engine. Return whether a result was published."""
        point = values[1:] if source == ASK_INPUT else values
        if source in (VECTOR_INPUT, ASK_INPUT) and len(point) != model.input_width:
            self.flush_record_buffer()
            if model.has_tree:  # which cannot evaluate it, so it is only recorded
                self.frames_recorded.emit(
                    model, as_float32(point)[None], np.array([time.monotonic()])
                )
                return False
            model.engine_state["dimensions"] = len(point)
        was_published, is_buffer_full = self._engine.submit_input(model.index, values, source, peer)
        if is_buffer_full:
            self.flush_record_buffer()
        return was_published

    def flush_record_buffer(self) -> None:
        """Emit `frames_recorded` for each model with frames in the record buffer."""
        for index, frames, times in self._engine.drain_record_buffer():
            self.frames_recorded.emit(self.models[index], frames, times)

    def _write_settings(self, model: ServedModel) -> None:
        state, settings = model.engine_state, model.settings
        state["min_confidence"], state["on_change"] = settings.min_confidence, settings.on_change
        state["hold_seconds"] = settings.hold_ms / 1000
        state["sensitivity"] = np.nan if settings.sensitivity is None else settings.sensitivity

    def _update_listeners(self, model: ServedModel) -> None:
        targets = self._messenger.targets if model.sends_to_targets else ()
        model.listeners = deduplicate_peers([*targets, *model.subscribers])
        model.engine_state["listeners"][: len(model.listeners)] = model.listeners
        model.engine_state["listener_count"] = len(model.listeners)
