"""The plain data through which the server, the page and the commands use any kind of model."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.blending import AffineLeaves
from planetree_rt.core.gestures.arrays import GestureArrays
from planetree_rt.core.neighbours.confidence_index import ConfidenceIndex

CLASSIFIER_KERNEL, REGRESSION_KERNEL, GESTURE_KERNEL = range(3)  # the values of `KernelModel.kind`


class KernelModel(NamedTuple):
    """The immutable arrays that the reply kernel reads.

    The engine stores one numba type, so all kinds share this one. `kind` selects the
    kernel, and a kind leaves the arrays that it does not use empty.
    """

    kind: int
    planes: NDArray[np.float32]
    children: NDArray[np.int32]
    leaf_paths: NDArray[np.int64]
    leaf_labels: NDArray[np.int32]  # row indices into `labels`
    leaf_trust: NDArray[np.float32]
    labels: NDArray[np.uint32]  # one OSC string per row; the last row is "unknown"
    has_class_numbers: bool  # whether a label's row index plus one is its class number
    confidence_index: ConfidenceIndex
    affine_leaves: AffineLeaves = AffineLeaves.create_empty()
    gesture_arrays: GestureArrays = GestureArrays.create_empty()
    sensitivity: float = 0.0  # a gesture model's stored value
    # Work memory that the engine allocates: one row of `gesture_arrays.state_size` per stream.
    stream_histories: NDArray[np.float64] = np.empty((0, 0))


class OutputField(NamedTuple):
    name: str
    osc_type: Literal["i", "f", "s"]


class OutputSchema(NamedTuple):
    """The result of one input: the arguments of its OSC reply, and its columns in a table."""

    address: str  # the last part of the reply's OSC address
    fields: tuple[OutputField, ...]


@dataclass(frozen=True)
class ClassSummary:
    number: int
    label: str
    example_count: int
    paths: tuple[int, ...]


@dataclass(frozen=True)
class ModelSummary:
    kind: str
    description: str  # such as "3 classes, 30 examples of 2 features"
    dimensions: int
    depth: int
    leaf_count: int
    example_count: int
    classes: tuple[ClassSummary, ...]  # empty for a kind without classes
