"""`planetree show`: prints a model's classes, tree and cross-validation report."""

from pathlib import Path

import click

from planetree_rt.cli.options import INPUT_PATH, PATH
from planetree_rt.cli.printing import print_line, print_lines
from planetree_rt.common.errors import InputError
lazy from planetree_rt.cli.show_listing import format_show_listing
lazy from planetree_rt.cli.summary import (
    format_class_table,
    format_headline,
    format_provenance,
    format_report,
    format_tree_diagram,
)
lazy from planetree_rt.core.models.loading import load_model
lazy from planetree_rt.plots.figure import plot


@click.command()
@click.argument("model_path", metavar="MODEL", type=INPUT_PATH)
@click.option(
    "--plot",
    "plot_path",
    type=PATH,
    metavar="FILE",
    help="Also plot the map, tree and confusion table to a .png, .svg or .pdf.",
)
def command(model_path: Path, plot_path: Path | None) -> None:
    """Show a model's classes, tree and held-out score.

    MODEL is a .ptree or a bare buffer. For a show directory, list its models and takes.
    """
    if model_path.is_dir():
        if plot_path:
            raise InputError(f"{model_path}: --plot needs one model. Give one of its .ptree files.")
        print_lines(format_show_listing(model_path))
        return
    model = load_model(model_path)
    if plot_path:
        plot(model, plot_path)
    print_line(format_headline(model_path, model))
    if model.is_trained:
        print_lines(format_provenance(model))
    print_lines([*format_class_table(model), "", *format_tree_diagram(model)])
    print_lines(format_report(model))
    if model.is_trained and model.report is None:
        print_lines(["", "The model has no held-out score."])
    if plot_path:
        print_lines(["", f"Wrote {plot_path}."])
