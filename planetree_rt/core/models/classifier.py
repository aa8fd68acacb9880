"""A tree with one class per leaf."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self
lazy from concurrent.futures import ThreadPoolExecutor

import msgspec
import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import format_label
from planetree_rt.common.text import format_count
from planetree_rt.core.confidence import build_confidence_index
from planetree_rt.core.examples import Examples
from planetree_rt.core.features.settings import DetectionSettings
from planetree_rt.core.models.base import TrainedModel
from planetree_rt.core.models.interface_types import (
    CLASSIFIER_KERNEL,
    ClassSummary,
    KernelModel,
    ModelSummary,
)
from planetree_rt.core.models.labelled_leaves import LabelledLeafModel, encode_osc_labels
from planetree_rt.core.models.stored_examples import decode_examples, encode_examples
from planetree_rt.core.neighbours.confidence_index import ConfidenceIndex, compute_confidences
from planetree_rt.core.report import Report
from planetree_rt.core.tree import PlaneTree
from planetree_rt.formats.archive import Archive
lazy from planetree_rt.core.hit_detection import Hit, detect_hits

_ROWS_PER_CHUNK = 2**10


class _Header(msgspec.Struct):
    report: Report | None
    notes: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class ClassifierModel(LabelledLeafModel, TrainedModel):
    """The confidence is low near another class, and far from all training examples."""

    kind = "classifier"

    tree: PlaneTree
    leaf_classes: NDArray[np.int32]  # (leaves,) indices into `labels`
    examples: Examples
    # (leaves,) factors from 0 to 1 on the confidence; a scalar applies to every leaf
    leaf_trust: NDArray[np.float32] = field(default_factory=lambda: np.ones((), np.float32))
    report: Report | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        shape = self.tree.leaf_paths.shape
        trust = self.leaf_trust if np.ndim(self.leaf_trust) else np.full(shape, self.leaf_trust)
        object.__setattr__(self, "leaf_trust", np.require(trust, np.float32, ["C", "W"]))
        if self.examples.dimensions != self.tree.dimensions:
            raise InputError(
                f"examples has {self.examples.dimensions} features; "
                f"expected {self.tree.dimensions}, the dimensions of the tree"
            )
        for name, array in (("leaf_classes", self.leaf_classes), ("leaf_trust", self.leaf_trust)):
            if array.shape != shape:
                raise InputError(f"{name} has shape {array.shape}; expected {shape}, one per leaf")
        if not 0 <= self.leaf_classes.min() <= self.leaf_classes.max() < len(self.labels):
            raise InputError(f"leaf_classes has an index outside the {len(self.labels)} labels")

    @classmethod
    def from_nodes(
        cls, planes: ArrayLike, children: ArrayLike, examples: Examples, **other_fields: Any
    ) -> Self:
        """Like `PlaneTree.from_nodes`, with `~class_index` for a leaf."""
        return cls(*PlaneTree.from_nodes(planes, children), examples, **other_fields)

    @classmethod
    def from_constant(cls, class_index: int, examples: Examples, **other_fields: Any) -> Self:
        """Return a model with one result. It has a zero plane, because the UGen needs a root."""
        planes = np.zeros((1, 2 * examples.dimensions))
        return cls.from_nodes(planes, [[~class_index, ~class_index]], examples, **other_fields)

    @property
    def leaf_class_numbers(self) -> NDArray[np.int32]:
        return self.leaf_classes + 1

    @cached_property
    def confidence_index(self) -> ConfidenceIndex:
        """Built on first use, so that creating a model is cheap and its file stores no index."""
        return build_confidence_index(self.examples, self.is_used_input)

    @cached_property
    def _leaf_labels(self) -> NDArray[Any]:
        return np.array(self.labels)[self.leaf_classes]

    def _compute_confidences(
        self, points: NDArray[np.float32], leaves: NDArray[np.int32] | slice
    ) -> NDArray[np.float32]:
        classes, trust = self.leaf_classes[leaves], self.leaf_trust[leaves]
        if (chunk_count := len(points) // _ROWS_PER_CHUNK) < 2:
            return compute_confidences(self.confidence_index, points, classes) * trust
        compute = partial(compute_confidences, self.confidence_index)
        chunks = np.array_split(points, chunk_count), np.array_split(classes, chunk_count)
        with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
            return np.concatenate(list(pool.map(compute, *chunks))) * trust

    def detect_hits(
        self,
        samples: ArrayLike,
        sample_rate: int,
        *,
        threshold_db: float | None = None,
        sensitivity: float | None = None,
        min_interval_ms: float | None = None,
    ) -> list[Hit]:
        """Return one hit per instrument and onset in `samples`, (n,) or (n, channels).

        The model must be trained on audio. The settings override those that it stores.
        """
        settings = DetectionSettings(threshold_db, sensitivity, min_interval_ms)
        return detect_hits(self, samples, sample_rate, settings)

    def to_archive(self) -> Archive:
        header, example_arrays = encode_examples(self.examples)
        report = self.report and msgspec.structs.asdict(self.report)
        arrays = {
            "planes": self.tree.planes,
            "children": self.tree.children,
            "leaf_classes": np.asarray(self.leaf_classes, np.int32),
            "leaf_trust": self.leaf_trust,
        }
        return Archive(header | {"report": report, "notes": self.notes}, arrays | example_arrays)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        header, examples = msgspec.convert(archive.header, _Header), decode_examples(archive)
        if header.report is not None:
            header.report.check_indices(len(examples.labels), len(examples))
        trust = archive.get_array("leaf_trust", np.float32, 1)
        if not ((trust >= 0) & (trust <= 1)).all():
            raise ValueError("leaf_trust has a value outside 0 to 1")
        tree, leaf_order = PlaneTree.from_nodes(
            archive.get_array("planes", np.float32, 2), archive.get_array("children", np.int32, 2)
        )
        classes = archive.get_array("leaf_classes", np.int32, 1)[leaf_order]
        return cls(tree, classes, examples, trust[leaf_order], header.report, header.notes)

    def to_kernel_model(self) -> KernelModel:
        texts = np.array([format_label(label).encode() for label in self.labels])
        return KernelModel(
            kind=CLASSIFIER_KERNEL,
            planes=self.tree.planes,
            children=self.tree.children,
            leaf_paths=self.tree.leaf_paths,
            leaf_labels=np.require(self.leaf_classes, np.int32, ["C", "W"]),
            leaf_trust=self.leaf_trust,
            labels=encode_osc_labels(texts),
            has_class_numbers=True,
            confidence_index=self.confidence_index,
        )

    def get_summary(self) -> ModelSummary:
        paths = defaultdict(list)
        for path, index in zip(
            self.tree.leaf_paths.tolist(), self.leaf_classes.tolist(), strict=True
        ):
            paths[index].append(path)
        counts = self.examples.counts.tolist()
        classes = tuple(
            ClassSummary(index + 1, format_label(label), counts[index], tuple(paths[index]))
            for index, label in enumerate(self.labels)
        )
        description = (
            f"{format_count(len(classes), 'class', 'classes')}, "
            f"{format_count(len(self.examples), 'example')} of "
            f"{format_count(self.tree.dimensions, 'feature')}"
        )
        return self._build_summary(description, classes)
