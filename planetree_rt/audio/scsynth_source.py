"""Reads live audio from a ring buffer in scsynth, which the Quark's `listen` writes.

The buffer is mono: the `_Header` values, then `RING_LENGTH` samples. `/b_getn` needs no login.
scsynth executes commands at the start of each audio period, so keeping one request pending yields
one reply per period. A reply includes the header, which says how many of its samples are new.
PlaneTreeRTListener.sc has the writer, and the same constants.
"""

import socket
import struct
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planetree_rt.audio.clock import SampleClock

HEADER_LENGTH = 3
RING_LENGTH = 2**18
POSITION_MODULUS = 2**23  # positions are stored as float32

_MAX_REPLY_SAMPLES = 1536  # 5 bytes each; macOS limits a datagram to 9,216 bytes
_MIN_REQUEST_SAMPLES = 256
_MAX_REQUEST_SAMPLES = 8 * _MAX_REPLY_SAMPLES  # the replies must fit in the receive buffer
_RECEIVE_BUFFER_BYTES = 2**18
_REPLY_TIMEOUT_SECONDS = 0.25
_MAX_TIMEOUT_COUNT = 2
_MAX_IDLE_POLL_COUNT = 3  # scsynth occasionally answers two polls in one period
_MAX_REPLAY_SECONDS = 0.25  # a Synth that started this recently is read from its first sample

# An immediate bundle, whose `/error -1` keeps failures out of the post window.
_BUNDLE_PREFIX = b"#bundle\0" + struct.pack(">qi8s4si", 1, 16, b"/error", b",i", -1)
_REQUEST = struct.Struct(">i8s12s7i")
_REPLY_ADDRESS = b"/b_setn\0"
_REPLY_FIELDS = struct.Struct(">12x3fi8xii")  # header, poll id, first index, sample count


class ScsynthAddress(NamedTuple):
    host: str
    port: int
    buffer_number: int
    key: int  # identifies the model, in case the buffer number has been reassigned
    sample_rate: int


class SampleBlock(NamedTuple):
    """Samples that continue the previous block. Times are from `time.perf_counter`."""

    samples: NDArray[np.float32]
    end_time: float  # of the last sample, without scheduling jitter
    arrival_time: float


class Gap(NamedTuple):
    """The next block does not continue the previous one."""

    message: str


class _Header(NamedTuple):
    key: int
    start_position: int  # where the current Synth began to write
    write_position: int


class ScsynthSource:
    """scsynth, the buffer and the Synth may each appear and disappear at any time."""

    def __init__(self, address: ScsynthAddress) -> None:
        self._address = address
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
        self._socket.connect((address.host, address.port))
        self._header: _Header | None = None  # from the previous poll
        self._is_streaming = False
        self._read_position = self._poll_id = self._timeout_count = self._idle_poll_count = 0
        self._request_length = _MIN_REQUEST_SAMPLES
        self._arrival_time, self._clock = 0.0, SampleClock(address.sample_rate)
        self._send_poll()

    def read_event(self) -> SampleBlock | Gap | None:
        """Wait for the next audio period, or for the reply timeout."""
        reply = self._receive_poll()
        event = self._handle_timeout() if reply is None else self._handle_reply(*reply)
        self._send_poll()  # before the caller's analysis, which could outlast the period
        return event

    def close(self) -> None:
        self._socket.close()

    def _send_poll(self) -> None:
        """Request the next samples in one bundle, so that all its replies share one header."""
        self._poll_id = (self._poll_id + 1) % RING_LENGTH
        packet, position = _BUNDLE_PREFIX, self._read_position
        end_position = position + self._request_length
        while position < end_position:
            index = position % RING_LENGTH
            count = min(end_position - position, _MAX_REPLY_SAMPLES, RING_LENGTH - index)
            # A reply repeats the requested indices, so the second range carries the poll id.
            ranges = (0, HEADER_LENGTH, self._poll_id, 1, HEADER_LENGTH + index, count)
            packet += _REQUEST.pack(
                _REQUEST.size - 4, b"/b_getn", b",iiiiiii", self._address.buffer_number, *ranges
            )
            position += count
        with suppress(OSError):  # scsynth is not running; the poll times out
            self._socket.send(packet)

    def _receive_poll(self) -> tuple[_Header, NDArray[np.float32]] | None:
        """Return the header and the samples of the pending poll, or None after the timeout."""
        deadline = time.perf_counter() + _REPLY_TIMEOUT_SECONDS
        samples, received_count = np.empty(self._request_length, np.float32), 0
        while (timeout := deadline - time.perf_counter()) > 0:
            self._socket.settimeout(timeout)
            with suppress(OSError, ValueError, OverflowError, struct.error):
                header, poll_id, index, values = _parse_reply(self._socket.recv(65535))
                expected_index = (self._read_position + received_count) % RING_LENGTH
                if (poll_id, index) == (self._poll_id, expected_index):
                    samples[received_count : received_count + len(values)] = values
                    received_count += len(values)
                    if received_count == len(samples):
                        return header, samples
        return None

    def _handle_timeout(self) -> Gap | None:
        self._timeout_count += 1
        if self._timeout_count < _MAX_TIMEOUT_COUNT:
            return None
        return self._interrupt_stream("scsynth is not responding, or its ring buffer was freed")

    def _handle_reply(
        self, header: _Header, samples: NDArray[np.float32]
    ) -> SampleBlock | Gap | None:
        previous_header, previous_arrival_time = self._header, self._arrival_time
        self._header, self._arrival_time, self._timeout_count = header, time.perf_counter(), 0
        if header.key != self._address.key:
            self._header = None
            return self._interrupt_stream("the ring buffer was cleared or reassigned")
        if previous_header is None or header.start_position != previous_header.start_position:
            age = (header.write_position - header.start_position) % POSITION_MODULUS
            is_recent = age <= _MAX_REPLAY_SECONDS * self._address.sample_rate
            self._read_position = header.start_position if is_recent else header.write_position
            return self._interrupt_stream("another Synth has replaced the one that called `listen`")

        written_count = (header.write_position - previous_header.write_position) % POSITION_MODULUS
        unread_count = (header.write_position - self._read_position) % POSITION_MODULUS
        elapsed_seconds = self._arrival_time - previous_arrival_time
        # The positions alone cannot reveal a delay of a multiple of their modulus.
        if max(unread_count, elapsed_seconds * self._address.sample_rate) > RING_LENGTH:
            self._read_position = header.write_position
            return self._interrupt_stream("samples were overwritten before they were read")
        self._idle_poll_count = 0 if written_count else self._idle_poll_count + 1
        if not self._is_streaming and not written_count:
            self._read_position = header.write_position
        elif unread_count:
            return self._create_block(samples, written_count, unread_count)
        elif self._idle_poll_count >= _MAX_IDLE_POLL_COUNT:
            return self._interrupt_stream("the Synth that called `listen` has ended or is paused")
        return None

    def _create_block(
        self, samples: NDArray[np.float32], written_count: int, unread_count: int
    ) -> SampleBlock:
        sample_rate, samples = self._address.sample_rate, samples[:unread_count]
        backlog_count = unread_count - len(samples)
        self._is_streaming = True
        self._read_position = (self._read_position + len(samples)) % POSITION_MODULUS
        self._request_length = min(
            max(backlog_count + 2 * written_count, _MIN_REQUEST_SAMPLES), _MAX_REQUEST_SAMPLES
        )
        write_time = self._clock.estimate_end_time(written_count, self._arrival_time)
        end_time = write_time - backlog_count / sample_rate
        samples[~np.isfinite(samples)] = 0
        return SampleBlock(samples, end_time, self._arrival_time)

    def _interrupt_stream(self, cause: str) -> Gap | None:
        """Return a Gap, unless this interruption has already been reported."""
        was_streaming, self._is_streaming = self._is_streaming, False
        self._clock.reset()
        return Gap(f"gap in the audio from scsynth: {cause}.") if was_streaming else None


def _parse_reply(packet: bytes) -> tuple[_Header, int, int, NDArray[np.float32]]:
    """Return the header, the poll id, and the first sample's ring index with the samples."""
    if not packet.startswith(_REPLY_ADDRESS):
        raise ValueError("expected a /b_setn message")
    offset = packet.index(0, len(_REPLY_ADDRESS)) // 4 * 4 + 4  # after the type tags
    *header, poll_id, index, count = _REPLY_FIELDS.unpack_from(packet, offset)
    samples = np.frombuffer(packet, ">f4", count, offset + _REPLY_FIELDS.size)
    return _Header(*map(int, header)), poll_id, index - HEADER_LENGTH, samples
