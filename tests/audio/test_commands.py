"""Teaching, playing and settings over OSC, on one server that listens to simulated buses."""

import shutil
import tomllib
from contextlib import ExitStack

import numpy as np
import pytest

from planetree_rt import Model
from planetree_rt.audio.drums import KIT, RATE, mix, stroke
from planetree_rt.core.features.clips import decode_clip
from tests.support.audio import generate_noise, synthesise_pattern
from tests.support.gestures import RAMPS, train_synthetic_model
from tests.support.ring_buffer import SimulatedBus
from tests.support.server import ServerProcess
from tests.support.server_requests import expect_error, write_model

KIT_NAMES = ("first", "second", "settings", "gaps", "window", "take")


@pytest.fixture(scope="module")
def show_directory(tmp_path_factory, kit_model_path, version_1_model):
    directory = tmp_path_factory.mktemp("show")
    for name in KIT_NAMES:
        shutil.copy(kit_model_path, directory / f"{name}.ptree")
    version_1_model.save(directory / "old.ptree")
    train_synthetic_model(RAMPS).save(directory / "wand.ptree")
    write_model(directory / "vectors.ptree")
    return directory


@pytest.fixture(scope="module")
def server(show_directory):
    with ServerProcess(show_directory) as server:
        yield server


@pytest.fixture
def client(server):
    return server.create_client()


@pytest.fixture
def connect_bus(client):
    """Return a function that subscribes to a model, and makes a new bus its input."""
    with ExitStack() as stack:

        def connect_bus(model_name):
            bus = stack.enter_context(SimulatedBus())
            reply = client.call(f"{model_name}/listen", *bus.listen_arguments, expect="done")
            assert reply[0] == "listen"
            stack.callback(client.call, f"{model_name}/unlisten", expect="done")
            client.call(f"{model_name}/subscribe", expect="subscribed")
            stack.callback(client.call, f"{model_name}/unsubscribe", expect="unsubscribed")
            return bus

        yield connect_bus


def play_and_drain(client, bus, model_name, *signals):
    """Return the replies that `signals` cause. A repeated `listen` is the barrier."""
    bus.play(*signals)
    client.send(f"{model_name}/listen", *bus.listen_arguments)
    replies = []
    while (reply := client.receive()).method_name != "done":
        replies.append(reply)
    return replies + client.drain_replies(model_name)


def play_labels(client, bus, model_name, samples):
    return [reply.params[1] for reply in play_and_drain(client, bus, model_name, samples)]


def read_model_settings(show_directory, model_name):
    return tomllib.loads((show_directory / "show.toml").read_text())["models"][model_name]


def test_models_listen_to_different_signals(client, connect_bus, kit_model_path):
    buses = {name: connect_bus(name) for name in ("first", "second")}
    labels = Model.load(kit_model_path).labels
    for name, drum_names in [("first", ["kick", "hat"]), ("second", ["snare", "kick"])]:
        replies = play_and_drain(client, buses[name], name, synthesise_pattern(drum_names))
        assert [reply.address for reply in replies] == [f"/planetree/{name}/hit"] * 2
        for (_, params), drum_name in zip(replies, drum_names, strict=True):
            path, label, confidence, loudness, velocity, number, age = params
            assert (label, labels[number - 1]) == (drum_name, drum_name)
            assert path > 1 and 0 < confidence <= 1 and -25 < loudness < -5
            assert 0.5 < velocity <= 1 and age > 0


def test_simultaneous_instruments_give_one_hit_each(client, connect_bus):
    rng = np.random.default_rng(3)
    samples = mix([(0.3, stroke(KIT[name], rng)) for name in ("kick", "hat")], 0.8)
    samples += 1e-4 * generate_noise(0.8)
    assert sorted(play_labels(client, connect_bus("first"), "first", samples)) == ["hat", "kick"]


def test_take_that_precedes_listen_keeps_its_audio_and_trains(client, connect_bus, show_directory):
    client.call("new/record", "kick", expect="done")
    bus = connect_bus("new")
    bus.play(synthesise_pattern(["kick"] * 4, 0.5))
    assert client.call("new/record", "hat", expect="done") == ["record", 4]
    bus.play(synthesise_pattern(["hat"] * 4, 0.5))
    assert client.call("new/stop", expect="done") == ["stop", 8]
    client.call("new/train", expect="score")
    play_and_drain(client, bus, "new")
    pattern = ["hat", "kick", "kick"]
    assert play_labels(client, bus, "new", synthesise_pattern(pattern, seed=9)) == pattern
    clips = map(decode_clip, Model.load(show_directory / "new.ptree").examples.audio)
    assert [np.abs(clip.samples).max() for clip in clips] == pytest.approx([0.5] * 8, rel=0.2)


def test_settings_apply_to_playing_and_recording_and_are_saved(client, connect_bus, show_directory):
    bus, pattern = connect_bus("settings"), synthesise_pattern(["snare"] * 4)
    loud_and_soft = np.concatenate([pattern, pattern / 8])
    assert len(play_labels(client, bus, "settings", loud_and_soft)) == 8
    assert client.call("settings/threshold", -24, expect="done") == ["threshold", 24]
    client.call("settings/record", "snare", expect="done")
    assert len(play_labels(client, bus, "settings", loud_and_soft)) == 4
    assert client.call("settings/stop", expect="done") == ["stop", 28]
    client.call("settings/min-interval", 400, expect="done")
    client.call("settings/sensitivity", 0.6, expect="done")
    assert read_model_settings(show_directory, "settings") == {
        "threshold_db": -24,
        "min_interval_ms": 400,
        "sensitivity": 0.6,
    }
    client.call("settings/threshold", "auto", expect="done")
    assert len(play_labels(client, bus, "settings", loud_and_soft)) == 4
    assert "threshold_db" not in read_model_settings(show_directory, "settings")


def test_window_and_mode_retrain_from_the_kept_audio(client, connect_bus, show_directory):
    bus = connect_bus("window")
    assert client.call("window/mode", "phrases", expect="done") == ["mode", 24]
    client.wait_for("score")
    client.call("window/window", 33, expect="score")
    recipe = Model.load(show_directory / "window.ptree").recipe
    assert (recipe["mode"], recipe["listen_ms"]) == ("phrases", 33)
    assert read_model_settings(show_directory, "window") == {"mode": "phrases", "listen_ms": 33}
    play_and_drain(client, bus, "window")
    (reply,) = play_and_drain(client, bus, "window", synthesise_pattern(["hat"], 0.5))
    assert reply.params[1] == "hat"


def test_mode_change_during_a_take_loses_no_sound(client, connect_bus):
    bus, samples = connect_bus("take"), synthesise_pattern(["snare"], 0.3)
    client.call("take/record", "snare", expect="done")
    bus.play(samples[: RATE // 3])
    client.call("take/mode", "phrases", expect="trained")
    bus.play(samples)
    assert client.call("take/stop", expect="done") == ["stop", 26]


@pytest.mark.parametrize("request_arguments", [("old/window", 33), ("old/mode", "phrases")])
def test_analysis_that_needs_missing_audio_is_reverted(
    client, connect_bus, show_directory, request_arguments
):
    bus = connect_bus("old")
    assert "no audio" in expect_error(client, *request_arguments)
    client.call("old/train", expect="score")
    assert read_model_settings(show_directory, "old") == {}
    play_and_drain(client, bus, "old")
    assert play_labels(client, bus, "old", synthesise_pattern(["kick", "hat"])) == ["kick", "hat"]


def test_gesture_model_takes_sensitivity_only(client, show_directory):
    assert client.call("wand/sensitivity", 0.25, expect="done")[0] == "sensitivity"
    assert read_model_settings(show_directory, "wand") == {"sensitivity": 0.25}
    assert "audio models only" in expect_error(client, "wand/min-interval", 50)


def test_gap_is_reported_and_is_no_onset(client, connect_bus):
    bus, tone = connect_bus("gaps"), 0.3 * np.sin(2 * np.pi * 200 * np.arange(RATE) / RATE)
    signal = (tone + 0.1 * generate_noise(1)) * np.linspace(1, 0, RATE) ** 2
    signals = synthesise_pattern([]), None, signal, synthesise_pattern(["kick"])
    error, hit = play_and_drain(client, bus, "gaps", *signals)
    assert error.params[0] == "/planetree/gaps/listen" and "gap" in error.params[1]
    assert hit.params[1] == "kick"


def test_audio_model_without_input_rejects_record(client):
    assert "Serve with --audio" in expect_error(client, "second/record", "kick")


@pytest.mark.parametrize(
    ("address", "arguments", "message"),
    [
        ("first/threshold", [3], "from -120 to 0"),
        ("first/threshold", [float("nan")], "from -120 to 0"),
        ("first/threshold", [], "Send: threshold"),
        ("first/sensitivity", ["high"], "expected numbers"),
        ("first/min-interval", [1], "from 10 to 2000"),
        ("first/channel", [1.5], "an integer"),
        ("first/mode", ["drums"], "strikes"),
        ("first/mode", [], "Send: mode"),
        ("first/window", [1], "3 to 2000"),
        ("first/listen", [57110, 0, 1], "expected 4 numbers"),
        ("first/listen", [0, 0, 1, RATE], "the port"),
        ("first/listen", [57110, 0, 1, 100], "sample rate"),
        ("vectors/threshold", [-40], "takes vectors"),
        ("vectors/listen", [57110, 0, 1, RATE], "cannot classify audio"),
    ],
)
def test_invalid_command_is_rejected(client, address, arguments, message):
    assert message in expect_error(client, address, *arguments)
