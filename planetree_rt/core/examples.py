"""A set of training examples."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.common.arrays import as_float32, require_finite
from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import Label, encode_labels, validate_labels
from planetree_rt.common.limits import MAX_DIMENSIONS, MAX_EXAMPLES, MAX_OUTPUTS

UNLABELLED = -1
ROW_FIELDS = {  # the fields with one entry per example, and the number of axes of each
    "points": 2, "classes": 1, "takes": 1, "names": 1, "windows": 3,
    "targets": 2, "ids": 1, "times": 1, "audio": 1,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Examples:
    """Finite float32 points with their classes and provenance.

    A class's number is its index in `labels` plus one. `labels` may include labels with no
    examples, so that removing one class does not renumber the others.
    """

    points: NDArray[np.float32]  # (n, D)
    classes: NDArray[np.int32]  # (n,) indices into `labels`, or UNLABELLED
    labels: tuple[Label, ...]
    takes: NDArray[np.int32] | None = None  # (n,) equal for rows of the same recording
    names: NDArray[np.str_] | None = None  # (n,) identifies a row in messages: id, line or clip
    windows: NDArray[np.float32] | None = None  # (n, W, D) a sound's features for each window
    columns: tuple[str, ...] | None = None  # (D,) from a table's header
    recipe: dict[str, Any] = field(default_factory=lambda: {"kind": "vectors"})  # as JSON
    targets: NDArray[np.float32] | None = None  # (n, K) continuous outputs; NaN where missing
    target_names: tuple[str, ...] | None = None  # (K,)
    ids: NDArray[np.int64] | None = None  # (n,) stable ids of the rows in a show's example store
    times: NDArray[np.float32] | None = None  # (n,) seconds since the start of the row's take
    audio: NDArray[np.object_] | None = None  # (n,) each sound's encoded clip; b"" if it has none

    def __post_init__(self) -> None:
        points = as_float32(self.points)
        if points.ndim != 2 or not points.shape[1]:
            raise InputError(f"points has shape {points.shape}; expected (n, D)")
        if len(points) > MAX_EXAMPLES or points.shape[1] > MAX_DIMENSIONS:
            raise InputError(
                f"{len(points):,} examples of {points.shape[1]:,} features exceed the limit of "
                f"{MAX_EXAMPLES:,} examples of {MAX_DIMENSIONS:,}. Use fewer."
            )
        require_finite(points)
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "classes", np.require(self.classes, np.int32, ["C", "W"]))
        object.__setattr__(self, "labels", validate_labels(self.labels))
        if self.targets is not None:
            self._validate_targets(as_float32(self.targets, "targets"))
        for name, rows in self.get_row_arrays().items():
            if rows.shape[:1] != (len(points),) or rows.ndim != ROW_FIELDS[name]:
                raise InputError(
                    f"{name} has shape {rows.shape}; expected {len(points)} entries, one per point"
                )
        if len(self) and not UNLABELLED <= self.classes.min() <= self.classes.max() < len(
            self.labels
        ):
            raise InputError(f"classes has an index outside the {len(self.labels)} labels")
        if self.columns is not None and len(self.columns) != self.dimensions:
            raise InputError(f"columns has {len(self.columns)} names; expected {self.dimensions}")

    def _validate_targets(self, targets: NDArray[np.float32]) -> None:
        if targets.ndim != 2 or not 1 <= targets.shape[1] <= MAX_OUTPUTS:
            raise InputError(
                f"targets has shape {targets.shape}; expected (n, K) with K from 1 to {MAX_OUTPUTS}"
            )
        if np.isinf(targets).any():
            raise InputError(
                f"row {np.argwhere(np.isinf(targets))[0, 0]} of targets (counting from 0) is "
                "infinity, or too large for float32. Correct or remove that row."
            )
        count = targets.shape[1]
        names = self.target_names or tuple(f"value{number + 1}" for number in range(count))
        if len(names) != count:
            raise InputError(f"target_names has {len(names)} names; expected {count}")
        object.__setattr__(self, "targets", targets)
        object.__setattr__(self, "target_names", names)

    @classmethod
    def from_targets(cls, points: ArrayLike, targets: ArrayLike, **other_fields: Any) -> Self:
        """Return regression examples from `points` (n, D) and `targets` (n, K) or (n,)."""
        array, values = as_float32(points), as_float32(targets, "targets")
        classes = np.full(array.shape[:1], UNLABELLED, np.int32)
        values = values[:, None] if values.ndim == 1 else values
        return cls(array, classes, (), targets=values, **other_fields)

    @classmethod
    def from_labels(cls, points: ArrayLike, labels: ArrayLike, **other_fields: Any) -> Self:
        """Return examples from `points` (n, D) and `labels` (n,). The label table is sorted."""
        table, classes = encode_labels(labels)
        return cls(as_float32(points), classes, table, **other_fields)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def dimensions(self) -> int:
        return self.points.shape[1]

    @property
    def counts(self) -> NDArray[np.int64]:
        """The number of examples of each label."""
        return np.bincount(self.classes[self.classes >= 0], minlength=len(self.labels))

    def get_row_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the fields that are present and have one entry per example."""
        return {name: rows for name in ROW_FIELDS if (rows := getattr(self, name)) is not None}

    def select_rows(self, rows: NDArray[Any]) -> Self:
        """Return the examples at `rows` (indices or a mask), with the full label table."""
        selected: dict[str, Any] = {
            name: array[rows] for name, array in self.get_row_arrays().items()
        }
        return replace(self, **selected)
