"""`planetree merge`: joins shows."""

from pathlib import Path

import click

from planetree_rt.cli.options import PATH
lazy from planetree_rt.cli.show_merging import merge_shows


@click.command()
@click.argument("directories", metavar="SHOW...", nargs=-1, required=True, type=PATH)
@click.option(
    "-o",
    "--output",
    "output_directory",
    required=True,
    type=PATH,
    metavar="SHOW",
    help="A new directory, or one of the inputs.",
)
def command(directories: tuple[Path, ...], output_directory: Path) -> None:
    """Join shows, model by model.

    Models of the same name get the takes of every show, and are trained again. Class numbers and
    settings come from the first show that has them.
    """
    merge_shows(directories, output_directory)
