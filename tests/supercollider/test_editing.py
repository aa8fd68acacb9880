"""The client's editing commands, regression methods and posted reports."""

import tomllib

import pytest

pytestmark = pytest.mark.needs("sclang")


def test_takes_are_listed_and_edited_and_changed_class_numbers_are_posted(
    lang, start_server, tmp_path
):
    lang.use_server(start_server(tmp_path / "show").port)
    lang.run(r"""
        p = PlaneTreeRT(\hand).create;
        ~recordTake = { |label, x, count|
            p.record(label);
            count.do { |i| p.send([x + (i / 100)]) };
            p.stop
        };
        ~getTakes = {
            var rows;
            p.takes { |takes| rows = takes.collect(_.atAll(#[\id, \label, \examples])) };
            ~waitUntil.({ rows.notNil });
            rows
        };
        [[\low, 0, 5], ["high up", 1, 6], [\low, 2, 7]].do { |take| ~recordTake.(*take) };
        p.train.takes""")
    lang.wait_for(r"trained, revision 1: 1 low \(12 examples\), 2 high up \(6 examples\)\n")
    lang.wait_for(r"id +examples +label\n +\d+ +5 +low\n +\d+ +6 +high up\n +\d+ +7 +low\n")
    first_id, second_id, third_id = (row[0] for row in lang.evaluate("~getTakes.()"))
    lang.run(f"p.relabelTake({third_id}, 3).deleteTake({first_id}).rename('high up', \\top)")
    assert lang.evaluate("~getTakes.()") == [[second_id, "top", 6], [third_id, "3", 7]]
    lang.wait_for("2 was high up, and is now top")
    assert lang.evaluate("p.clear; ~getTakes.()") == []
    assert len(lang.evaluate("p.undo; ~getTakes.()")) == 2
    lang.wait_for(r"undo done, 13 examples \(.*clear")
    lang.run("p.train; ~waitUntil.({ p.revision == 2 }); p.restoreTree")
    lang.run("~waitUntil.({ p.revision == 3 }); p.delete")
    lang.wait_for("delete done, 0 examples\n")


def test_audio_settings_are_saved_in_the_units_of_the_server(lang, start_server, tmp_path):
    lang.use_server(start_server(tmp_path / "show").port)
    lang.run(r"""
        p = PlaneTreeRT(\kit).create;
        p.threshold(-42).sensitivity(0.75).minInterval(0.125).mode(\strikes).window(20).channel(2);
        """)
    lang.wait_for("channel done")
    settings = tomllib.loads((tmp_path / "show/show.toml").read_text())["models"]["kit"]
    assert settings == {
        "threshold_db": -42,
        "sensitivity": 0.75,
        "min_interval_ms": 125,
        "mode": "strikes",
        "listen_ms": 20,
        "channel": 2,
    }
    assert "threshold must be a number" in lang.evaluate(
        "try { p.threshold } { |error| error.what }"
    )


@pytest.mark.needs("scsynth", "jackd")
def test_values_reach_callbacks_and_synths(booted_sclang, start_server, tmp_path):
    booted_sclang.use_server(start_server(tmp_path / "show").port)
    values = booted_sclang.evaluate(r"""
        var values;
        p = PlaneTreeRT(\pad);
        b = Bus.control(s, 6);
        {
            var outputs = [2, 1].collect { |count| p.valuesKr(0.5, count, initialValues: [7, 8]) };
            Out.kr(b, outputs.flat ++ p.answerKr(0.5))
        }.asSynthDef(name: \values).add;
        11.do { |i| p.recordValues([100 + (10 * i), i.neg]).send(i / 10) };
        p.stop;
        s.sync;
        ~waitUntil.({ p.examples == 11 });
        Synth(\values);
        ~waitForBus.(b, [7, 8, 7, -1e9, 0, 0]);
        p.train;
        ~waitUntil.({ p.revision == 1 });
        p.classify(0.5, { |result| values = result });
        ~waitUntil.({ values.notNil });
        ~waitForBus.(b, values ++ [values[0], -1e9, 0, 0]);
        values""")
    assert values == pytest.approx([150, -5], rel=0.1)
    booted_sclang.wait_for("valuesKr has count 1; the model outputs 2 values")
    booted_sclang.wait_for("the model outputs values, not classes")
    assert booted_sclang.output.count("record-values done") == 1
