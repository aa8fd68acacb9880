"""The kernel of the output group.

An input takes several steps: one per model, one for the combined message, and one per message of
probabilities. The engine can therefore empty the outbox or the record buffer between any two.
"""

import numpy as np

from planetree_rt.osc.peers import NO_PEER
from planetree_rt.server.engine.intrinsics import encode_float
from planetree_rt.server.engine.primitives import queue_reply, subroutine
from planetree_rt.server.engine.state import (
    FIRST_GROUP_STEP,
    GROUP_IDLE,
    GROUP_PENDING,
    GROUP_RECEIVED,
    INPUT_READY,
    UNROUTED_MESSAGE,
    VECTOR_INPUT,
    Record,
)

_DIGIT_ZERO = ord("0")


@subroutine
def advance_group(state: Record) -> int:
    """Do the next step. Return INPUT_READY if it wrote `state.input`, and else GROUP_PENDING.

    Return UNROUTED_MESSAGE if a model has another input width, which Python then handles.
    """
    group = state.group
    if group.step == GROUP_RECEIVED and not _accept_point(state):
        group.step = GROUP_IDLE
        return UNROUTED_MESSAGE
    for index in range(group.step - FIRST_GROUP_STEP, 2 * group.output_count + 1):
        group.step += 1
        if index < group.output_count:
            if _prepare_model_input(state, group.outputs[index]):
                return INPUT_READY
        elif index == group.output_count:
            if not _update_values(state):
                break
            _queue_values(state)
            return GROUP_PENDING
        else:
            output = group.outputs[index - group.output_count - 1]
            if output.distribution_size:
                _queue_distribution(state, output)
                return GROUP_PENDING
    group.step = GROUP_IDLE
    return GROUP_PENDING


@subroutine
def _is_running(state: Record, output: Record) -> bool:
    is_needed = output.is_enabled | (output.distribution_size > 0)
    return state.group.is_running & is_needed & state.models[output.model_index].has_tree


@subroutine
def _accept_point(state: Record) -> bool:
    """Copy the received input to the group, unless a model that needs it has another width."""
    group = state.group
    for index in range(group.output_count):
        output = group.outputs[index]
        model = state.models[output.model_index]
        if (model.is_recording | _is_running(state, output)) and model.dimensions != group.width:
            return False
    group.step, group.is_finite = FIRST_GROUP_STEP, True
    for i in range(group.width):
        group.point[i] = state.input_values[i]
        group.is_finite &= np.isfinite(group.point[i])
    return True


@subroutine
def _prepare_model_input(state: Record, output: Record) -> bool:
    group, model = state.group, state.models[output.model_index]
    if model.dimensions != group.width or not (model.is_recording | _is_running(state, output)):
        return False
    for i in range(group.width):
        state.input_values[i] = group.point[i]
    state.input.model_index, state.input.source = output.model_index, VECTOR_INPUT
    state.input.peer, state.input.is_record_only = NO_PEER, not group.is_finite
    return True


@subroutine
def _update_values(state: Record) -> bool:
    """Copy the predictions to the group's values. Return whether they are to be sent."""
    group, has_changed, has_tree, sends_repeats = state.group, False, False, False
    for index in range(group.output_count if group.is_running else 0):
        output = group.outputs[index]
        model = state.models[output.model_index]
        result = model.streams[VECTOR_INPUT].current
        if output.is_enabled & model.has_tree & group.is_finite & (result.path != 0):
            if model.value_count:
                value = state.stream_values[output.model_index, VECTOR_INPUT, 0]
                value = min(max(value, output.minimum), output.maximum)
                group.values[index] = np.trunc(value) if output.is_integer else value
            else:
                group.values[index] = _parse_class(result)
        has_tree |= model.has_tree
        sends_repeats |= model.has_tree and not model.on_change
        has_changed |= group.values[index] != group.sent_values[index]
    return group.is_running & (has_changed | sends_repeats | (not has_tree))


@subroutine
def _parse_class(result: Record) -> float:
    """Return the label of `result` as a number, or 0 if it is not a decimal integer."""
    number = 0.0
    for i in range(4 * result.label_size):
        character = np.int64(result.label[i >> 2]) >> 8 * (i & 3) & 0xFF
        if character == 0:
            break
        if not 0 <= character - _DIGIT_ZERO <= 9:
            return 0.0
        number = 10 * number + character - _DIGIT_ZERO
    return number


@subroutine
def _queue_values(state: Record) -> None:
    group, start = state.group, np.int64(state.outbox_size)
    for i in range(group.header_size):
        state.outbox[start + i] = group.templates[i]
    for i in range(group.output_count):
        state.outbox[start + group.header_size + i] = encode_float(group.values[i])
        group.sent_values[i] = group.values[i]
    state.outbox_size += group.header_size + group.output_count
    for i in range(group.target_count):
        queue_reply(state, group.targets[i], start)


@subroutine
def _queue_distribution(state: Record, output: Record) -> None:
    group, start = state.group, np.int64(state.outbox_size)
    for i in range(output.distribution_size):
        state.outbox[start + i] = group.templates[output.distribution_start + i]
    state.outbox_size += output.distribution_size
    model = state.models[output.model_index]
    result = model.streams[VECTOR_INPUT].current
    number = _parse_class(result) if result.path else 0.0
    if model.has_tree and number < output.class_count:
        index = state.outbox_size - output.class_count + np.int64(number)
        state.outbox[index] = encode_float(output.peak_probability)
    for i in range(group.target_count):
        queue_reply(state, group.targets[i], start)
