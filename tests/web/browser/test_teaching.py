"""Teaching and playing a classifier."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from planetree_rt import PlaneTree
from tests.support.page import MARKUP_LABEL, generate_clusters, train_with_report
from tests.web.browser.steps import (
    PHONE,
    add_classes,
    draw_stroke,
    expect_counts,
    expect_no_horizontal_overflow,
    expect_recording,
    get_button,
    record_stroke,
    send_inputs,
    stream_input,
    train_model,
)

pytestmark = pytest.mark.needs("chromium")


def test_teach_from_osc_with_mouse_and_keys(open_new_model, client, model_name):
    page = open_new_model()
    add_classes(page, "kick", MARKUP_LABEL)
    get_button(page, "Record kick").hover()
    page.mouse.down()
    expect_recording(page, "kick")
    send_inputs(client, model_name, 0.2)
    expect_counts(page, 12, 0)
    page.mouse.up()
    expect_recording(page, "kick", False)

    page.keyboard.down("2")
    expect_recording(page, MARKUP_LABEL)
    send_inputs(client, model_name, 0.8, count=9)
    expect_counts(page, 12, 9)
    page.keyboard.up("2")
    expect_recording(page, MARKUP_LABEL, False)

    expect(page.locator("#train")).to_have_class("primary")
    page.keyboard.press("t")
    expect(page.locator("#accuracy")).to_have_text("100.0%")
    expect(page.locator("#train")).not_to_have_class("primary")
    for label, coordinate in (("kick", 0.2), (MARKUP_LABEL, 0.8)):
        client.send(f"{model_name}/in", coordinate, coordinate)
        expect(page.locator("#result-label")).to_have_text(label)
        expect(page.locator("#tree .active .leaf-label")).to_have_text(label)
    expect(page.locator("#recent-results bdi")).to_have_text([MARKUP_LABEL, "kick"])
    assert page.locator("#live-view b:not(#accuracy)").count() == 0


def test_teach_classes_with_one_mouse_on_the_pad(open_new_model, client, model_name):
    page = open_new_model()
    add_classes(page, "low", "high")
    record_stroke(page, "low", [(0.1, 0.1), (0.2, 0.3), (0.3, 0.1)])
    record_stroke(page, "high", [(0.7, 0.9), (0.8, 0.7), (0.9, 0.9)])
    train_model(page)
    for label, position in (("low", (0.2, 0.2)), ("high", (0.8, 0.8))):
        draw_stroke(page, [position])
        expect(page.locator("#result-label")).to_have_text(label)
        assert client.call(f"{model_name}/in", *position, expect="out")[1] == label


def test_take_stops_on_key_release_blur_or_page_close(open_model, open_page, client, model_name):
    page, observer_page = open_model(), open_page(fragment=f"#model={model_name}")
    get_button(page, "Record kick").focus()
    page.keyboard.down("Space")
    expect_recording(observer_page, "kick")
    page.keyboard.up("Space")
    expect_recording(observer_page, "kick", False)

    page.keyboard.down("2")
    expect_recording(observer_page, MARKUP_LABEL)
    page.evaluate("dispatchEvent(new Event('blur'))")
    expect_recording(observer_page, MARKUP_LABEL, False)
    page.keyboard.up("2")

    page.get_by_label("Hands free").check()
    page.keyboard.press("1")
    expect_recording(observer_page, "kick")
    page.evaluate("dispatchEvent(new Event('blur'))")
    send_inputs(client, model_name, 0.7)
    expect_counts(observer_page, 51, 41)
    expect_recording(observer_page, "kick")
    page.close()
    expect_recording(observer_page, "kick", False)


def test_gate_and_downloads(open_model, server, client, model_name, tmp_path):
    page = open_model()
    path = client.call(f"{model_name}/in", 0.78, 0.6, expect="out")[0]
    expect(page.locator("#tree-path")).to_have_text(re.compile(f"^Path 1 .* {path}$"))
    page.locator("#gate").focus()
    page.keyboard.press("g")
    expect(page.locator("#gate")).to_contain_text("Gate closed")
    assert client.call(f"{model_name}/in", 0.2, 0.4, expect="out")[1] == "kick"
    page.locator("#gate").click()
    expect(page.locator("#gate")).to_contain_text("Gate open")
    with stream_input(server, model_name, float("nan"), 0.4):
        expect(page.locator("#confidence")).to_have_text("0% sure")

    with page.expect_download() as download:
        page.locator("#downloads").get_by_text("Buffer").click()
    saved_path = shutil.copy(download.value.path(), tmp_path / download.value.suggested_filename)
    assert PlaneTree.read(saved_path).classify([0.78, 0.6]) == path
    page.locator("#downloads").get_by_text("Code to paste").click()
    expect(page.get_by_label("SuperCollider code")).to_have_value(re.compile(MARKUP_LABEL))


def test_phone_shows_projection_without_a_pad(open_model, client, model_name):
    model = train_with_report(generate_clusters(["a very long name " * 9, "b", "c"], dimensions=13))
    page = open_model(model, **PHONE)
    client.send(f"{model_name}/in", *model.examples.points[0].tolist())
    expect(page.locator("#result-label")).to_contain_text("a very long name")
    expect(page.locator("#map-caption")).to_have_text("Discriminant projection of 13 dimensions")
    expect(get_button(page, "XY pad")).to_be_hidden()
    expect_no_horizontal_overflow(page)
