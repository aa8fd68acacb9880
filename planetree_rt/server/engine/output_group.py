"""Several models that share each input and reply in one message, as Wekinator's outputs do."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.server.engine.encoding import encode_header
from planetree_rt.server.engine.group_kernel import advance_group
from planetree_rt.server.engine.indirect_calls import load_kernel_address
from planetree_rt.server.engine.state import (
    FIRST_GROUP_STEP,
    MAX_WORDS_PER_INPUT,
    TEMPLATE_WORDS,
    Record,
)


class Distribution(NamedTuple):
    """A message with one probability per class, from class 0."""

    address: str
    probabilities: Sequence[float]
    peak_probability: float  # replaces the entry of the predicted class


class GroupOutput(NamedTuple):
    model_index: int
    is_enabled: bool = True  # if False, its current value is sent
    is_integer: bool = False
    minimum: float = -np.inf
    maximum: float = np.inf
    distribution: Distribution | None = None


class OutputGroup:
    """The Python interface of an OUTPUT_GROUP record, for the event loop's thread."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self.values: NDArray[np.float32] = record["values"]  # writable; predictions overwrite them
        self.clear_sent_values()

    def load_kernel(self) -> None:
        """Call this before the first input. It may compile for a second."""
        self._record["kernel_address"] = load_kernel_address(advance_group)

    def configure(
        self, address: str, targets: Sequence[int], outputs: Sequence[GroupOutput], is_running: bool
    ) -> None:
        """If `is_running`, each input sends the values of `outputs` to `targets` at `address`."""
        record, templates = self._record, [encode_header(address, "f" * len(outputs))]
        rows = []
        for *fields, distribution in outputs:
            start, size, class_count, peak_probability = sum(map(len, templates)), 0, 0, 0.0
            if isinstance(distribution, Distribution):
                templates.append(_encode_distribution(distribution))
                size, class_count = len(templates[-1]), len(distribution.probabilities)
                peak_probability = distribution.peak_probability
            rows.append((*fields, class_count, start, size, peak_probability))
        words = np.concatenate(templates)
        max_size = len(outputs) + max(map(len, templates))
        if len(words) > TEMPLATE_WORDS or max_size > MAX_WORDS_PER_INPUT:
            raise InputError(
                f"the output messages exceed the limit of {4 * MAX_WORDS_PER_INPUT:,} bytes each, "
                f"or {4 * TEMPLATE_WORDS:,} in total. Use shorter addresses, or fewer classes."
            )
        record["templates"][: len(words)], record["header_size"] = words, len(templates[0])
        record["outputs"][: len(rows)], record["output_count"] = rows, len(rows)
        record["targets"][: len(targets)], record["target_count"] = targets, len(targets)
        record["is_running"] = is_running

    def clear_sent_values(self) -> None:
        """Make the next values count as changed."""
        self._record["sent_values"] = np.nan

    def submit_input(self, values: ArrayLike) -> None:
        """Have the engine process `values` before its next message.

        It skips the models that have another input width.
        """
        with np.errstate(over="ignore"):
            point, record = np.asarray(values).astype(np.float32), self._record
        record["point"][: len(point)], record["width"] = point, len(point)
        record["is_finite"], record["step"] = np.isfinite(point).all(), FIRST_GROUP_STEP


def _encode_distribution(distribution: Distribution) -> NDArray[np.uint32]:
    arguments = np.array(distribution.probabilities, ">f4").view(np.uint32)
    return np.concatenate([encode_header(distribution.address, "f" * len(arguments)), arguments])
