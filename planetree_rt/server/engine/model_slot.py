"""Stores a `KernelModel` inside a MODEL_STATE record, as borrowed references to its arrays.

A numba typed list would take a second to compile, and would update the reference count of every
array on every input.
"""

from typing import Any

import numpy as np
from numba import typeof, types
from numba.extending import intrinsic

from planetree_rt.common.jit import kernel
from planetree_rt.core.models.bare_tree import BareTreeModel
from planetree_rt.core.models.interface_types import KernelModel
from planetree_rt.core.tree import PlaneTree
from planetree_rt.server.engine.primitives import write_label
from planetree_rt.server.engine.state import KERNEL_MODEL_WORDS, Record

PLACEHOLDER_MODEL = BareTreeModel(PlaneTree([[0, 0, 1, 1]])).to_kernel_model()
_KERNEL_MODEL_TYPE = typeof(PLACEHOLDER_MODEL)


@kernel(refcount=False)  # so the stored arrays own no memory
def store_kernel_model(model_state: Record, kernel_model: KernelModel) -> None:
    """The caller must keep `kernel_model` alive until it stores another in `model_state`."""
    _write_slot(model_state, kernel_model)


@intrinsic
def load_kernel_model(typing_context: Any, model_state: Any) -> Any:
    """In a kernel, return the `KernelModel` that was stored in `model_state`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_slot_pointer(context, builder, arguments[0])
        return context.unpack_value(builder, _KERNEL_MODEL_TYPE, pointer)

    return _KERNEL_MODEL_TYPE(model_state), generate


@kernel(inline="always")
def write_leaf_result(
    model_state: Record, kernel_model: KernelModel, leaf: int, confidence: float
) -> None:
    """Make `leaf` of `kernel_model` the latest result of the selected stream."""
    result = model_state.streams[model_state.stream_index].latest
    label_index, labels = kernel_model.leaf_labels[leaf], kernel_model.labels
    result.path = kernel_model.leaf_paths[leaf]
    result.confidence = np.float32(confidence) * kernel_model.leaf_trust[leaf]
    is_unknown = result.confidence < model_state.min_confidence
    result.class_number = (
        label_index + 1 if kernel_model.has_class_numbers and not is_unknown else 0
    )
    write_label(result, labels, len(labels) - 1 if is_unknown else label_index)


@intrinsic
def _write_slot(typing_context: Any, model_state: Any, kernel_model: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_slot_pointer(context, builder, arguments[0])
        context.pack_value(builder, _KERNEL_MODEL_TYPE, arguments[1], pointer)

    return types.void(model_state, _KERNEL_MODEL_TYPE), generate


def _get_slot_pointer(context: Any, builder: Any, record_pointer: Any) -> Any:
    data_type = context.get_data_type(_KERNEL_MODEL_TYPE)
    if context.get_abi_sizeof(data_type) > 4 * KERNEL_MODEL_WORDS:
        raise TypeError(f"KernelModel exceeds KERNEL_MODEL_WORDS ({KERNEL_MODEL_WORDS})")
    return builder.bitcast(record_pointer, data_type.as_pointer())
