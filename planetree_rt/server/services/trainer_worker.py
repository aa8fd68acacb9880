"""The worker process and its jobs. Imports are lazy, so `lower_priority` precedes numpy's."""

import os
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from planetree_rt.common.compilation import compilation_tracker
from planetree_rt.common.errors import InputError
from planetree_rt.common.memory import start_heap_trimming
from planetree_rt.common.processes import lower_priority
from planetree_rt.common.progress import ProgressCallback
lazy from planetree_rt.core.confidence import build_confidence_index
lazy from planetree_rt.core.examples import Examples
lazy from planetree_rt.core.models.base import Model
lazy from planetree_rt.core.report import ModelReport
lazy from planetree_rt.server.services.training_request import TrainingRequest
lazy from planetree_rt.server.services.warm_up_examples import EXAMPLE_FACTORIES
lazy from planetree_trainer.feedback import describe_model_defects
lazy from planetree_trainer.pipeline import TrainingOptions, evaluate_model, train_model

INTERRUPT = None  # the message that interrupts the active job at its next progress report


class JobStatus(Enum):
    DONE = auto()
    INTERRUPTED = auto()
    COMPILING = auto()  # sent once, when the worker first compiles a kernel


class _JobInterruptedError(Exception):
    pass


def run_worker(connection: Connection) -> None:
    """Receive (function, arguments) pairs, and send a (JobStatus, result) pair for each."""
    lower_priority()
    start_heap_trimming()
    os.environ["NUMBA_NUM_THREADS"] = "1"  # scoring leaves the other cores to the replies
    compilation_tracker.on_first_compile = partial(connection.send, (JobStatus.COMPILING, None))

    def check_interrupt(task: str, fraction: float) -> None:
        if connection.poll():
            raise _JobInterruptedError

    while True:
        if (request := connection.recv()) is INTERRUPT:
            continue
        function, arguments = request
        try:
            connection.send((JobStatus.DONE, function(check_interrupt, *arguments)))
        except _JobInterruptedError:
            connection.send((JobStatus.INTERRUPTED, None))
        except InputError as error:  # a subclass may not be picklable
            connection.send((JobStatus.DONE, InputError(str(error))))
        except Exception as error:
            connection.send((JobStatus.DONE, InputError(f"the trainer failed ({error!r:.200}).")))


def fit_model(
    progress: ProgressCallback,
    examples: Examples,
    selected_inputs: tuple[int, ...] = (),
    notes: dict[str, Any] | None = None,
) -> Model:
    """Train with the default learner."""
    overrides = {"inputs": selected_inputs} if selected_inputs else {}
    return retrain_model(progress, TrainingRequest(examples, None, overrides, notes or {}))[0]


def retrain_model(
    progress: ProgressCallback, request: TrainingRequest, is_quick: bool = False
) -> tuple[Model, list[str]]:
    """Return the new model, and the learner's messages."""
    previous, messages = request.previous_model, list[str]()
    own_options = TrainingOptions.from_model(previous) if previous else TrainingOptions()
    own_options = replace(own_options, mode=None, listen_ms=None)  # the recipe has these
    options = replace(own_options, **request.option_overrides, is_quick=is_quick)
    model = train_model(request.examples, options, progress, messages.append).model
    if model is None:  # a separator search failed
        raise InputError(" ".join(messages))
    if previous is not None and hasattr(previous, "sensitivity"):
        model = model.replace_fields(sensitivity=previous.sensitivity)
    model.notes.update(request.notes, options=own_options.to_dict())
    model.to_kernel_model()  # caches the confidence index, which is pickled with the model
    return model, messages + describe_model_defects(model)


def refine_model(progress: ProgressCallback, request: TrainingRequest) -> tuple[Model, list[str]]:
    """The second stage for sounds. It is a function of its own, so it can be cancelled alone."""
    return retrain_model(progress, request)


def score_model(
    progress: ProgressCallback, model: Model, option_overrides: dict[str, Any]
) -> ModelReport | None:
    options = replace(TrainingOptions.from_model(model), **option_overrides)
    return model.report or evaluate_model(model, options, progress)


def warm_up_kernels(progress: ProgressCallback, kind: str = "classifier") -> None:
    """Load the modules and kernels that train a model of `kind`, a key of `EXAMPLE_FACTORIES`."""
    examples = EXAMPLE_FACTORIES[kind]()
    if kind == "classifier":
        build_confidence_index(examples)  # first, because a starting server loads its kernels too
    progress("Loading kernels", 0)
    retrain_model(progress, TrainingRequest(examples, None, {}, {}), is_quick=True)
