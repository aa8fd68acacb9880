"""Reports compilation and progress on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from planetree_rt.common.compilation import compilation_tracker
from planetree_rt.common.progress import ProgressCallback, ignore_progress

_COMPILATION_NOTICE = (
    "Compiling kernels for this machine, on the first run only. "
    "`planetree precompile` compiles all of them in advance."
)


@contextmanager
def report_compilation() -> Iterator[None]:
    """If kernels compile in the block, print a notice at the start and the duration at the end."""
    has_compiled = False

    def print_notice() -> None:
        nonlocal has_compiled
        has_compiled = True
        print(_COMPILATION_NOTICE, file=sys.stderr)

    compilation_tracker.on_first_compile = print_notice
    yield
    compilation_tracker.on_first_compile = None
    if has_compiled:
        print(f"Compiling took {compilation_tracker.elapsed_seconds:.0f} seconds.", file=sys.stderr)


@contextmanager
def show_progress_bar() -> Iterator[ProgressCallback]:
    """Yield a callback that updates a progress bar, or does nothing if stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield ignore_progress
        return
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task_id = bar.add_task("", total=1, visible=False)

        def update_bar(task: str, fraction: float) -> None:
            bar.update(task_id, description=task, completed=fraction, visible=True)

        yield update_bar
