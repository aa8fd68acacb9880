"""`planetree train`: trains a model from files."""

from itertools import product
from typing import Any

import click
from click.core import ParameterSource

from planetree_rt.cli.options import INPUT_PATH, PATH, NumberRange, add_detection_options
from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_CLASSES, MAX_DEPTH
from planetree_trainer.separators.kinds import KIND_BY_NAME, KINDS
lazy from planetree_rt.cli.training import TrainArguments, run_training

_PREREQUISITE_OPTIONS = {"time-limit": "separator", "tolerance": "triplet", "abstain": "triplet"}
_EXCLUSIVE_OPTIONS = [
    ("separator", "triplet"),
    ("separator", "clusters"),
    ("triplet", "clusters"),
    ("clusters", "max-depth"),
    ("continuous", "mode"),
    ("target", "label"),
    ("target", "gestures"),
    ("gestures", "max-depth"),
    *product(("target", "gestures"), ("separator", "triplet", "clusters")),
]


@click.command()
@click.argument("data", nargs=-1, required=True, type=INPUT_PATH)
@click.option(
    "-o", "--output", required=True, type=PATH, metavar="M.ptree", help="The model file to write."
)
@click.option(
    "--label",
    metavar="COLUMN",
    help="The column or Wekinator output with the labels, by name or number.",
)
@click.option(
    "--target",
    multiple=True,
    metavar="COLUMN",
    help="Train continuous outputs instead of classes, on this column. Repeatable.",
)
@click.option("--gestures", is_flag=True, help="Each take is one recording of a gesture.")
@click.option("--exclude", multiple=True, metavar="COLUMN", help="Ignore a column. Repeatable.")
@click.option(
    "--max-depth",
    type=click.IntRange(1, MAX_DEPTH),
    metavar="N",
    help="The maximum number of planes tested per input.  [default: 10; 6 with --target]",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="N",
    help="The random seed; equal seeds give equal models.  [default: 0]",
)
@click.option(
    "--force",
    is_flag=True,
    help="Replace a model that was taught live, is damaged, or would lose its labels.",
)
@click.option(
    "--separator",
    type=click.Choice(list(KINDS)),
    metavar="KIND",
    help=f"Find an exact tree, or prove that there is none: {', '.join(KINDS)}.",
)
@click.option(
    "--time-limit",
    type=NumberRange(0),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="The time limit of the --separator search.",
)
@click.option(
    "--triplet", is_flag=True, help="Grow a triplet tree, which isolates ambiguous regions."
)
@click.option(
    "--tolerance",
    type=NumberRange(0, 1, max_open=True),
    default=0.02,
    show_default=True,
    metavar="P",
    help="The error fraction that --triplet allows in a determined branch.",
)
@click.option("--abstain", is_flag=True, help='Let --triplet output the label "undetermined".')
@click.option(
    "--clusters",
    type=click.IntRange(2, MAX_CLASSES),
    metavar="N",
    help="Ignore labels, and split the data into N regions.",
)
@click.option(
    "--listen-ms",
    type=NumberRange(0),
    metavar="MS",
    help="For audio: the analysis window; 0 is the whole sound.  [default: selected]",
)
@click.option(
    "--mode",
    type=click.Choice(["auto", "strikes", "phrases", "continuous"], case_sensitive=False),
    help="For audio: how sounds are segmented.  [default: detected]",
)
@click.option("--continuous", is_flag=True, help="The same as --mode continuous.")
@add_detection_options
@click.pass_context
def command(context: click.Context, /, **options: Any) -> None:
    """Train a model, and print its held-out accuracy.

    DATA is CSV or TSV tables, .npy or .npz arrays, a FluCoMa data set with its label set, a FluCoMa
    kNN model, an SP-Tools classifier, a Wekinator project directory, a .ptree model, or audio: a
    directory with one subdirectory per class, one recording per class, or a recording with
    markers.
    """
    specified_options = {
        name.replace("_", "-")
        for name in options
        if context.get_parameter_source(name) != ParameterSource.DEFAULT
    }
    _check_option_combination(specified_options)
    kind = options["separator"]
    if kind and options["max_depth"] and not _minimises_depth(kind):
        raise InputError(f"--max-depth and --separator {kind} cannot be combined. Omit one.")
    context.exit(0 if run_training(TrainArguments(**options)) else 1)


def _minimises_depth(separator_kind: str) -> bool:
    return KIND_BY_NAME[separator_kind].unit == "level" and separator_kind != "ham-sandwich"


def _check_option_combination(specified_options: set[str]) -> None:
    for first, second in _EXCLUSIVE_OPTIONS:
        if {first, second} <= specified_options:
            raise InputError(f"--{first} and --{second} cannot be combined. Omit one.")
    for option, prerequisite in _PREREQUISITE_OPTIONS.items():
        if option in specified_options and prerequisite not in specified_options:
            raise InputError(
                f"--{option} has no effect without --{prerequisite}. Add that, or omit --{option}."
            )
