"""Kernels that split packets into messages, and decode the messages that have a route."""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.common.limits import MAX_BUNDLE_DEPTH
from planetree_rt.osc.peers import NO_PEER
from planetree_rt.server.engine.intrinsics import decode_float, swap_bytes, view_as_double
from planetree_rt.server.engine.primitives import (
    is_outbox_full,
    is_record_buffer_full,
    subroutine,
)
from planetree_rt.server.engine.state import (
    ASK_INPUT,
    BUNDLE_TOO_DEEP,
    FORWARDED_INPUT,
    FORWARDED_VECTOR,
    GROUP_IDLE,
    GROUP_INPUT,
    GROUP_PENDING,
    GROUP_RECEIVED,
    HIT_INPUT,
    HIT_VALUE_COUNT,
    IDLE,
    INPUT_READY,
    MALFORMED_PACKET,
    OUTBOX_FULL,
    RECORD_BUFFER_FULL,
    ROUTE_CAPACITY,
    UNROUTED_MESSAGE,
    VECTOR_INPUT,
    Record,
)

Words = NDArray[np.uint32]

_BUNDLE_WORD_0, _BUNDLE_WORD_1 = np.frombuffer(b"#bundle\0", np.uint32)
_BUNDLE_HEADER_WORDS = 4  # "#bundle" and the time tag, which is ignored
_INT_TAG, _FLOAT_TAG, _DOUBLE_TAG, _LONG_TAG, _FALSE_TAG, _NIL_TAG = b"ifdhFN"
_FNV_PRIME = 0x01000193


@subroutine
def read_next_input(state: Record) -> int:
    """Decode the next message of the inbox into `state.input`, or return why that is impossible."""
    if is_outbox_full(state):
        return OUTBOX_FULL
    if is_record_buffer_full(state):
        return RECORD_BUFFER_FULL
    if state.group.step != GROUP_IDLE:
        return GROUP_PENDING
    while state.next_message_index >= state.message_count:
        if state.packet_index + 1 >= state.packet_count:
            return IDLE
        state.packet_index += 1
        status = _split_packet(state)
        if status != IDLE:
            return status
    start = state.message_spans[state.next_message_index, 0]
    end = state.message_spans[state.next_message_index, 1]
    state.next_message_index += 1
    message, peer = (
        state.inbox[state.packet_index, start:end],
        state.packet_peers[state.packet_index],
    )
    state.route_index = find_route(state, message)
    route = state.routes[state.route_index]
    if route.key_size == 0 or route.message_size != message.size:
        return UNROUTED_MESSAGE
    if route.required_peer != NO_PEER and route.required_peer != peer:
        return UNROUTED_MESSAGE
    _decode_values(state, route, message)
    if route.source == FORWARDED_INPUT:
        return FORWARDED_VECTOR
    if route.source == GROUP_INPUT:
        state.group.step, state.group.width = GROUP_RECEIVED, route.value_count
        return GROUP_PENDING
    # The model may have changed since the route was added. Python then reports the error.
    model = state.models[route.target]
    is_hit = route.source == HIT_INPUT
    value_count = HIT_VALUE_COUNT if is_hit else model.dimensions + (route.source != VECTOR_INPUT)
    if route.value_count != value_count or not (model.has_tree | model.is_recording):
        return UNROUTED_MESSAGE
    if route.source == ASK_INPUT and not -(2.0**31) <= state.input_values[0] < 2.0**31:
        return UNROUTED_MESSAGE
    state.input.model_index, state.input.source = route.target, route.source
    state.input.peer = NO_PEER if is_hit else peer
    return INPUT_READY


@kernel(refcount=False)
def find_route(state: Record, message: Words) -> int:
    """Return the index of the route for the address and tags of `message`, or of a free entry."""
    key_size, string_count, index = 0, 0, 0
    while string_count < 2 and key_size < message.size:
        index = (index ^ message[key_size]) * _FNV_PRIME & 0xFFFFFFFF
        index ^= index >> 15
        string_count += message[key_size] >> 24 == 0
        key_size += 1
    while True:
        index &= ROUTE_CAPACITY - 1
        route = state.routes[index]
        is_match = route.key_size == key_size
        for i in range(key_size if is_match else 0):
            is_match &= state.route_keys[route.key_start + i] == message[i]
        if is_match or route.key_size == 0:
            return index
        index += 1


@kernel(inline="always")
def _split_packet(state: Record) -> int:
    """Fill `message_spans`. Any invalid size rejects the whole packet; python-osc would hang."""
    packet, byte_count = state.inbox[state.packet_index], state.packet_sizes[state.packet_index]
    state.next_message_index = state.message_count = 0
    if byte_count == 0 or byte_count & 3:
        return MALFORMED_PACKET
    start, end, depth, message_count = 0, byte_count >> 2, 0, 0
    while True:
        if packet[start] == _BUNDLE_WORD_0:
            if end - start < _BUNDLE_HEADER_WORDS or packet[start + 1] != _BUNDLE_WORD_1:
                return MALFORMED_PACKET
            if depth == MAX_BUNDLE_DEPTH:
                return BUNDLE_TOO_DEEP
            state.bundle_ends[depth] = end
            start, depth = start + _BUNDLE_HEADER_WORDS, depth + 1
        else:
            state.message_spans[message_count, 0] = start
            state.message_spans[message_count, 1] = end
            start, message_count = end, message_count + 1
        while depth and start == state.bundle_ends[depth - 1]:
            depth -= 1
        if depth == 0:
            state.message_count = message_count
            return IDLE
        element_bytes = np.int64(swap_bytes(packet[start]))
        start, end = start + 1, start + 1 + (element_bytes >> 2)
        if element_bytes == 0 or element_bytes & 3 or end > state.bundle_ends[depth - 1]:
            return MALFORMED_PACKET


@kernel(inline="always")
def _decode_values(state: Record, route: Record, message: Words) -> None:
    values, index = state.input_values, np.int64(route.key_size)
    if route.is_all_floats:
        for i in range(route.value_count):
            values[i] = decode_float(message[index + i])
        return
    for i in range(route.value_count):
        tag_offset = route.tags_offset + i
        tag = message[tag_offset >> 2] >> 8 * (tag_offset & 3) & 0xFF
        if tag == _FLOAT_TAG or tag == _INT_TAG:
            word = message[index]
            values[i] = decode_float(word) if tag == _FLOAT_TAG else np.int32(swap_bytes(word))
            index += 1
        elif tag == _DOUBLE_TAG or tag == _LONG_TAG:
            high_word = np.int64(swap_bytes(message[index]))
            bits = np.int64(high_word << 32 | swap_bytes(message[index + 1]))
            values[i] = view_as_double(bits) if tag == _DOUBLE_TAG else bits
            index += 2
        else:
            values[i] = np.nan if tag == _NIL_TAG else np.float64(tag != _FALSE_TAG)
