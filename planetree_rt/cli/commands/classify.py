"""`planetree classify`: prints a model's results for the rows or sounds in files."""

from pathlib import Path
from typing import Any

import click

from planetree_rt.cli.options import INPUT_PATH, NumberRange, add_detection_options, reject_options
from planetree_rt.cli.printing import print_warning
from planetree_rt.common.errors import InputError
from planetree_rt.core.features.settings import DetectionSettings
lazy from planetree_rt.cli.data_arguments import is_audio_data
lazy from planetree_rt.cli.event_writers import write_gesture_events, write_hits
lazy from planetree_rt.cli.model_argument import load_model_argument
lazy from planetree_rt.cli.result_writer import ResultWriter
lazy from planetree_rt.core.features.recipe import find_audio_recipe_error
lazy from planetree_rt.core.models.base import Model
lazy from planetree_rt.core.models.gesture import GestureModel
lazy from planetree_trainer.readers.points import read_points
lazy from planetree_trainer.readers.rows import ReadOptions


@click.command()
@click.argument("model_path", metavar="MODEL", type=INPUT_PATH)
@click.argument("data", nargs=-1, required=True, type=INPUT_PATH)
@click.option(
    "--min-confidence",
    type=NumberRange(0, 1),
    default=0.0,
    metavar="T",
    help='Label results below this confidence "unknown".',
)
@click.option("--label", metavar="COLUMN", help="The label column to ignore, by name or number.")
@click.option("--exclude", multiple=True, metavar="COLUMN", help="Ignore a column. Repeatable.")
@add_detection_options
@click.option("--ids", is_flag=True, help="Add the columns file and row: each row's line or id.")
def command(
    model_path: Path, data: tuple[Path, ...], min_confidence: float, **options: Any
) -> None:
    """Classify rows or sounds, and print CSV.

    MODEL is a .ptree or a bare buffer. DATA is anything that `train` reads, and its labels are
    ignored. The columns are path, label and confidence, and for a stream also the file and
    the time or frame of each event. A regression model prints one column per target.
    """
    model = load_model_argument(model_path, *data)
    if is_audio_data(data):
        reject_options(options, ["label", "exclude", "ids"], "tables, not to audio")
        _check_accepts_audio(model, model_path)
        settings = DetectionSettings(
            options["threshold"], options["sensitivity"], options["min_interval"]
        )
        write_hits(model, data, min_confidence, settings)
        return
    reject_options(options, ["threshold", "min_interval"], "audio")
    read_options = ReadOptions(
        options["label"],
        say=print_warning,
        ids=options["ids"],
        exclude=options["exclude"],
        log=print_warning,
    )
    if isinstance(model, GestureModel):
        write_gesture_events(model, data, read_options, min_confidence, options["sensitivity"])
    else:
        reject_options(options, ["sensitivity"], "audio and gestures")
        _classify_vectors(model, data, min_confidence, read_options)


def _classify_vectors(
    model: Model,
    paths: tuple[Path, ...],
    min_confidence: float,
    options: ReadOptions,
) -> None:
    if min_confidence and model.examples.targets is not None:
        raise InputError("--min-confidence applies only to classes, not to values. Omit it.")
    # Every file is read first, so that an invalid one fails the command before any output.
    sources = list(read_points(paths, model, options))
    writer = ResultWriter(model, min_confidence, ["file", "row"] if options.ids else [])
    for rows in sources:
        if problem := rows.describe_first_non_finite():
            print_warning(f"{problem}. Such rows get confidence 0, or NaN values.")
        if not options.ids:
            writer.write_rows(rows.points)
            continue
        keys = rows.keys if rows.ids is None else rows.ids
        key_cells = list(map(writer.format_cell if keys.dtype.kind == "U" else str, keys.tolist()))
        writer.write_rows(rows.points, [writer.format_cell(str(rows.path))] * len(keys), key_cells)


def _check_accepts_audio(model: Model, model_path: Path) -> None:
    if not model.is_trained:
        raise InputError(
            f"{model_path}: a bare buffer has no audio analysis settings. Use the .ptree model."
        )
    if incompatibility := find_audio_recipe_error(model.recipe):
        raise InputError(f"{model_path} cannot classify audio: {incompatibility}")
