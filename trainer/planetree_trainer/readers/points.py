"""Reading of points for a model to classify."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import PathLike
from planetree_rt.common.labels import format_label
from planetree_rt.core.columns import match_columns
from planetree_rt.core.examples import Examples
from planetree_trainer.readers.column_contents import is_row_index
from planetree_trainer.readers.rows import ReadOptions, Rows
from planetree_trainer.readers.sources import read_rows
lazy from planetree_rt.core.models.base import Model


def read_points(paths: Iterable[PathLike], model: Model, options: ReadOptions) -> Iterator[Rows]:
    """Yield each file's rows, with the features of `model` in its order. Labels are ignored."""
    dimensions = model.examples.dimensions
    options = replace(
        options, labelled=False, model_dimensions=dimensions, gestures=model.kind == "gesture"
    )
    if model.is_trained:
        options = _describe_training_data(model.examples, options)
    for rows in read_rows(paths, options):
        if options.model_columns and rows.columns and rows.columns != options.model_columns:
            indices = match_columns(rows.path, rows.columns, options.model_columns)
            if indices and indices != list(range(len(rows.columns))):
                rows = _reorder_features(rows, indices)
        if (feature_count := rows.points.shape[1]) != dimensions:
            is_audio = model.recipe["kind"] == "audio"
            expected = "audio files like those" if is_audio else "the features"
            raise InputError(
                f"{rows.path}: rows have {feature_count} features, but the model takes "
                f"{dimensions}. Give {expected} that it was trained on."
            )
        yield rows


def _describe_training_data(examples: Examples, options: ReadOptions) -> ReadOptions:
    ignored_columns = examples.recipe.get("ignored_columns")
    if not isinstance(ignored_columns, list):  # a version 1 model stores only its label column
        ignored_columns = list(filter(None, [examples.recipe.get("label_column")]))
    return replace(
        options,
        model_columns=examples.columns,
        model_labels=frozenset(map(format_label, examples.labels)),
        model_target_names=examples.target_names or (),
        model_ignored_columns=tuple(ignored_columns),
        model_has_row_index=is_row_index(examples.points[:, 0]),
    )


def _reorder_features(rows: Rows, indices: list[int]) -> Rows:
    return replace(
        rows,
        points=rows.points.take(indices, axis=1),
        describe_feature=lambda feature: rows.describe_feature(indices[feature]),
    )
