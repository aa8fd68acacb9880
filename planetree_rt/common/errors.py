"""Errors that are reported to the user without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Invalid input. The message names the file or address, the cause and the remedy."""


class ParameterError(InputError):
    """An error that names parameters, which the command line displays as its own options.

    `template` contains each name in backticks, such as "Choose a column with `label`."
    """

    def __init__(self, template: str, *parameter_names: str) -> None:
        super().__init__(template)
        self.parameter_names = parameter_names

    def format_with_options(self) -> str:
        """Return the message with each parameter written as an option, such as --max-depth."""
        message = str(self)
        for name in self.parameter_names:
            message = message.replace(f"`{name}`", f"--{name.replace('_', '-')}")
        return message


class NewerFormatError(InputError):
    """A stored file has a format version that this release cannot read."""

    def __init__(self, path: object, version: int, supported_version: int) -> None:
        super().__init__(
            f"{path}: format version {version} is newer than this release reads "
            f"({supported_version}). The file was not modified. Upgrade planetree-rt."
        )


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Prepend `source`, such as a path, to the message of any `InputError` in the block."""
    try:
        yield
    except InputError as error:
        error.args = (f"{source}: {error}",)
        raise
