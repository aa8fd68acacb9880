"""Runs the Quark's examples and the code blocks in its help page and the manual."""

import re

import pytest

from tests.support.audio import synthesise_pattern, write_audio, write_kit
from tests.support.command import run_planetree
from tests.support.shared import REPOSITORY_ROOT
from tests.support.supercollider import OUTPUT_MONITOR_CODE, QUARK_DIRECTORY, SIMULATED_INPUT_CODE

pytestmark = pytest.mark.needs("sclang", "scsynth", "jackd")


def extract_blocks(file_name):
    text = (QUARK_DIRECTORY / "Examples" / file_name).read_text()
    return re.findall(r"(?ms)^\(\n.*?^\)$|^\( [^\n]*\)", text)


def test_every_example_file_has_a_test():
    names = {path.stem for path in (QUARK_DIRECTORY / "Examples").iterdir()}
    assert names == {
        "bare-tree",
        "teach-a-voice",
        "answer-hits",
        "map-a-controller",
        "conduct-with-gestures",
    }


def test_bare_tree_example_runs(booted_sclang):
    booted_sclang.run(OUTPUT_MONITOR_CODE)
    classify, play, free = extract_blocks("bare-tree.scd")
    assert booted_sclang.evaluate(classify) == [4, 5, 6, 7]
    for code in (play, "~waitForOutput.()", free):
        booted_sclang.run(code)


def test_teach_a_voice_example_runs(booted_sclang, start_server, tmp_path):
    booted_sclang.use_server(start_server(tmp_path / "show").port)
    play, aah, stop, shh, _, train, configure, free = extract_blocks("teach-a-voice.scd")
    wait = "~waitForInputs.(50)"
    select_noise = "~inputSynth.set(\\isNoise, 1); s.sync; ~waitForInputs.(20)"
    teach = (play, wait, aah, wait, stop, select_noise, shh, wait, stop, train)
    for code in (
        SIMULATED_INPUT_CODE,
        OUTPUT_MONITOR_CODE,
        *teach,
        configure,
        "~waitForOutput.()",
        free,
    ):
        booted_sclang.run(code)


def test_answer_hits_example_runs(booted_sclang, start_server, tmp_path):
    write_kit(tmp_path / "kit")
    run_planetree("train", tmp_path / "kit", "-o", tmp_path / "kit.ptree")
    write_audio(tmp_path / "input.wav", synthesise_pattern(["kick", "snare", "hat"] * 80))
    booted_sclang.use_server(
        start_server(tmp_path / "kit.ptree", "--audio", tmp_path / "input.wav").port
    )
    play, free = extract_blocks("answer-hits.scd")
    for code in (OUTPUT_MONITOR_CODE, play, "~waitForOutput.()"):
        booted_sclang.run(code)
    hits = booted_sclang.evaluate("""
        var hits = [];
        p.onHit = { |...hit| hits = hits.add(hit) };
        ~waitUntil.({ hits.size >= 6 });
        hits.keep(6)""")
    assert " ".join(label for _, label, *_ in hits) in "kick snare hat " * 3
    assert all(
        0 < confidence <= 1 and -60 < loudness < 0 for _, _, confidence, loudness, *_ in hits
    )
    booted_sclang.run(free)


def test_map_a_controller_example_runs(booted_sclang, start_server, tmp_path):
    booted_sclang.use_server(start_server(tmp_path / "show").port)
    play, record_low, stop, record_high, _, train, free = extract_blocks("map-a-controller.scd")
    booted_sclang.run(OUTPUT_MONITOR_CODE)
    booted_sclang.run("b = Bus.control(s, 2); ~controller = { In.kr(b, 2) }")
    move = "b.set(%s, 0); s.sync; 0.1.wait"
    for code in (play, "~waitForOutput.()", record_low, "0.4.wait", stop, move % 1):
        booted_sclang.run(code)
    for code in (record_high, "0.4.wait", stop, train, move % 0.5):
        booted_sclang.run(code)
    frequency, cutoff = booted_sclang.evaluate(
        "p.onValues = { |values| ~values = values }; ~waitUntil.({ ~values.notNil }); ~values"
    )
    assert 120 < frequency < 320 and 600 < cutoff < 4800
    booted_sclang.run(free)


def test_conduct_with_gestures_example_runs(booted_sclang, start_server, tmp_path):
    booted_sclang.use_server(start_server(tmp_path / "show").port)
    play, record_circle, record_swipe, stop, train, free = extract_blocks(
        "conduct-with-gestures.scd"
    )
    booted_sclang.run(OUTPUT_MONITOR_CODE)
    booted_sclang.run(r"""
        b = Bus.control(s, 2);
        ~controller = { In.kr(b, 2) };
        ~durations = Pseq([0.3, 0.38, 0.4, 0.32, 0.35]).asStream;
        ~draw = { |height|
            var hasEnded = false;
            { |height|
                var angle = Env([0, 0, 2pi, 2pi], [0.1, ~durations.next, 0.15]).kr(Done.freeSelf);
                Out.kr(b, [1 - cos(angle), sin(angle) * height])
            }.play(args: [height: height]).onFree { hasEnded = true };
            ~waitUntil.({ hasEnded })
        }""")
    booted_sclang.run(play)
    booted_sclang.run("~waitUntil.({ x.notNil }); s.sync")
    for record, height in [(record_circle, 1), (record_swipe, 0)] * 2:
        booted_sclang.run(f"{record}; ~draw.({height}); {stop}")
    booted_sclang.run(f"{train}; ~waitUntil.({{ p.kind == \\gesture and: {{ p.revision > 0 }} }})")
    booted_sclang.run("0.5.wait; ~draw.(1); ~waitForOutput.()")
    booted_sclang.wait_for(r"\[ ?circle, ")
    booted_sclang.run(free)


def test_help_page_code_runs(booted_sclang, start_server, tmp_path):
    booted_sclang.use_server(start_server(tmp_path / "show").port)
    text = (QUARK_DIRECTORY / "HelpSource/Classes/PlaneTreeRT.schelp").read_text()
    classify, treedist, teach, request, play, free = re.findall(r"(?ms)^code::\n(.*?)^::$", text)
    assert (booted_sclang.evaluate(classify), booted_sclang.evaluate(treedist)) == (2, 4)
    for code in (
        OUTPUT_MONITOR_CODE,
        teach,
        "~waitUntil.({ p.revision == 1 })",
        request,
        play,
        "~waitForOutput.()",
        free,
    ):
        booted_sclang.run(code)
    booted_sclang.wait_for(r"\[ ?high, ")


def test_manual_code_runs(booted_sclang, start_server, tmp_path):
    booted_sclang.use_server(start_server(tmp_path / "show").port)
    text = (REPOSITORY_ROOT / "docs/supercollider.md").read_text()
    teach, *other_blocks = re.findall(r"(?ms)^```supercollider\n(.*?)^```$", text)
    booted_sclang.run(SIMULATED_INPUT_CODE)
    booted_sclang.run(OUTPUT_MONITOR_CODE)
    for line in teach.splitlines():
        booted_sclang.run(line + "\n")
        if "p.record" in line:
            booted_sclang.run("~waitForInputs.(50); ~inputSynth.set(\\isNoise, 1)")
    booted_sclang.run("~waitUntil.({ p.revision == 1 })")
    for code in (*other_blocks, "~waitForOutput.()"):
        booted_sclang.run(code)
