"""The Python interface of the reply kernels."""

import os
import socket
import struct
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.models.interface_types import (
    CLASSIFIER_KERNEL,
    GESTURE_KERNEL,
    KernelModel,
    OutputSchema,
)
from planetree_rt.osc.codec import Message, get_padded_size
from planetree_rt.osc.peers import NO_PEER
from planetree_rt.server.engine import transport_linux
from planetree_rt.server.engine.encoding import write_reply_formats
from planetree_rt.server.engine.indirect_calls import (
    load_confidence_address,
    load_kernel_address,
    load_publisher_address,
)
from planetree_rt.server.engine.kind_kernels import load_hit_kernel, load_kind_kernel
from planetree_rt.server.engine.model_slot import PLACEHOLDER_MODEL, store_kernel_model
from planetree_rt.server.engine.output_group import OutputGroup
from planetree_rt.server.engine.publishing import publish_result
from planetree_rt.server.engine.routing import find_route, read_next_input
from planetree_rt.server.engine.state import (
    ENGINE_STATE,
    HIT_INPUT,
    RECORD_BUFFER_FULL,
    ROUTE_CAPACITY,
    STREAM_CAPACITY,
    VECTOR_INPUT,
    Record,
)
from planetree_rt.server.engine.transport import Transport

type Vector = Sequence[float] | NDArray[np.floating]

_INPUT_OFFSET = ENGINE_STATE.fields["input"][1]  # type: ignore[index]
_pack_input = struct.Struct("4q").pack_into  # the first four fields of INPUT


def select_transport() -> type[Transport]:
    if transport_linux.is_supported() and not os.environ.get("PLANETREE_PORTABLE_SOCKETS"):
        return transport_linux.LinuxTransport
    return Transport


class InferenceEngine:
    """Only the event loop's thread may call its methods."""

    def __init__(
        self,
        sockets: list[socket.socket],
        transport_type: type[Transport],
        tidal_peer: int = NO_PEER,
    ) -> None:
        self._memory = np.zeros(ENGINE_STATE.itemsize, np.uint8)
        self._state: Record = self._memory.view(ENGINE_STATE)[0]
        self._state["hold_deadline"], self._state["tidal_peer"] = np.inf, tidal_peer
        self._input, self._input_values = self._state["input"], self._state["input_values"]
        self._kernel_models: dict[int, KernelModel] = {}  # owns the arrays that kernels borrow
        self._route_count = self._route_key_count = 0
        self.transport = transport_type(self._memory, sockets)
        self.output_group = OutputGroup(self._state["group"])

        store_kernel_model(self.get_model_state(0), PLACEHOLDER_MODEL)
        find_route(self._state, np.zeros(1, np.uint32))
        self._state["reader_address"] = load_kernel_address(read_next_input)
        self._state["publisher_address"] = load_publisher_address(publish_result)
        load_kind_kernel(CLASSIFIER_KERNEL)
        self.transport.wake_up()
        self.transport.process_packets()
        self._state["confidence_address"] = load_confidence_address()  # last, so that it is cached

    def get_model_state(self, model_index: int) -> Record:
        return self._state["models"][model_index]

    def install_model(
        self, model_index: int, name: str, kernel_model: KernelModel, schema: OutputSchema
    ) -> None:
        """Serve `kernel_model`. Call `load_kind_kernel` first, on another thread."""
        model_state, address = (
            self.get_model_state(model_index),
            load_kind_kernel(kernel_model.kind),
        )
        value_count = kernel_model.affine_leaves.weights.shape[2]
        if (address, value_count) != (model_state["kernel_address"], model_state["value_count"]):
            _clear_streams(model_state)  # the held results do not fit the new replies
            # Written now, so that the first reply does not wait for a page fault.
            self.get_stream_values(model_index)[:, :value_count] = 0
        model_state["kernel_address"], model_state["value_count"] = address, value_count
        model_state["generation"] += 1
        model_state["has_events"] = kernel_model.kind == GESTURE_KERNEL
        histories = np.zeros((STREAM_CAPACITY, kernel_model.gesture_arrays.state_size))
        kernel_model = kernel_model._replace(
            confidence_index=kernel_model.confidence_index.copy_for_thread(),
            stream_histories=histories,
        )
        write_reply_formats(model_state, name, schema)
        store_kernel_model(model_state, kernel_model)
        self._kernel_models[model_index] = kernel_model

    def remove_model(self, model_index: int) -> None:
        """Stop serving the model's tree, and discard its results."""
        model_state = self.get_model_state(model_index)
        model_state["has_tree"] = False
        model_state["generation"] += 1
        _clear_streams(model_state)
        self._kernel_models.pop(model_index, None)

    def clear_history(self, model_index: int) -> None:
        """Make the model's next vector input the first of its gesture history."""
        self.get_model_state(model_index)["streams"][VECTOR_INPUT]["is_history_stale"] = True

    def get_stream_values(self, model_index: int) -> NDArray[np.float32]:
        """Return a view of the model's regression outputs, with one row per stream."""
        return self._state["stream_values"][model_index]

    def submit_input(
        self, model_index: int, values: Vector, source: int, peer: int
    ) -> tuple[bool, bool]:
        """Process a validated input, and send its replies.

        Return whether a result was published, and whether the record buffer is full.
        """
        if source == HIT_INPUT:
            self._state["hit_kernel_address"] = load_hit_kernel()
        self._input_values[: len(values)] = values
        _pack_input(self._memory.data, _INPUT_OFFSET, model_index, source, peer, True)
        status = self.transport.process_submitted_input()
        self.transport.flush_outbox()
        return bool(self._input["was_published"]), status == RECORD_BUFFER_FULL

    def get_sender(self) -> int:
        """Return the peer that sent the current packet."""
        return int(self._state["packet_peers"][self._state["packet_index"]])

    def get_unrouted_message(self) -> tuple[int, bytes]:
        """Return the index in its packet, and the data, of the current UNROUTED_MESSAGE."""
        index = int(self._state["next_message_index"]) - 1
        start, end = self._state["message_spans"][index]
        return index, self._state["inbox"][self._state["packet_index"], start:end].tobytes()

    def get_forwarded_vector(self) -> tuple[int, NDArray[np.float64]]:
        """Return the handler index and the values of the current FORWARDED_VECTOR."""
        route = self._state["routes"][self._state["route_index"]]
        return int(route["target"]), self._input_values[: route["value_count"]].copy()

    def skip_packet(self) -> None:
        """Discard the remaining messages of the current packet."""
        self._state["next_message_index"] = self._state["message_count"]

    def add_route(
        self, data: bytes, message: Message, source: int, target: int, required_peer: int = NO_PEER
    ) -> None:
        """Let the kernel decode later messages with the address and numeric tags of `message`."""
        if source == HIT_INPUT:
            self._state["hit_kernel_address"] = load_hit_kernel()
        address_size = get_padded_size(data.index(0))
        words = np.frombuffer(data, np.uint32).copy()
        key = words[: (address_size + get_padded_size(1 + len(message.tags))) // 4]
        keys = self._state["route_keys"]
        if self._route_count == ROUTE_CAPACITY // 2 or self._route_key_count + len(key) > len(keys):
            self.clear_routes()
        key_start = self._route_key_count
        keys[key_start : key_start + len(key)] = key
        self._state["routes"][find_route(self._state, words)] = (
            key_start,
            len(key),
            len(words),
            len(message.tags),
            address_size + 1,
            set(message.tags) == {"f"},
            source,
            target,
            required_peer,
        )
        self._route_count += 1
        self._route_key_count += len(key)

    def clear_routes(self) -> None:
        self._state["routes"]["key_size"] = self._route_count = self._route_key_count = 0

    def drain_record_buffer(self) -> Iterator[tuple[int, NDArray[np.float32], NDArray[np.float64]]]:
        """Empty the record buffer, yielding each model's index, frames (n, D) and times (n,)."""
        state = self._state
        frame_count, value_count = state["recorded_frame_count"], state["recorded_value_count"]
        state["recorded_frame_count"] = state["recorded_value_count"] = 0
        frame_models = state["recorded_models"][:frame_count]
        value_models = np.repeat(frame_models, state["recorded_widths"][:frame_count])
        for model_index in set(frame_models.tolist()):
            values = state["record_buffer"][:value_count][value_models == model_index]
            times = state["recorded_times"][:frame_count][frame_models == model_index]
            yield model_index, values.reshape(len(times), -1), times


def _clear_streams(model_state: Record) -> None:
    streams = model_state["streams"]
    streams["current"]["path"] = streams["latest"]["label_size"] = 0
    streams["is_change_pending"] = False
