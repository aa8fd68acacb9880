"""Steps and assertions that the browser tests share."""

import threading
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
DOUBLE_CLICK_MS = 550  # the page ignores a second click on an edit for slightly less than this
_STREAM_INTERVAL_SECONDS = 0.02


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_centre(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def expect_counts(page, *counts):
    expect(page.locator("#class-list .example-count")).to_have_text(list(map(str, counts)))


def expect_recording(page, label, is_recording=True):
    pressed = str(is_recording).lower()
    expect(get_button(page, f"Record {label}")).to_have_attribute("aria-pressed", pressed)


def expect_no_horizontal_overflow(page):
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def add_classes(page, *labels):
    page.locator("#new-class input").focus()
    page.keyboard.type("".join(f"{label}\n" for label in labels))
    page.keyboard.press("Escape")


def train_model(page):
    expect(page.locator("#train")).to_have_class("primary")
    page.locator("#train").click()
    expect(page.locator("#train")).not_to_have_class("primary")


def capture_commands(page):
    """Return a function that lists the commands that `page` has sent since this call."""
    page.evaluate("""() => {
      window.sentCommands = [];
      const { send } = WebSocket.prototype;
      WebSocket.prototype.send = function (text) {
        const { command } = JSON.parse(text);
        if (command) sentCommands.push(command);
        send.call(this, text);
      };
    }""")
    return lambda: page.evaluate("sentCommands")


def send_inputs(client, model_name, centre, count=12):
    for point in np.random.default_rng(count).normal(centre, 0.03, (count, 2)).tolist():
        client.send(f"{model_name}/in", *point)


def record_take(client, model_name, label, centre, count=12):
    client.call(f"{model_name}/record", label, expect="done")
    send_inputs(client, model_name, centre, count)
    client.call(f"{model_name}/stop", expect="done")


@contextmanager
def stream_input(server, model_name, *point):
    """Send `point` repeatedly while the block runs."""
    client, is_stopped = server.create_client(), threading.Event()

    def send_points():
        while not is_stopped.wait(_STREAM_INTERVAL_SECONDS):
            client.send(f"{model_name}/in", *point)

    thread = threading.Thread(target=send_points)
    thread.start()
    try:
        yield
    finally:
        is_stopped.set()
        thread.join()


def draw_stroke(page, positions, step_ms=0):
    """Drag through `positions`, in fractions of the pad from its bottom left."""
    page.locator("#map").scroll_into_view_if_needed()
    box = page.locator("#map").bounding_box()
    for index, (x, y) in enumerate(positions):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + (1 - y) * box["height"])
        if index == 0:
            page.mouse.down()
        page.wait_for_timeout(step_ms)
    page.mouse.up()


def record_stroke(page, label, positions, step_ms=30):
    get_button(page, f"Record {label}").click()
    expect_recording(page, label)
    draw_stroke(page, positions, step_ms)
    expect_recording(page, label, False)
