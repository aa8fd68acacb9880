"""The first phase of startup: paths, the show's lock, settings, sockets and the trainer process.

It does not import numba, so invalid arguments are rejected without delay.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from socket import socket
from typing import Any, NamedTuple

from planetree_rt.common.errors import InputError
from planetree_rt.formats.wekinator_project import find_wekinator_project
from planetree_rt.osc.peers import bind_udp_socket
from planetree_rt.server.adapters.wekinator_project import (
    ImportedProject,
    ServedProject,
    import_project,
)
from planetree_rt.server.config import (
    NETWORK_KEYS,
    OUTPUT_KEYS,
    SettingChange,
    Settings,
    read_settings,
)
from planetree_rt.server.console import Console
from planetree_rt.server.services.trainer_client import TrainerClient
from planetree_rt.server.storage.show_directory import (
    SETTINGS_FILE_NAME,
    TAKES_SUFFIX,
    ShowDirectory,
)
from planetree_rt.server.stored_options import (
    check_stored_targets,
    describe_stored_options,
    list_clearing_changes,
)
lazy from planetree_rt.formats.archive import MODEL_SUFFIX

_TRAINER_COMPILATION_NOTICE = "Compiling the trainer's kernels, on the first run only."


class StartupContext(NamedTuple):
    model_paths: list[Path]
    projects: list[ServedProject]  # the first one runs
    show: ShowDirectory
    settings: Settings
    option_keys: frozenset[str]  # the settings that were given for this run
    persistent_changes: list[SettingChange]  # to be written to show.toml
    sockets: list[socket]  # the main socket, then Wekinator's if it has its own port
    console: Console
    trainer: TrainerClient
    summary_lines: list[str]  # about the stored options that are in force


def open_startup_context(
    paths: Sequence[Path],
    options: Mapping[str, Any],
    joins: Mapping[str, list[str]],
    stack: ExitStack,
    cleared_options: Sequence[str] = (),
) -> StartupContext:
    """Acquire the server's resources, which `stack` releases.

    `options` override the show's settings. `joins` has the sensor addresses of each model.
    `cleared_options` are keys of CLEARABLE_OPTIONS, which are first deleted from the show.
    """
    model_paths, project_paths, show_path = _classify_paths(paths)
    console = stack.enter_context(closing(Console()))
    show = stack.enter_context(closing(ShowDirectory(show_path, paths)))
    show_path = show.path  # possibly that of an earlier run with the same `paths`
    settings = read_settings(show_path / SETTINGS_FILE_NAME) if show_path else Settings()
    changes = list_clearing_changes(settings, cleared_options)
    changes += _list_option_changes(settings.apply_changes(changes), options)
    changes += [SettingChange(name, "join", addresses) for name, addresses in joins.items()]
    settings = settings.apply_changes(changes)
    summary_lines = describe_stored_options(settings, changes)
    settings = check_stored_targets(settings, options, console.print_warning)
    sockets = [stack.enter_context(bind_udp_socket(settings.host, settings.port))]
    on_compile = partial(console.print_warning_once, "trainer", _TRAINER_COMPILATION_NOTICE)
    trainer = stack.enter_context(closing(TrainerClient(on_compile)))
    projects, project_changes = _import_projects(
        project_paths, show, settings, options, trainer, console
    )
    settings = projects[0].settings if projects else settings
    changes += project_changes
    port = settings.wekinator_port
    if settings.wekinator and (port != settings.port or port == 0):
        sockets.append(stack.enter_context(bind_udp_socket(settings.host, port)))
    return StartupContext(
        model_paths=model_paths,
        projects=projects,
        show=show,
        settings=settings,
        option_keys=frozenset(options),
        persistent_changes=list(filter(_is_persistent, changes)),
        sockets=sockets,
        console=console,
        trainer=trainer,
        summary_lines=summary_lines,
    )


def _import_projects(
    directories: Sequence[Path],
    show: ShowDirectory,
    settings: Settings,
    options: Mapping[str, Any],
    trainer: TrainerClient,
    console: Console,
) -> tuple[list[ServedProject], list[SettingChange]]:
    """Return the Wekinator projects, and the changes that they make to the show."""
    imported, changes = list[ImportedProject](), list[SettingChange]()
    first_id = settings.wekinator_project
    for directory in directories:
        console.print_info(f"Reading and training the Wekinator project {directory}...")
        show_files = show.find_files(TAKES_SUFFIX) | show.find_files(MODEL_SUFFIX)
        project = import_project(trainer, directory, show_files, first_id)
        for message in project.messages:
            console.print_warning(message)
        imported.append(project)
        if not project.model_prefix:
            first_id = project.settings["wekinator_project"]
        changes += [
            SettingChange(name, "inputs", list(inputs))
            for name, inputs in project.inputs.items()
            if not settings.get_model_settings(name).inputs
        ]
    settings, projects = settings.apply_changes(changes), list[ServedProject]()
    for project in imported:
        prefix = project.model_prefix
        values = {key: value for key, value in project.settings.items() if key not in options}
        own_changes = _list_option_changes(settings, values)
        changes += [] if prefix else own_changes
        own_settings = settings.apply_changes(own_changes)
        projects.append(ServedProject(project.directory, prefix, own_settings, project.models))
        if own_settings.wekinator_port != (port := projects[0].settings.wekinator_port):
            console.print_warning(
                f"{project.directory}: its port is {own_settings.wekinator_port}, but all projects "
                f"share port {port}. Send its inputs there."
            )
    return projects, changes


def _list_option_changes(settings: Settings, options: Mapping[str, Any]) -> list[SettingChange]:
    """An output option applies to all models, so it also replaces each model's own value."""
    changes = []
    for key, value in options.items():
        changes.append(SettingChange(None, key, value))
        for name, overrides in settings.models.items():
            if key in OUTPUT_KEYS and key in overrides:
                changes.append(SettingChange(name, key, value))
    return changes


def _is_persistent(change: SettingChange) -> bool:
    _, key, value = change
    is_for_one_run = (key == "port" and value == 0) or (
        key == "audio" and value and Path(value).is_file()
    )
    return key not in NETWORK_KEYS and not is_for_one_run


def _classify_paths(paths: Sequence[Path]) -> tuple[list[Path], list[Path], Path | None]:
    """Return the model files, the Wekinator project directories and the show directory."""
    model_paths, projects, shows = list[Path](), list[Path](), list[Path]()
    for path in paths:
        if project_directory := find_wekinator_project(path):
            projects.append(project_directory)
        elif path.is_dir():
            shows.append(path)
        elif path.exists():
            model_paths.append(path)
        elif path.suffix:
            raise InputError(
                f"{path}: no such file. Check the path. For a new show with a dot in its name, "
                "create the directory first."
            )
        else:
            shows.append(path)
    if len(shows) > 1:
        raise InputError(
            f"{shows[0]} and {shows[1]} are both show directories. Give one to each server."
        )
    return model_paths, projects, next(iter(shows), None)
