"""The sliders and the heat map of a regression model."""

import pytest
from playwright.sync_api import expect

from tests.web.browser.steps import (
    PHONE,
    draw_stroke,
    expect_no_horizontal_overflow,
    expect_recording,
    get_button,
    record_stroke,
    train_model,
)

pytestmark = pytest.mark.needs("chromium")

READ_BRIGHTNESS = """(canvas, [x, y]) => {
  const pixel = [x * canvas.width, (1 - y) * canvas.height, 1, 1];
  const { data } = canvas.getContext("2d").getImageData(...pixel);
  return data[0] + data[1] + data[2];
}"""


def set_targets(page, *values):
    for field, value in zip(page.get_by_role("spinbutton").all(), values, strict=True):
        field.fill(str(value))
        field.press("Enter")


def read_sliders(page):
    return [float(slider.input_value()) for slider in page.get_by_role("slider").all()]


def test_sliders_set_targets_and_then_follow_the_outputs(open_new_model, client, model_name):
    page = open_new_model()
    get_button(page, "Values").click()
    for targets, coordinate in (((220, 0.9), 0.1), ((880, 0.1), 0.9)):
        set_targets(page, *targets)
        record_stroke(page, "values", [(coordinate, coordinate)], step_ms=100)
    expect(page.locator("#take-groups .hint")).to_contain_text(["→ 880, 0.1", "→ 220, 0.9"])
    expect(get_button(page, "Gestures")).to_be_disabled()
    expect(page.get_by_role("slider").first).to_have_attribute("min", "220")
    expect(page.get_by_role("slider").first).to_have_attribute("max", "880")
    train_model(page)
    draw_stroke(page, [(0.1, 0.1)])
    expect(page.get_by_role("spinbutton").first).not_to_have_value("880")
    assert read_sliders(page) == pytest.approx([220, 0.9], rel=0.1)
    middle_values = client.call(f"{model_name}/in", 0.5, 0.5, expect="values")
    expect(page.get_by_role("spinbutton").first).to_have_value(f"{middle_values[0]:.4g}")

    scene_canvas = page.locator("#map canvas").first
    for index, dark_corner, bright_corner in ((0, 0.03, 0.97), (1, 0.97, 0.03)):
        page.locator("#output-list button").nth(index).click()
        dark, bright = (
            scene_canvas.evaluate(READ_BRIGHTNESS, [corner, corner])
            for corner in (dark_corner, bright_corner)
        )
        assert bright > dark + 100

    get_button(page, "Randomise").click()
    random_values = read_sliders(page)
    assert random_values != pytest.approx(middle_values) and 220 <= random_values[0] <= 880
    displayed_outputs = page.locator("#result-label").inner_text()
    client.send(f"{model_name}/in", 0.9, 0.9)
    expect(page.locator("#result-label")).not_to_have_text(displayed_outputs)
    assert read_sliders(page) == random_values


def test_slider_moves_the_target_within_one_take(open_new_model, client, model_name):
    page = open_new_model(**PHONE)
    get_button(page, "Values").tap()
    get_button(page, "Remove the last").tap()
    page.get_by_label("Hands free").check()
    get_button(page, "Record values").tap()
    expect_recording(page, "values")
    for position, key in (((0.2, 0.2), "Home"), ((0.8, 0.8), "End")):
        page.get_by_role("slider").press(key)
        draw_stroke(page, [position], step_ms=100)
    get_button(page, "Record values").tap()
    expect(page.locator("#take-groups > li > .row")).to_have_text("1 take")
    expect(page.locator("#heat-range")).to_contain_text("0 to 1")
    expect_no_horizontal_overflow(page)
    client.call(f"{model_name}/train", expect="trained")
    outputs = [client.call(f"{model_name}/in", x, x, expect="values")[0] for x in (0.2, 0.8)]
    assert outputs == pytest.approx([0, 1], abs=0.15)
