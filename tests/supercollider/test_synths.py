"""Synths in scsynth that send requests to a `planetree serve` process."""

import json

import numpy as np
import pytest

import planetree_rt as pt
from tests.support.command import run_planetree
from tests.support.shared import DATA_DIRECTORY
from tests.support.supercollider import SIMULATED_INPUT_CODE, export_rows, quote_path

pytestmark = pytest.mark.needs("sclang", "scsynth", "jackd")


@pytest.mark.needs("shared")
def test_all_methods_give_same_paths_for_recorded_drum_hits(booted_sclang, start_server, tmp_path):
    data_path = DATA_DIRECTORY / "sp-tools/snaretraining.json"
    run_planetree("train", data_path, "-o", tmp_path / "snare.ptree")
    run_planetree("export", tmp_path / "snare.ptree", tmp_path / "snare.wav")
    model = pt.Model.load(tmp_path / "snare.ptree")
    rows = model.examples.points
    assert rows.shape == (224, 104)
    booted_sclang.use_server(start_server(tmp_path / "snare.ptree").port)
    actual = booted_sclang.evaluate(f"""
        var rows = {export_rows(tmp_path / "rows", rows)}, bus = Bus.control(s, 6);
        var resultCount = 0;
        var tree = Buffer.read(s, {quote_path(tmp_path / "snare.wav")}), synth;
        p = PlaneTreeRT(\\snare).load.onResult_({{ resultCount = resultCount + 1 }});
        ~waitUntil.({{ p.loadedRevision.notNil }});
        SynthDef(\\routes, {{
            var in = \\row.kr(0 ! 104), remote = p.answerKr(in, \\trigger.tr);
            Out.kr(bus, [remote[0], PlaneTree.kr(tree, in), PlaneTreeRT.kr(tree, in)]
                ++ p.localKr(in) ++ remote[1])
        }}).add;
        s.sync;
        synth = Synth(\\routes);
        rows.collect {{ |row, i|
            synth.set(\\row, row, \\trigger, 1);
            ~waitUntil.({{ resultCount == (i + 1) }});
            s.sync;
            ~readBus.(bus)
        }}""")
    paths, numbers = model.tree.classify(rows), model.leaf_classes[model.tree.find_leaves(rows)] + 1
    assert len(set(numbers)) == len(model.labels)
    assert actual == np.column_stack([paths] * 4 + [numbers] * 2).tolist()


def test_each_synth_and_call_has_independent_gate_and_results(
    booted_sclang, start_server, split_tree
):
    booted_sclang.use_server(start_server(split_tree).port)
    booted_sclang.run(r"""
        p = PlaneTreeRT(\split);
        SynthDef(\twice, { |out, x, open = 1|
            Out.kr(out, [p.kr(x, open), p.kr(K2A.ar(1 - x), open)])
        }).add;
        s.sync;
        b = Bus.control(s, 6);
        z = [[0.9, 1], [0.1, 1], [0.9, 0]].collect { |v, i|
            Synth(\twice, [out: b.index + (2 * i), x: v[0], open: v[1]])
        };
        ~waitForBus.(b, [2, 3, 3, 2, -1e9, -1e9]);
        z[0].set(\open, 0, \x, 0.1);
        z[1].set(\x, 0.9);
        z[2].set(\open, 0.001);
        ~waitForBus.(b, [2, 3, 2, 3, 2, 3]);
        z[0].set(\open, 1);
        ~waitForBus.(b, [3, 2, 2, 3, 2, 3]);
        // Each is freed before its reply.
        50.do { { FreeSelf.kr(Impulse.kr(0)); p.kr(0.9) }.play; s.sync }""")


def test_request_rate_depends_on_input_and_gate(booted_sclang, start_server, split_tree):
    booted_sclang.use_server(start_server(split_tree).port)
    counts = booted_sclang.evaluate(r"""
        var counts = Order.new, hasEnded = false;
        p = PlaneTreeRT(\split);
        OSCFunc({ |msg| counts[msg[2]] = (counts[msg[2]] ? 0) + 1 }, '/planetree/split/synth/ask');
        {
            p.kr(Sweep.kr);
            p.kr(Sweep.kr, rate: 30);
            p.kr(PulseCount.kr(Impulse.kr(43)));
            p.kr(0.5);
            p.kr(Sweep.kr, Impulse.kr(7));
            p.kr(Sweep.kr, Impulse.kr(0));
            Line.kr(0, 1, 0.99, doneAction: 2)
        }.play.onFree { hasEnded = true };
        ~waitUntil.({ hasEnded });
        counts.array""")
    assert counts == pytest.approx([100, 30, 43, 10, 7, 1], rel=0.11)


def test_synths_recover_from_cmd_period_and_restart_of_either_server(
    booted_sclang, start_server, split_tree
):
    server = start_server(split_tree)
    booted_sclang.use_server(server.port)
    play_code = r"b = Bus.control(s, 2); Synth(\both, [out: b]); ~waitForBus.(b, [%d, %d])"
    booted_sclang.run(r"""
        p = PlaneTreeRT(\split);
        SynthDef(\both, { |out| Out.kr(out, [p.kr(0.9), p.localKr(0.9)[0]]) }).add;
        s.sync""")
    booted_sclang.run(play_code % (2, 2))
    booted_sclang.send_code("CmdPeriod.run")
    booted_sclang.run("s.sync;" + play_code % (2, 2))

    server.kill()
    booted_sclang.wait_for("no reply from")
    split_tree.write_text(json.dumps([[2, 1, 1, 1]]))
    server = start_server(split_tree, port=server.port)
    booted_sclang.run("~waitForBus.(b, [3, 3])")

    reboot_code = """
        var hasQuit = false;
        s.quit({ hasQuit = true });
        ~waitUntil.({ hasQuit });
        s.bootSync;
        s.sync"""
    booted_sclang.run(reboot_code)
    booted_sclang.run(play_code % (3, 3))

    server.stop()  # which deletes its exported files
    booted_sclang.run(reboot_code)
    booted_sclang.run(play_code % (-1e9, 3))


def test_teaching_line_by_line_records_and_trains(booted_sclang, start_server, tmp_path):
    booted_sclang.use_server(start_server(tmp_path / "show").port)
    booted_sclang.run(SIMULATED_INPUT_CODE)
    booted_sclang.send_code(r"p = PlaneTreeRT(\voice);")
    booted_sclang.send_code("{ p.kr(MFCC.kr(FFT(LocalBuf(1024), SoundIn.ar), 13)) }.play;")
    booted_sclang.run("p.onResult = { |path, label| ~label = label }")
    for is_noise, label in enumerate(["aah", "shh"]):
        booted_sclang.run(f"~inputSynth.set(\\isNoise, {is_noise}); s.sync; ~waitForInputs.(20)")
        booted_sclang.send_code(f"p.record(\\{label});")
        booted_sclang.run("~waitForInputs.(50)")
        booted_sclang.send_code("p.stop;")
    booted_sclang.send_code("p.train;")
    booted_sclang.run(r"""
        ~waitUntil.({ ~label == \shh });
        ~inputSynth.set(\isNoise, 0);
        ~waitUntil.({ ~label == \aah });
        ~totalCount = p.examples""")
    booted_sclang.send_code("p.undo;")
    booted_sclang.run("~waitUntil.({ p.examples < ~totalCount })")
    total_count, remaining_count = booted_sclang.evaluate("[~totalCount, p.examples]")
    assert remaining_count >= 45 and total_count - remaining_count >= 45
    assert booted_sclang.output.count("PlaneTreeRT(voice)") <= 10, booted_sclang.output


def test_teaching_in_one_block_reports_empty_takes(booted_sclang, start_server, tmp_path):
    booted_sclang.use_server(start_server(tmp_path / "show").port)
    booted_sclang.send_code(r"""
        p = PlaneTreeRT(\voice);
        { p.kr(MFCC.kr(FFT(LocalBuf(1024), SoundIn.ar), 13)) }.play;
        p.record(\aah); p.stop;  p.record(\shh); p.stop;
        p.train;  p.undo;""")
    booted_sclang.wait_for("stop done, 0 examples")
    assert booted_sclang.evaluate("~waitUntil.({ p.connected }); 2.wait; p.revision") == 0
    assert booted_sclang.output.count("PlaneTreeRT(voice)") <= 9, booted_sclang.output
