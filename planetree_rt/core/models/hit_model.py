"""A tree that is evaluated once per instrument, so that one onset can have several labels.

The top levels branch on the last feature, a class number, to a subtree that tests for that class.
The last plane on each path of that subtree is scaled so that a point's offset from it is the
log-odds of the class, less MIN_LOG_ODDS. Its left leaf has the class; its right leaf, whose
`leaf_trust` is 0, is "no hit".

Feature extraction sets the last feature to 0, which selects an ordinary single-label subtree. For
such a vector, the model behaves as any classifier does: in `predict`, over OSC and in the UGen.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.core.features.recipe import Recipe
from planetree_rt.core.hit_selection import MIN_LOG_ODDS, InstrumentResults
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_rt.core.models.interface_types import ModelSummary
from planetree_rt.core.report import Report
from planetree_rt.core.traversal import find_leaf
from planetree_rt.formats.archive import Archive

MIN_RELIABLE_CLIP_COUNT = 3  # per class; fewer do not show how much its strokes vary


class HitReport(Report, frozen=True):
    """Both accuracies are F-measures of hits in performances rendered from held-out clips."""

    threshold_criterion: ClassVar[str] = "lowers the score by at most 2 percentage points"
    optimism_warning: ClassVar[str] = (
        f"This estimate is optimistic: a class has fewer than {MIN_RELIABLE_CLIP_COUNT} examples. "
        "Record about six of each class, from soft to hard."
    )

    def describe(self) -> str:
        return (
            f"Held-out score on rendered performances: {self.accuracy:.1%} "
            f"(1-NN on the same {self.folds} folds: {self.neighbour_accuracy:.1%})."
        )


@dataclass(frozen=True, eq=False, repr=False)
class HitModel(ClassifierModel):
    kind = "hits"

    @cached_property
    def instruments(self) -> NDArray[np.int32]:
        """The indices of the classes that have a subtree."""
        return np.unique(self.leaf_classes)

    @property
    def leaf_class_numbers(self) -> NDArray[np.int32]:
        return np.where(self.leaf_trust > 0, self.leaf_classes + 1, 0).astype(np.int32)

    @cached_property
    def _leaf_parents(self) -> NDArray[np.int64]:
        """The last node on the path to each leaf."""
        return np.nonzero(self.tree.children < 0)[0].copy()

    def evaluate_instruments(self, points: NDArray[np.float32]) -> InstrumentResults:
        """Evaluate the tree for each of `points` (n, D) with each instrument's class number."""
        planes, children = self.tree.planes, self.tree.children
        return InstrumentResults(
            *_evaluate_instruments(planes, children, self._leaf_parents, self.instruments, points)
        )

    def get_summary(self) -> ModelSummary:
        """List only the paths of the single-label subtree, which extracted features reach."""
        summary = super().get_summary()
        classes = tuple(
            replace(each, paths=tuple(filter(_is_single_label_path, each.paths)))
            for each in summary.classes
        )
        return replace(summary, classes=classes)

    def to_archive(self) -> Archive:
        header, arrays = super().to_archive()
        return Archive(header | {"kind": self.kind}, arrays)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        model = super().from_archive(archive)
        if Recipe.from_dict(model.recipe).hit_top_hz is None:
            raise ValueError("recipe.hit_top_hz is missing")
        report = model.report and HitReport(**msgspec.structs.asdict(model.report))
        return model.replace_fields(report=report)


@kernel
def _evaluate_instruments(
    planes: NDArray[np.float32],
    children: NDArray[np.int32],
    leaf_parents: NDArray[np.int64],
    instruments: NDArray[np.int32],
    points: NDArray[np.float32],
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    leaves = np.empty((len(points), len(instruments)), np.int32)
    probabilities = np.empty((len(points), len(instruments)))
    for row in range(len(points)):
        query = points[row].copy()
        for index in range(len(instruments)):
            query[-1] = instruments[index] + 1
            leaves[row, index] = leaf = find_leaf(planes, children, query)
            plane, log_odds = planes[leaf_parents[leaf]], MIN_LOG_ODDS
            for i in range(len(query)):
                log_odds += (query[i] - plane[i]) * plane[len(query) + i]
            probabilities[row, index] = 1 / (1 + np.exp(-log_odds))
    return leaves, probabilities


def _is_single_label_path(path: int) -> bool:
    """Return whether `path` starts with the root's left branch."""
    return f"{path:b}".startswith("10")
