"""`planetree serve`."""

import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import click
from msgspec import inspect

from planetree_rt.cli.options import PATH, NumberRange
from planetree_rt.cli.terminal import report_compilation
from planetree_rt.osc.peers import LOOPBACK
from planetree_rt.server.config import (
    CLEARABLE_OPTIONS,
    OUTPUT_KEYS,
    Option,
    Settings,
    SettingSpec,
    get_setting_specs,
)
lazy from planetree_rt.cli.level_meter import show_level_meter
lazy from planetree_rt.common.memory import limit_thread_heaps
lazy from planetree_rt.server.adapters.server_commands import ServerCommandAdapter
lazy from planetree_rt.server.app import Server
lazy from planetree_rt.server.startup import open_startup_context
lazy from planetree_rt.web.page import PageServer


def _create_option(spec: SettingSpec, option: Option) -> click.Option:
    attributes: dict[str, Any] = {"help": spec.description, "metavar": option.metavar}
    match spec.type_info:
        case inspect.BoolType():
            attributes["is_flag"] = True
        case inspect.IntType(ge=minimum, le=maximum):
            attributes["type"] = click.IntRange(minimum, maximum)
        case inspect.FloatType(ge=minimum, le=maximum):
            attributes["type"] = NumberRange(minimum, maximum)
        case inspect.LiteralType(values=values):
            attributes["type"] = click.Choice(values)
        case inspect.VarTupleType():
            attributes["multiple"] = True
    if option.has_optional_value:
        attributes |= {"is_flag": False, "flag_value": spec.example}
    if spec.default:
        attributes["help"] += f" [default: {spec.default}]"
    return click.Option([option.flag, spec.key], **attributes)


def _parse_joins(_: object, __: object, texts: tuple[str, ...]) -> dict[str, list[str]]:
    parts = [text.partition("=") for text in texts]
    if not all(name and addresses for name, _, addresses in parts):
        raise click.BadParameter("expected a value such as hand=/phone/accel,/phone/gyro")
    separator = re.compile(r"\s*,\s*(?![^\[]*\])")  # a comma that is not between brackets
    return {name: separator.split(addresses.strip()) for name, _, addresses in parts}


def _redirect_stderr(_: object, __: object, parent_pid: int | None) -> int | None:
    """sclang posts only its children's stdout."""
    if parent_pid is not None:
        os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    return parent_pid


@click.command(
    params=[
        _create_option(spec, spec.option)
        for spec in sorted(
            get_setting_specs(Settings).values(), key=lambda spec: spec.key in OUTPUT_KEYS
        )
        if spec.option
    ]
)
@click.argument("paths", nargs=-1, type=PATH)
@click.option(
    "--join",
    "joins",
    multiple=True,
    callback=_parse_joins,
    metavar="MODEL=/A,/B",
    help="Join the sensors at these addresses into a model's input. /A#head[1-3] selects the "
    "messages that start with `head`, and their first three numbers.",
)
@click.option(
    "--clear",
    "cleared_options",
    multiple=True,
    type=click.Choice(CLEARABLE_OPTIONS),
    metavar="OPTION",
    help="Remove a stored option, such as send-to or on-change, from the show.",
)
@click.option(
    "--parent-pid",
    type=click.IntRange(1, 2**31 - 1),
    is_eager=True,
    callback=_redirect_stderr,
    metavar="PID",
    help="Stop when this process exits, and print errors to stdout. PlaneTreeRT.boot sets it.",
)
def command(
    paths: tuple[Path, ...],
    joins: dict[str, list[str]],
    cleared_options: tuple[str, ...],
    parent_pid: int | None,
    **option_values: Any,
) -> None:
    """Serve models over OSC, and teach them while they play.

    PATHS are models, bare buffers, a Wekinator project, or a show directory. A show is created if
    it does not exist, and stores what is taught and these options. A model's name is its file's
    stem.
    """
    options = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in option_values.items()
        if value not in (None, ()) and value is not False
    }
    _install_stop_handler(signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        context = open_startup_context(paths, options, joins, stack, cleared_options)
        with report_compilation():
            server = Server(context, stack)
        settings, stop_event = context.settings, threading.Event()

        @cache
        def open_page() -> str:
            """Return the page's URL. Without --web, it is served on a free loopback port."""
            host = LOOPBACK if settings.web is None else context.sockets[0].getsockname()[0]
            page = PageServer(
                server, host, settings.web or 0, server.osc_address, settings.allow_remote_teaching
            )
            return stack.enter_context(page).url

        extra_lines = [] if settings.web is None else [f"The page is at {open_page()}"]
        ServerCommandAdapter(
            server.dispatcher,
            server.loop,
            settings,
            context.show,
            open_page,
            stop_event,
            parent_pid,
        ).connect()
        # Set from another thread, because the interrupted thread may hold the event's lock.
        _install_stop_handler(lambda *_: threading.Thread(target=stop_event.set).start())
        if parent_pid is not None:  # sclang evaluates `listen` and `record` moments apart
            server.audio_input.prepare_scsynth_capture()
        limit_thread_heaps()
        server.start(extra_lines)
        if server.audio_input.device_capture is not None:
            stack.enter_context(show_level_meter(server.audio_status, server.status.poll_hits))
        server.run_until(stop_event)


def _install_stop_handler(handler: Callable[..., Any]) -> None:
    for name in ("SIGINT", "SIGTERM", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, handler)  # the terminal was closed, and nohup is not in use
