"""End-to-end tests of audio input, through a real server."""

import re
import shutil

import psutil
import pytest

from planetree_rt import Examples, Model
from planetree_rt.audio.drums import RATE
from planetree_trainer.learners.learn import learn
from tests.support.audio import synthesise_pattern, write_audio
from tests.support.command import run_planetree
from tests.support.ring_buffer import SimulatedBus
from tests.support.server import OscClient
from tests.support.supercollider import quote_path, start_jack, start_sclang, start_scsynth
from tests.support.terminal import run_in_terminal

needs_jack = pytest.mark.needs("jackd", "scsynth", "sclang")


def load_drums(lang, kit_directory):
    """Define `~playHit.(name, output)` in sclang, which plays one stroke from a Synth."""
    buffers = ", ".join(
        f"{name}: Array.fill(8, {{ |i| "
        f'Buffer.read(s, {quote_path(kit_directory / name)} +/+ i ++ ".wav") }})'
        for name in ("kick", "snare", "hat")
    )
    lang.run(f"""
        var drums = ({buffers}), count = 0;
        SynthDef(\\drum, {{ |buffer, out| Out.ar(out, PlayBuf.ar(1, buffer, doneAction: 2)) }}).add;
        s.sync;
        ~playHit = {{ |name, out = 0|
            count = count + 1;
            Synth(\\drum, [buffer: drums[name][count % 8], out: out])
        }}""")


def test_file_input_sends_hits_to_target(start_server, kit_model_path, tmp_path):
    drum_names = ["snare", "kick", "hat", "kick"]
    with OscClient() as target:
        path = write_audio(tmp_path / "groove.flac", synthesise_pattern(drum_names), 44100)
        server = start_server(
            kit_model_path, "--audio", path, "--send-to", f"127.0.0.1:{target.port}"
        )
        hits = [target.wait_for("hit") for _ in drum_names]
    assert [label for _, label, *_ in hits] == drum_names
    for leaf_path, _, confidence, loudness, *_ in hits:
        assert leaf_path > 1 and 0 < confidence <= 1 and -25 < loudness < -5
    server.wait_for_line("played to its end")
    assert server.create_client().call("kit/status", expect="info")[1] == 24


def test_window_option_retrains_at_startup(start_server, kit_model_path, tmp_path):
    shutil.copy(kit_model_path, tmp_path)
    with OscClient() as target:
        start_server(tmp_path, "--listen-ms", 12, "--send-to", target.port)
        target.wait_for("trained")
    assert Model.load(tmp_path / "kit.ptree").recipe["listen_ms"] == 12


def test_sound_in_progress_is_saved_at_shutdown(start_server, tmp_path):
    server = start_server(tmp_path / "show")
    with SimulatedBus() as bus:
        client = server.create_client()
        client.call("m/listen", *bus.listen_arguments, expect="done")
        client.call("m/record", "tom", expect="done")
        bus.play(synthesise_pattern(["tom"], 0.3)[: RATE // 2])
        assert server.stop() == 0
    assert start_server(tmp_path / "show").create_client().call("m/status", expect="info")[1] == 1


def test_invalid_window_option_is_rejected():
    result = run_planetree("serve", "--port=0", "--mode=continuous", "--listen-ms=0", status=2)
    assert "--listen-ms is 0; expected 3 to 2000" in result.stderr


def test_model_with_flucoma_features_rejects_audio_input(tmp_path):
    recipe = {"kind": "vectors", "source": "FluCoMa"}
    learn(Examples.from_labels([[0], [1]], ["a", "b"], recipe=recipe)).save(tmp_path / "m.ptree")
    result = run_planetree("serve", tmp_path / "m.ptree", "--port=0", "--audio=default", status=2)
    assert "computed by FluCoMa" in result.stderr


def test_demo_classifies_every_hit_and_exits():
    output = run_planetree("demo").stdout
    assert "16 of 16 hits were classified correctly" in output, output
    assert len(re.findall(r"played \w+ +detected \w+ .* after +[\d.]+ ms", output)) == 16


def test_demo_shows_level_meter_on_terminal():
    with run_in_terminal("demo") as screen:
        output = screen.read_until()
        assert screen.process.wait() == 0, output
    assert "###" in output and "kit: snare" in output and "16 of 16" in output


@needs_jack
def test_sclang_receives_labels_of_synth_played_through_jack(start_server, kit_model_path):
    drum_names = ["kick", "hat", "snare", "snare", "kick", "hat"]
    with start_jack() as jack, start_scsynth(jack) as port, start_sclang(port) as lang:
        load_drums(lang, kit_model_path.parent / "sounds")
        server = start_server(kit_model_path, "--audio", "supercoll", "--channel", 2, env=jack)
        lang.run(f"""
            var subscribed = false;
            ~labels = [];
            OSCFunc({{ subscribed = true }}, '/planetree/kit/subscribed');
            ~kit = PlaneTreeRT(\\kit, NetAddr("127.0.0.1", {server.port}));
            ~kit.onHit = {{ |path, label| ~labels = ~labels.add(label) }};
            ~waitUntil.({{ subscribed }});
            0.5.wait;
            {drum_names}.do {{ |name, index|
                ~playHit.(\\snare, 0);
                0.1.wait;
                ~playHit.(name, 1);
                ~waitUntil.({{ ~labels.size > index }});
                0.4.wait
            }}""")
        assert lang.evaluate("~labels") == drum_names
        server.stop()


@needs_jack
def test_model_is_trained_on_examples_recorded_from_device(start_server, kit_model_path, tmp_path):
    with start_jack() as jack, start_scsynth(jack) as port, start_sclang(port) as lang:
        load_drums(lang, kit_model_path.parent / "sounds")
        server = start_server(tmp_path / "show", "--audio", "SuperCollider", env=jack)
        client = server.create_client()
        lang.run("0.5.wait")
        for example_count, name in [(4, "kick"), (8, "hat")]:
            client.call("live/record", name, expect="done")
            lang.run(f"4.do {{ 0.3.wait; ~playHit.(\\{name}); s.sync }}; 0.1.wait")
            assert client.call("live/stop", expect="done") == ["stop", example_count]
        client.call("live/subscribe", expect="subscribed")
        client.call("live/train", expect="trained")
        for name in ("hat", "kick"):
            lang.run(f"0.4.wait; ~playHit.(\\{name})")
            assert client.wait_for("hit")[1] == name
        server.stop()


@needs_jack
def test_lost_input_is_reported_and_capture_resumes(start_server, kit_model_path):
    with start_jack() as jack:
        with start_scsynth(jack):
            device_table = run_planetree("devices", env=jack).stdout
            assert re.search(r"\d+  SuperCollider +2 +48000  JACK", device_table)
            server = start_server(kit_model_path, "--audio", "SuperCollider", env=jack)
        server.wait_for_line("'SuperCollider' is lost")
        client = server.create_client()
        client.call("kit/subscribe", expect="subscribed")
        with start_scsynth(jack) as port, start_sclang(port) as lang:
            load_drums(lang, kit_model_path.parent / "sounds")
            server.wait_for_line("is back")
            lang.run("0.5.wait; ~playHit.(\\snare)")
            assert client.wait_for("hit")[1] == "snare"
            server.stop()


@pytest.mark.needs("jackd")
def test_hung_capture_process_is_restarted(start_server, kit_model_path):
    with start_jack() as jack:
        server = start_server(kit_model_path, "--audio", "system", env=jack)
        children = psutil.Process(server.process.pid).children()
        (capture_process,) = [
            child
            for child in children
            if any("portaudio" in mapping.path for mapping in child.memory_maps())
        ]
        server.wait_for_line("only exact zeros")
        capture_process.suspend()
        server.wait_for_line("'system' is lost")
        assert server.create_client().call("kit/status", expect="info")[1] == 24
        server.wait_for_line("is back")
        assert not capture_process.is_running()
        server.stop()
