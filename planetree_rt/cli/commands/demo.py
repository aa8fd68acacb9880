"""`planetree demo`: a self-contained demonstration."""

from pathlib import Path
lazy from tempfile import TemporaryDirectory

import click

lazy from planetree_rt.cli.demonstration import run_demo


@click.command()
def command() -> None:
    """Train on a synthesised drum kit and classify its hits live.

    It needs no sound card or SuperCollider, leaves no files, and exits when the pattern ends.
    """
    with TemporaryDirectory(prefix="planetree-", ignore_cleanup_errors=True) as directory:
        run_demo(Path(directory))
