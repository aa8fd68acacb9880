"""The loop that turns inputs into replies.

numba optimises and generates code for a kernel again in each of its callers. To limit that,
`process_inputs` is inlined into a transport's single entry point, and calls large kernels by
address.
"""

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_rt.server.engine.indirect_calls import call_kernel
from planetree_rt.server.engine.primitives import is_record_buffer_full, subroutine
from planetree_rt.server.engine.publishing import publish_input_result, release_holds
from planetree_rt.server.engine.state import (
    ASK_INPUT,
    GROUP_PENDING,
    HIT_INPUT,
    IDLE,
    INPUT_READY,
    RECORD_BUFFER_FULL,
    STREAM_CAPACITY,
    Record,
)


@kernel(inline="always")
def process_inputs(state: Record) -> int:
    """Process the submitted input, or else the inbox until Python or the socket is needed."""
    is_submitted = state.input.is_submitted
    state.input.is_submitted = 0
    if not is_submitted and state.now >= state.hold_deadline:
        release_holds(state)
    while True:
        status = INPUT_READY if is_submitted else call_kernel(state.reader_address, state)
        if status == GROUP_PENDING:
            status = call_kernel(state.group.kernel_address, state)
            if status == GROUP_PENDING:
                continue
        if status != INPUT_READY:
            return status
        if _accept_input(state):
            model = state.models[state.input.model_index]
            is_hit = state.input.source == HIT_INPUT
            address = state.hit_kernel_address if is_hit else model.kernel_address
            publish_input_result(state, model, call_kernel(address, state))
        if is_submitted:
            return RECORD_BUFFER_FULL if is_record_buffer_full(state) else IDLE


@subroutine
def _accept_input(state: Record) -> bool:
    """Copy `state.input` to its model, and record it. If it needs a result, select its stream."""
    model, source, peer = (
        state.models[state.input.model_index],
        state.input.source,
        state.input.peer,
    )
    offset = source == ASK_INPUT  # the first value is then its id
    for i in range(model.dimensions if source != HIT_INPUT else 0):
        model.point[i] = state.input_values[offset + i]
    model.input_count += 1
    state.input.was_published = 0
    if model.is_recording and source != HIT_INPUT:
        _record_frame(state, model)
    if not model.has_tree or state.input.is_record_only:
        state.input.is_record_only = 0
        return False
    model.stream_index = _find_ask_stream(state, model) if source == ASK_INPUT else source
    stream = model.streams[model.stream_index]
    stream.source, stream.peer, stream.last_used = source, peer, model.input_count
    stream.latest.generation = model.generation
    return True


@kernel(inline="always")
def _record_frame(state: Record, model: Record) -> None:
    state.recorded_models[state.recorded_frame_count] = state.input.model_index
    state.recorded_times[state.recorded_frame_count] = state.now
    state.recorded_widths[state.recorded_frame_count] = model.dimensions
    for i in range(model.dimensions):
        state.record_buffer[state.recorded_value_count + i] = model.point[i]
    state.recorded_frame_count += 1
    state.recorded_value_count += model.dimensions


@kernel(inline="always")
def _find_ask_stream(state: Record, model: Record) -> int:
    """Return the stream index for the input's id and peer, evicting the least recently used."""
    ask_id, oldest_index = np.int32(state.input_values[0]), ASK_INPUT
    for index in range(ASK_INPUT, STREAM_CAPACITY):
        stream = model.streams[index]
        if stream.ask_id == ask_id and stream.peer == state.input.peer:
            return index
        if stream.last_used < model.streams[oldest_index].last_used:
            oldest_index = index
    stream = model.streams[oldest_index]
    stream.ask_id, stream.is_change_pending, stream.current.path = ask_id, False, 0
    stream.is_history_stale = True
    return oldest_index
