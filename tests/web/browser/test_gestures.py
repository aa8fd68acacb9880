"""Teaching gestures on the pad."""

import tomllib

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.gestures import trace_circle
from tests.web.browser.steps import (
    add_classes,
    expect_counts,
    expect_recording,
    get_button,
    train_model,
)

pytestmark = pytest.mark.needs("chromium")

CIRCLE = 0.5 + 0.6 * trace_circle(np.linspace(0, 1, 40))
PATHS = {"clockwise": CIRCLE, "anticlockwise": CIRCLE[::-1]}  # y points down
# The page's own timer moves the pointer, so that a gesture's speed does not depend on how long
# Playwright takes to deliver each movement.
MOVE_POINTER = """async (pad, points) => {
  for (const [clientX, clientY] of points) {
    pad.dispatchEvent(new PointerEvent("pointermove", { pointerId: 1, clientX, clientY }));
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}"""


def draw_gesture(page, label):
    pad = page.locator("#map")
    pad.scroll_into_view_if_needed()
    box = pad.bounding_box()
    points = (PATHS[label] * [box["width"], box["height"]] + [box["x"], box["y"]]).tolist()
    page.mouse.move(*points[0])
    page.mouse.down()
    pad.evaluate(MOVE_POINTER, points)
    page.mouse.up()


def test_gestures_are_taught_and_detected_on_the_pad(
    open_new_model, client, model_name, show_directory
):
    page = open_new_model()
    get_button(page, "Gestures").click()
    add_classes(page, *PATHS)
    for label in [*PATHS] * 2:
        get_button(page, f"Record {label}").click()
        expect_recording(page, label)
        draw_gesture(page, label)
        expect_recording(page, label, False)
    expect_counts(page, 2, 2)
    train_model(page)

    expected_events = []
    for label in ("anticlockwise", "clockwise", "clockwise"):
        draw_gesture(page, label)
        expected_events.insert(0, label)
        expect(page.locator("#gesture-events bdi")).to_have_text(expected_events)
        expect(page.locator("#result-label")).to_have_text(label)

    client.call(f"{model_name}/subscribe", expect="subscribed")
    page.locator("#gestures-panel").get_by_label("Sensitivity").fill("0.8")
    assert client.wait_for("done")[0] == "sensitivity"
    settings = tomllib.loads((show_directory / "show.toml").read_text())
    assert settings["models"][model_name]["sensitivity"] == 0.8
