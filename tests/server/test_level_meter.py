import sys
from types import SimpleNamespace

import pytest

from planetree_rt.cli.level_meter import show_level_meter
from planetree_rt.server.adapters.audio_status import InputLevel
from planetree_rt.server.snapshots import InferenceResult


@pytest.mark.parametrize("is_terminal", [True, False])
def test_meter_is_drawn_only_on_terminal_with_escaped_labels(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    hits = iter([("kit", InferenceResult(2, "[red]\x1b[9m", 0.5, 1, -12, 0.25))])
    levels = [InputLevel(["kit", "voice"], -36.0), InputLevel(["snare"], -120.0)]
    source = SimpleNamespace(get_input_levels=lambda: levels, overflow_count=2)
    with show_level_meter(source, lambda: hits):
        pass
    output = capsys.readouterr().err
    expected = [
        *("#" * 15, "-36 dB  kit, voice", "-120 dB  snare", "overflows: 2"),
        *(r"kit: [red]\x1b[9m", "confidence  50%", "velocity 0.25"),
    ]
    assert all(text in output for text in expected) if is_terminal else not output
