"""Behaviour shared by the kinds whose result is a path, a label and a confidence."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import UNKNOWN, format_label
from planetree_rt.core.columns import select_columns
from planetree_rt.core.models.base import Model
from planetree_rt.core.models.interface_types import OutputField, OutputSchema

_OUTPUT_SCHEMA = OutputSchema(
    "out", (OutputField("path", "i"), OutputField("label", "s"), OutputField("confidence", "f"))
)


class LabelledLeafModel(Model):
    @abstractmethod
    def _compute_confidences(
        self, points: NDArray[np.float32], leaves: NDArray[np.int32] | slice
    ) -> NDArray[np.float32]:
        """Return the confidence of each of `points` (n, D), given its leaf index."""

    @property
    @abstractmethod
    def _leaf_labels(self) -> NDArray[Any]:
        """The label of each leaf."""

    @cached_property
    def _leaf_texts(self) -> NDArray[np.object_]:
        return np.array([format_label(label) for label in self.path_labels.values()], object)

    def predict(self, points: ArrayLike, min_confidence: float = 0.0) -> Any:
        """With `min_confidence`, labels are strings, and a result below it is "unknown"."""
        if not 0 <= min_confidence <= 1:
            raise InputError(f"min_confidence is {min_confidence}; expected a number from 0 to 1")
        if min_confidence == 0:
            leaves = self.tree.find_leaves(select_columns(points, self.examples.columns))
            return self._leaf_labels[leaves]
        array = self._validate_points(points)
        labels = self.compute_outputs(np.atleast_2d(array), min_confidence)[1].astype(str)
        return labels if array.ndim == 2 else labels[0]

    def confidence(self, points: ArrayLike) -> Any:
        array = self._validate_points(points)
        leaves = self.tree.find_leaves(array)
        if array.ndim == 2:
            return self._compute_confidences(array, leaves)
        # A slice is much faster to index with than an array of one leaf.
        return self._compute_confidences(array[None], slice(leaves, leaves + 1)).item()

    def get_output_schema(self) -> OutputSchema:
        return _OUTPUT_SCHEMA

    def compute_outputs(
        self, points: NDArray[np.float32], min_confidence: float = 0.0
    ) -> list[NDArray[Any]]:
        leaves = self.tree.find_leaves(points)
        confidences = self._compute_confidences(points, leaves)
        labels = self._leaf_texts[leaves]
        labels[confidences < np.float32(min_confidence)] = UNKNOWN
        return [self.tree.leaf_paths[leaves], labels, confidences]


def encode_osc_labels(texts: NDArray[np.bytes_]) -> NDArray[np.uint32]:
    """Return `texts` and then "unknown" as NUL-padded OSC strings, for `KernelModel.labels`."""
    texts = np.append(texts, UNKNOWN.encode())
    word_count = texts.itemsize // 4 + 1
    return texts.astype(f"S{4 * word_count}").view(np.uint32).reshape(len(texts), word_count)
