import shutil

import pytest
from playwright.sync_api import expect

from planetree_rt import PlaneTree
from tests.web.browser.steps import get_button

pytestmark = pytest.mark.needs("chromium")


def test_playground_shows_a_tree_or_a_witness(open_page, tmp_path):
    page = open_page()
    get_button(page, "Playground").click()
    playground_map = page.locator("#playground-map")
    map_width = playground_map.bounding_box()["width"]
    page.get_by_label("Separator").select_option("line")
    for key, x, y in (("1", 0.2, 0.2), ("1", 0.8, 0.8), ("2", 0.2, 0.8)):
        page.keyboard.press(key)
        playground_map.click(position={"x": x * map_width, "y": y * map_width})
    expect(page.locator("#verdict")).to_have_text("Separated")
    expect(page.locator("#playground-tree .leaf-label")).to_have_count(2)

    for key in 4 * ["ArrowRight", "ArrowUp"] + ["Space"]:  # B at (0.7, 0.7): not linearly separable
        page.keyboard.press(key)
    expect(page.locator("#verdict")).to_have_text("Impossible")
    expect(page.locator("#explanation")).to_contain_text("circled points")
    expect(page.locator("#explanation")).not_to_contain_text("train")
    expect(page.locator("#playground-downloads")).to_be_hidden()

    page.get_by_label("Separator").select_option("strip")
    expect(page.locator("#verdict")).to_have_text("Separated")
    with page.expect_download() as download:
        page.locator("#playground-downloads").get_by_text("Buffer").click()
    tree = PlaneTree.read(shutil.copy(download.value.path(), tmp_path / "strip.wav"))
    a_paths, b_paths = tree.classify([[0.2, 0.8], [0.8, 0.2], [0.2, 0.2], [0.7, 0.7]]).reshape(2, 2)
    assert not set(a_paths) & set(b_paths)


def test_points_and_separator_survive_reload_and_back(open_page):
    page = open_page(fragment="#playground")
    page.get_by_label("Separator").select_option("strip")
    get_button(page, "Stripe").click()
    expect(page.locator("#verdict")).to_have_text("Separated")

    def leave_and_go_back():
        page.goto("about:blank")
        page.go_back()

    for navigate in (page.reload, leave_and_go_back):
        navigate()
        expect(page.get_by_label("Separator")).to_have_value("strip")
        expect(page.locator("#explanation")).to_contain_text("strip separates all 44")
