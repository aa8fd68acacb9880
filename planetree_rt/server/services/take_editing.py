"""Adds, edits and restores stored examples. A command is acknowledged only after its commit."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import Label, format_label
from planetree_rt.server.event_loop import EventLoop, ReplySink
from planetree_rt.server.registry import ModelRegistry, ServedModel
from planetree_rt.server.services.recording import RecordingService, send_done
from planetree_rt.server.snapshots import ModelContents, ModelSnapshot, TakeSummary
from planetree_rt.server.storage.example_reading import convert_labels_to_targets
from planetree_rt.server.storage.example_rows import ExampleRows, Features
from planetree_rt.server.storage.example_store import (
    ExampleStore,
    IncompatibleExamplesError,
    require_same_kind,
)
from planetree_rt.server.storage.schema import VECTOR_RECIPE, Layout

MAX_LISTED_TAKES = 1000  # more replies would delay those of other models, and overflow a client


class _Addition(NamedTuple):
    sink: ReplySink
    label: Label
    point: Features


class TakeEditingService:
    """Every edit except `add_example` first ends the running take."""

    def __init__(
        self, loop: EventLoop, registry: ModelRegistry, recording: RecordingService
    ) -> None:
        self._loop, self._registry, self._recording = loop, registry, recording

    def add_example(
        self, sink: ReplySink, model: ServedModel, label: Label, point: Features
    ) -> None:
        snapshot = self._recording.get_current_snapshot(model)
        require_same_kind(snapshot.kind, "classifier")
        if snapshot.uses_audio:
            raise InputError(
                f"{model.name!r} learns from the audio input. Use `record` and `stop`."
            )
        if snapshot.example_count:
            self._registry.require_width(model.name, snapshot.dimensions, len(point))
        write = partial(self._write_additions, model)
        self._loop.add_to_disk_batch(self, write, _Addition(sink, label, point), key=model)

    def remove_example(self, sink: ReplySink, model: ServedModel, example_id: int) -> None:
        self._apply_edit(sink, model, "remove", lambda store: store.remove_example(example_id))

    def remove_class(self, sink: ReplySink, model: ServedModel, label: Label) -> None:
        self._apply_edit(sink, model, "forget", lambda store: store.remove_class(label))

    def remove_all_examples(self, sink: ReplySink, model: ServedModel) -> None:
        self._apply_edit(sink, model, "clear", ExampleStore.remove_all_examples)

    def rename_class(self, sink: ReplySink, model: ServedModel, old: Label, new: Label) -> None:
        self._apply_edit(sink, model, "rename", lambda store: store.rename_class(old, new))

    def relabel_take(self, sink: ReplySink, model: ServedModel, take_id: int, label: Label) -> None:
        self._apply_edit(
            sink, model, "relabel-take", lambda store: store.relabel_take(take_id, label)
        )

    def delete_take(self, sink: ReplySink, model: ServedModel, take_id: int) -> None:
        self._apply_edit(sink, model, "delete-take", lambda store: store.delete_take(take_id))

    def delete_model(self, sink: ReplySink, model: ServedModel) -> None:
        self._registry.follow_stored_deletion(model)
        self._apply_edit(sink, model, "delete", ExampleStore.delete_model)

    def convert_to_regression(self, sink: ReplySink, model: ServedModel) -> None:
        """In one step, replace each example's numeric label by a target of that value."""
        self._apply_edit(sink, model, "convert", convert_labels_to_targets)

    def undo_step(self, sink: ReplySink, model: ServedModel) -> None:
        """A running take is what is undone, even if it is still empty and so is not a step."""

        def revert_step(was_recording: bool, store: ExampleStore) -> tuple[str, str]:
            is_empty_take = was_recording and model.store.was_last_take_empty
            return "undone", "empty take" if is_empty_take else store.history.undo_step()

        def submit_edit() -> None:
            was_recording = self._recording.get_take(model) is not None
            self._apply_edit(sink, model, "undo", partial(revert_step, was_recording))

        self._registry.follow_stored_deletion(model)
        self._recording.run_when_drained(model, submit_edit)

    def redo_step(self, sink: ReplySink, model: ServedModel) -> None:
        self._registry.follow_stored_deletion(model)
        self._apply_edit(sink, model, "redo", lambda store: ("redone", store.history.redo_step()))

    def discard_tree(self, sink: ReplySink, model: ServedModel) -> None:
        """Stop serving the tree, also after a restart. The examples and the history remain."""
        self._recording.commit_edit(sink, model, model.store.discard_tree, lambda _: None)

    def restore_previous_tree(self, sink: ReplySink, model: ServedModel) -> None:
        def send_reply(_: None) -> None:
            sink.send_reply("trained", model.snapshot.revision)

        self._recording.commit_edit(sink, model, model.store.restore_previous_tree, send_reply)

    def send_takes(self, sink: ReplySink, model: ServedModel) -> None:
        def send_replies(takes: tuple[TakeSummary, ...]) -> None:
            for take in takes[-MAX_LISTED_TAKES:]:
                sink.send_reply("take", take.id, take.label or "", take.example_count)
            send_done(sink, model, "takes")

        self._read_store(sink, model, model.store.list_takes, send_replies)

    def read_contents(
        self, sink: ReplySink, model: ServedModel, on_result: Callable[[ModelContents], object]
    ) -> None:
        """Pass the model's examples, as of all earlier commands, to `on_result`."""
        self._read_store(sink, model, model.store.read_contents, on_result)

    def _read_store[T](
        self,
        sink: ReplySink,
        model: ServedModel,
        read: Callable[[], T],
        on_result: Callable[[T], object],
    ) -> None:
        submit = partial(self._loop.run_on_disk, read, on_result, sink.send_error, key=model)
        self._recording.run_when_drained(model, submit)

    def _apply_edit(
        self,
        sink: ReplySink,
        model: ServedModel,
        command_name: str,
        edit: Callable[[ExampleStore], tuple[str, str] | None],
    ) -> None:
        """`edit` may return the name and the argument of a reply that precedes `done`."""

        def write_edit() -> tuple[str, str] | None:
            with model.store.edit_examples() as store:
                return edit(store)

        def send_replies(reply: tuple[str, str] | None) -> None:
            if reply is not None:
                sink.send_reply(*reply)
            send_done(sink, model, command_name)

        self._recording.commit_edit(sink, model, write_edit, send_replies)

    def _write_additions(self, model: ServedModel, additions: list[_Addition]) -> None:
        """On the disk thread, commit `additions` in one transaction."""
        try:
            model.store.require_kind("classifier")
            with model.store.edit_examples() as store:
                for _, label, point in additions:
                    layout = Layout("classifier", point.shape, VECTOR_RECIPE)
                    store.append_to_take(
                        None, label, layout, ExampleRows(point[None]).encode_rows()
                    )
            snapshot = model.store.create_snapshot()
        except Exception as error:
            is_rejection = type(error) in (InputError, IncompatibleExamplesError)
            should_split = is_rejection and len(additions) > 1
            for addition in additions:
                if should_split:  # some of them may be valid
                    self._write_additions(model, [addition])
                else:
                    self._loop.call_soon(addition.sink.send_error, error)
            return
        self._loop.call_soon(self._recording.install_examples, model, snapshot)
        self._loop.call_soon(_acknowledge_additions, additions, snapshot)


def _acknowledge_additions(additions: list[_Addition], snapshot: ModelSnapshot) -> None:
    """Reply to each addition with its label's count as of that addition."""
    remaining_counts = Counter(format_label(addition.label) for addition in additions)
    for addition in additions:
        remaining_counts[text := format_label(addition.label)] -= 1
        count = snapshot.label_counts[text] - remaining_counts[text]
        addition.sink.send_reply("added", text, count)
