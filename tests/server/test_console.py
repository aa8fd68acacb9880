from planetree_trainer.learners.learn import learn
from planetree_trainer.sounds.material import read_sounds
from tests.support.audio import synthesise_pattern, write_audio, write_kit
from tests.support.terminal import run_in_terminal


def test_warnings_are_printed_while_level_meter_is_shown(tmp_path):
    learn(read_sounds([write_kit(tmp_path / "kit", strokes=3)])).save(tmp_path / "kit.ptree")
    beat = write_audio(tmp_path / "beat.wav", synthesise_pattern(["kick", "snare"]))
    with run_in_terminal("serve", tmp_path / "kit.ptree", "--port", 0, "--audio", beat) as screen:
        assert "played to its end" in screen.read_until("played to its end")


def test_unencodable_path_is_printed_with_escapes(start_server, tmp_path):
    start_server(tmp_path / "Łódź", env={"PYTHONIOENCODING": "ascii"}).wait_for_line(
        r"saved in .*u0141"
    )
