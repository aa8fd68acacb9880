"""Reading of one set of examples from any combination of files."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.common.labels import Label, format_label
from planetree_rt.common.limits import MAX_OUTPUTS
from planetree_rt.common.progress import MessageCallback, ignore_message
from planetree_rt.common.text import format_count, format_name_list
from planetree_rt.core.columns import match_columns
from planetree_rt.core.examples import UNLABELLED, Examples
from planetree_rt.core.models.base import Model
from planetree_rt.formats.archive import MODEL_SUFFIX
from planetree_rt.formats.delimited.cells import normalize_name
from planetree_trainer.readers.paths import Paths, validate_paths
from planetree_trainer.readers.recordings import split_recordings
from planetree_trainer.readers.rows import ReadOptions, Rows
from planetree_trainer.readers.sources import read_rows

type Selector = str | int


def read_examples(
    paths: Paths,
    label: Selector | None = None,
    labelled: bool = True,
    say: MessageCallback = warnings.warn,
    *,
    targets: Selector | Iterable[Selector] = (),
    exclude: Selector | Iterable[Selector] = (),
    gestures: bool = False,
    log: MessageCallback = ignore_message,
) -> Examples:
    """Return the examples in tables, arrays, FluCoMa or SP-Tools JSON, Wekinator or .ptree files.

    `label` selects the column, array or output with the labels, by name or by number from 1.
    `targets` selects continuous outputs instead, and `exclude` the columns to ignore. If `gestures`
    is true, each take is one recording. If `labelled` is false, labels are neither required nor
    returned. `say` receives a warning for any data that is ignored, and `log` each column's role.
    """
    options = ReadOptions(
        None if label is None else str(label),
        labelled,
        say,
        targets=_list_selectors(targets),
        exclude=_list_selectors(exclude),
        gestures=gestures and labelled,
        log=log,
    )
    if options.targets and (label is not None or gestures):
        other = "gestures" if gestures else "label"
        raise ParameterError(
            f"`target` and `{other}` cannot be combined. Omit one.", "target", other
        )
    files = validate_paths(paths)
    # A target may be a file of outputs, as in `inputs.json --target outputs.json`.
    target_files = [Path(each) for each in options.targets if each.endswith((".json", ".npy"))]
    files += [path for path in target_files if path not in files]
    if len(files) > 1 and files[0].suffix.lower() == MODEL_SUFFIX:
        options = _adopt_model_columns(Model.load(files[0]).examples, options)
    sources = [(rows.path, _convert_rows(rows, options)) for rows in read_rows(files, options)]
    examples = sources[0][1] if len(sources) == 1 else concatenate_sources(sources)
    _warn_about_similar_labels(examples.labels, say)
    if labelled and len(sources) > 1:
        _warn_about_duplicate_source(sources, examples, say)
    return examples


def _adopt_model_columns(examples: Examples, options: ReadOptions) -> ReadOptions:
    """Return options that read further tables with the features and targets of `examples`."""
    targets = options.targets or (options.label is None and examples.target_names) or ()
    return replace(options, targets=targets, feature_names=examples.columns or ())


def _list_selectors(selectors: Selector | Iterable[Selector]) -> tuple[str, ...]:
    return tuple(map(str, [selectors] if isinstance(selectors, str | int) else selectors))


def _convert_rows(rows: Rows, options: ReadOptions) -> Examples:
    rows = rows.drop_missing_targets(options.say)
    if not len(rows.points):
        raise InputError(
            f"{rows.path}: the file has no examples. Check that it was saved completely."
        )
    if options.targets and rows.targets is None:
        raise ParameterError(
            f"{rows.path}: has labels and no continuous outputs. Omit `target`.", "target"
        )
    if options.labelled and (options.gestures or rows.recipe["kind"] == "gesture"):
        rows = split_recordings(rows)
    return rows.to_examples()


def concatenate_sources(sources: list[tuple[Path, Examples]]) -> Examples:
    """Return all rows in the given order. The first file's classes keep their numbers."""
    first_path, first = sources[0]
    columns = next((examples.columns for _, examples in sources if examples.columns), None)
    has_duplicate_file_names = len({path.name for path, _ in sources}) < len(sources)
    label_by_text: dict[str, Label] = {}
    points, classes, takes, names = [], [], [], []
    take_count = 0
    for path, examples in sources:
        _check_same_features(path, examples, first_path, first)
        is_audio = examples.recipe["kind"] == "audio"  # training recomputes its features
        points.append(examples.points if is_audio else _reorder_columns(path, examples, columns))
        for label in examples.labels:
            label_by_text.setdefault(format_label(label), label)
        index_by_text = {text: index for index, text in enumerate(label_by_text)}
        class_indices = [index_by_text[format_label(label)] for label in examples.labels]
        classes.append(np.array([*class_indices, UNLABELLED], np.int32)[examples.classes])
        if examples.takes is None:
            take_indices = np.arange(len(examples))
        else:
            take_indices = np.unique_inverse(examples.takes).inverse_indices
        takes.append(take_indices + take_count)
        take_count += int(take_indices.max()) + 1
        file_name = Path(*path.parts[-2:]) if has_duplicate_file_names else path.name
        names.append(np.strings.add(f"{file_name} ", np.asarray(examples.names)))
    has_takes = any(examples.takes is not None for _, examples in sources)
    has_same_recipe = all(examples.recipe == first.recipe for _, examples in sources)
    selection_keys = () if has_same_recipe else ("inputs", "target_inputs")
    return replace(
        first,
        points=np.concatenate(points),
        classes=np.concatenate(classes),
        labels=tuple(label_by_text.values()),
        takes=np.concatenate(takes).astype(np.int32) if has_takes else None,
        names=np.concatenate(names),
        columns=columns,
        recipe={key: value for key, value in first.recipe.items() if key not in selection_keys},
        windows=_concatenate_optional([examples.windows for _, examples in sources]),
        targets=_concatenate_optional([examples.targets for _, examples in sources]),
        times=_concatenate_optional([examples.times for _, examples in sources]),
        audio=_concatenate_clips([examples for _, examples in sources]),
    )


def _concatenate_optional(arrays: list[NDArray[Any] | None]) -> NDArray[Any] | None:
    """Return None unless every source has an array, with rows of the same shape."""
    present = [array for array in arrays if array is not None]
    is_complete = len(present) == len(arrays) and len({array.shape[1:] for array in present}) == 1
    return np.concatenate(present) if is_complete else None


def _concatenate_clips(sources: list[Examples]) -> NDArray[np.object_] | None:
    """Keep every recording, also if some sources have none."""
    if all(examples.audio is None for examples in sources):
        return None
    return np.concatenate([
        np.full(len(examples), b"", object) if examples.audio is None else examples.audio
        for examples in sources
    ])  # fmt: skip


def _describe_outputs(examples: Examples) -> str:
    if examples.target_names:
        return f"the targets {format_name_list(examples.target_names, MAX_OUTPUTS)}"
    return "gestures" if examples.recipe["kind"] == "gesture" else "classes"


def _check_same_features(path: Path, examples: Examples, first_path: Path, first: Examples) -> None:
    if examples.dimensions != first.dimensions:
        raise InputError(
            f"{path}: {format_count(examples.dimensions, 'feature')}, but {first_path} has "
            f"{first.dimensions}. Train on files with the same features."
        )
    if (outputs := _describe_outputs(examples)) != (expected := _describe_outputs(first)):
        raise InputError(
            f"{path}: has {outputs:.200}, but {first_path} has {expected:.200}. Train on files "
            "with the same outputs."
        )
    is_audio = "audio" in (examples.recipe["kind"], first.recipe["kind"])
    have_clips = all(each.audio is not None and all(each.audio) for each in (examples, first))
    if is_audio and not have_clips and examples.recipe != first.recipe:
        raise InputError(
            f"{path}: its feature recipe differs from that of {first_path}, and one of them has "
            "no recordings to analyse again. Train on the original audio files."
        )


def _reorder_columns(
    path: Path, examples: Examples, expected_columns: tuple[str, ...] | None
) -> NDArray[np.float32]:
    """Return the points of `examples`, in the order of `expected_columns` if both have names."""
    if not (expected_columns and examples.columns) or examples.columns == expected_columns:
        return examples.points
    if (indices := match_columns(path, examples.columns, expected_columns)) is None:
        raise InputError(
            f"{path}: its columns are {format_name_list(examples.columns)}, but an earlier "
            f"file's are {format_name_list(expected_columns)}. Use the same names in both."
        )
    return examples.points[:, indices]


def _warn_about_duplicate_source(
    sources: list[tuple[Path, Examples]], combined: Examples, say: MessageCallback
) -> None:
    """Warn if other files contain every row of one file, which leaks into the held-out folds."""
    weights = np.random.default_rng(0).integers(2**64, size=combined.dimensions, dtype=np.uint64)
    hashes = np.einsum("ij,j->i", combined.points.view(np.uint32), weights)
    hashes += combined.classes.astype(np.uint64)
    _, hash_indices, total_counts = np.unique(hashes, return_inverse=True, return_counts=True)
    end = len(combined)
    for path, examples in reversed(sources):
        start = end - len(examples)
        distinct_indices, file_counts = np.unique_counts(hash_indices[start:end])
        if (total_counts[distinct_indices] > file_counts).all():
            say(
                f"{path}: all its rows are also in the other files, which inflates the held-out "
                "accuracy. Omit this file."
            )
            return
        end = start


def _warn_about_similar_labels(labels: tuple[Label, ...], say: MessageCallback) -> None:
    """Warn without merging: `Kick` and `kick` is probably a typo, but `A` and `a` may be chords."""
    variants_by_key = defaultdict(list)
    for text in map(format_label, labels):
        variants_by_key[normalize_name(text).rstrip(".")].append(text)
    for variants in variants_by_key.values():
        if len(variants) > 1:
            say(
                f"The labels {format_name_list(variants)} differ only in case or spelling, and "
                "are separate classes. If they are one class, use one spelling."
            )
