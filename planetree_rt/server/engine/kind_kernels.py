"""The kernels that evaluate an input for each kind of model.

Each writes to the selected stream of the model of `state.input`, and returns an outcome such as
CHANGED_RESULT. It is compiled only when it is first needed.
"""

from functools import cache

import numpy as np

from planetree_rt.common.limits import MAX_CLASSES
from planetree_rt.core.blending import compute_values
from planetree_rt.core.gestures.detection import detect_gesture
from planetree_rt.core.models.interface_types import (
    CLASSIFIER_KERNEL,
    GESTURE_KERNEL,
    REGRESSION_KERNEL,
)
from planetree_rt.core.traversal import find_leaf
from planetree_rt.server.engine.group_kernel import advance_group
from planetree_rt.server.engine.indirect_calls import call_confidence, load_kernel_address
from planetree_rt.server.engine.intrinsics import copy_record
from planetree_rt.server.engine.model_slot import load_kernel_model, write_leaf_result
from planetree_rt.server.engine.primitives import subroutine, write_label
from planetree_rt.server.engine.state import (
    CHANGED_RESULT,
    HIT_INPUT,
    NO_RESULT,
    PROPOSED_RESULT,
    REPEATED_RESULT,
    Record,
)


@cache
def load_kind_kernel(kind: int) -> int:
    """Return the kernel address for a `KernelModel.kind`. The first call may compile it."""
    return load_kernel_address(_KERNELS[kind])


@cache
def load_hit_kernel() -> int:
    """Return the kernel address for HIT_INPUT. The first call may compile it."""
    return load_kernel_address(_accept_hit)


def load_all_kernels() -> None:
    """Fill the cache with the kernels that are otherwise compiled when first needed."""
    for state_kernel in (*_KERNELS.values(), _accept_hit, advance_group):
        load_kernel_address(state_kernel)


@subroutine
def _evaluate_classifier(state: Record) -> int:
    model = state.models[state.input.model_index]
    if model.is_gate_closed:
        return REPEATED_RESULT
    kernel_model = load_kernel_model(model)
    point = model.point[: model.dimensions]
    leaf = find_leaf(kernel_model.planes, kernel_model.children, point)
    classes, confidences = kernel_model.leaf_labels[leaf : leaf + 1], state.new_values[:1]
    call_confidence(
        state.confidence_address, kernel_model.confidence_index, point, classes, confidences
    )
    write_leaf_result(model, kernel_model, leaf, confidences[0])
    return PROPOSED_RESULT


@subroutine
def _evaluate_regression(state: Record) -> int:
    model = state.models[state.input.model_index]
    kernel_model, new_values = load_kernel_model(model), state.new_values[: model.value_count]
    if model.is_gate_closed or not compute_values(
        kernel_model.planes,
        kernel_model.children,
        kernel_model.affine_leaves,
        model.point[: model.dimensions],
        state.clipped_point[: model.dimensions],
        state.blend_stack[:],
        new_values,
    ):
        return REPEATED_RESULT
    result = model.streams[model.stream_index].current
    has_changed = result.path == 0
    for i in range(model.value_count):
        index = (state.input.model_index, model.stream_index, i)
        has_changed |= state.stream_values[index] != new_values[i]
        state.stream_values[index] = new_values[i]
    # Last, because the status thread displays the values as soon as the result is valid.
    result.path, result.generation = 1, model.generation
    return CHANGED_RESULT if has_changed else REPEATED_RESULT


@subroutine
def _evaluate_gesture(state: Record) -> int:
    """The history also advances while the gate is closed."""
    model = state.models[state.input.model_index]
    kernel_model, stream = load_kernel_model(model), model.streams[model.stream_index]
    history = kernel_model.stream_histories[model.stream_index]
    for i in range(history.size if stream.is_history_stale else 0):
        history[i] = 0
    stream.is_history_stale = False
    leaf, confidence = detect_gesture(
        kernel_model.planes,
        kernel_model.children,
        kernel_model.gesture_arrays,
        history,
        model.point[: model.dimensions],
        state.now,
        kernel_model.sensitivity if np.isnan(model.sensitivity) else model.sensitivity,
    )
    if leaf < 0 or model.is_gate_closed:
        return NO_RESULT
    write_leaf_result(model, kernel_model, leaf, confidence)
    return PROPOSED_RESULT


@subroutine
def _accept_hit(state: Record) -> int:
    """Copy a hit that the capture process classified.

    It is a change unless the previous onset had its class, at any rank. During a hold, a change
    of rank 0 is replaced by the held label, and the other changes of its onset are dropped.
    """
    model, values = state.models[state.input.model_index], state.input_values
    labels, stream = load_kernel_model(model).labels, model.streams[HIT_INPUT]
    is_first, latest, current = values[0] == 0, stream.latest, stream.current
    if model.is_gate_closed or not 1 <= values[2] < min(len(labels), MAX_CLASSES + 1):
        return NO_RESULT
    if is_first:
        has_result = current.path != 0
        if has_result:  # it may have been released from a hold after its onset
            model.class_onsets[current.class_number] = model.onset_count
        model.onset_count += 1
        model.is_onset_held = has_result and state.now < stream.change_time + model.hold_seconds
    elif stream.is_change_pending:
        return NO_RESULT
    is_unknown = np.float32(values[3]) < model.min_confidence
    number = 0 if is_unknown else np.int64(values[2])
    is_repeat = current.path != 0 and model.class_onsets[number] >= max(model.onset_count - 1, 1)
    if model.is_onset_held and not (is_repeat or is_first):
        return NO_RESULT
    latest.path, latest.class_number, latest.confidence = values[1], number, values[3]
    latest.is_hit, latest.loudness, latest.velocity = True, values[4], values[5]
    latest.onset_time = state.now - values[6]
    write_label(latest, labels, len(labels) - 1 if is_unknown else number - 1)
    if model.is_onset_held and not is_repeat:
        current.loudness, current.velocity = latest.loudness, latest.velocity
        current.onset_time = latest.onset_time
        return PROPOSED_RESULT
    model.class_onsets[number] = model.onset_count
    copy_record(current, latest)
    stream.is_change_pending = False
    if is_repeat:
        return REPEATED_RESULT
    stream.change_time = state.now
    return CHANGED_RESULT


_KERNELS = {
    CLASSIFIER_KERNEL: _evaluate_classifier,
    REGRESSION_KERNEL: _evaluate_regression,
    GESTURE_KERNEL: _evaluate_gesture,
}
