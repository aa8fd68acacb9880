"""The Takes panel."""

import pytest
from playwright.sync_api import expect

from tests.web.browser.steps import (
    DOUBLE_CLICK_MS,
    PHONE,
    expect_counts,
    expect_no_horizontal_overflow,
    get_button,
    record_take,
)

pytestmark = pytest.mark.needs("chromium")

DELAY_REPLIES = """() => {
  const { parse } = JSON;
  let heldReplies = [];
  JSON.parse = (text) => {
    const frame = parse(text);
    if (frame?.replies) [frame.replies, heldReplies] = [heldReplies, frame.replies];
    return frame;
  };
}"""


@pytest.fixture
def page(open_new_model, client, model_name):
    """A phone's page of a model with takes of 5 and 6 examples of "a", and 7 of "b"."""
    page = open_new_model(**PHONE)
    for label, count in (("a", 5), ("a", 6), ("b", 7)):
        record_take(client, model_name, label, 0.5, count)
    expect(page.locator("#take-groups img")).to_have_count(3)
    return page


def get_take(page, example_count):
    return page.locator("#take-groups ol li").filter(has_text=f", {example_count} examples")


def test_takes_are_previewed_relabelled_and_deleted(page):
    expect(page.locator("#take-groups > li > .row")).to_contain_text(["a2 takes", "b1 take"])
    preview = get_take(page, 5).get_by_role("img")
    preview.scroll_into_view_if_needed()
    assert preview.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    expect_no_horizontal_overflow(page)

    get_take(page, 5).get_by_text("Relabel").click()
    get_button(page.get_by_role("dialog"), "b").click()
    expect_counts(page, 6, 12)
    get_take(page, 7).get_by_text("Delete").dblclick()
    expect(page.locator("#edit-notice")).to_contain_text("of b: 7 examples.")
    expect_counts(page, 6, 5)
    page.locator("#undo").click()
    expect_counts(page, 6, 12)


def test_renamed_class_keeps_its_key_and_can_merge(page):
    get_button(page, "Rename a").click()
    page.keyboard.type("<i>tug\n")
    expect(page.locator("#class-list bdi")).to_have_text(["<i>tug", "b"])
    expect_counts(page, 11, 7)
    page.keyboard.press("u")
    expect(page.locator("#class-list bdi")).to_have_text(["a", "b"])
    get_button(page, "Rename b").click()
    page.keyboard.type("a\n")
    expect(page.locator("#take-groups > li > .row")).to_contain_text(["a3 takes"])
    expect(page.locator("#class-list .example-count").first).to_have_text("18")


def test_cleared_or_deleted_model_is_restored_by_undo(page, client, model_name):
    record_take(client, f"{model_name}-other", "a", 0.2)  # is selected after the deletion
    notice = page.locator("#edit-notice")
    get_button(page, "Clear all takes").click()
    expect_counts(page, 0, 0)
    page.wait_for_timeout(DOUBLE_CLICK_MS)
    get_button(notice, "Undo").click()
    expect_counts(page, 11, 7)

    page.wait_for_timeout(DOUBLE_CLICK_MS)
    get_button(page, "Delete model").click()
    expect(notice).to_contain_text(f"Deleted the model {model_name}.")
    expect(page.locator(f"#model-selector option[value={model_name}]")).to_have_count(0)
    page.wait_for_timeout(DOUBLE_CLICK_MS)
    page.evaluate(DELAY_REPLIES)  # the restored model is then listed before `undo` is acknowledged
    get_button(notice, "Undo").click()
    expect(page).to_have_title(f"{model_name} · planetree")
    expect_counts(page, 11, 7)
