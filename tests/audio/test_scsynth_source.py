"""ScsynthSource against a simulated scsynth, which answers one poll for each call."""

import socket

import numpy as np
import pytest

from planetree_rt.audio.scsynth_source import (
    HEADER_LENGTH,
    RING_LENGTH,
    Gap,
    SampleBlock,
    ScsynthAddress,
    ScsynthSource,
)
from tests.support.ring_buffer import RingBuffer
from tests.support.server import encode_message

KEY, SAMPLE_RATE = 77, 48000


class SimulatedScsynth(RingBuffer):
    """Each sample that it writes is the count of samples written before it."""

    def __init__(self, udp_socket):
        super().__init__(udp_socket, KEY)
        self.written_count = 0
        self.source = ScsynthSource(ScsynthAddress(*udp_socket.getsockname(), 9, KEY, SAMPLE_RATE))

    def write_samples(self, count):
        self.append_samples(self.written_count + np.arange(count))
        self.written_count += count

    def run_period(self, sample_count, extra_packets=()):
        self.write_samples(sample_count)
        for packet in [*extra_packets, *self.create_replies()]:
            assert len(packet) <= 9216
            self.socket.sendto(packet, self.sender)
        return self.source.read_event()


@pytest.fixture
def scsynth():
    with socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
        udp_socket.bind(("127.0.0.1", 0))
        udp_socket.settimeout(10)
        simulation = SimulatedScsynth(udp_socket)
        assert simulation.run_period(64) is None
        yield simulation
        simulation.source.close()


def test_no_sample_is_lost_across_wraparounds_and_backlogs(scsynth):
    sample_counts = [*np.random.default_rng(0).choice([64, 256, 1000, 4096], 40), 50_000]
    events = [scsynth.run_period(count) for count in sample_counts + [64] * 10]
    samples = np.concatenate([event.samples for event in events])
    assert np.array_equal(samples, np.arange(scsynth.written_count))


def test_end_time_excludes_the_backlog(scsynth):
    block = scsynth.run_period(SAMPLE_RATE)
    backlog_seconds = (scsynth.written_count - len(block.samples)) / SAMPLE_RATE
    assert block.arrival_time - block.end_time == pytest.approx(backlog_seconds)


def test_lost_late_and_malformed_replies_lose_no_sample(scsynth):
    scsynth.run_period(64)
    scsynth.write_samples(64)
    late_replies = scsynth.create_replies()
    assert scsynth.source.read_event() is None
    malformed_packets = [b"", b"/b_setn\0,iii", late_replies[0][:-9], encode_message("/fail")]
    block = scsynth.run_period(64, late_replies + malformed_packets)
    assert np.array_equal(block.samples, np.arange(128, 256))


def test_non_finite_samples_become_silence(scsynth):
    scsynth.buffer[HEADER_LENGTH + RING_LENGTH - 4999 :][:2] = np.nan, np.inf
    assert scsynth.run_period(64).samples[:4].tolist() == [0, 0, 0, 3]


def overwrite_ring(scsynth):
    return [scsynth.run_period(RING_LENGTH + 64)]


def pause_synth(scsynth):
    return [scsynth.run_period(0) for _ in range(9)]


def replace_synth(scsynth):
    scsynth.buffer[1] = scsynth.buffer[2]
    return [scsynth.run_period(64)]


def reassign_buffer(scsynth):
    scsynth.buffer[0] = KEY + 1
    events = [scsynth.run_period(64) for _ in range(3)]
    scsynth.buffer[0] = KEY
    return events


def ignore_polls(scsynth):
    events = []
    for _ in range(3):
        scsynth.create_replies()
        events.append(scsynth.source.read_event())
    return events


@pytest.mark.parametrize(
    ("interrupt", "expected_cause"),
    [
        (overwrite_ring, "overwritten"),
        (pause_synth, "paused"),
        (replace_synth, "replaced"),
        (reassign_buffer, "reassigned"),
        (ignore_polls, "not responding"),
    ],
)
def test_interruption_is_reported_once_and_stream_resumes(scsynth, interrupt, expected_cause):
    assert isinstance(scsynth.run_period(SAMPLE_RATE // 2), SampleBlock)
    while scsynth.run_period(64).samples[-1] != scsynth.written_count - 1:
        pass
    interruption_index = scsynth.written_count
    [gap] = filter(None, interrupt(scsynth))
    assert isinstance(gap, Gap) and expected_cause in gap.message
    events = [scsynth.run_period(64) for _ in range(4)]
    samples = np.concatenate([event.samples for event in events if event])
    assert samples[0] >= interruption_index
    assert np.array_equal(samples, np.arange(samples[0], scsynth.written_count))
