"""A simulation of scsynth with the ring buffer that the Quark's `listen` writes."""

import queue
import socket
import threading
import time
from contextlib import suppress

import numpy as np
from pythonosc.osc_bundle import OscBundle

from planetree_rt.audio.drums import RATE
from planetree_rt.audio.scsynth_source import HEADER_LENGTH, POSITION_MODULUS, RING_LENGTH
from planetree_rt.osc.codec import encode_message
from tests.support.server import TIMEOUT_SECONDS

_PERIOD_LENGTH = 1024  # samples
_PERIOD_SECONDS = 0.25 * _PERIOD_LENGTH / RATE
_NOISE_RMS = 1e-4


class RingBuffer:
    def __init__(self, udp_socket, key):
        self.socket = udp_socket
        self.buffer = np.zeros(HEADER_LENGTH + RING_LENGTH, np.float32)
        self.buffer[:HEADER_LENGTH] = key, POSITION_MODULUS - 5000, POSITION_MODULUS - 5000

    def append_samples(self, samples):
        position = int(self.buffer[2])
        self.buffer[HEADER_LENGTH + (position + np.arange(len(samples))) % RING_LENGTH] = samples
        self.buffer[2] = (position + len(samples)) % POSITION_MODULUS

    def create_replies(self):
        """Receive one poll, and return the packets that answer it."""
        packet, self.sender = self.socket.recvfrom(65535)
        replies = []
        for request in list(OscBundle(packet))[1:]:
            buffer_number, *ranges = request.params
            arguments = [buffer_number]
            for start, count in zip(ranges[::2], ranges[1::2], strict=True):
                assert start + count <= len(self.buffer)
                arguments += [start, count, *self.buffer[start : start + count].tolist()]
            replies.append(encode_message("/b_setn", *arguments))
        return replies


class SimulatedBus(RingBuffer):
    """A context manager. It writes one period per poll, at up to four times real time.

    Between calls of `play` it writes background noise, but only in real time, to save CPU.
    """

    def __init__(self, key=1):
        super().__init__(socket.socket(type=socket.SOCK_DGRAM), key)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.settimeout(0.1)
        self.listen_arguments = (self.socket.getsockname()[1], 0, key, RATE)
        self._events, self._is_closed = queue.SimpleQueue(), False
        self._thread = threading.Thread(target=self._answer_polls)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_closed = True
        self._thread.join()
        self.socket.close()

    def play(self, *signals):
        """Write `signals`, and wait until they were read. None replaces the Synth."""
        for signal in signals:
            periods = [None] if signal is None else _split_periods(signal)
            for period in periods:
                self._events.put(period)
        self._events.put(is_read := threading.Event())
        assert is_read.wait(TIMEOUT_SECONDS)

    def _answer_polls(self):
        rng = np.random.default_rng(0)
        while not self._is_closed:
            with suppress(TimeoutError):
                for packet in self.create_replies():
                    self.socket.sendto(packet, self.sender)
                time.sleep(_PERIOD_SECONDS * (4 if self._events.empty() else 1))
                event = () if self._events.empty() else self._events.get()
                if event is None:
                    self.buffer[1], event = self.buffer[2], self._events.get()
                if isinstance(event, threading.Event):
                    event.set()
                if not isinstance(event, np.ndarray):
                    event = rng.normal(0, _NOISE_RMS, _PERIOD_LENGTH)
                self.append_samples(event)


def _split_periods(signal):
    return np.split(signal, range(_PERIOD_LENGTH, len(signal), _PERIOD_LENGTH))
