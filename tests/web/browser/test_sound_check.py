"""A sound model's page, with a file as the audio input."""

import io
import json
import re
import tomllib
from urllib.parse import urljoin

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from planetree_trainer.sounds.training import train_audio
from tests.support.audio import synthesise_pattern, write_audio, write_kit
from tests.support.server import ServerProcess
from tests.web.browser.steps import (
    PHONE,
    add_classes,
    expect_no_horizontal_overflow,
    get_button,
    get_centre,
)

pytestmark = pytest.mark.needs("chromium")

PATTERN_REPEAT_COUNT = 200  # the input plays once, and must outlast the tests on a loaded machine
MAX_FRAME_COUNT = 500


@pytest.fixture(scope="module")
def kit_model(tmp_path_factory):
    return train_audio([write_kit(tmp_path_factory.mktemp("kit"), ("kick", "snare"), strokes=5)])


@pytest.fixture(scope="module")
def audio_show(tmp_path_factory, kit_model):
    directory = tmp_path_factory.mktemp("audio-show")
    kit_model.save(directory / "kit.ptree")
    return directory


@pytest.fixture(scope="module")
def audio_server(tmp_path_factory, audio_show):
    samples = np.tile(synthesise_pattern(["kick", "snare"], 0.4), PATTERN_REPEAT_COUNT)
    path = write_audio(tmp_path_factory.mktemp("input") / "pattern.wav", samples)
    with ServerProcess(audio_show, "--web", 0, "--audio", path) as server:
        yield server


def test_sound_model_without_audio_input_says_so(open_model, kit_model):
    page = open_model(kit_model)
    expect(page.locator("#no-audio-note")).to_be_visible()
    expect(page.locator("#level-row")).to_be_hidden()


def test_first_take_has_a_meter_and_can_be_played(open_new_model, audio_server):
    page = open_new_model(audio_server, **PHONE)
    add_classes(page, "drums")
    expect(page.locator("#level")).to_have_text(re.compile(r"-\d+ dB"))
    page.get_by_label("Hands free").check()
    get_button(page, "Record drums").tap()
    expect(page.locator("#teaching-hint")).to_have_text("Play.")
    expect(page.locator("#level-row")).to_be_visible()
    expect(page.locator("#class-list .example-count")).not_to_have_text("0")
    get_button(page, "Record drums").tap()

    waveform = page.get_by_alt_text("Waveform of take")
    waveform.scroll_into_view_if_needed()
    assert waveform.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    expect_no_horizontal_overflow(page)
    play_button = page.get_by_role("button", name="Play take")
    with page.expect_request(re.compile("/take-audio")) as request:
        play_button.tap()
    expect(play_button).to_have_text("Play")  # once the audio has ended
    expect(page.get_by_role("alert")).to_be_hidden()
    samples, _ = soundfile.read(io.BytesIO(page.request.get(request.value.url).body()))
    assert np.abs(samples).max() == pytest.approx(0.5, abs=0.1)


def test_latest_hit_is_mapped_near_the_examples_of_its_class(open_page, audio_server, kit_model):
    page = open_page(audio_server, "#model=kit")
    with page.expect_websocket() as connection:
        page.reload()
    points = page.request.get(urljoin(page.url, "/scene?model=kit")).json()["points"]
    example_positions, mapped_labels = np.c_[points["x"], points["y"]], set()
    for _ in range(MAX_FRAME_COUNT):
        status = json.loads(connection.value.wait_for_event("framereceived")).get("model")
        if status and status["position"]:
            label = kit_model.predict(status["point"])
            nearest_row = np.linalg.norm(example_positions - status["position"], axis=1).argmin()
            assert kit_model.labels[points["classes"][nearest_row]] == label
            mapped_labels.add(label)
        if len(mapped_labels) == 2:
            break
    assert mapped_labels == {"kick", "snare"}


def test_hits_are_shown_and_settings_are_saved(open_page, audio_server, audio_show):
    page = open_page(audio_server, "#model=kit")
    for label in ("kick", "snare"):
        hit = page.locator("#recent-hits li").filter(has_text=label).first
        expect(hit).to_have_text(re.compile(rf"{label}[1-9]\d*%"))
    expect(page.locator("#level-history")).not_to_have_attribute("data-onset-count", "0")
    expect(page.locator("#tree .active .leaf-label")).to_have_text(re.compile("kick|snare"))
    expect(page.locator("#example-advice li")).to_have_text(
        ["kick: 5 of 8 sounds", "snare: 5 of 8 sounds"]
    )

    def read_settings():
        return tomllib.loads((audio_show / "show.toml").read_text())["models"]["kit"]

    client = audio_server.create_client()
    client.call("kit/subscribe", expect="subscribed")
    page.get_by_label("Sensitivity").first.fill("0.7")
    assert client.wait_for("done")[0] == "sensitivity"
    assert read_settings()["sensitivity"] == 0.7

    x, y = get_centre(page.get_by_role("slider", name="Threshold"))
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x, page.locator("#level-history").bounding_box()["y"])
    page.mouse.up()
    assert client.wait_for("done")[0] == "threshold"
    assert read_settings()["threshold_db"] == 0
    expect(page.locator("#level-history")).to_have_attribute("data-onset-count", "0")
    expect(page.locator("#threshold")).to_have_text("Threshold 0 dB")

    page.get_by_label("Window, ms").fill("40")
    page.keyboard.press("Enter")
    assert client.wait_for("done")[0] == "window"
    page.get_by_label("Mode", exact=True).select_option("phrases")
    assert client.wait_for("done")[0] == "mode"
    assert read_settings().items() >= {"listen_ms": 40, "mode": "phrases"}.items()
