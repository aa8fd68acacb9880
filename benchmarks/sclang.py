"""Classification from SuperCollider, with sclang, scsynth and `planetree serve`.

`PlaneTreeRT.classify` alternates with the stock `PlaneTree.classify`, whose missing `sumF` method
is defined as `sum`. Round trips are timed in sclang, with one message in flight; the baseline is a
message from sclang to itself. In a Synth, the input toggles 17 times per second and the Synth
counts the samples until its path changes. scsynth runs on a dummy JACK server with a period of 256
samples, so a reply from another process takes effect only at the start of the next period.
"""

import tempfile
from pathlib import Path

import numpy as np

import planetree_rt as pt
from benchmarks.timing import print_table
from tests.support.server import ServerProcess
from tests.support.supercollider import (
    QUARK_DIRECTORY,
    SAMPLE_RATE,
    export_rows,
    start_jack,
    start_sclang,
)
from tests.support.trees import make_random_frames

PERIOD_SAMPLES = 256
RNG = np.random.default_rng(0)

ROUND_TRIP_TEMPLATE = """
var condition = Condition.new, start, latencies = Array.new(3000);
var handleReply = {{ latencies.add(Main.elapsedTime - start); condition.unhang }};
{setup};
3000.do {{ start = Main.elapsedTime; {send}; condition.hang }};
latencies"""

SYNTH_LATENCY_TEMPLATE = r"""
var delays = [], synths, responder = OSCFunc({{ |msg| delays = delays.add(msg[3]) }}, '/delay');
SynthDef(\toggle, {{
    var input = LFPulse.kr(17 / 2), path = p.{method}([input] ++ (0 ! 12)).asArray.first;
    var blockCount = Integrator.kr(DC.kr(1));
    SendReply.kr(Changed.kr(path), '/delay', blockCount - Latch.kr(blockCount, Changed.kr(input)));
}}).add;
s.sync;
synths = {{ Synth(\toggle) }} ! {synth_count};
~waitUntil.({{ delays.size >= (110 * {synth_count}) }});
synths.do(_.free);
s.sync;
responder.free;
delays.drop(10 * {synth_count}) * s.options.blockSize"""


def measure_local_classify(lang, directory):
    for dimensions, depth in ((2, 4), (13, 8), (104, 8), (511, 4)):
        frames = make_random_frames(RNG, dimensions, depth)
        points = RNG.normal(size=(300, dimensions))
        trials = lang.evaluate(f"""
            var tree = {export_rows(directory / "tree", frames)};
            var points = {export_rows(directory / "points", points)};
            {{ [PlaneTree, PlaneTreeRT].collect {{ |class|
                {{ points.do(class.classify(_, tree)) }}.bench(false)
            }} }} ! 7""")
        stock_us, quark_us = np.min(trials, axis=0) / len(points) * 1e6
        yield dimensions, depth, f"{stock_us:.1f}", f"{quark_us:.1f}", f"{stock_us / quark_us:.1f}x"


def format_latency_row(name, latencies_ms):
    return name, *(f"{latency:.2f}" for latency in np.percentile(latencies_ms, [50, 99, 100]))


def measure_latencies(lang):
    cases = {
        "sclang to itself (baseline)": {
            "setup": "~echo = OSCFunc(handleReply, '/echo'); ~localAddr = NetAddr.localAddr",
            "send": "~localAddr.sendMsg('/echo')",
        },
        "`p.classify`": {"setup": "~point = 0.5 ! 13", "send": "p.classify(~point, handleReply)"},
    }
    for name, code_fragments in cases.items():
        latency_seconds = np.array(lang.evaluate(ROUND_TRIP_TEMPLATE.format(**code_fragments)))
        yield format_latency_row(name, latency_seconds * 1e3)
    for method, synth_count in (("kr", 1), ("kr", 30), ("localKr", 1)):
        code = SYNTH_LATENCY_TEMPLATE.format(method=method, synth_count=synth_count)
        latencies_ms = np.array(lang.evaluate(code)) / SAMPLE_RATE * 1e3
        yield format_latency_row(f"`p.{method}`, Synths: {synth_count}", latencies_ms)


def main():
    with tempfile.TemporaryDirectory() as directory_name, start_jack(PERIOD_SAMPLES) as jack_env:
        directory = Path(directory_name)
        (directory / "sum.sc").write_text("+ Object { sumF { ^this.sum } }")
        frames = make_random_frames(RNG, 13, 8)
        frames[0, :-2] = np.r_[np.eye(13)[0] / 2, np.eye(13)[0]]  # the root tests input 0 > 0.5
        pt.PlaneTree(frames).write(directory / "bench.npy")
        with start_sclang(include=[QUARK_DIRECTORY, directory], environment=jack_env) as lang:
            header = ["D", "Depth", "Stock, µs", "PlaneTreeRT, µs", "Speed-up"]
            print_table("`classify` in sclang", header, measure_local_classify(lang, directory))
            with ServerProcess(directory / "bench.npy") as server:
                lang.boot_scsynth()
                lang.use_server(server.port)
                lang.run("p = PlaneTreeRT(\\bench).load; ~waitUntil.({ p.loadedRevision.notNil })")
                period_ms = PERIOD_SAMPLES / SAMPLE_RATE * 1e3
                print_table(
                    f"Latency from input to result, D 13, depth 8, audio period {period_ms:.2f} ms",
                    ["Method", "Median, ms", "p99", "Max"],
                    measure_latencies(lang),
                )


if __name__ == "__main__":
    main()
