"""A tree that classifies windows of a stream's history, and reports one event per gesture."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.common.arrays import as_points
from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import UNKNOWN, format_label
from planetree_rt.common.text import format_count
from planetree_rt.core.columns import select_columns
from planetree_rt.core.examples import Examples
from planetree_rt.core.gestures.arrays import GestureArrays
from planetree_rt.core.gestures.recordings import (
    BACKGROUND_LABEL,
    DEFAULT_SENSITIVITY,
    find_recordings,
    validate_sensitivity,
)
from planetree_rt.core.gestures.report import GestureReport
from planetree_rt.core.gestures.validation import complete_arrays
from planetree_rt.core.models.bare_tree import BareTreeModel
from planetree_rt.core.models.base import TrainedModel
from planetree_rt.core.models.interface_types import (
    GESTURE_KERNEL,
    ClassSummary,
    KernelModel,
    ModelSummary,
    OutputField,
    OutputSchema,
)
from planetree_rt.core.models.labelled_leaves import encode_osc_labels
from planetree_rt.core.models.stored_examples import decode_examples, encode_examples
from planetree_rt.core.tree import PlaneTree
from planetree_rt.formats.archive import Archive
lazy from planetree_rt.core.gestures.stream import GestureEvent, GestureStream

_OUTPUT_SCHEMA = OutputSchema(
    "gesture", (OutputField("path", "i"), OutputField("label", "s"), OutputField("confidence", "f"))
)
_STORED_ARRAY_AXES = {
    "centre": 1, "projection": 2, "window_lengths": 1, "templates": 2, "template_table": 2,
}  # fmt: skip
_STORED_NUMBERS = ("ticks_per_frame", "frame_period", "amplitude_floor")


class _Header(msgspec.Struct):
    ticks_per_frame: Annotated[float, msgspec.Meta(ge=1e-5, le=1)]
    frame_period: Annotated[float, msgspec.Meta(ge=0)]
    amplitude_floor: Annotated[float, msgspec.Meta(gt=0, le=1)]
    sensitivity: float
    report: GestureReport | None
    notes: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class GestureModel(TrainedModel):
    """The input is a stream of frames of `examples.dimensions` values.

    The tree's input is the features of a window, so `tree.dimensions` is unrelated to that width.
    `predict`, `confidence` and `compute_outputs` treat their rows as one stream.
    """

    kind = "gesture"
    is_tree_on_inputs = False

    tree: PlaneTree
    leaf_classes: NDArray[np.int32]  # (leaves,) indices into `labels`, or -1 for no gesture
    arrays: GestureArrays
    examples: Examples
    sensitivity: float = DEFAULT_SENSITIVITY
    report: GestureReport | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.examples.takes is None:
            raise InputError("examples has no takes; expected one take per recording")
        if not -1 <= self.leaf_classes.min() <= self.leaf_classes.max() < len(self.labels):
            raise InputError(f"leaf_classes has an index outside the {len(self.labels)} labels")
        arrays = complete_arrays(
            self.arrays, self.tree, self.leaf_classes >= 0, self.examples.dimensions
        )
        object.__setattr__(self, "arrays", arrays)
        object.__setattr__(self, "sensitivity", validate_sensitivity(self.sensitivity))

    @property
    def state_size(self) -> int:
        """The number of float64 values in the state of one stream."""
        return self.arrays.state_size

    @property
    def leaf_class_numbers(self) -> NDArray[np.int32]:
        return self.leaf_classes + 1

    def create_stream(self, sensitivity: float | None = None) -> GestureStream:
        """Return a detector with an empty history, for frames that arrive in blocks."""
        sensitivity = self.sensitivity if sensitivity is None else sensitivity
        return GestureStream(
            self.tree, self.arrays, self.path_labels, self.examples.columns, sensitivity
        )

    def detect_gestures(
        self, frames: ArrayLike, times: ArrayLike | None = None, sensitivity: float | None = None
    ) -> list[GestureEvent]:
        """Return one event per gesture in `frames` (n, D), whose `times` (n,) are in seconds."""
        stream = self.create_stream(sensitivity)
        return stream.process_frames(frames, times) + stream.finish_stream()

    def predict(self, points: ArrayLike, min_confidence: float = 0.0) -> Any:
        """Return the label of each frame's event as text, or "background" if it has none."""
        return self._compute_column(points, 1, min_confidence).astype(str)

    def confidence(self, points: ArrayLike) -> Any:
        """Return the confidence of each frame's event, or 0 if it has none."""
        return self._compute_column(points, 2)

    def _compute_column(self, points: ArrayLike, index: int, min_confidence: float = 0.0) -> Any:
        frames = as_points(select_columns(points, self.examples.columns), self.examples.dimensions)
        if frames.ndim == 1:
            raise InputError(
                f"points has shape {frames.shape}; a gesture model needs a stream (n, "
                f"{frames.size}). For one frame at a time, use create_stream()."
            )
        return self.compute_outputs(frames, min_confidence)[index]

    def get_output_schema(self) -> OutputSchema:
        return _OUTPUT_SCHEMA

    def compute_outputs(
        self, points: NDArray[np.float32], min_confidence: float = 0.0
    ) -> list[NDArray[Any]]:
        if not 0 <= min_confidence <= 1:
            raise InputError(f"min_confidence is {min_confidence}; expected a number from 0 to 1")
        paths, confidences = np.zeros(len(points), np.int64), np.zeros(len(points), np.float32)
        labels = np.full(len(points), BACKGROUND_LABEL, object)
        for frame, label, confidence, path in self.create_stream().process_frames(points):
            paths[frame], confidences[frame] = path, confidence
            is_confident = confidence >= np.float32(min_confidence)
            labels[frame] = format_label(label) if is_confident else UNKNOWN
        return [paths, labels, confidences]

    def export_bytes(self, suffix: str) -> bytes:
        raise InputError(
            f"a {suffix} file cannot hold a gesture model, whose tree reads features of the "
            "input's history. Serve the model over OSC instead."
        )

    def to_archive(self) -> Archive:
        header, arrays = encode_examples(self.examples)
        header |= {name: getattr(self.arrays, name) for name in _STORED_NUMBERS}
        header |= {
            "kind": self.kind,
            "sensitivity": self.sensitivity,
            "report": self.report and msgspec.structs.asdict(self.report),
            "notes": self.notes,
        }
        arrays |= {name: getattr(self.arrays, name) for name in _STORED_ARRAY_AXES}
        arrays |= {"planes": self.tree.planes, "children": self.tree.children}
        return Archive(header, arrays | {"leaf_classes": np.asarray(self.leaf_classes, np.int32)})

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        header = msgspec.convert(archive.header, _Header)
        tree, leaf_order = PlaneTree.from_nodes(
            archive.get_array("planes", np.float32, 2), archive.get_array("children", np.int32, 2)
        )
        fields: dict[str, Any] = {name: getattr(header, name) for name in _STORED_NUMBERS}
        for name, ndim in _STORED_ARRAY_AXES.items():
            fields[name] = archive.get_array(name, np.float32, ndim)
        return cls(
            tree,
            archive.get_array("leaf_classes", np.int32, 1)[leaf_order],
            GestureArrays(**fields),
            decode_examples(archive),
            header.sensitivity,
            header.report,
            header.notes,
        )

    def to_kernel_model(self) -> KernelModel:
        texts = np.array([format_label(label).encode() for label in self.labels])
        unknown_row = len(texts)
        leaf_labels = np.where(self.leaf_classes < 0, unknown_row, self.leaf_classes)
        tree_only = BareTreeModel(self.tree).to_kernel_model()
        return tree_only._replace(
            kind=GESTURE_KERNEL,
            leaf_labels=leaf_labels.astype(np.int32),
            labels=encode_osc_labels(texts),
            has_class_numbers=True,
            gesture_arrays=self.arrays,
            sensitivity=self.sensitivity,
        )

    def get_summary(self) -> ModelSummary:
        """A class's `example_count` is its number of recordings."""
        recordings = find_recordings(self.examples)
        counts = np.bincount([each.class_index for each in recordings], minlength=len(self.labels))
        classes = tuple(
            ClassSummary(
                index + 1,
                format_label(label),
                int(counts[index]),
                tuple(self.tree.leaf_paths[self.leaf_classes == index].tolist()),
            )
            for index, label in enumerate(self.labels)
        )
        description = (
            f"{format_count(sum(bool(each.paths) for each in classes), 'gesture')}, "
            f"{format_count(len(recordings), 'recording')} of "
            f"{format_count(self.examples.dimensions, 'input')}"
        )
        return self._build_summary(description, classes)
