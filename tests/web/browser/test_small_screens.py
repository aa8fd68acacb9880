"""Every control is reachable on a phone, and class names are distinguishable."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.page import generate_clusters, train_with_report
from tests.web.browser.steps import PHONE, expect_no_horizontal_overflow, get_button

pytestmark = pytest.mark.needs("chromium")

SIMILAR_LABELS = (
    "left hand open, with the palm up",
    "left hand open, with the palm down",
    "left hand open, near the palm down",
)
LIST_CLIPPED_TEXTS = """(elements) => elements
  .filter((element) => element.scrollWidth > element.clientWidth + 1
    || element.getBoundingClientRect().right > innerWidth)
  .map((element) => element.textContent)"""


def test_big_view_has_a_reachable_exit(open_model):
    page = open_model(**PHONE | {"viewport": {"width": 802, "height": 293}})
    page.locator("#toggle-big-view").tap()
    expect(page.locator("#map")).to_be_hidden()
    for selector in ("#toggle-big-view", "#gate", "#result-label", "#confidence"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    page.locator("#toggle-big-view").tap()
    expect(page.locator("#map")).to_be_visible()
    for key, is_map_visible in (("b", False), ("Escape", True)):
        page.keyboard.press(key)
        expect(page.locator("#map")).to_be_visible(visible=is_map_visible)


def test_similar_long_names_are_distinguishable(open_model, client, model_name):
    model = train_with_report(generate_clusters(SIMILAR_LABELS, spread=0.03))
    page = open_model(model, **PHONE)
    for row, label in zip((0, 40, 80), SIMILAR_LABELS, strict=True):
        client.send(f"{model_name}/in", *model.examples.points[row].tolist())
        expect(page.locator("#result-label")).to_have_text(label)
    for width in (320, 390):
        page.set_viewport_size({"width": width, "height": 740})
        expect(page.locator("#class-list bdi")).to_have_text(SIMILAR_LABELS)
        names = page.locator("#class-list bdi, #result-label")
        assert names.evaluate_all(LIST_CLIPPED_TEXTS) == []
        for selector in ("#tree .leaf-label", "#recent-results bdi", "#confusion-matrix tbody th"):
            assert len(set(page.locator(selector).all_text_contents())) == 3
        expect_no_horizontal_overflow(page)


def test_abbreviations_are_short_and_distinct(open_page):
    rng = np.random.default_rng(0)
    label_sets = [
        list({"".join(rng.choice(list("a🥁"), length, p=[0.9, 0.1])) for length in lengths})
        for lengths in rng.integers(1, 40, (200, 9))
    ]
    text_sets = open_page().evaluate(
        """async (labelSets) => {
          const { abbreviateLabels } = await import("/static/format.js");
          return labelSets.map((labels) => [...abbreviateLabels(labels, 14).values()]);
        }""",
        label_sets,
    )
    for labels, texts in zip(label_sets, text_sets, strict=True):
        assert len(set(texts)) == len(labels)
        assert max(map(len, texts)) <= 14 + len("(9)")
        assert {label for label in labels if len(label) <= 14} <= set(texts)


def test_doubtful_example_is_located_by_tap(open_model):
    page = open_model(**PHONE)
    page.locator("#doubtful-list").get_by_text("Locate").tap()
    expect(page.locator("#map")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#map canvas").last).to_have_attribute("data-highlight-count", "1")


def test_playground_fills_the_height_of_a_sideways_phone(open_page):
    page = open_page(**PHONE | {"viewport": {"width": 802, "height": 293}})
    get_button(page, "Playground").tap()
    assert 260 < page.locator("#playground-map").bounding_box()["height"] <= 293
    expect_no_horizontal_overflow(page)
