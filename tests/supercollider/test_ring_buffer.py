"""The ring buffer that `listen` writes in scsynth, read by ScsynthSource without a server."""

from contextlib import closing

import numpy as np
import pytest

from planetree_rt.audio.scsynth_source import Gap, SampleBlock, ScsynthAddress, ScsynthSource
from tests.support.supercollider import LOOPBACK, SAMPLE_RATE, find_free_port

pytestmark = pytest.mark.needs("sclang", "scsynth", "jackd")

# Each Synth counts up from its `start` control.
SETUP_CODE = r"""
p = PlaneTreeRT(\counter);
SynthDef(\counter, { |start| p.listen(Phasor.ar(0, 1, start, start + 4e6) * [0.5, 1.5]) }).add;
s.sync;
x = Synth(\counter, [start: 0]);
s.sync;
p.slotAt(\listener).slotAt(\key)"""


def read_samples(source, count):
    blocks = []
    while sum(map(len, blocks)) < count:
        if event := source.read_event():
            assert isinstance(event, SampleBlock), event
            blocks.append(event.samples)
    return np.concatenate(blocks)


def wait_for_gap(source):
    while not isinstance(event := source.read_event(), Gap):
        pass
    return event.message


def test_samples_are_exact_and_only_the_newest_synth_writes(booted_sclang):
    booted_sclang.use_server(find_free_port())
    key = booted_sclang.evaluate(SETUP_CODE)
    port, buffer_count = booted_sclang.evaluate("[s.addr.port, s.options.numBuffers]")
    address = ScsynthAddress(LOOPBACK, port, buffer_count - 1, key, SAMPLE_RATE)
    with closing(ScsynthSource(address)) as source:
        assert np.all(np.diff(read_samples(source, SAMPLE_RATE)) == 1)
        for code, expected_cause, expected_start in [
            (r"y = Synth(\counter, [start: 4e6])", "replaced", 4e6),
            ("y.free", "replaced", 0),
            (r"y = Synth.tail(s, \counter, [start: 8e6])", "replaced", 8e6),
            ("y.run(false)", "replaced", 0),
            (f"s.sendMsg('/b_free', {buffer_count - 1})", "", 0),
        ]:
            booted_sclang.send_code(code)
            assert expected_cause in wait_for_gap(source)
            samples = read_samples(source, SAMPLE_RATE // 10)
            assert np.all(np.diff(samples) == 1) and 0 <= samples[0] - expected_start < 4e6
        booted_sclang.send_code("CmdPeriod.run")
        assert "has ended" in wait_for_gap(source)
    assert "no buffer data" not in booted_sclang.output
    error_code = "try { { p.listen(SinOsc.kr) }.asSynthDef } { |error| error.what }"
    assert "audio-rate" in booted_sclang.evaluate(error_code)
