"""The interface that every kind of model implements."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.common.arrays import as_points
from planetree_rt.common.files import PathLike
from planetree_rt.common.labels import Label
from planetree_rt.core.columns import select_columns
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.interface_types import (
    ClassSummary,
    KernelModel,
    ModelSummary,
    OutputSchema,
)
from planetree_rt.core.report import ModelReport
from planetree_rt.core.tree import PlaneTree
from planetree_rt.formats.archive import Archive, read_archive, write_archive

_DEFAULT_KIND = "classifier"  # of a file whose header has no `kind`
_STORED_KINDS: dict[str, type[TrainedModel]] = {}


class Model(ABC):
    """A plane tree and the meaning of its leaves. Each kind is a frozen dataclass."""

    kind: ClassVar[str]
    is_trained: ClassVar[bool] = False  # whether `examples` is a training set; else it is empty
    # If False, the tree takes features that the model derives from inputs like `examples.points`.
    is_tree_on_inputs: ClassVar[bool] = True

    tree: PlaneTree
    examples: Examples  # also has the label table, the column names and the feature recipe
    report: ModelReport | None
    notes: dict[str, Any]  # how the model was made, as JSON

    @staticmethod
    def load(path: PathLike) -> Model:
        """Read a .ptree file of any kind."""
        return read_archive(path, _decode_archive)

    @abstractmethod
    def save(self, path: PathLike) -> None:
        """Write the model atomically: a crash leaves the old file or the new one."""

    @abstractmethod
    def predict(self, points: ArrayLike, min_confidence: float = 0.0) -> Any:
        """Return the result for one point (D,), or an array of results for a batch (n, D).

        A data frame's columns are matched by name.
        """

    @abstractmethod
    def confidence(self, points: ArrayLike) -> Any:
        """Return the confidence, from 0 to 1, of one point or of each point in a batch."""

    @abstractmethod
    def get_output_schema(self) -> OutputSchema: ...

    @abstractmethod
    def compute_outputs(
        self, points: NDArray[np.float32], min_confidence: float = 0.0
    ) -> list[NDArray[Any]]:
        """Return one column (n,) per field of the output schema, equal to the OSC replies."""

    @abstractmethod
    def to_kernel_model(self) -> KernelModel:
        """Return the arrays for the reply kernel. Too slow to call on the reply thread."""

    @abstractmethod
    def get_summary(self) -> ModelSummary: ...

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.examples.labels

    @property
    def recipe(self) -> dict[str, Any]:
        """How features are computed: `kind` is "audio" for the built-in analysis, or "vectors"."""
        return self.examples.recipe

    @property
    def leaf_class_numbers(self) -> NDArray[np.int32]:
        """The class number (index in `labels` plus one) of each leaf, or 0 for no class."""
        return np.zeros(len(self.tree.leaf_paths), np.int32)

    @property
    def path_labels(self) -> dict[int, Label]:
        """The label of each leaf, by path. A leaf with no class is labelled with its path."""
        pairs = zip(self.tree.leaf_paths.tolist(), self.leaf_class_numbers.tolist(), strict=True)
        return {path: self.labels[number - 1] if number else path for path, number in pairs}

    @property
    def is_used_input(self) -> NDArray[np.bool_] | None:
        """A mask (D,) of the inputs in `notes["inputs"]`, or None if the model uses them all."""
        if not isinstance(inputs := self.notes.get("inputs"), list):
            return None
        numbers = [number for number in inputs if type(number) is int]
        return np.isin(np.arange(1, self.examples.dimensions + 1), numbers)

    def export_bytes(self, suffix: str) -> bytes:
        """Return a file, of the format `suffix`, that evaluates the model in another program."""
        return self.tree.to_bytes(suffix, self.path_labels)

    def replace_fields(self, **changes: Any) -> Self:
        """Return a copy with the given dataclass fields, such as `report` or `notes`, replaced."""
        return replace(cast(Any, self), **changes)

    def _validate_points(self, points: ArrayLike) -> NDArray[np.float32]:
        return as_points(select_columns(points, self.examples.columns), self.examples.dimensions)

    def _build_summary(
        self, description: str, classes: tuple[ClassSummary, ...] = ()
    ) -> ModelSummary:
        return ModelSummary(
            kind=self.kind,
            description=description,
            dimensions=self.examples.dimensions,
            depth=self.tree.depth,
            leaf_count=len(self.tree.leaf_paths),
            example_count=len(self.examples),
            classes=classes,
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.get_summary().description}, {self.tree!r}>"


class TrainedModel(Model):
    """A model that is stored, with its training examples, in a .ptree file."""

    is_trained = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _STORED_KINDS.setdefault(cls.kind, cls)

    @abstractmethod
    def to_archive(self) -> Archive:
        """Return the file's content. Except for a classifier, the header includes `kind`."""

    @classmethod
    @abstractmethod
    def from_archive(cls, archive: Archive) -> Self:
        """Return the stored model. Raise ValueError or KeyError for invalid content."""

    def save(self, path: PathLike) -> None:
        write_archive(path, self.to_archive(), _decode_archive)


def _decode_archive(archive: Archive) -> Model:
    kind = archive.header.get("kind", _DEFAULT_KIND)
    if kind not in _STORED_KINDS:
        raise ValueError(f"kind is {kind!r:.40}; expected one of {', '.join(_STORED_KINDS)}")
    return _STORED_KINDS[kind].from_archive(archive)
