"""A tree with an affine map in each leaf, for continuous outputs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.common.text import format_count
from planetree_rt.core.blending import AffineLeaves, compute_batch_values
from planetree_rt.core.confidence import build_confidence_index
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.bare_tree import BareTreeModel
from planetree_rt.core.models.base import TrainedModel
from planetree_rt.core.models.interface_types import (
    REGRESSION_KERNEL,
    KernelModel,
    ModelSummary,
    OutputField,
    OutputSchema,
)
from planetree_rt.core.models.stored_examples import decode_examples, encode_examples
from planetree_rt.core.neighbours.confidence_index import ConfidenceIndex, compute_confidences
from planetree_rt.core.report import RegressionReport
from planetree_rt.core.tree import PlaneTree
from planetree_rt.formats.archive import Archive
lazy from planetree_rt.formats.sclang_regression import format_regression_source

_LEAF_ARRAY_AXES = {"input_bounds": 2, "centre": 1, "weights": 3, "output_bounds": 2}


class _Header(msgspec.Struct):
    report: RegressionReport | None
    notes: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class RegressionModel(TrainedModel):
    """Outputs are continuous in the input, and stay within the range of the training targets.

    The confidence is low far from all training examples. It does not affect the outputs.
    """

    kind = "regression"

    tree: PlaneTree
    leaves: AffineLeaves
    examples: Examples
    report: RegressionReport | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        dimensions, output_count = self.tree.dimensions, len(self.output_names)
        if self.examples.dimensions != dimensions or not output_count:
            raise InputError(f"examples must have {dimensions} features, and targets")
        weights_shape = (len(self.tree.leaf_paths), dimensions + 1, output_count)
        shapes = (2, dimensions), (dimensions,), weights_shape, (2, output_count)
        for name, array, shape in zip(AffineLeaves._fields, self.leaves, shapes, strict=True):
            if array.shape != shape or not np.isfinite(array).all():
                raise InputError(f"{name} has shape {array.shape}; expected finite values {shape}")

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.examples.target_names or ()

    @cached_property
    def _confidence_index(self) -> ConfidenceIndex:
        points, classes = self.examples.points, np.zeros(len(self.examples), np.int32)
        one_class = Examples(points, classes, (0,), self.examples.takes)
        return build_confidence_index(one_class, self.is_used_input)

    def predict(self, points: ArrayLike, min_confidence: float = 0.0) -> NDArray[np.float32]:
        """Return outputs (K,) for one point, or (n, K) for a batch; NaN for a non-finite point."""
        if min_confidence:
            raise ParameterError(
                "`min_confidence` applies to classes, but this model has continuous outputs. "
                "Omit it.",
                "min_confidence",
            )
        array, tree = self._validate_points(points), self.tree
        values = compute_batch_values(tree.planes, tree.children, self.leaves, np.atleast_2d(array))
        return values if array.ndim == 2 else values[0]

    def confidence(self, points: ArrayLike) -> Any:
        array = self._validate_points(points)
        rows = np.atleast_2d(array)
        values = compute_confidences(self._confidence_index, rows, np.zeros(len(rows), np.int32))
        return values if array.ndim == 2 else float(values[0])

    def get_output_schema(self) -> OutputSchema:
        return OutputSchema("values", tuple(OutputField(name, "f") for name in self.output_names))

    def compute_outputs(
        self, points: NDArray[np.float32], min_confidence: float = 0.0
    ) -> list[NDArray[Any]]:
        return list(self.predict(points, min_confidence).T)

    def export_bytes(self, suffix: str) -> bytes:
        if suffix.lower() != ".scd":
            raise InputError(
                f"a {suffix} buffer has no room for continuous outputs. Export to .scd, which "
                "evaluates the model in sclang."
            )
        source = format_regression_source(
            self.tree.planes, self.tree.children, *self.leaves, self.output_names
        )
        return source.encode()

    def to_archive(self) -> Archive:
        header, example_arrays = encode_examples(self.examples)
        report = self.report and msgspec.structs.asdict(self.report)
        arrays = {"planes": self.tree.planes, "children": self.tree.children}
        return Archive(
            {"kind": self.kind, **header, "report": report, "notes": self.notes},
            arrays | self.leaves._asdict() | example_arrays,
        )

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        header = msgspec.convert(archive.header, _Header)
        tree, leaf_order = PlaneTree.from_nodes(
            archive.get_array("planes", np.float32, 2), archive.get_array("children", np.int32, 2)
        )
        arrays = {
            name: archive.get_array(name, np.float32, ndim)
            for name, ndim in _LEAF_ARRAY_AXES.items()
        }
        leaves = AffineLeaves(**arrays | {"weights": arrays["weights"][leaf_order]})
        return cls(tree, leaves, decode_examples(archive), header.report, header.notes)

    def to_kernel_model(self) -> KernelModel:
        tree_only = BareTreeModel(self.tree).to_kernel_model()
        return tree_only._replace(kind=REGRESSION_KERNEL, affine_leaves=self.leaves)

    def get_summary(self) -> ModelSummary:
        return self._build_summary(
            f"{format_count(len(self.output_names), 'continuous output')}, "
            f"{format_count(len(self.examples), 'example')} of "
            f"{format_count(self.tree.dimensions, 'feature')}"
        )
