"""A whole show from sclang: booting, teaching from a private bus, and responding to hits."""

import csv
import io

import numpy as np
import pytest
import soundfile

from tests.support.audio import synthesise_pattern, write_audio
from tests.support.command import run_planetree
from tests.support.supercollider import SAMPLE_RATE, quote_path

pytestmark = pytest.mark.needs("sclang", "scsynth", "jackd")

LABELS = ("kick", "snare", "hat")
LATENCY_SECONDS = 0.5  # allows for a loaded machine

# Channel 0 of `~bus` is the model's input. Responses mark channels 1 and 2.
SETUP_CODE = r"""
~bus = Bus.audio(s, 3);
~playFile = { |path|
    var buffer = Buffer.read(s, path), hasEnded = false;
    s.sync;
    { Out.ar(~bus, PlayBuf.ar(1, buffer, doneAction: 2)) }.play.onFree { hasEnded = true };
    ~waitUntil.({ hasEnded })
};
SynthDef(\mark, { |number|
    OffsetOut.ar(~bus.index + 1, Impulse.ar(0) * number);
    Line.kr(0, 0, 0.01, doneAction: 2)
}).add;
// Room noise, without which the start of a file's own noise would be an onset.
{ Out.ar(~bus, WhiteNoise.ar(0.00035)) }.play;
s.sync;
p = PlaneTreeRT(\kit);
p.onHit = { |...hit| ~hits = ~hits.add(hit) };
{
    p.listen(In.ar(~bus));
    Out.ar(~bus.index + 2, T2A.ar(p.trigKr(\snare)))
}.play(addAction: \addToTail);
~waitUntil.({ p.listening }, 80);
0.2.wait"""

RECORD_BUS_TEMPLATE = r"""
var buffer = Buffer.alloc(s, 8 * s.sampleRate, 3), recorder;
s.sync;
recorder = {{ RecordBuf.ar(In.ar(~bus, 3), buffer, loop: 0); 0 }}.play(addAction: \addToTail);
~hits = [];
~playFile.({input_path});
{latency}.wait;
recorder.free;
buffer.write({output_path}, "wav", "float");
s.sync;
~hits"""


def write_pattern(path, labels, seed):
    samples = synthesise_pattern(labels, 0.2, seed)
    return quote_path(write_audio(path, samples, SAMPLE_RATE, subtype="FLOAT"))


def test_show_taught_from_a_bus_labels_it_as_classify_labels_its_recording(booted_sclang, tmp_path):
    lang = booted_sclang
    lang.prepare_boot()
    lang.run(f"PlaneTreeRT.boot({quote_path(tmp_path / 'show')})")
    lang.run(SETUP_CODE)
    for seed, label in enumerate(LABELS):
        path = write_pattern(tmp_path / f"{label}.wav", [label] * 6, seed)
        lang.run(f"p.record(\\{label}); ~playFile.({path}); p.stop.mapSynth(\\{label}, \\mark)")
    lang.run(f"p.train; p.latency = {LATENCY_SECONDS}")
    lang.wait_for(r"1 kick \(6 examples\), 2 snare \(6 examples\), 3 hat \(6 examples\)")
    lang.wait_for("held-out")  # the final tree is installed

    expected_labels = np.random.default_rng(0).choice(LABELS, 16).tolist()
    hits = lang.evaluate(
        RECORD_BUS_TEMPLATE.format(
            input_path=write_pattern(tmp_path / "pattern.wav", expected_labels, seed=9),
            output_path=quote_path(tmp_path / "bus.wav"),
            latency=LATENCY_SECONDS + 0.2,
        )
    )
    recording, marks, snare_triggers = soundfile.read(tmp_path / "bus.wav")[0].T
    soundfile.write(tmp_path / "input.wav", recording, SAMPLE_RATE, "FLOAT")
    output = run_planetree("classify", tmp_path / "show/kit.ptree", tmp_path / "input.wav").stdout
    rows = list(csv.DictReader(io.StringIO(output)))
    _, labels, _, _, velocities, numbers, ages = map(list, zip(*hits, strict=True))
    assert labels == [row["label"] for row in rows] == expected_labels
    assert velocities == pytest.approx([float(row["velocity"]) for row in rows], abs=0.02)
    assert numbers == [LABELS.index(label) + 1 for label in labels]
    assert min(ages) > 0
    assert sorted(marks[marks > 0]) == sorted(numbers)
    assert np.count_nonzero(snare_triggers) == labels.count("snare")
    assert "gap" not in lang.output


def test_gap_is_reported_and_is_not_an_onset_and_models_hear_their_own_signals(
    booted_sclang, start_server, tmp_path
):
    lang = booted_sclang
    lang.use_server(start_server(tmp_path / "show").port)
    lang.run(r"""
        p = PlaneTreeRT(\drone);
        q = PlaneTreeRT(\clicks);
        SynthDef(\drone, { p.listen(PinkNoise.ar(0.1)) }).add;
        y = { q.listen(Decay.ar(T2A.ar(\click.tr), 0.05) * WhiteNoise.ar(0.5)) }.play;
        s.sync;
        x = Synth(\drone);
        ~waitUntil.({ p.listening and: { q.listening } }, 80);
        0.5.wait;
        p.record(\noise);
        q.record(\click)""")
    for code in ("x.run(false); 0.3.wait; x.run", r"x.free; 0.3.wait; x = Synth(\drone)"):
        lang.run(f"{code}; y.set(\\click, 1); 0.5.wait")
    lang.run("p.stop; q.stop")
    assert lang.wait_for(r"\(drone\): stop done, (\d+)")[1] == "0"
    assert lang.wait_for(r"\(clicks\): stop done, (\d+)")[1] == "2"
    assert "(drone): gap in the audio" in lang.output and "(clicks): gap" not in lang.output
    assert not lang.evaluate("p.unlisten; p.listening")
