"""Parameter types shared by several commands."""

import glob
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from planetree_rt.common.errors import InputError
from planetree_rt.core.features.settings import (
    MIN_INTERVAL_RANGE_MS,
    SENSITIVITY_RANGE,
    THRESHOLD_RANGE_DB,
)

_MAX_SUGGESTIONS = 6


class _InputPath(click.Path):
    """A path to read. Suggests an omitted extension, because file managers often hide them."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(value)
        if not path.exists():
            matches = sorted(path.parent.glob(f"{glob.escape(path.name)}.*"))
            if suggestions := " or ".join(map(str, matches[:_MAX_SUGGESTIONS])):
                raise InputError(f"{path}: no such file. Did you mean {suggestions}?")
        return path


class NumberRange(click.FloatRange):
    """A `FloatRange` that also rejects NaN and infinity."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


PATH = click.Path(path_type=Path, readable=False)  # the readers report unreadable files
INPUT_PATH = _InputPath()


def add_detection_options[F: Callable[..., Any]](command: F) -> F:
    """Add the options `threshold`, `sensitivity` and `min_interval` to a command."""
    for flag, limits, metavar, description in (
        ("--min-interval", MIN_INTERVAL_RANGE_MS, "MS", "For audio: the least time between hits."),
        ("--sensitivity", SENSITIVITY_RANGE, "0..1", "For audio and gestures: higher finds more."),
        ("--threshold", THRESHOLD_RANGE_DB, "DBFS", "For audio: quieter sounds are ignored."),
    ):
        option = click.option(flag, type=NumberRange(*limits), metavar=metavar, help=description)
        command = option(command)
    return command


def reject_options(arguments: Mapping[str, Any], names: Iterable[str], scope: str) -> None:
    """Raise InputError if `arguments` sets an option in `names`, which apply only to `scope`."""
    for name in names:
        if arguments[name] not in (None, ()) and arguments[name] is not False:
            raise InputError(f"--{name.replace('_', '-')} applies only to {scope}. Omit it.")
