"""Imports saved Wekinator projects as settings and trained models.

A show's first project has the models `outputs-k`, and its settings are stored. Any other project
has its own prefix before those names, so that it neither uses nor replaces the first one's.
"""

from __future__ import annotations  # otherwise `dataclass` resolves the lazy imports

import hashlib
import re
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from planetree_rt.common.errors import InputError, prefix_errors
from planetree_rt.common.limits import MAX_MODELS
from planetree_rt.common.progress import ProgressCallback
from planetree_rt.server.config import Settings
from planetree_rt.server.services.trainer_client import Job, TrainerClient
from planetree_rt.server.services.trainer_worker import fit_model
lazy from planetree_rt.core.examples import Examples
lazy from planetree_rt.core.models.base import Model
lazy from planetree_trainer.readers.wekinator import read_project
lazy from planetree_trainer.readers.wekinator_settings import WekinatorOutput, WekinatorProject

_WAIT_SECONDS = 0.1
_ID_LENGTH = 8
_MAX_STEM_LENGTH = 24  # of the directory's name in a prefix


@dataclass(frozen=True)
class ImportedProject:
    directory: Path
    model_prefix: str
    settings: dict[str, Any]
    inputs: dict[str, tuple[int, ...]]  # the connected inputs of each model that has a subset
    models: dict[str, Model]  # for the outputs that have examples and are not yet in the show
    messages: list[str]


@dataclass(frozen=True)
class ServedProject:
    directory: Path
    model_prefix: str
    settings: Settings  # the show's, with this project's applied
    models: dict[str, Model]  # as in `ImportedProject`


def format_output_name(model_prefix: str, output_number: int) -> str:
    return f"{model_prefix}outputs-{output_number}"


def import_project(
    trainer: TrainerClient, directory: Path, show_files: Mapping[str, Path], first_id: str | None
) -> ImportedProject:
    """Block until the worker process has read the project and trained its outputs.

    `show_files` has a file of each model in the show. `first_id` identifies its first project.
    """
    future: Future[ImportedProject | InputError] = Future()
    trainer.submit_job(Job(_train_project, (directory, show_files, first_id), future.set_result))
    while not wait([future], _WAIT_SECONDS).done:  # on Windows, only a timed wait allows Ctrl-C
        pass
    if isinstance(result := future.result(), InputError):
        raise result
    return result


def _train_project(
    progress: ProgressCallback,
    directory: Path,
    show_files: Mapping[str, Path],
    first_id: str | None,
) -> ImportedProject:
    project = read_project(directory)
    if len(project.outputs) > MAX_MODELS:
        raise InputError(
            f"{directory}: its {len(project.outputs)} outputs exceed the limit of {MAX_MODELS} "
            "models per server. Train one model for them all with `planetree train`."
        )
    project_id, messages = _compute_project_id(project), list(project.warnings)
    prefix = ""
    if project_id != first_id and (first_id or not _can_use_plain_names(project, show_files)):
        prefix = _select_prefix(directory, project_id, show_files)
        messages.append(
            f"{directory}: the show has another project, so this one's models are "
            f"{format_output_name(prefix, 1)} onward."
        )
    outputs = {format_output_name(prefix, k): each for k, each in enumerate(project.outputs, 1)}
    models = {}
    for name, output in outputs.items():
        if name not in show_files and len(output.examples):
            with prefix_errors(f"{directory}, output {output.name!r}"):
                models[name] = fit_model(progress, output.examples)
    if not show_files.keys().isdisjoint(outputs):
        messages.append(f"{directory}: resumed from the show, with what was taught since.")
    settings = {
        "wekinator": True,
        "wekinator_project": project_id,
        "wekinator_port": project.receive_port,
        "wekinator_input": project.input_address,
        "wekinator_output": project.output_address,
        "wekinator_send_to": f"{project.output_host}:{project.output_port}",
        "wekinator_classes": None,
        "wekinator_outputs": list(map(_convert_output, project.outputs)),
    }
    inputs = {name: output.inputs for name, output in outputs.items() if output.inputs}
    return ImportedProject(directory, prefix, settings, inputs, models, messages)


def _compute_project_id(project: WekinatorProject) -> str:
    """Return a hash of the training data, which a copy of the directory also has."""
    digest = hashlib.sha256()
    for output in project.outputs:
        examples = output.examples
        digest.update(repr((output.kind, output.inputs, examples.points.shape)).encode())
        digest.update(examples.points.tobytes())
        digest.update(
            (examples.classes if examples.targets is None else examples.targets).tobytes()
        )
    if not any(len(output.examples) for output in project.outputs):
        digest.update(ascii(project.directory.resolve().name).encode())
    return digest.hexdigest()[:_ID_LENGTH]


def _can_use_plain_names(project: WekinatorProject, show_files: Mapping[str, Path]) -> bool:
    """Return whether the names are free, or were taken by this project in a version 1 show.

    Such a show has no project id, but its models have most of the project's examples.
    """
    if not any(re.fullmatch(r"outputs-\d+", name) for name in show_files):
        return True
    shared_count = total_count = 0
    for number, output in enumerate(project.outputs, 1):
        rows = _list_labelled_rows(output.examples)
        total_count += len(rows)
        if path := show_files.get(format_output_name("", number)):
            with suppress(InputError):  # the server reports an invalid file when it loads it
                shared_count += len(rows & _list_labelled_rows(Model.load(path).examples))
    return 2 * shared_count > total_count


def _list_labelled_rows(examples: Examples) -> set[tuple[bytes, str]]:
    pairs = zip(examples.points, examples.classes.tolist(), strict=True)
    return {(point.tobytes(), str(examples.labels[index])) for point, index in pairs if index >= 0}


def _select_prefix(directory: Path, project_id: str, show_files: Mapping[str, Path]) -> str:
    """The directory may have been renamed since its models were stored."""
    suffix = f"-{project_id}-"
    stems = (name.partition(suffix)[0] for name in show_files if suffix in name)
    new_stem = re.sub(r"\W+", "_", directory.resolve().name)[:_MAX_STEM_LENGTH]
    return next(stems, new_stem) + suffix


def _convert_output(output: WekinatorOutput) -> dict[str, Any]:
    """Return the fields of a `WekinatorOutputSettings`."""
    fields: dict[str, Any] = {
        "kind": output.kind,
        "is_recording_enabled": output.is_record_enabled,
        "is_running_enabled": output.is_run_enabled,
        "class_count": output.class_count or 0,
    }
    if output.sends_distribution:
        fields["probability_address"] = f"/{output.name}"
    if output.limits:
        fields |= vars(output.limits)
    if gestures := output.gestures:
        policy = gestures.downsample_policy
        fields |= {
            "gesture_addresses": [f"/{each.removeprefix('/')}" for each in gestures.addresses],
            "inactive_gestures": [k for k, flag in enumerate(gestures.is_active, 1) if not flag],
            "is_continuous": gestures.is_continuous,
            "downsample_max_length": gestures.downsample_max_length * (policy == "max_length"),
            "downsample_factor": gestures.downsample_factor if policy == "constant" else 1,
            "min_length": gestures.min_length or 0,
            "hop_size": gestures.hop_size,
        }
    return fields
