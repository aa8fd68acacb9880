"""Runs the tutorial's code blocks in order, and checks what its text promises."""

import re

import pytest

from tests.support.supercollider import QUARK_DIRECTORY

pytestmark = pytest.mark.needs("sclang", "scsynth", "jackd")

# For each block, the patterns that it must post.
EXPECTED_OUTPUT = [
    ["both servers are ready"],
    ["listening to scsynth"],
    ["browser: http://"],
    [r"1 kick \(\d+ examples\), 2 snare \(\d+ examples\)", "held-out"],
    [r"\[ ?kick, ", r"\[ ?snare, "],
    [r"id +examples +label", r"3 hat \(\d+ examples\)", r"\[ ?hat, "],
    [r"\(pad\): trained"],
    [r"\(wand\): trained, revision 1: 1 up .*, 2 down"],
    [r"\[ ?kick, ", r"\[ ?hat, ", r"gesture: down"],
    ["the server has stopped"],
]


def test_tutorial_code_runs(booted_sclang):
    text = (QUARK_DIRECTORY / "HelpSource/Tutorials/PlaneTreeRT-Tutorial.schelp").read_text()
    blocks = re.findall(r"(?ms)^code::\n(.*?)^::$", text)
    booted_sclang.prepare_boot()
    for block, patterns in zip(blocks, EXPECTED_OUTPUT, strict=True):
        start = len(booted_sclang.output)
        booted_sclang.run(block)
        for pattern in patterns:
            booted_sclang.wait_for(pattern, start)
        if "openPage" in block:
            booted_sclang.run("0.6.wait")  # until the test stroke has decayed
