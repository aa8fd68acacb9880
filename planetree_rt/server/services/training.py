"""Trains a served model in the worker process, installs the result, and then scores it.

Sounds get a quick first tree, and a refined one before the score.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from planetree_rt.common.errors import InputError
from planetree_rt.core.models.base import Model
from planetree_rt.core.report import ModelReport
from planetree_rt.server.event_loop import EventLoop, ReplySink
from planetree_rt.server.messenger import Messenger
from planetree_rt.server.registry import ModelRegistry, ServedModel
from planetree_rt.server.services.recording import RecordingService
from planetree_rt.server.services.trainer_client import Job, TrainerClient
from planetree_rt.server.services.trainer_worker import (
    refine_model,
    retrain_model,
    score_model,
)
from planetree_rt.server.services.training_request import TrainingRequest, get_option_overrides
from planetree_rt.server.snapshots import ModelSnapshot
from planetree_rt.server.storage.model_store import ModelStore, TrainingInput

NO_SCORE = -1.0  # sent if there are too few examples to hold any out


type _SaveResult = tuple[ModelSnapshot, Exception | None]
type _FitResult = tuple[Model, list[str]] | InputError


@dataclass(eq=False)
class TrainingRun:
    """One training, and the requests that wait for it. Only the event loop accesses it."""

    model: ServedModel
    sinks: list[ReplySink] = field(default_factory=list)
    finish_callbacks: list[Callable[[], None]] = field(default_factory=list)
    option_overrides: dict[str, Any] = field(default_factory=dict)


class TrainingService:
    """Each model has one active run. Requests that arrive during it share the next run."""

    def __init__(
        self,
        loop: EventLoop,
        registry: ModelRegistry,
        messenger: Messenger,
        recording: RecordingService,
        trainer: TrainerClient,
    ) -> None:
        self._loop, self._registry, self._messenger = loop, registry, messenger
        self._recording, self._trainer = recording, trainer
        self._active_runs: dict[ServedModel, TrainingRun] = {}
        self._queued_runs: dict[ServedModel, TrainingRun] = {}
        registry.model_updated.connect(self._request_warm_up)

    def is_training(self, model: ServedModel) -> bool:
        """Thread-safe."""
        return model in self._active_runs

    def train_model(
        self, sink: ReplySink, model: ServedModel, on_finished: Callable[[], None] | None = None
    ) -> None:
        """`on_finished` is called after success, failure or cancellation."""

        def enqueue_request() -> None:
            run = self._queued_runs.setdefault(model, TrainingRun(model))
            if sink not in run.sinks:
                run.sinks.append(sink)
            if on_finished:
                run.finish_callbacks.append(on_finished)
            self._start_next_run(model)

        self._recording.run_when_drained(model, enqueue_request)

    def cancel_training(self, model: ServedModel) -> None:
        self._trainer.cancel_jobs(model.name, retrain_model)
        self._trainer.cancel_jobs(model.name, refine_model)
        runs = self._active_runs.pop(model, None), self._queued_runs.pop(model, None)
        for run in filter(None, runs):
            for sink in run.sinks:
                if sink.replies_to_sender:
                    sink.send_error("training was cancelled. Send `train` again.")
            self._finish_run(run)

    def _request_warm_up(self, model: ServedModel) -> None:
        """A model's first sound is usually recorded long before its first `train`."""
        if model.snapshot.uses_audio:
            self._trainer.request_warm_up("audio")

    def _start_next_run(self, model: ServedModel) -> None:
        if model in self._active_runs or model not in self._queued_runs:
            return
        run = self._active_runs[model] = self._queued_runs.pop(model)
        run.option_overrides = get_option_overrides(model.settings)
        self._registry.flush_record_buffer()
        self._loop.run_on_disk(
            model.store.read_training_input,
            partial(self._submit_fit, run),
            partial(self._finish_run, run),
            key=model,
        )

    def _is_active(self, run: TrainingRun) -> bool:
        return self._active_runs.get(run.model) is run

    def _submit_fit(self, run: TrainingRun, source: TrainingInput) -> None:
        if self._is_active(run):
            for function in (refine_model, score_model):
                self._trainer.cancel_jobs(run.model.name, function)
            arguments = _create_request(run, source), _needs_refinement(source)
            on_result = partial(self._loop.call_soon, self._handle_fit, run, source)
            self._trainer.submit_job(Job(retrain_model, arguments, on_result, run.model.name))

    def _handle_fit(self, run: TrainingRun, source: TrainingInput, result: _FitResult) -> None:
        if not self._is_active(run):
            return
        if isinstance(result, InputError):
            message = f"training failed, so the previous tree is still served: {result}"
            self._finish_run(run, InputError(message))
            return
        trained, messages = result

        def handle_stored(save_result: _SaveResult) -> None:
            snapshot, save_error = save_result
            self._install_model(run, snapshot)
            if _needs_refinement(source):
                self._submit_refinement(run, source._replace(revision=source.revision + 1))
            else:
                self._submit_scoring(run, trained, messages)
            self._finish_run(run, save_error)

        write = partial(_store_model, run.model.store, trained, source, keep_previous=True)
        self._loop.run_on_disk(write, handle_stored, partial(self._finish_run, run), key=run.model)

    def _submit_refinement(self, run: TrainingRun, source: TrainingInput) -> None:
        on_result = partial(self._loop.call_soon, self._handle_refinement, run, source)
        arguments = (_create_request(run, source),)
        self._trainer.submit_job(
            Job(refine_model, arguments, on_result, run.model.name, is_preemptible=True)
        )

    def _handle_refinement(
        self, run: TrainingRun, source: TrainingInput, result: _FitResult
    ) -> None:
        sink = run.sinks[0]
        if self.is_training(run.model) or run.model.snapshot.revision != source.revision - 1:
            return  # a newer tree is being trained or served
        if isinstance(result, InputError):
            sink.send_error(f"refining failed, so the first tree is still served: {result}")
            return
        trained, messages = result

        def handle_stored(save_result: _SaveResult) -> None:
            self._install_model(run, save_result[0])  # saving the score reports any write error
            self._submit_scoring(run, trained, messages)

        write = partial(_store_model, run.model.store, trained, source, keep_previous=False)
        self._loop.run_on_disk(write, handle_stored, sink.send_error, key=run.model)

    def _install_model(self, run: TrainingRun, snapshot: ModelSnapshot) -> None:
        self._registry.install_snapshot(run.model, snapshot)
        self._send_reply(run, "trained", snapshot.revision)

    def _submit_scoring(self, run: TrainingRun, trained: Model, messages: list[str]) -> None:
        for message in messages:
            self._messenger.console.print_info(f"{run.model.name}: {message}")
        on_result = partial(self._loop.call_soon, self._handle_score, run, trained)
        arguments = trained, run.option_overrides
        self._trainer.submit_job(
            Job(score_model, arguments, on_result, run.model.name, is_preemptible=True)
        )

    def _finish_run(self, run: TrainingRun, error: Exception | None = None) -> None:
        """A run that is cancelled while its model is being saved finishes twice."""
        if error is not None:
            for sink in run.sinks:
                sink.send_error(error)
        if self._is_active(run):
            del self._active_runs[run.model]
            self._start_next_run(run.model)
        while run.finish_callbacks:
            run.finish_callbacks.pop(0)()

    def _handle_score(
        self, run: TrainingRun, trained: Model, result: ModelReport | InputError | None
    ) -> None:
        sink, store = run.sinks[0], run.model.store
        if isinstance(result, InputError):
            sink.send_error(f"scoring failed: {result}")
            return

        def send_score(save_result: _SaveResult | None) -> None:
            if save_result is not None:
                snapshot, save_error = save_result
                if save_error is not None:
                    sink.send_error(save_error)
                self._registry.increment_version(run.model)
                score = float(result.score) if result else NO_SCORE
                self._send_reply(run, "score", snapshot.revision, score)

        write = partial(_store_report, store, trained, result)
        self._loop.run_on_disk(write, send_score, sink.send_error, key=run.model)

    def _send_reply(self, run: TrainingRun, reply_name: str, *arguments: int | float) -> None:
        peers = [*(sink.reply_peer for sink in run.sinks), *run.model.listeners]
        self._messenger.send_reply(peers, run.model.name, reply_name, *arguments)


def _needs_refinement(source: TrainingInput) -> bool:
    return source.examples.audio is not None and all(source.examples.audio)


def _create_request(run: TrainingRun, source: TrainingInput) -> TrainingRequest:
    notes = {"taught_live": True, "revision": source.revision}
    return TrainingRequest(source.examples, source.previous_model, run.option_overrides, notes)


def _store_model(
    store: ModelStore, trained: Model, source: TrainingInput, keep_previous: bool
) -> _SaveResult:
    if store.revision != source.revision - 1:
        raise InputError("the model was replaced or deleted during training. Send `train` again.")
    store.set_trained_model(trained, source.revision, source.position, keep_previous)
    return _save_model(store)


def _store_report(
    store: ModelStore, trained: Model, report: ModelReport | None
) -> _SaveResult | None:
    """Return None if another model has replaced `trained`."""
    if store.model is not trained:
        return None
    store.set_report(report)
    return _save_model(store)


def _save_model(store: ModelStore) -> _SaveResult:
    """Return any write error with the snapshot, because an unsaved model is still served."""
    snapshot = store.create_snapshot()
    try:
        store.save_model()
    except Exception as error:
        return snapshot, error
    return snapshot, None
