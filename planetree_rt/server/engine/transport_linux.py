"""The Linux transport, which runs without the GIL and batches datagrams in each system call."""

import ctypes
import select
import socket
import sys
import time

import numpy as np
from numba import types
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.osc.peers import HOST_SHIFT, LOOPBACK, SOCKET_INDEX_SHIFT
from planetree_rt.server.engine.inference import process_inputs
from planetree_rt.server.engine.intrinsics import swap_bytes, view_as_record
from planetree_rt.server.engine.primitives import subroutine
from planetree_rt.server.engine.state import (
    BATCH_SIZE,
    ENGINE_STATE,
    IDLE,
    MAX_WAIT_SECONDS,
    OUTBOX_CAPACITY,
    OUTBOX_FULL,
    Record,
)
from planetree_rt.server.engine.transport import Transport

_int, _pointer = types.int32, types.uintp
_poll = types.ExternalFunction("poll", _int(_pointer, types.uint64, _int))
_recvmmsg = types.ExternalFunction("recvmmsg", _int(_int, _pointer, _int, _int, _pointer))
_sendmmsg = types.ExternalFunction("sendmmsg", _int(_int, _pointer, _int, _int))
_clock_gettime = types.ExternalFunction("clock_gettime", _int(_int, _pointer))

# The C structures of 64-bit Linux.
_POLLFD = np.dtype([("fd", "i4"), ("events", "i2"), ("revents", "i2")])
_SOCKADDR = np.dtype([("family", "u2"), ("port", "u2"), ("host", "u4"), ("zero", "u8")])
_IOVEC = np.dtype([("base", "u8"), ("size", "u8")])
_MMSGHDR = np.dtype(
    [("name", "u8"), ("name_size", "u8"), ("iov", "u8"), ("iov_count", "u8"),
     ("control", "u8"), ("control_size", "u8"), ("flags", "u8"), ("received", "u4"), ("pad", "u4")]
)  # fmt: skip
_CMSGHDR = np.dtype([("length", "u8"), ("level", "i4"), ("type", "i4"), ("segment_size", "u8")])
_CMSG_SPACE, _CMSG_LENGTH = _CMSGHDR.itemsize, 18  # bytes, for a uint16 payload
_UDP_SEGMENT = 103  # the socket option for generic segmentation offload
_MAX_SEND_WORDS = 65507 // 4  # all segments together must fit one UDP datagram
_LOOPBACK_NETWORK = 127
_PROBE_TIMEOUT_SECONDS = 0.1

_SYSCALL_STATE = np.dtype(
    [
        ("clock_id", "i4"),
        ("socket_index", "i4"),  # of the socket that was read last
        ("max_segment_count", "i8"),
        ("timespec", "i8", 2),
        ("poll_fds", _POLLFD, 3),  # the wakeup socket, then the UDP sockets
        ("headers", _MMSGHDR, BATCH_SIZE + OUTBOX_CAPACITY),  # for receiving, then for sending
        ("addresses", _SOCKADDR, BATCH_SIZE + OUTBOX_CAPACITY),
        ("vectors", _IOVEC, BATCH_SIZE + OUTBOX_CAPACITY),
        ("controls", _CMSGHDR, OUTBOX_CAPACITY),
    ]
)


def is_supported() -> bool:
    if sys.platform != "linux" or sys.maxsize < 2**32:
        return False
    libc = ctypes.CDLL(None)  # a kernel that calls a missing symbol crashes
    return all(hasattr(libc, name) for name in ("recvmmsg", "sendmmsg"))


class LinuxTransport(Transport):
    def __init__(self, memory: NDArray[np.uint8], sockets: list[socket.socket]) -> None:
        super().__init__(memory, sockets)
        self._syscall_memory = np.zeros(_SYSCALL_STATE.itemsize, np.uint8)
        syscalls = self._syscall_memory.view(_SYSCALL_STATE)[0]
        syscalls["clock_id"] = time.CLOCK_MONOTONIC
        syscalls["poll_fds"]["fd"] = -1
        for index, endpoint in enumerate((self._wakeup_reader, *sockets)):
            syscalls["poll_fds"][index] = (endpoint.fileno(), select.POLLIN, 0)
        headers, inbox = syscalls["headers"], self._state["inbox"]
        headers["name"] = _get_row_addresses(syscalls["addresses"])
        headers["name_size"] = _SOCKADDR.itemsize
        headers["iov"], headers["iov_count"] = _get_row_addresses(syscalls["vectors"]), 1
        headers["control"][BATCH_SIZE:] = _get_row_addresses(syscalls["controls"])
        syscalls["controls"] = (_CMSG_LENGTH, socket.IPPROTO_UDP, _UDP_SEGMENT, 0)
        syscalls["max_segment_count"] = BATCH_SIZE if _supports_segmentation() else 1
        syscalls["addresses"]["family"] = socket.AF_INET
        syscalls["vectors"]["base"][:BATCH_SIZE] = _get_row_addresses(inbox)
        syscalls["vectors"]["size"][:BATCH_SIZE] = inbox[0].nbytes

    def process_packets(self) -> int:
        if (status := _run_engine(self._memory, self._syscall_memory)) == IDLE:
            self._clear_wakeup()
        return status

    def process_submitted_input(self) -> int:
        return _run_engine(self._memory, self._syscall_memory)


def _supports_segmentation() -> bool:
    """Return whether one send can be split into several datagrams, as from Linux 4.18."""
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind((LOOPBACK, 0))
            probe.settimeout(_PROBE_TIMEOUT_SECONDS)
            control = (socket.IPPROTO_UDP, _UDP_SEGMENT, np.uint16(4).tobytes())
            probe.sendmsg([bytes(8)], [control], 0, probe.getsockname())
            return len(probe.recv(8)) == 4
    except OSError:
        return False


def _get_row_addresses(array: np.ndarray) -> np.ndarray:
    return array.ctypes.data + array.strides[0] * np.arange(len(array), dtype=np.uint64)


@kernel(refcount=False)
def _run_engine(memory: NDArray[np.uint8], syscall_memory: NDArray[np.uint8]) -> int:
    """Process the submitted input, or else receive and reply until Python is needed."""
    state = view_as_record(memory, ENGINE_STATE)
    syscalls = view_as_record(syscall_memory, _SYSCALL_STATE)
    is_submitted = state.input.is_submitted
    while True:
        _read_clock(state, syscalls)
        status = process_inputs(state)
        if is_submitted:
            return status
        _send_replies(state, syscalls)
        if status != OUTBOX_FULL and (status != IDLE or not _receive_packets(state, syscalls)):
            return status


@subroutine
def _read_clock(state: Record, syscalls: Record) -> None:
    _clock_gettime(syscalls.clock_id, syscalls.timespec[:].ctypes.data)
    state.now = syscalls.timespec[0] + 1e-9 * syscalls.timespec[1]


@subroutine
def _receive_packets(state: Record, syscalls: Record) -> bool:
    """Wait for packets or the hold deadline, and fill the inbox. Return False on a wakeup."""
    poll_fds = syscalls.poll_fds
    timeout_ms = min(max(state.hold_deadline - state.now, 0.0), MAX_WAIT_SECONDS) * 1000 + 1
    if _poll(poll_fds[:].ctypes.data, len(poll_fds), np.int32(timeout_ms)) <= 0:
        return True
    if poll_fds[0].revents:
        return False
    if poll_fds[2 - syscalls.socket_index].revents:  # alternate, so that neither port starves
        syscalls.socket_index = 1 - syscalls.socket_index
    socket_index = np.int64(syscalls.socket_index)
    headers = syscalls.headers
    count = _recvmmsg(poll_fds[1 + socket_index].fd, headers[:].ctypes.data, BATCH_SIZE, 0, 0)
    state.packet_index, state.packet_count = -1, count if count > 0 else 0
    for i in range(count):
        address = syscalls.addresses[i]
        host = np.int64(swap_bytes(address.host))
        port = np.int64(swap_bytes(address.port)) >> 16
        state.packet_sizes[i] = headers[i].received
        state.packet_peers[i] = socket_index << SOCKET_INDEX_SHIFT | host << HOST_SHIFT | port
    return True


@subroutine
def _send_replies(state: Record, syscalls: Record) -> None:
    """Send the outbox.

    Consecutive replies of one size to one loopback peer are sent as the segments of one buffer,
    which passes through the network stack once.
    """
    replies, index = state.replies, 0
    while index < state.reply_count:
        socket_index, send_count = replies[index].peer >> SOCKET_INDEX_SHIFT, 0
        while index < state.reply_count:
            peer, start, size = replies[index].peer, replies[index].start, replies[index].size
            if peer >> SOCKET_INDEX_SHIFT != socket_index:
                break
            host = np.uint32(peer >> HOST_SHIFT)
            max_segment_count = syscalls.max_segment_count if host >> 24 == _LOOPBACK_NETWORK else 1
            max_segment_count = min(max_segment_count, _MAX_SEND_WORDS // size)
            segment_count = 1
            while segment_count < max_segment_count and index + segment_count < state.reply_count:
                other = replies[index + segment_count]
                is_adjacent = other.start == start + segment_count * size
                if not is_adjacent & (other.peer == peer) & (other.size == size):
                    break
                segment_count += 1
            slot = BATCH_SIZE + send_count
            address, vector = syscalls.addresses[slot], syscalls.vectors[slot]
            address.host, address.port = swap_bytes(host), swap_bytes(peer) >> 16
            vector.base, vector.size = state.outbox[start:].ctypes.data, 4 * size * segment_count
            syscalls.controls[send_count].segment_size = 4 * size
            syscalls.headers[slot].control_size = _CMSG_SPACE if segment_count > 1 else 0
            index, send_count = index + segment_count, send_count + 1
        descriptor, done_count = syscalls.poll_fds[1 + socket_index].fd, 0
        while done_count < send_count:
            headers = syscalls.headers[BATCH_SIZE + done_count :].ctypes.data
            sent_count = _sendmmsg(descriptor, headers, send_count - done_count, 0)
            done_count += sent_count if sent_count > 0 else 1  # skip a datagram that fails
    state.reply_count = state.outbox_size = 0
