"""`planetree export`: writes a model's tree or examples for other programs."""

from pathlib import Path

import click

from planetree_rt.cli.options import INPUT_PATH, PATH
from planetree_rt.cli.printing import print_line, print_lines
from planetree_rt.common.errors import InputError, prefix_errors
from planetree_rt.common.files import require_file, write_atomically
from planetree_rt.common.text import format_count
lazy from planetree_rt.cli.model_argument import load_model_argument
lazy from planetree_rt.cli.output_checks import check_export_output
lazy from planetree_rt.cli.summary import format_class_table
lazy from planetree_rt.core.examples import Examples
lazy from planetree_rt.core.models.base import Model
lazy from planetree_rt.formats.frames import check_tree_suffix
lazy from planetree_rt.server.storage.take_audio import write_take_audio
lazy from planetree_trainer.writers import list_output_paths, write_examples


@click.command()
@click.argument("model_path", metavar="MODEL", type=INPUT_PATH)
@click.argument("output_path", metavar="OUT", type=PATH)
@click.option("--examples", is_flag=True, help="Write the examples instead of the tree.")
@click.option(
    "--take",
    "take_id",
    type=click.IntRange(1, 2**63 - 1),
    metavar="ID",
    help="Write this take's audio as .wav. MODEL is a .ptree or .takes file in a show.",
)
@click.option("--force", is_flag=True, help="Replace OUT, whatever it contains.")
def command(
    model_path: Path, output_path: Path, examples: bool, take_id: int | None, force: bool
) -> None:
    """Write a model's tree for SuperCollider, its examples, or the audio of a take.

    \b
    OUT's extension selects the format of the tree:
      .wav                  a buffer for Buffer.read
      .scd                  source code that loads the buffer, with its labels,
                            or that evaluates continuous outputs in sclang
      .json .csv .tsv .npy  the frames as plain numbers
    or, with --examples:
      .csv .tsv .npz        a table
      .json                 a FluCoMa data set, and its label set beside it
    """
    if take_id is not None:
        if examples:
            raise InputError("--take and --examples cannot be combined. Omit one.")
        _export_take(model_path, take_id, output_path, force)
        return
    model = load_model_argument(model_path, output_path)
    if not examples:
        _export_tree(model, output_path, force)
    elif len(model.examples):
        _export_examples(model.examples, output_path, force)
    else:
        raise InputError(f"{model_path}: contains no examples. Omit --examples to export its tree.")


def _export_tree(model: Model, output_path: Path, force: bool) -> None:
    check_tree_suffix(output_path)
    check_export_output(output_path, force, is_tree=True)
    tree = model.tree
    with prefix_errors(output_path):
        content = model.export_bytes(output_path.suffix)
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(content)
    if output_path.suffix.lower() == ".scd":
        print_line(f"Wrote {output_path}. Its first lines say how to use it in SuperCollider.")
        return
    frames = format_count(int(tree.node_paths[-1]), "frame")
    inputs = format_count(tree.dimensions, "input")
    print_line(
        f"Wrote {output_path}: {frames} of {2 * tree.dimensions + 2} channels, for {inputs}."
    )
    if table := list(format_class_table(model, include_paths=True)):
        print_lines(["This format stores no labels. The paths of each label are:", *table])


def _export_take(model_path: Path, take_id: int, output_path: Path, force: bool) -> None:
    if require_file(model_path).suffix.lower() not in (".ptree", ".takes"):
        raise InputError(f"{model_path}: has no takes. Give a .ptree or .takes file in a show.")
    if output_path.suffix.lower() != ".wav":
        raise InputError(f"{output_path}: a take is written as .wav. Use that extension.")
    check_export_output(output_path, force, is_tree=False)
    seconds = write_take_audio(model_path.parent, model_path.stem, take_id, output_path)
    print_line(f"Wrote {output_path}: {seconds:.2f} seconds.")


def _export_examples(examples: Examples, output_path: Path, force: bool) -> None:
    for path in list_output_paths(output_path, examples):
        check_export_output(path, force, is_tree=False)
    written_paths = " and ".join(map(str, write_examples(examples, output_path)))
    print_line(f"Wrote {format_count(len(examples), 'example')} to {written_paths}.")
