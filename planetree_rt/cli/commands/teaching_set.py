"""`planetree teaching-set`: converts a shape or a convex model to examples for 1-NN."""

from dataclasses import replace
from pathlib import Path
from textwrap import shorten

import click

from planetree_rt.cli.options import INPUT_PATH, PATH
from planetree_rt.cli.printing import print_line, print_warning
from planetree_rt.common.errors import InputError, prefix_errors
from planetree_trainer.teaching.kinds import SHAPE_KINDS
lazy from planetree_rt.cli.output_checks import check_export_output
lazy from planetree_rt.common.labels import format_label
lazy from planetree_rt.core.examples import Examples
lazy from planetree_rt.core.models.loading import load_model
lazy from planetree_rt.formats.archive import MODEL_SUFFIX
lazy from planetree_rt.formats.array_files import read_json
lazy from planetree_trainer.readers.examples import read_examples
lazy from planetree_trainer.teaching.examples import (
    build_model_examples,
    build_shape_examples,
    measure_disagreement,
)
lazy from planetree_trainer.teaching.nearest_n import get_label_numbers, write_nearest_n
lazy from planetree_trainer.writers import list_output_paths, write_examples

_MAX_COLUMN_LIST_CHARACTERS = 200


@click.command()
@click.argument("source", type=INPUT_PATH)
@click.argument("output_path", metavar="OUT", type=PATH)
@click.option(
    "--kind",
    type=click.Choice(SHAPE_KINDS, case_sensitive=False),
    help="SOURCE is a shape of this kind, not a model.",
)
@click.option("--force", is_flag=True, help="Replace OUT, whatever it contains.")
def command(source: Path, output_path: Path, kind: str | None, force: bool) -> None:
    """Write the points from which 1-NN reproduces a shape.

    SOURCE is a model that is one plane or one convex region. With --kind it is a table of a
    shape's vertices in order; a hyperplane is two rows, its offset and its normal.

    \b
    OUT's extension selects the format:
      .json           a FluCoMa data set, and its label set beside it
      .csv .tsv .npz  a table
      .wav            a buffer for SuperCollider's NearestN
    """
    is_buffer = output_path.suffix.lower() == ".wav"
    try:
        paths = [output_path] if is_buffer else list_output_paths(output_path)
    except InputError as error:
        raise InputError(f"{error} For a NearestN buffer, use .wav.") from None
    examples = _convert_shape(source, kind) if kind else _convert_model(source)
    for path in paths:
        check_export_output(path, force, is_tree=False)
    (write_nearest_n if is_buffer else write_examples)(examples, output_path)

    print_line(f"Wrote {len(examples):,} points to {' and '.join(map(str, paths))}.")
    if kind:
        side = "on the side that the normal points to" if kind == "hyperplane" else "inside"
        print_line(f"Label 1 is {side}.")
    elif is_buffer:
        numbers = get_label_numbers(examples)
        for index in sorted(set(examples.classes.tolist())):
            print_line(f"Label {numbers[index]} is {format_label(examples.labels[index])}.")
    if examples.columns:
        column_list = shorten(", ".join(examples.columns), _MAX_COLUMN_LIST_CHARACTERS)
        print_line(f"The inputs, in order, are {column_list}.")
    print_line("Classify with one neighbour, and do not scale the features.")


def _convert_shape(source: Path, kind: str) -> Examples:
    if source.suffix.lower() == MODEL_SUFFIX:
        raise InputError(f"{source}: is a model, not a shape. Omit --kind.")
    shape = read_json(source) if source.suffix.lower() == ".json" else None
    columns = None
    if not isinstance(shape, list):
        table = read_examples(source, labelled=False, say=print_warning)
        shape, columns = table.points, table.columns
    with prefix_errors(source):
        return replace(build_shape_examples(kind, shape), columns=columns)


def _convert_model(source: Path) -> Examples:
    try:
        model = load_model(source)
        with prefix_errors(source):
            examples = build_model_examples(model)
    except InputError as error:
        if source.suffix.lower() in (MODEL_SUFFIX, ".wav") or not source.is_file():
            raise
        cause = str(error).rstrip(".")
        raise InputError(f"{cause}. If it is a shape, specify its kind with --kind.") from None
    if fraction := measure_disagreement(model, examples):
        print_warning(
            f"In float32, 1-NN on this set differs from the model on {fraction:.1%} of its "
            "examples. Scale the features to similar ranges to reduce the rounding error."
        )
    return examples
