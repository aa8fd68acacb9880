"""A tree with no classes and no examples, such as a buffer made by another program."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.files import PathLike
from planetree_rt.common.text import format_count
from planetree_rt.core.confidence import build_confidence_index
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.interface_types import CLASSIFIER_KERNEL, KernelModel, ModelSummary
from planetree_rt.core.models.labelled_leaves import LabelledLeafModel, encode_osc_labels
from planetree_rt.core.report import Report
from planetree_rt.core.tree import PlaneTree


@dataclass(frozen=True, eq=False, repr=False)
class BareTreeModel(LabelledLeafModel):
    """A leaf's label is its path. The confidence is 1 for a finite point, and otherwise 0."""

    kind = "bare_tree"

    tree: PlaneTree
    examples: Examples = field(init=False)
    report: Report | None = field(init=False, default=None)
    notes: dict[str, Any] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        no_points = np.empty((0, self.tree.dimensions), np.float32)
        object.__setattr__(self, "examples", Examples(no_points, np.empty(0, np.int32), ()))

    @property
    def _leaf_labels(self) -> NDArray[Any]:
        return self.tree.leaf_paths

    def _compute_confidences(
        self, points: NDArray[np.float32], leaves: NDArray[np.int32] | slice
    ) -> NDArray[np.float32]:
        return np.asarray(np.isfinite(points).all(axis=1), np.float32)

    def save(self, path: PathLike) -> None:
        self.tree.write(path)

    def to_kernel_model(self) -> KernelModel:
        tree, leaf_count = self.tree, len(self.tree.leaf_paths)
        return KernelModel(
            kind=CLASSIFIER_KERNEL,
            planes=tree.planes,
            children=tree.children,
            leaf_paths=tree.leaf_paths,
            leaf_labels=np.arange(leaf_count, dtype=np.int32),
            leaf_trust=np.ones(leaf_count, np.float32),
            labels=encode_osc_labels(tree.leaf_paths.astype("S10")),  # an int32 has 10 digits
            has_class_numbers=False,
            confidence_index=build_confidence_index(self.examples),
        )

    def get_summary(self) -> ModelSummary:
        dimensions = format_count(self.tree.dimensions, "dimension")
        return self._build_summary(f"a tree with no labels, {dimensions}")
