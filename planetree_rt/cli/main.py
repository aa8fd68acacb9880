"""The entry point: discovers the commands, and reports invalid input with exit status 2."""

import atexit
import errno
import gc
import os
import pkgutil
import sys
from contextlib import nullcontext
from importlib import import_module
from typing import Any

import click

from planetree_rt.cli import commands
from planetree_rt.cli.terminal import report_compilation
from planetree_rt.common.errors import InputError, ParameterError


class _InvalidInputError(click.ClickException):
    exit_code = 2


class _CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with report_compilation() if sys.stderr.isatty() else nullcontext():
                return super().invoke(ctx)
        except ParameterError as error:
            raise _InvalidInputError(error.format_with_options()) from None
        except InputError as error:
            raise _InvalidInputError(str(error)) from None
        except BrokenPipeError:
            raise  # click exits silently, as `planetree classify ... | head` expects
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                # Otherwise the interpreter fails again when it flushes stdout at exit.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                raise _InvalidInputError(
                    f"{error.filename or 'stdout'}: {error.strerror}. Free some space, or write "
                    "to another disk."
                ) from None
            if error.filename is None:
                raise
            raise _InvalidInputError(
                f"{error.filename}: {error.strerror}. Check the path and its permissions."
            ) from None


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="planetree-rt", prog_name="planetree")
def main() -> None:
    """Train a small tree of hyperplanes, and classify sounds and gestures with it in real time."""
    atexit.register(gc.freeze)  # collecting numba's objects at exit would take 0.2 s
