"""A Wekinator gesture project. Its model is `outputs-1`, in which gesture k has the label k.

Events come from that model. The distances come from dynamic time warping (DTW) on its recordings,
because patches compare them with thresholds in Wekinator's units.
"""

from collections import deque
from functools import partial

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.labels import format_label
from planetree_rt.common.limits import MAX_CLASSES
from planetree_rt.core.gestures.recordings import find_recordings
from planetree_rt.osc.codec import Argument
from planetree_rt.osc.peers import NO_PEER
from planetree_rt.server.adapters.wekinator_session import ServerComponents, Session, parse_ordinals
from planetree_rt.server.config import Settings
from planetree_rt.server.engine.inference_engine import Vector
from planetree_rt.server.engine.results import read_vector_label
from planetree_rt.server.engine.state import VECTOR_INPUT
from planetree_rt.server.event_loop import ReplySink
from planetree_rt.server.registry import ServedModel
from planetree_rt.server.wekinator_settings import WekinatorOutputSettings
lazy from planetree_rt.core.gestures.dtw import DtwMatcher, DtwSettings

_MAX_RUN_FRAMES = 10_000  # of a run that is matched once; earlier frames are dropped


class GestureSession(Session):
    """It trains after each change to the examples, since such a patch sends no `train`."""

    def __init__(self, components: ServerComponents, settings: Settings, model_prefix: str) -> None:
        super().__init__(components, settings, model_prefix)
        self._output = next(iter(settings.get_wekinator_outputs()), WekinatorOutputSettings())
        self._model = self._create_output_model(1)
        self._sink = ReplySink(self._messenger, subject=self._model)
        self._examples_key = self._get_examples_key()
        self._matcher: DtwMatcher | None = None  # None while there are no recordings
        self._run_frames: deque[Vector] = deque(maxlen=_MAX_RUN_FRAMES)
        self._previous_match = 0
        self._is_run_requested = False  # by `startRunning`, as opposed to `activate`
        self.controls = {
            "startDtwRecording": self._start_recording,
            "stopDtwRecording": lambda *_: self._stop_recording(),
            "startRunning": self._start_running,
            "stopRunning": lambda *_: self._stop_running(),
            "deleteAllExamples": self._delete_all_examples,
            "deleteExamplesForOutput": self._delete_gestures,
            "selectInputsForOutput": self._select_inputs,
        }
        self._registry.model_updated.connect(self._handle_update)
        if self._model.example_count:  # only at startup
            self._matcher = self._loop.submit_to_disk(self._build_matcher, key=self._model).result()
            self._loop.call_soon(self._train_if_outdated)

    @property
    def reply_addresses(self) -> set[str]:
        return {*super().reply_addresses, *self._output.gesture_addresses}

    def activate(self) -> None:
        super().activate()
        self._is_run_requested = False
        self._clear_history()

    def deactivate(self) -> None:
        self._stop_recording()
        super().deactivate()

    def announce_loading(self) -> None:
        """A gesture project has no status message."""

    def handle_input(self, sink: ReplySink, values: Vector) -> None:
        model, registry = self._model, self._registry
        if self._services.recording.get_take(model):
            registry.submit_input(model, values, VECTOR_INPUT, NO_PEER)
            return
        if not self._is_running or self._matcher is None:
            return
        registry.require_width(model.name, model.dimensions or len(values), len(values))
        if not self._output.is_continuous:
            self._run_frames.append(values)
            return
        if model.has_tree and registry.submit_input(model, values, VECTOR_INPUT, NO_PEER):
            self._send_event(_parse_gesture_number(read_vector_label(model.engine_state)))
        if (distances := self._matcher.process_frame(values)) is not None:
            self._send_distances(distances)

    def _send_event(self, number: int) -> None:
        addresses = self._output.gesture_addresses
        if number and number not in self._output.inactive_gestures:
            address = addresses[number - 1] if number <= len(addresses) else f"/output_{number}"
            self._messenger.send_message(self.targets, address)

    def _send_distances(self, distances: NDArray[np.float32]) -> None:
        self._messenger.send_message(self.targets, self.settings.wekinator_output, *distances)

    def _parse_gestures(self, arguments: list[Argument]) -> list[int]:
        return parse_ordinals(arguments, self._output.class_count or MAX_CLASSES, "gesture")

    def _start_recording(self, sink: ReplySink, arguments: list[Argument]) -> None:
        [number], model = self._parse_gestures(arguments[:1]), self._model
        if not self._services.recording.get_take(model):
            self._services.recording.start_gesture_take(sink.replace_subject(model), model, number)
            if not self._is_run_requested:
                self._run_frames.clear()
            self._stop_running()

    def _stop_recording(self) -> None:
        if take := self._services.recording.get_take(self._model):
            self._services.recording.stop_take(take.sink, self._model)

    def _start_running(self, sink: ReplySink, arguments: list[Argument]) -> None:
        """As in Wekinator, a repeated `startRunning` has no effect."""
        if not self._is_run_requested:
            self._is_running = self._is_run_requested = True
            self._clear_history()

    def _stop_running(self) -> None:
        """If the project matches once per run, the nearest gesture by DTW is the event."""
        self._is_running = self._is_run_requested = False
        frames = list(self._run_frames)
        self._run_frames.clear()
        if frames and self._matcher is not None:
            distances = self._matcher.match_recording(np.array(frames))
            number = int(distances.argmin()) + 1 if np.isfinite(distances).any() else 0
            if number != self._previous_match:
                self._send_event(number)
            self._previous_match = number
            self._send_distances(distances)

    def _clear_history(self) -> None:
        self._run_frames.clear()
        self._engine.clear_history(self._model.index)
        if self._matcher is not None:
            self._matcher.reset()

    def _delete_all_examples(self, sink: ReplySink, arguments: list[Argument]) -> None:
        model = self._model
        self._services.take_editing.remove_all_examples(sink.replace_subject(model), model)

    def _delete_gestures(self, sink: ReplySink, arguments: list[Argument]) -> None:
        model = self._model
        for number in self._parse_gestures(arguments):
            self._services.take_editing.remove_class(sink.replace_subject(model), model, number)

    def _select_inputs(self, sink: ReplySink, arguments: list[Argument]) -> None:
        parse_ordinals(arguments[:1], 1, "output")
        self._change_inputs(sink, self._model, arguments[1:])
        self._handle_update(self._model)

    def _get_examples_key(self) -> object:
        """Return a value that changes with the examples or the selected inputs."""
        snapshot = self._model.snapshot
        steps = snapshot.undo_description, snapshot.redo_description
        return snapshot.label_counts, steps, self._model.settings.inputs

    def _handle_update(self, model: ServedModel) -> None:
        if model is not self._model or self._services.recording.get_take(model):
            return
        if (key := self._get_examples_key()) == self._examples_key:
            return
        self._examples_key, sink = key, self._sink
        install_matcher = partial(setattr, self, "_matcher")
        self._loop.run_on_disk(self._build_matcher, install_matcher, sink.send_error, key=model)
        if model.example_count:
            self._services.training.train_model(sink, model)
        elif model.has_tree:
            self._services.training.cancel_training(model)
            self._services.take_editing.discard_tree(sink, model)

    def _train_if_outdated(self) -> None:
        """The previous server may have stopped between a recording and its training."""
        trained, model = self._model.snapshot.model, self._model
        if trained is None or len(trained.examples) != model.example_count:
            self._services.training.train_model(self._sink, model)

    def _build_matcher(self) -> DtwMatcher | None:
        """Runs on the model's disk thread, where it may also compile the DTW kernel."""
        examples, output = self._model.store.read_contents().examples, self._output
        if examples is None or not len(examples):
            return None
        numbers = [_parse_gesture_number(format_label(label)) for label in examples.labels]
        gesture_count = output.class_count or max(numbers)
        recordings = [
            recording
            for recording in find_recordings(examples)
            if 0 < numbers[recording.class_index] <= gesture_count
        ]
        inputs = [
            number - 1 for number in self._model.settings.inputs if number <= examples.dimensions
        ]
        matcher = DtwMatcher(
            [examples.points[recording.rows] for recording in recordings],
            [numbers[recording.class_index] - 1 for recording in recordings],
            gesture_count,
            DtwSettings(
                output.downsample_max_length or None,
                output.downsample_factor,
                output.min_length or None,
                output.hop_size,
            ),
            inputs or None,
            [number - 1 for number in output.inactive_gestures],
        )
        matcher.match_recording(examples.points[:1])
        return matcher


def _parse_gesture_number(label: str) -> int:
    """Return 0 for a label that is no gesture's number, such as "background"."""
    return int(label) if label.isdecimal() and int(label) <= MAX_CLASSES else 0
