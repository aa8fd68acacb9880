"""Ordinary typing and tapping destroy nothing, and every edit can be reversed."""

import pytest
from playwright.sync_api import expect

from tests.support.page import MARKUP_LABEL, generate_clusters, train_with_report
from tests.web.browser.steps import (
    DOUBLE_CLICK_MS,
    PHONE,
    add_classes,
    capture_commands,
    expect_counts,
    expect_recording,
    get_button,
    get_centre,
    record_take,
)

pytestmark = pytest.mark.needs("chromium")


@pytest.fixture(scope="module")
def mislabelled_classifier():
    """A model with 36 examples of "a" and 44 of "b", of which four are mislabelled."""
    examples = generate_clusters("ab", spread=0.05)
    examples.classes[[0, 9, 18, 27]] = 1
    return train_with_report(examples)


def test_typing_in_a_field_or_selector_runs_no_shortcut(open_model, client, model_name):
    page = open_model()
    record_take(client, model_name, "kick", 0.7)
    expect(page.locator("#undo")).to_be_enabled()
    list_commands = capture_commands(page)
    page.get_by_label("New class").click()
    page.keyboard.type("clap\nhum\nbuzz\n1 tug\n")
    expect(page.get_by_label("New class")).to_be_focused()
    expect_counts(page, 51, 41, 0, 0, 0, 0)
    for control in (page.get_by_label("Hands free"), page.get_by_label("Model", exact=True)):
        control.focus()
        page.keyboard.type("tug1b")
        expect(control).to_be_focused()
    assert list_commands() == []
    expect(page.locator("#map")).to_be_visible()


def test_key_repeat_runs_a_command_once(open_model, client, model_name):
    page = open_model()
    for _ in range(3):
        record_take(client, model_name, "kick", 0.7)
    expect_counts(page, 75, 41)
    list_commands = capture_commands(page)
    page.locator("#undo").focus()
    for key in ("u", "Enter"):
        for _ in range(4):
            page.keyboard.down(key)
        page.keyboard.up(key)
    assert list_commands() == ["undo", "undo"]
    expect_counts(page, 51, 41)


def test_double_click_deletes_one_row(open_model, mislabelled_classifier):
    page = open_model(mislabelled_classifier)
    add_classes(page, "c", "d", "e")
    get_button(page, "Forget c").dblclick()
    expect(page.locator("#class-list bdi")).to_have_text(["a", "b", "d", "e"])

    list_commands = capture_commands(page)
    get_button(page, "Forget a").dblclick()
    expect_counts(page, 0, 44, 0, 0)
    page.locator("#doubtful-list li").first.get_by_text("Remove").dblclick(delay=150)
    expect_counts(page, 0, 43, 0, 0)
    assert list_commands() == ["forget", "remove"]


def test_notice_names_each_edit_and_reverses_it(open_model, client, model_name):
    page = open_model()
    notice = page.locator("#edit-notice")
    get_button(page, "Forget kick").click()
    expect(notice).to_contain_text("Forgot kick: 39 examples.")
    expect_counts(page, 0, 41)
    get_button(notice, "Undo").click()
    expect(notice).to_contain_text("Undone: forget kick")
    expect_counts(page, 39, 41)
    page.wait_for_timeout(DOUBLE_CLICK_MS)
    get_button(notice, "Redo").click()
    expect(notice).to_contain_text("Redone: forget kick")
    expect_counts(page, 0, 41)
    page.keyboard.press("u")
    expect_counts(page, 39, 41)
    page.keyboard.press("r")
    expect_counts(page, 0, 41)

    page.locator("#doubtful-list li").first.get_by_text("Remove").click()
    expect(notice).to_contain_text(f"from {MARKUP_LABEL}.")
    record_take(client, model_name, "kick", 0.7)  # the notice's Undo would now delete this take
    expect_counts(page, 12, 40)
    assert notice.is_hidden()


def test_touch_scrolls_from_a_record_button_and_records_when_held(open_model):
    page = open_model(**PHONE)
    list_commands = capture_commands(page)
    session = page.context.new_cdp_session(page)
    x, y = get_centre(get_button(page, "Record kick"))

    def dispatch_touch(event_type, *y_values):
        points = [{"x": x, "y": value} for value in y_values]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})

    dispatch_touch("touchStart", y)
    expect_recording(page, "kick")
    for offset in (20, 60):
        dispatch_touch("touchMove", y - offset)
    assert list_commands() == ["record"] and page.evaluate("scrollY") == 0
    dispatch_touch("touchEnd")
    expect_recording(page, "kick", False)

    page.clock.install()  # paused, so that a loaded machine cannot turn the swipe into a hold
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1)
    dispatch_touch("touchStart", y)
    for offset in range(20, 200, 20):
        dispatch_touch("touchMove", y - offset)
    page.clock.run_for(1000)
    dispatch_touch("touchEnd")
    assert page.evaluate("scrollY") > 0
    assert list_commands() == ["record", "stop"]


def test_keys_empty_classes_and_hands_free_persist(open_new_model, client, model_name):
    page = open_new_model()
    add_classes(page, "one", "removed", "three", "empty")
    get_button(page, "Forget removed").click()
    page.get_by_label("Hands free").check()
    page.reload()
    expect_counts(page, 0, 0, 0)
    for label in ("three", "one"):  # the server's order differs from the page's
        record_take(client, model_name, label, 0.5)

    def switch_model():
        for option in ("New model…", model_name):
            page.get_by_label("Model", exact=True).select_option(option)

    for leave_and_return in (page.reload, switch_model):
        leave_and_return()
        expect_counts(page, 12, 12, 0)
        expect(page.locator("#class-list bdi")).to_have_text(["one", "three", "empty"])
        expect(page.locator("#class-list kbd")).to_have_text(["1", "3", "4"])
        expect(page.get_by_label("Hands free")).to_be_checked()
    page.locator("#train").focus()
    page.keyboard.press("3")
    expect_recording(page, "three")


def test_removing_or_recording_outdates_the_score(open_model, client, model_name):
    page = open_model()
    expect(page.locator("#confusion-matrix tbody th")).to_have_text(["kick", MARKUP_LABEL])
    expect(page.locator("#doubtful-list li")).to_contain_text([f"{MARKUP_LABEL} seems to be kick"])
    notes = page.locator("#score-note, #doubtful-note").filter(has_text="Out of date")
    expect(notes).to_have_count(0)
    page.locator("#doubtful-list").get_by_text("Remove").click()
    expect(page.locator("#doubtful-list li")).to_have_count(0)
    expect(notes).to_have_count(2)
    page.locator("#undo").click()
    expect(notes).to_have_count(0)
    record_take(client, model_name, "kick", 0.7)
    expect(notes).to_have_count(2)


def test_invalid_names_are_refused_when_entered(open_page, model_name):
    page = open_page(fragment="#model=/")
    name_field = page.get_by_label("Model name")
    for name in ("two words", "x" * 49):
        name_field.fill(name)
        page.keyboard.press("Enter")
        assert name_field.is_visible() and name_field.evaluate("field => field.validationMessage")
    name_field.fill("aux")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("cannot name a new model")
    name_field.fill(model_name)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_be_hidden()

    class_field = page.get_by_label("New class")
    for label, message in (("unknown", "low confidence"), ("é" * 200, "255 bytes")):
        class_field.fill(label)
        page.keyboard.press("Enter")
        assert message in class_field.evaluate("field => field.validationMessage")
    page.keyboard.type("known\n")
    expect(page.locator("#class-list bdi")).to_have_text(["known"])
