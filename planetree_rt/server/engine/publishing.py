"""Kernels that decide whether a result is sent (gate, hold, on-change), and to whom."""

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_rt.common.limits import MAX_MODELS
from planetree_rt.osc.peers import ENDPOINT_MASK, NO_PEER
from planetree_rt.server.engine.encoding import encode_reply
from planetree_rt.server.engine.indirect_calls import call_publisher
from planetree_rt.server.engine.intrinsics import copy_record
from planetree_rt.server.engine.primitives import is_outbox_full, queue_reply, subroutine
from planetree_rt.server.engine.state import (
    ASK_INPUT,
    ASK_REPLY,
    CHANGED_RESULT,
    HIT_REPLY,
    NO_RESULT,
    PROPOSED_RESULT,
    RECENT_CAPACITY,
    STREAM_CAPACITY,
    TIDAL_LABEL_REPLY,
    TIDAL_NUMBER_REPLY,
    VECTOR_REPLY,
    Record,
)


@kernel(inline="always")
def publish_input_result(state: Record, model: Record, outcome: int) -> None:
    """Reply to `state.input`, whose evaluation returned `outcome`."""
    stream, has_changed = model.streams[model.stream_index], outcome == CHANGED_RESULT
    if outcome == PROPOSED_RESULT:
        has_changed = _apply_hold(state, model, stream)
    if outcome != NO_RESULT and stream.current.path != 0:
        state.input.was_published = call_publisher(
            state.publisher_address, state, model, stream, has_changed
        )


@kernel(inline="always")
def release_holds(state: Record) -> None:
    """Publish the changes whose hold has ended. A stationary sensor may send no further input."""
    state.hold_deadline = np.inf
    for model_index in range(MAX_MODELS):
        model = state.models[model_index]
        if not model.on_change or model.is_gate_closed:
            continue
        for stream_index in range(STREAM_CAPACITY):
            stream = model.streams[stream_index]
            if not stream.is_change_pending:
                continue
            if is_outbox_full(state):
                state.hold_deadline = state.now
            elif _apply_hold(state, model, stream):
                call_publisher(state.publisher_address, state, model, stream, True)


@subroutine
def _apply_hold(state: Record, model: Record, stream: Record) -> bool:
    """Make the latest result current unless the label is held. Return whether the label changed."""
    latest, current = stream.latest, stream.current
    has_changed = current.path == 0
    for i in range(latest.label_size):
        has_changed |= latest.label[i] != current.label[i]
    deadline = stream.change_time + model.hold_seconds
    stream.is_change_pending = has_changed & (current.path != 0) & (state.now < deadline)
    if stream.is_change_pending:
        if deadline < state.hold_deadline:
            state.hold_deadline = deadline
        return False
    copy_record(current, latest)
    if has_changed:
        stream.change_time = state.now
    return has_changed


@subroutine
def publish_result(state: Record, model: Record, stream: Record, has_changed: bool) -> bool:
    """Queue the replies for the current result. Return False if on-change suppresses them."""
    formats, is_hit = model.reply_formats, stream.current.is_hit
    if stream.source == ASK_INPUT:
        queue_reply(state, stream.peer, encode_reply(state, formats[ASK_REPLY], stream))
    if model.on_change and not has_changed:
        return False
    is_event = is_hit | model.has_events
    model.event_count += is_event
    if (has_changed | is_event) & (model.value_count == 0):
        copy_record(model.recent_results[model.recent_count % RECENT_CAPACITY], stream.current)
        model.recent_count += 1
        if state.tidal_peer != NO_PEER:  # Tidal stores the last value, so it needs no repeats
            for index in range(TIDAL_LABEL_REPLY, TIDAL_NUMBER_REPLY + 1):
                queue_reply(state, state.tidal_peer, encode_reply(state, formats[index], stream))
    previous_reply_count = state.reply_count
    start = encode_reply(state, formats[HIT_REPLY if is_hit else VECTOR_REPLY], stream)
    if stream.source != ASK_INPUT and stream.peer != NO_PEER:
        queue_reply(state, stream.peer, start)
    for i in range(model.listener_count):
        if (model.listeners[i] ^ stream.peer) & ENDPOINT_MASK:
            queue_reply(state, model.listeners[i], start)
    if state.reply_count == previous_reply_count:
        state.outbox_size = start  # the reply has no recipient
    return True
