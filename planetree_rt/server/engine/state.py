"""The memory that the reply kernels share with Python: one record, so kernels pass one pointer.

OSC data consists of 4-byte words, so packets are stored as words, in network byte order.
Peers are encoded as in `osc.peers`.
"""

from typing import Any

import numpy as np

from planetree_rt.common.limits import (
    MAX_BUNDLE_DEPTH,
    MAX_CLASSES,
    MAX_DIMENSIONS,
    MAX_LABEL_BYTES,
    MAX_MODELS,
    MAX_OUTPUTS,
)
from planetree_rt.core.blending import STACK_SIZE

Record = Any  # a numpy structured scalar of one of the types below

BATCH_SIZE = 32  # datagrams received per system call
PACKET_WORDS = 2**14
LABEL_WORDS = MAX_LABEL_BYTES // 4 + 1
HEADER_WORDS = 80 + MAX_OUTPUTS // 4  # an address with a 255-byte model name, and its type tags
KERNEL_MODEL_WORDS = 512
MAX_REPLY_FIELDS = 8
MAX_SUBSCRIBERS = 64
MAX_TARGETS = 16
MAX_REPLIES_PER_INPUT = MAX_SUBSCRIBERS + MAX_TARGETS + 3  # the sender, and two for Tidal
OUTBOX_CAPACITY = 256  # replies
OUTBOX_WORDS = 2**16
MAX_WORDS_PER_INPUT = 2**13  # of its encoded replies; MAX_CLASSES probabilities are the longest
TEMPLATE_WORDS = 2**16
ROUTE_CAPACITY = 2048  # a power of two; the hash table is at most half full
RECENT_CAPACITY = 16  # results
STREAM_CAPACITY = 64
RECORD_BUFFER_FRAMES, RECORD_BUFFER_VALUES = 2**13, 2**18
MAX_WAIT_SECONDS = 60.0

# The source of an input. VECTOR_INPUT and HIT_INPUT are also the indices of their streams, and
# the streams from ASK_INPUT on are allocated per `ask` id. Python handles a FORWARDED_INPUT, and
# a GROUP_INPUT becomes a VECTOR_INPUT of each model in the output group.
VECTOR_INPUT, HIT_INPUT, ASK_INPUT, FORWARDED_INPUT, GROUP_INPUT = range(5)
HIT_VALUE_COUNT = 7  # rank in its onset, path, class number, confidence, loudness, velocity, age

# What the evaluation of an input did to its stream.
(
    NO_RESULT,  # nothing is sent
    REPEATED_RESULT,  # `current` is sent, if there is one, and counts as unchanged
    CHANGED_RESULT,  # `current` was replaced, and counts as changed
    PROPOSED_RESULT,  # `latest` replaces `current`, unless the label is held
) = range(4)

# The values of `OUTPUT_GROUP.step`. Later steps follow FIRST_GROUP_STEP.
GROUP_IDLE, GROUP_RECEIVED, FIRST_GROUP_STEP = range(3)

# Indices into a model's `reply_formats`.
REPLY_FORMAT_COUNT = 5
VECTOR_REPLY, HIT_REPLY, ASK_REPLY, TIDAL_LABEL_REPLY, TIDAL_NUMBER_REPLY = range(5)

# The values that a reply can contain.
(
    PATH_FIELD,
    LABEL_FIELD,
    CONFIDENCE_FIELD,
    LOUDNESS_FIELD,
    VELOCITY_FIELD,
    AGE_FIELD,
    NUMBER_FIELD,
    ID_FIELD,
    VALUES_FIELD,
) = range(9)

# The status that a kernel returns.
(
    IDLE,
    INPUT_READY,
    OUTBOX_FULL,
    RECORD_BUFFER_FULL,
    UNROUTED_MESSAGE,
    FORWARDED_VECTOR,
    MALFORMED_PACKET,
    BUNDLE_TOO_DEEP,
    GROUP_PENDING,
) = range(9)


def _define_record(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    return np.dtype(list(fields), align=True)


RESULT = _define_record(
    ("generation", "i4"),  # of the tree that computed it
    ("path", "i4"),  # 0 before the first result; 1 for regression values
    ("class_number", "i4"),
    ("confidence", "f4"),
    ("is_hit", "?"),  # if False, the next three fields are unused
    ("loudness", "f4"),
    ("velocity", "f4"),
    ("onset_time", "f8"),
    ("label_size", "i4"),
    ("label", "u4", LABEL_WORDS),  # a copy, so that a held result survives a model replacement
)
STREAM = _define_record(  # one source of inputs, with its own held result
    ("source", "i4"),
    ("ask_id", "i4"),
    ("peer", "i8"),
    ("last_used", "i8"),  # the model's `input_count` at this stream's last input
    ("change_time", "f8"),  # when the label of `current` last changed
    ("is_history_stale", "?"),  # the next input clears its gesture history
    ("is_change_pending", "?"),  # `latest` replaces `current` when the hold ends
    ("latest", RESULT),  # computed for the last input
    ("current", RESULT),  # sent in replies
)
REPLY_FORMAT = _define_record(
    ("header_size", "i4"),
    ("field_count", "i4"),
    ("fields", "i4", MAX_REPLY_FIELDS),
    ("header", "u4", HEADER_WORDS),  # address, type tags and constant arguments
)
MODEL_STATE = _define_record(
    ("kernel_model", "u4", KERNEL_MODEL_WORDS),  # must be first; see model_slot.py
    ("kernel_address", "u8"),  # of its kind's kernel
    ("generation", "i4"),  # incremented when the tree is replaced or removed
    ("dimensions", "i4"),
    ("value_count", "i4"),  # the outputs of a regression model; otherwise 0
    ("has_events", "?"),  # whether its vector inputs have only occasional results
    ("has_tree", "?"),
    ("is_recording", "?"),
    ("is_gate_closed", "?"),
    ("on_change", "?"),
    ("hold_seconds", "f8"),
    ("min_confidence", "f4"),
    ("sensitivity", "f8"),  # of gesture detection, or NaN for the model's own
    ("input_count", "i8"),
    ("event_count", "i8"),  # of the hits and gestures that were published
    ("stream_index", "i4"),  # of the last input
    ("listener_count", "i4"),
    ("listeners", "i8", MAX_SUBSCRIBERS + MAX_TARGETS),
    ("reply_formats", REPLY_FORMAT, REPLY_FORMAT_COUNT),
    ("recent_count", "i8"),
    ("recent_results", RESULT, RECENT_CAPACITY),  # a ring buffer
    ("streams", STREAM, STREAM_CAPACITY),
    ("point", "f4", MAX_DIMENSIONS),
    ("onset_count", "i4"),
    ("is_onset_held", "?"),  # whether the hold time had not ended at the last onset
    ("class_onsets", "i4", MAX_CLASSES + 1),  # by class number, `onset_count` at its last hit
)
GROUP_OUTPUT = _define_record(
    ("model_index", "i4"),
    ("is_enabled", "?"),
    ("is_integer", "?"),
    ("minimum", "f4"),
    ("maximum", "f4"),
    ("class_count", "i4"),
    ("distribution_start", "i4"),  # of its message in `templates`
    ("distribution_size", "i4"),  # 0 if it sends no probabilities
    ("peak_probability", "f4"),  # replaces the template's entry for the predicted class
)
OUTPUT_GROUP = _define_record(  # models that share one input, and reply in one message
    ("kernel_address", "u8"),
    ("step", "i4"),
    ("width", "i4"),  # of `point`
    ("is_finite", "?"),
    ("is_running", "?"),
    ("output_count", "i4"),
    ("header_size", "i4"),  # of the combined message, at the start of `templates`
    ("target_count", "i4"),
    ("targets", "i8", MAX_TARGETS),
    ("outputs", GROUP_OUTPUT, MAX_MODELS),
    ("values", "f4", MAX_MODELS),  # the current value of each output
    ("sent_values", "f4", MAX_MODELS),
    ("point", "f4", MAX_DIMENSIONS),
    ("templates", "u4", TEMPLATE_WORDS),
)
ROUTE = _define_record(  # its key is an address and type tags that Python has validated
    ("key_start", "i4"),
    ("key_size", "i4"),  # 0 in an unused entry
    ("message_size", "i4"),
    ("value_count", "i4"),
    ("tags_offset", "i4"),  # in bytes, from the start of the message
    ("is_all_floats", "?"),
    ("source", "i4"),
    ("target", "i4"),  # a model index, or for FORWARDED_INPUT the index of a Python handler
    ("required_peer", "i8"),  # the only sender that may use the route, or NO_PEER for any
)
INPUT = _define_record(  # the input being processed; its numbers are in `input_values`
    ("model_index", "i8"),
    ("source", "i8"),
    ("peer", "i8"),
    ("is_submitted", "i8"),  # it comes from Python, not from the inbox
    ("was_published", "i8"),
    ("is_record_only", "i8"),
)
REPLY = _define_record(("start", "i8"), ("size", "i8"), ("peer", "i8"))
ENGINE_STATE = _define_record(
    ("reply_count", "i8"),  # these three must be first; see `Transport.flush_outbox`
    ("outbox_size", "i8"),
    ("replies", REPLY, OUTBOX_CAPACITY),
    ("input", INPUT),
    ("now", "f8"),
    ("hold_deadline", "f8"),  # when the earliest pending change is due
    ("tidal_peer", "i8"),
    ("confidence_address", "u8"),  # see indirect_calls.py
    ("hit_kernel_address", "u8"),
    ("reader_address", "u8"),
    ("publisher_address", "u8"),
    ("packet_index", "i4"),
    ("packet_count", "i4"),
    ("next_message_index", "i4"),  # within the current packet
    ("message_count", "i4"),
    ("route_index", "i4"),
    ("recorded_frame_count", "i4"),
    ("recorded_value_count", "i4"),
    ("packet_sizes", "i4", BATCH_SIZE),  # in bytes
    ("packet_peers", "i8", BATCH_SIZE),
    ("bundle_ends", "i4", MAX_BUNDLE_DEPTH),
    ("input_values", "f8", MAX_DIMENSIONS + 1),
    ("clipped_point", "f4", MAX_DIMENSIONS),  # these three are work arrays of the kinds' kernels
    ("blend_stack", "f8", STACK_SIZE),
    ("new_values", "f4", MAX_OUTPUTS),
    ("group", OUTPUT_GROUP),
    ("routes", ROUTE, ROUTE_CAPACITY),
    ("models", MODEL_STATE, MAX_MODELS),
    ("message_spans", "i4", (PACKET_WORDS // 2, 2)),
    ("route_keys", "u4", 2**16),
    ("outbox", "u4", OUTBOX_WORDS),
    ("recorded_models", "i4", RECORD_BUFFER_FRAMES),  # the model index of each frame
    ("recorded_widths", "i4", RECORD_BUFFER_FRAMES),
    ("recorded_times", "f8", RECORD_BUFFER_FRAMES),
    ("record_buffer", "f4", RECORD_BUFFER_VALUES),
    ("inbox", "u4", (BATCH_SIZE, PACKET_WORDS)),
    ("stream_values", "f4", (MAX_MODELS, STREAM_CAPACITY, MAX_OUTPUTS)),  # regression results
)
