"""The portable transport, which moves datagrams between the sockets and the engine in Python."""

import random
import select
import socket
import time
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.osc.peers import NO_PEER, SOCKET_INDEX_SHIFT, decode_peer, encode_peer
from planetree_rt.server.engine.inference import process_inputs
from planetree_rt.server.engine.intrinsics import view_as_record
from planetree_rt.server.engine.state import (
    BATCH_SIZE,
    ENGINE_STATE,
    IDLE,
    MAX_WAIT_SECONDS,
    OUTBOX_FULL,
)


class Transport:
    """`memory` is an ENGINE_STATE as bytes; numba takes 7 microseconds to type such a record."""

    def __init__(self, memory: NDArray[np.uint8], sockets: list[socket.socket]) -> None:
        self._memory, self._sockets = memory, sockets
        self._state = memory.view(ENGINE_STATE)[0]
        # Memory views, because numpy takes ten times as long to read one number.
        self._inbox = memoryview(self._state["inbox"][0]).cast("B")
        self._outbox = memoryview(self._state["outbox"])
        self._reply_table = memory.data.cast("q")
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        for endpoint in (*sockets, self._wakeup_reader, self._wakeup_writer):
            endpoint.setblocking(False)

    def process_packets(self) -> int:
        """Reply to inputs until Python is needed, and return the status: IDLE after `wake_up`."""
        status = self._process_inbox(NO_PEER, 0)
        while status == IDLE:
            delay = self._state["hold_deadline"] - time.monotonic()
            timeout = min(max(delay, 0.0), MAX_WAIT_SECONDS)
            readable = select.select([self._wakeup_reader, *self._sockets], [], [], timeout)[0]
            if self._wakeup_reader in readable:
                self._clear_wakeup()
                return IDLE
            if readable:  # chosen at random, so that a flood at one port cannot starve the other
                status = self._receive_packets(random.choice(readable))
            else:
                status = self._process_inbox(NO_PEER, 0)
        return status

    def process_submitted_input(self) -> int:
        """Process the input that Python wrote to the state. Its replies stay in the outbox."""
        return _run_engine(self._memory, time.monotonic(), NO_PEER, 0)

    def flush_outbox(self) -> None:
        table = self._reply_table  # reply_count, outbox_size, then each start, size and peer
        for index in range(2, 2 + 3 * table[0], 3):
            start = table[index]
            self.send_packet(self._outbox[start : start + table[index + 1]], table[index + 2])
        table[0] = table[1] = 0

    def send_packet(self, data: bytes | memoryview, peer: int) -> None:
        try:  # noqa: SIM105 (`suppress` costs a microsecond)
            self._sockets[peer >> SOCKET_INDEX_SHIFT].sendto(data, decode_peer(peer))
        except OSError:
            pass  # one unreachable peer must not affect the others

    def wake_up(self) -> None:
        """Make `process_packets` return. Thread-safe."""
        with suppress(OSError):  # with a full buffer, a wakeup is already pending
            self._wakeup_writer.send(b"!")

    def close(self) -> None:
        self._wakeup_reader.close()
        self._wakeup_writer.close()

    def _receive_packets(self, udp_socket: socket.socket) -> int:
        socket_index = self._sockets.index(udp_socket)
        for _ in range(BATCH_SIZE):
            try:
                size, address = udp_socket.recvfrom_into(self._inbox)
            except OSError:  # the queue is empty, or Windows reports a reply to a closed port
                break
            if (status := self._process_inbox(encode_peer(address, socket_index), size)) != IDLE:
                return status
        return IDLE

    def _process_inbox(self, peer: int, packet_size: int) -> int:
        while True:
            status = _run_engine(self._memory, time.monotonic(), peer, packet_size)
            self.flush_outbox()
            if status != OUTBOX_FULL:
                return status
            peer = NO_PEER

    def _clear_wakeup(self) -> None:
        with suppress(OSError):
            self._wakeup_reader.recv(4096)


@kernel(refcount=False)
def _run_engine(memory: NDArray[np.uint8], now: float, peer: int, packet_size: int) -> int:
    """Run `process_inputs`. With a `peer`, start on a new packet in the first row of the inbox."""
    state = view_as_record(memory, ENGINE_STATE)
    state.now = now
    if peer != NO_PEER:
        state.packet_index, state.packet_count = -1, 1
        state.packet_sizes[0], state.packet_peers[0] = packet_size, peer
    return process_inputs(state)
