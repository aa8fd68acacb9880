"""`planetree install-sc`: installs the SuperCollider Quark."""

from pathlib import Path

import click

lazy from planetree_rt.cli.quark import install_quark


@click.command()
@click.option(
    "--extensions",
    "extensions_directory",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIRECTORY",
    help="Where to install.  [default: Platform.userExtensionDir]",
)
def command(extensions_directory: Path | None) -> None:
    """Install the PlaneTreeRT Quark for SuperCollider."""
    directory, backup_paths = install_quark(extensions_directory)
    for path in backup_paths:
        click.echo(f"Backed up your modified file as {path}")
    click.echo(f"Installed PlaneTreeRT in {directory}")
    click.echo("In SuperCollider, choose Language > Recompile Class Library.")
