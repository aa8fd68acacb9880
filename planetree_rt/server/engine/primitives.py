"""The decorator and the small functions that all engine kernels use."""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.common.limits import MAX_DIMENSIONS
from planetree_rt.server.engine.state import (
    MAX_REPLIES_PER_INPUT,
    MAX_WORDS_PER_INPUT,
    OUTBOX_CAPACITY,
    OUTBOX_WORDS,
    RECORD_BUFFER_FRAMES,
    RECORD_BUFFER_VALUES,
    Record,
)

# For a kernel that allocates nothing and that only other kernels call. numba compiles a kernel
# once more for each literal argument, so pass constants as np.int64 or np.bool_.
subroutine = kernel(refcount=False, python_callable=False)


@subroutine
def queue_reply(state: Record, peer: int, start: int) -> None:
    """Add `peer` as a recipient of the last encoded reply, which begins at index `start`."""
    reply = state.replies[state.reply_count]
    reply.start, reply.size, reply.peer = start, state.outbox_size - start, peer
    state.reply_count += 1


@kernel(inline="always")
def write_label(result: Record, labels: NDArray[np.uint32], row: int) -> None:
    """Copy the OSC string in `row` of `labels` to `result`."""
    for i in range(labels.shape[1]):
        result.label[i], result.label_size = labels[row, i], i + 1
        if labels[row, i] >> 24 == 0:  # the last byte of an OSC string's last word is zero
            break


@kernel(inline="always")
def is_outbox_full(state: Record) -> bool:
    return (state.reply_count > OUTBOX_CAPACITY - MAX_REPLIES_PER_INPUT) | (
        state.outbox_size > OUTBOX_WORDS - MAX_WORDS_PER_INPUT
    )


@kernel(inline="always")
def is_record_buffer_full(state: Record) -> bool:
    return (state.recorded_frame_count == RECORD_BUFFER_FRAMES) | (
        state.recorded_value_count > RECORD_BUFFER_VALUES - MAX_DIMENSIONS
    )
