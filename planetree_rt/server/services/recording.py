"""Records takes from vectors or sounds. A command is acknowledged only after its commit."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.arrays import as_float32
from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import Label, format_label
from planetree_rt.common.limits import MAX_OUTPUTS
from planetree_rt.common.text import format_count
from planetree_rt.server.console import Console
from planetree_rt.server.event_loop import EventLoop, ReplySink
from planetree_rt.server.registry import ModelRegistry, ServedModel
from planetree_rt.server.snapshots import ModelSnapshot
from planetree_rt.server.storage.example_rows import ExampleRows, Features
from planetree_rt.server.storage.example_store import require_same_kind
from planetree_rt.server.storage.schema import GESTURE_RECIPE, VECTOR_RECIPE, ExampleKind
from planetree_rt.server.storage.take_buffer import TakeBuffer

type Callback = Callable[[], object]
type _Chunk = tuple[ExampleRows, dict[str, Any]]  # rows and their recipe

_COMMAND_NAMES = {
    "classifier": "record",
    "regression": "record-values",
    "gesture": "record-gesture",
}


class SoundSource(Protocol):
    """Passes each captured sound to `RecordingService.append_sound`."""

    def require_input(self, model: ServedModel) -> None:
        """Raise InputError if `model` has no audio input."""

    def start_capture(self, model: ServedModel) -> None: ...
    def stop_capture(self, model: ServedModel, on_drained: Callback) -> None:
        """Deliver any sound in progress, then call `on_drained` on the event loop."""


class RecordingState(Enum):
    IDLE = auto()
    AWAITING_INPUT = auto()  # a new model records whichever arrives first, vectors or sounds
    RECORDING = auto()
    DRAINING = auto()  # stopped, but the last sound may be in progress; commands are deferred


@dataclass(frozen=True, eq=False)
class Take:
    kind: ExampleKind
    label: Label | None  # None for regression
    sink: ReplySink  # of the request that began it


@dataclass(eq=False)
class RecordingSession:
    """The recording state of one model. `take` is None only in IDLE."""

    state: RecordingState = RecordingState.IDLE
    take: Take | None = None
    sound_source: SoundSource | None = None  # while the take accepts sounds
    target: NDArray[np.float32] | None = None  # of the next frames of a regression take
    start_time: float | None = None  # of the first frame
    saved_count: int = 0
    non_finite_count: int = 0
    deferred_commands: deque[Callback] = field(default_factory=deque)


class RecordingService:
    def __init__(self, loop: EventLoop, registry: ModelRegistry, console: Console) -> None:
        self._loop, self._registry, self._console = loop, registry, console
        self._sessions: dict[ServedModel, RecordingSession] = defaultdict(RecordingSession)
        self._pending_edit_counts = Counter[ServedModel]()
        self._sound_source: SoundSource | None = None

    def connect_sound_source(self, source: SoundSource) -> None:
        self._sound_source = source

    def get_session(self, model: ServedModel) -> RecordingSession:
        """Thread-safe. The result is read-only."""
        return self._sessions.get(model) or RecordingSession()

    def get_take(self, model: ServedModel) -> Take | None:
        """Return the running take, if any. Thread-safe."""
        session = self._sessions.get(model)
        return session.take if session else None

    def get_current_snapshot(self, model: ServedModel) -> ModelSnapshot:
        """Return the snapshot to validate commands against, which is empty while edits are queued.

        The disk thread validates every command again.
        """
        return ModelSnapshot() if self._pending_edit_counts[model] else model.snapshot

    def start_take(
        self, sink: ReplySink, model: ServedModel, label: Label, accepts_sounds: bool = True
    ) -> None:
        """Begin a take of a class, after ending the running one."""
        if self._sound_source and self.get_current_snapshot(model).uses_audio:
            self._sound_source.require_input(model)
        self._request_take(model, Take("classifier", label, sink), accepts_sounds=accepts_sounds)

    def start_gesture_take(self, sink: ReplySink, model: ServedModel, label: Label) -> None:
        self._request_take(model, Take("gesture", label, sink))

    def start_values_take(
        self, sink: ReplySink, model: ServedModel, values: Sequence[float]
    ) -> None:
        """Begin a regression take, or change the running one's target. NaN is a missing value."""
        target, session = as_float32(values), self._sessions[model]
        if len(target) > MAX_OUTPUTS or np.isinf(target).any() or np.isnan(target).all():
            raise InputError(
                f"expected 1 to {MAX_OUTPUTS:,} values, none infinite and not all NaN. "
                "Check their source."
            )
        snapshot = self.get_current_snapshot(model)
        output_count = snapshot.output_count if snapshot.example_count else 0
        if session.target is not None:
            output_count = len(session.target)
        if output_count not in (0, len(target)):
            raise InputError(
                f"{model.name!r} has {format_count(output_count, 'output')}, but got "
                f"{len(target)}. Send {output_count}, or use another model name."
            )
        if session.target is None:
            self._request_take(model, Take("regression", None, sink), target)
            return
        self._registry.flush_record_buffer()  # its frames have the previous target
        session.target = target
        self._add_to_take_batch(model, partial(send_done, sink, model, "record-values"))

    def stop_take(self, sink: ReplySink, model: ServedModel) -> None:
        def send_reply(_: None) -> None:
            send_done(sink, model, "stop")

        self.end_take(model, partial(self.commit, sink, model, model.store.save_takes, send_reply))

    def stop_take_of_label(self, sink: ReplySink, model: ServedModel, label: Label) -> None:
        """Handle the release of a record button, unless another button has started a take since."""

        def stop_if_current() -> None:
            take = self.get_take(model)
            if take is None or (
                take.label is not None and format_label(take.label) == format_label(label)
            ):
                self.stop_take(sink, model)

        self.run_when_drained(model, stop_if_current)

    def end_take(self, model: ServedModel, on_ended: Callback) -> None:
        """End the running take, if any. Call `on_ended` once its frames are queued for the disk."""
        self.run_when_drained(model, partial(self._stop_inputs, model, on_ended))

    def run_when_drained(self, model: ServedModel, command: Callback) -> None:
        """Call `command` now, or in DRAINING, after the commands that are already deferred."""
        session = self._sessions[model]
        if session.state is RecordingState.DRAINING:
            session.deferred_commands.append(command)
        else:
            command()

    def run_after_commits(self, model: ServedModel, callback: Callback) -> None:
        """Call `callback` once the model's earlier commands are committed and installed."""
        submit = partial(self._loop.submit_to_disk, self._loop.call_soon, callback, key=model)
        self.run_when_drained(model, submit)

    def append_vectors(
        self, model: ServedModel, frames: Features, times: NDArray[np.float64]
    ) -> None:
        """Add `frames` (n, D), which arrived at `times` (n,), in seconds."""
        session = self._sessions[model]
        if session.take is None:
            return
        if session.state is RecordingState.AWAITING_INPUT and session.sound_source:
            session.sound_source.stop_capture(model, lambda: None)
            session.state, session.sound_source = RecordingState.RECORDING, None
        if session.take.kind == "gesture":
            session.start_time = session.start_time or times[0]
            rows = ExampleRows(frames, times=times - session.start_time)
            self._append_rows(model, rows, GESTURE_RECIPE)
        else:
            targets = None if session.target is None else np.tile(session.target, (len(frames), 1))
            self._append_rows(model, ExampleRows(frames, targets), VECTOR_RECIPE)

    def append_sound(
        self, model: ServedModel, windows: Features, recipe: dict[str, Any], audio: bytes = b""
    ) -> None:
        """Add one sound, whose features `windows` (W, D) were computed with `recipe`."""
        session = self._sessions[model]
        if session.state is RecordingState.AWAITING_INPUT:
            self._registry.flush_record_buffer()  # a vector may have arrived first
        if session.sound_source is None:
            return
        if session.state is RecordingState.AWAITING_INPUT:
            session.state = RecordingState.RECORDING
            self._registry.set_vector_recording(model, False)
        rows = ExampleRows(windows[None], audio=np.fromiter([audio], object))
        self._append_rows(model, rows, recipe)

    def commit_edit[T](
        self,
        sink: ReplySink,
        model: ServedModel,
        write: Callable[[], T],
        on_committed: Callable[[T], object],
    ) -> None:
        """End the running take, then `commit` a change that may alter the model's kind or width."""

        def handle_finished() -> None:
            self._pending_edit_counts[model] -= 1

        self._pending_edit_counts[model] += 1
        commit = partial(self.commit, sink, model, write, on_committed, handle_finished)
        self.end_take(model, commit)

    def commit[T](
        self,
        sink: ReplySink,
        model: ServedModel,
        write: Callable[[], T],
        on_committed: Callable[[T], object],
        on_finished: Callback = lambda: None,
    ) -> None:
        """Run `write` on the disk thread, install the new snapshot, and pass on the result."""
        work = partial(self._write_and_install, sink, model, write, on_committed, on_finished)
        self._loop.submit_to_disk(work, key=model)

    def install_examples(self, model: ServedModel, snapshot: ModelSnapshot) -> None:
        """Install a snapshot with changed examples. The page is updated only between takes."""
        is_new_tree = snapshot.revision != model.snapshot.revision
        self._registry.install_snapshot(model, snapshot, is_new_tree or not self.get_take(model))

    def _write_and_install[T](
        self,
        sink: ReplySink,
        model: ServedModel,
        write: Callable[[], T],
        on_committed: Callable[[T], object],
        on_finished: Callback = lambda: None,
    ) -> None:
        """Runs on the disk thread. A failed `write` may also have changed the state."""
        send_reply: Callback
        try:
            send_reply = partial(on_committed, write())
        except Exception as error:
            send_reply = partial(sink.send_error, error)
        self._loop.call_soon(self.install_examples, model, model.store.create_snapshot())
        self._loop.call_soon(on_finished)
        self._loop.call_soon(send_reply)

    def _request_take(
        self,
        model: ServedModel,
        take: Take,
        target: NDArray[np.float32] | None = None,
        accepts_sounds: bool = False,
    ) -> None:
        require_same_kind(self.get_current_snapshot(model).kind, take.kind)
        self.end_take(model, partial(self._begin_take, model, take, target, accepts_sounds))

    def _begin_take(
        self,
        model: ServedModel,
        take: Take,
        target: NDArray[np.float32] | None,
        accepts_sounds: bool,
    ) -> None:
        session = RecordingSession(RecordingState.RECORDING, take, target=target)
        self._sessions[model], snapshot = session, self.get_current_snapshot(model)
        self._registry.set_vector_recording(model, not snapshot.uses_audio)
        if self._sound_source and accepts_sounds and (snapshot.uses_audio or not snapshot.kind):
            if not snapshot.uses_audio:
                session.state = RecordingState.AWAITING_INPUT
            session.sound_source = self._sound_source
            session.sound_source.start_capture(model)

        def cancel_take() -> None:
            if self.get_take(model) is take:
                self.end_take(model, lambda: None)

        def write() -> None:
            try:
                model.store.begin_take(take.kind, take.label)
            finally:
                if not model.store.is_recording:  # the model is of another kind
                    self._loop.call_soon(cancel_take)

        command_name = _COMMAND_NAMES[take.kind]
        self.commit(take.sink, model, write, lambda _: send_done(take.sink, model, command_name))

    def _stop_inputs(self, model: ServedModel, on_ended: Callback) -> None:
        self._registry.flush_record_buffer()
        self._registry.set_vector_recording(model, False)
        session = self._sessions[model]
        session.deferred_commands.append(on_ended)
        if session.sound_source is None:
            self._finish_take(model)
        else:
            session.state = RecordingState.DRAINING
            session.sound_source.stop_capture(model, partial(self._finish_take, model))

    def _finish_take(self, model: ServedModel) -> None:
        session, self._sessions[model] = self._sessions[model], RecordingSession()
        if (take := session.take) is not None:
            self._registry.increment_version(model)
            report = partial(self._report_take, model, take, session.non_finite_count)
            self.commit(take.sink, model, model.store.finish_take, report)
        for command in session.deferred_commands:  # each may start draining again
            self.run_when_drained(model, command)

    def _report_take(
        self, model: ServedModel, take: Take, non_finite_count: int, buffer: TakeBuffer | None
    ) -> None:
        if buffer is None:
            return
        subject = "the take" if take.label is None else f"the take of {format_label(take.label)!r}"
        for count, cause in (
            (non_finite_count, "with NaN or infinity"),
            (buffer.dropped_count, f"whose width is not {buffer.width}"),
        ):
            if count:
                text = f"{subject} had {format_count(count, 'frame')} {cause}, which it dropped."
                take.sink.send_reply("dropped", count, text)
                self._console.print_warning(f"{model.name}: {text}")
        if buffer.dropped_count and not buffer.saved_count:
            take.sink.send_error(
                f"{subject} is empty, because {model.name!r} takes {buffer.width} numbers. Send "
                f"{buffer.width}, use another model name, or send `clear` first."
            )
        elif not buffer.saved_count:
            self._console.print_warning(
                f"{model.name}: {subject} is empty. Send input between `record` and `stop`."
            )

    def _append_rows(self, model: ServedModel, rows: ExampleRows, recipe: dict[str, Any]) -> None:
        is_finite = np.isfinite(rows.features).reshape(len(rows), -1).all(axis=1)
        self._sessions[model].non_finite_count += len(rows) - int(is_finite.sum())
        if is_finite.any():
            self._add_to_take_batch(model, (rows.select_rows(is_finite), recipe))

    def _add_to_take_batch(self, model: ServedModel, item: _Chunk | Callback) -> None:
        """Queue rows of the running take, or a callback that follows the commit of earlier rows.

        Queued items share one commit, so that a fast slider cannot build a backlog.
        """
        session = self._sessions[model]
        if (take := session.take) is None:
            return

        def write_batch(items: list[_Chunk | Callback]) -> None:
            def handle_committed(buffer: TakeBuffer | None) -> None:
                session.saved_count = buffer.saved_count if buffer else 0
                for callback in items:
                    if callable(callback):
                        callback()

            chunks = [chunk for chunk in items if not callable(chunk)]
            write = partial(model.store.extend_take, chunks)
            self._write_and_install(take.sink, model, write, handle_committed)

        self._loop.add_to_disk_batch(session, write_batch, item, key=model)


def send_done(sink: ReplySink, model: ServedModel, command_name: str) -> None:
    sink.send_reply("done", command_name, model.example_count)
