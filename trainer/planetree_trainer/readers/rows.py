"""The options that every reader takes, and the rows that it returns."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError, ParameterError, prefix_errors
from planetree_rt.common.labels import Label, format_label
from planetree_rt.common.progress import MessageCallback, ignore_message
from planetree_rt.common.text import format_count, format_name_list
from planetree_rt.core.examples import UNLABELLED, Examples

MAX_ID_LENGTH = 100  # characters stored; one long id would widen the array for every row
UNLABELLED_REMEDY = "train without labels using `clusters` (in Python, read with labelled=False)"
_ROW_FIELDS = ("points", "keys", "classes", "takes", "windows", "ids", "targets", "times", "audio")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")


@dataclass(frozen=True)
class ReadOptions:
    label: str | None = None  # the name or number of the column, array or output with the labels
    labelled: bool = True  # whether labels are required and returned
    say: MessageCallback = warnings.warn  # receives a warning for anything ignored or assumed
    ids: bool = True  # whether to read a table's id column
    targets: tuple[str, ...] = ()  # the names or numbers of the continuous outputs
    exclude: tuple[str, ...] = ()  # the names or numbers of the columns to ignore
    gestures: bool = False  # whether each take is one gesture recording
    log: MessageCallback = ignore_message  # receives the role of each column

    feature_names: tuple[str, ...] = ()  # of a model that is trained again; never time columns
    # Of the model that will classify the rows, if any:
    model_dimensions: int | None = None
    model_columns: tuple[str, ...] | None = None
    model_labels: frozenset[str] = frozenset()
    model_target_names: tuple[str, ...] = ()
    model_ignored_columns: tuple[int, ...] = ()  # from 1, if its training table had no header
    model_has_row_index: bool = False  # whether its first feature counts its examples


def get_unique_names(names: Sequence[str]) -> tuple[str, ...] | None:
    """Return `names` if each one identifies its column, or else None."""
    return tuple(names) if all(names) and len(set(names)) == len(names) else None


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of one file. Unlike `Examples`, they may contain NaN and may have no labels."""

    path: Path
    points: NDArray[np.float32]  # (n, D)
    keys: NDArray[Any]  # (n,) integers or text that locate each row in the file
    key_name: str = "line"  # precedes a key in messages; empty if the keys are complete names
    labels: tuple[Label, ...] = ()
    classes: NDArray[np.int32] | None = None
    takes: NDArray[np.int32] | None = None
    windows: NDArray[np.float32] | None = None
    columns: tuple[str, ...] | None = None
    recipe: dict[str, Any] = field(default_factory=lambda: {"kind": "vectors"})
    describe_feature: Callable[[int], str] = lambda feature: f"column {feature + 1}"
    ids: NDArray[np.str_] | None = None  # (n,) from a table's id column; preferred to `keys`
    targets: NDArray[np.float32] | None = None  # (n, K) NaN where missing
    target_names: tuple[str, ...] | None = None
    times: NDArray[Any] | None = None  # (n,) in seconds
    audio: NDArray[np.object_] | None = None

    def select_rows(self, mask: NDArray[np.bool_]) -> Self:
        arrays = {name: getattr(self, name) for name in _ROW_FIELDS}
        selected: dict[str, Any] = {
            name: array[mask] for name, array in arrays.items() if array is not None
        }
        return replace(self, **selected)

    def drop_missing_targets(self, say: MessageCallback) -> Self:
        """Return the rows that have at least one target, or all rows if there are no targets."""
        if self.targets is None or not (is_missing := np.isnan(self.targets).all(axis=1)).any():
            return self
        row_count = format_count(int(is_missing.sum()), "row")
        names = format_name_list(self.target_names or ()) or "any target"
        say(f"{self.path}: ignored {row_count} with no value for {names}.")
        return self.select_rows(~is_missing)

    def describe_first_non_finite(self) -> str | None:
        """Return a message with the location of the first NaN or infinity, or None."""
        points = self.points
        if not points.size or (np.isfinite(points.min()) and np.isfinite(points.max())):
            return None
        row, feature = divmod(int(np.isfinite(points).argmin()), points.shape[1])
        is_nan = np.isnan(points[row, feature])
        cause = "NaN or missing" if is_nan else "infinity, or too large for float32"
        return f"{self.path}: {self.describe_row(row)}, {self.describe_feature(feature)} is {cause}"

    def describe_row(self, row: int) -> str:
        return f"{self.key_name} {self.keys[row]}".lstrip()

    def assign_labels(self, label_texts: Sequence[str], codes: NDArray[Any]) -> Self:
        """Return a copy in which row i has the label `label_texts[codes[i]]`.

        The label table is sorted, numerically if every label is an integer.
        """
        if "" in label_texts:
            row = int(np.argmax(codes == label_texts.index("")))
            raise ParameterError(
                f"{self.path}: {self.describe_row(row)} has no label. Add one, remove the row, "
                f"or {UNLABELLED_REMEDY}.",
                "clusters",
            )
        labels = parse_labels(label_texts)
        index_by_label = {label: index for index, label in enumerate(sorted(set(labels)))}
        classes = np.array([index_by_label[label] for label in labels], np.int32)[codes]
        return replace(self, labels=tuple(index_by_label), classes=classes)

    def reorder_classes(self, label_texts: Sequence[str]) -> Self:
        """Return a copy whose first classes are `label_texts`, even those without rows."""
        if self.classes is None or not label_texts:
            return self
        old_texts = list(map(format_label, self.labels))
        new_texts = list(dict.fromkeys([*label_texts, *old_texts]))
        index_by_text = {text: index for index, text in enumerate(new_texts)}
        new_indices = np.array([index_by_text[text] for text in old_texts], np.int32)
        labels = tuple(parse_labels(new_texts))
        return replace(self, labels=labels, classes=new_indices[self.classes])

    def connect_inputs(self, numbers: Sequence[int]) -> Self:
        """Return a copy whose model uses only these features (from 1), if they all exist."""
        if not numbers or max(numbers) > self.points.shape[1]:
            return self
        return replace(self, recipe=self.recipe | {"inputs": list(numbers)})

    def to_examples(self) -> Examples:
        """Return the rows as examples. Raise InputError if a value is not finite."""
        if message := self.describe_first_non_finite():
            raise InputError(f"{message}. Correct or remove that row.")
        unlabelled = np.full(len(self.points), UNLABELLED, np.int32)
        with prefix_errors(self.path):
            return Examples(
                self.points,
                unlabelled if self.classes is None else self.classes,
                self.labels,
                self.takes,
                self._format_row_names(),
                self.windows,
                self.columns,
                self.recipe,
                self.targets,
                self.target_names,
                times=None if self.times is None else self.times.astype(np.float32),
                audio=self.audio,
            )

    def _format_row_names(self) -> NDArray[np.str_]:
        if self.ids is not None:
            return np.strings.add("id ", self.ids)
        keys = self.keys
        if keys.dtype.kind != "U":  # astype(str) would reserve 21 characters for each row
            keys = keys.astype(f"U{len(str(keys.max(initial=0)))}")
        return np.strings.add(f"{self.key_name} ".lstrip(), keys)


def parse_labels(label_texts: Sequence[str]) -> list[Any]:
    are_integers = all(map(_INTEGER.fullmatch, label_texts))
    return list(map(int if are_integers else str, label_texts))
