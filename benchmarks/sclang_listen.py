"""`p.listen` against the device route, with sclang, scsynth and `planetree serve`.

- Delay: one Synth sends a drum loop both to `listen` and to the JACK port that the server captures.
  Two copies of one model analyse the two routes, and the added delay is the difference between the
  arrival times of their hits at one subscriber. Each hit also starts a Synth through `mapSynth`,
  and scsynth measures the samples from the onset to that Synth, with and without `p.latency`.
  scsynth subtracts JACK's output latency from it, and an xrun shifts scsynth's clock for seconds.
- Loss: four Synths send sawtooth waves that count samples, for ten minutes (or for the minutes in
  `python -m benchmarks.sclang_listen MINUTES`). The server listens to all four and reports its
  gaps. This process reads the same ring buffers with the same class, and checks every sample.
"""

import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from planetree_rt.audio.scsynth_source import Gap, SampleBlock, ScsynthAddress, ScsynthSource
from tests.support.audio import synthesise_pattern, write_audio, write_kit
from tests.support.command import run_planetree
from tests.support.server import ServerProcess
from tests.support.supercollider import LOOPBACK, SAMPLE_RATE, quote_path, start_jack, start_sclang

PERIOD_SAMPLES = 256
PERIOD_MS = 1000 * PERIOD_SAMPLES / SAMPLE_RATE
HIT_COUNT, HIT_INTERVAL_SECONDS = 300, 0.17
LATENCY_SECONDS = 0.1
SIGNAL_COUNT = 4
COUNTER_MODULUS = 2**16

DRUM_LOOP_TEMPLATE = r"""
var buffer = Buffer.read(s, {path});
var responseBus = Bus.audio(s);
SynthDef(\response, {{
    OffsetOut.ar(responseBus, Impulse.ar(0));
    Line.kr(0, 0, 0.01, doneAction: 2)
}}).add;
s.sync;
p = PlaneTreeRT(\listen).mapSynth(\snare, \response);
OSCFunc({{ |message| ~delays = ~delays.add(message[3] / s.sampleRate) }}, '/response');
x = {{
    var position = Phasor.ar(0, 1, 0, BufFrames.ir(buffer));
    var drums = BufRd.ar(1, buffer, position, interpolation: 1);
    p.listen(drums);
    SendReply.ar(In.ar(responseBus), '/response', position);
    drums
}}.play(addAction: \addToTail);
~waitUntil.({{ p.listening }})"""

RESPONSE_TEMPLATE = """
p.latency = {latency};
0.5.wait;
~delays = [];
~waitUntil.({{ ~delays.size >= 100 }});
~delays"""

COUNTERS_CODE = rf"""
var clients = {SIGNAL_COUNT}.collect {{ |index| PlaneTreeRT("counter" ++ index) }};
clients.do {{ |client|
    {{ client.listen(Phasor.ar(0, 1, 0, {COUNTER_MODULUS}) * (1 / {COUNTER_MODULUS})) }}.play
}};
~waitUntil.({{ clients.every(_.listening) }});
clients.collect {{ |client|
    var listener = client.slotAt(\listener);
    [s.addr.port, listener.slotAt(\bufnum), listener.slotAt(\key)]
}}"""


def receive_hits(client):
    """Return the hits' arrival times for the device route and for `listen`."""
    hits = {"device": [], "listen": []}
    for name in hits:
        client.send(f"{name}/subscribe")
    while min(map(len, hits.values())) < HIT_COUNT:
        reply = client.receive()
        if reply.method_name == "hit":
            hits[reply.address.split("/")[2]].append(time.perf_counter())
    return np.array(hits["device"]), np.array(hits["listen"])


def measure_delay(lang, directory, jack_env):
    samples = synthesise_pattern(["snare"], HIT_INTERVAL_SECONDS)
    samples = np.array_split(samples, 3)[1]  # one interval, starting at the hit
    loop_path = write_audio(directory / "loop.wav", samples, SAMPLE_RATE, subtype="FLOAT")
    model_paths = directory / "device.ptree", directory / "listen.ptree"
    run_planetree("train", write_kit(directory / "kit"), "-o", model_paths[0])
    shutil.copy(*model_paths)
    with ServerProcess(*model_paths, "--audio", "SuperCollider", env=jack_env) as server:
        lang.use_server(server.port)
        lang.run(DRUM_LOOP_TEMPLATE.format(path=quote_path(loop_path)))
        device_times, listen_times = receive_hits(server.create_client())
        response_delays = {
            latency: np.array(lang.evaluate(RESPONSE_TEMPLATE.format(latency=latency)))
            for latency in ("nil", LATENCY_SECONDS)
        }
        lang.run("x.free; p.free")

    def format_row(name, seconds, target=""):
        return name, *(f"{ms:.2f}" for ms in np.percentile(1000 * seconds, [50, 99, 100])), target

    differences = listen_times[1:-1, None] - device_times  # a route may lack the first or last hit
    delays = differences[np.arange(len(differences)), np.abs(differences).argmin(axis=1)]
    yield format_row("delay added to the device route", delays, f"{2 * PERIOD_MS:.2f}")
    for latency, delays in response_delays.items():
        yield format_row(f"onset to response, `latency` {latency}", delays)
        yield format_row("its deviation from the median", np.abs(delays - np.median(delays)))


def check_counter(address, duration_seconds):
    """Return the counts of samples, discontinuities and gaps."""
    sample_count = discontinuity_count = gap_count = 0
    previous_value, deadline = np.empty(0), time.perf_counter() + duration_seconds
    with closing(ScsynthSource(address)) as source:
        while time.perf_counter() < deadline:
            match source.read_event():
                case Gap():
                    gap_count += 1
                case SampleBlock(samples):
                    values = np.r_[previous_value, samples * COUNTER_MODULUS]
                    discontinuity_count += np.count_nonzero(np.diff(values) % COUNTER_MODULUS != 1)
                    sample_count, previous_value = sample_count + len(samples), values[-1:]
    return sample_count, discontinuity_count, gap_count


def measure_loss(lang, directory, duration_seconds):
    with ServerProcess(directory / "show") as server, ThreadPoolExecutor(SIGNAL_COUNT) as pool:
        lang.use_server(server.port)
        addresses = [
            ScsynthAddress(LOOPBACK, *fields, SAMPLE_RATE)
            for fields in lang.evaluate(COUNTERS_CODE)
        ]
        results = list(pool.map(check_counter, addresses, [duration_seconds] * SIGNAL_COUNT))
        for index, counts in enumerate(results):
            yield index + 1, *counts, lang.output.count(f"(counter{index}): gap")


def main():
    duration_minutes = float(sys.argv[1]) if sys.argv[1:] else 10
    with (
        tempfile.TemporaryDirectory() as directory_name,
        start_jack(PERIOD_SAMPLES) as jack_env,
        start_sclang(environment=jack_env) as lang,
    ):
        lang.boot_scsynth()
        print_table(
            f"`listen`, {HIT_COUNT} hits, audio period {PERIOD_MS:.2f} ms",
            ["", "Median, ms", "p99", "Max", "Target p99"],
            measure_delay(lang, Path(directory_name), jack_env),
        )
        print_table(
            f"`listen` for {duration_minutes:g} minutes (target: no discontinuity or gap)",
            ["Signal", "Samples", "Discontinuities", "Gaps", "Gaps reported by the server"],
            measure_loss(lang, Path(directory_name), 60 * duration_minutes),
        )


if __name__ == "__main__":
    main()
