"""The page shows the server's present state, and nothing older."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect
from yarl import URL

from planetree_rt import PlaneTree
from tests.support.page import generate_clusters, train_with_report
from tests.web.browser.steps import (
    add_classes,
    expect_counts,
    expect_recording,
    get_button,
    record_take,
    send_inputs,
    stream_input,
    train_model,
)

pytestmark = pytest.mark.needs("chromium")


def test_new_tree_clears_the_result(open_model, client, model_name, show_directory):
    page = open_model()
    record_take(client, model_name, "kick", 0.7)
    replacement = train_with_report(generate_clusters("xyz"))
    for replace_tree in (
        lambda: train_model(page),
        lambda: replacement.save(show_directory / f"{model_name}.ptree"),
    ):
        client.send(f"{model_name}/in", 0.78, 0.6)
        expect(page.locator("#tree .active .leaf-label")).to_have_text("kick")
        replace_tree()
        expect(page.locator("#result-label")).to_have_text("ready")
        expect(page.locator("#tree .active")).to_have_count(0)
        expect(page.locator("#tree-path")).to_be_empty()


def test_input_is_live_before_training(open_new_model, server, model_name):
    page = open_new_model()
    with stream_input(server, model_name, 1.0, 2.0, 3.0):
        expect(page.locator("#input-vector")).to_have_accessible_name("The last input: 1, 2, 3")
        expect(page.locator("#input-title")).to_have_text("Input")
    with stream_input(server, model_name, 4.0, 5.0, 6.0):
        expect(page.locator("#input-vector")).to_have_accessible_name("The last input: 4, 5, 6")


def test_result_becomes_idle_when_input_stops(open_model, server, model_name):
    page = open_model()
    with stream_input(server, model_name, 0.78, 0.6):
        expect(page.locator("#confidence")).to_contain_text("% sure")
    expect(page.locator("#confidence")).to_have_text("idle")
    expect(page.locator("#input-title")).to_have_text("No input")


def test_running_take_is_visible_in_every_view(open_model, client, model_name):
    page = open_model()
    running_takes = page.get_by_label("Running takes")
    page.get_by_label("Hands free").check()
    page.keyboard.press("1")
    get_button(page, "Playground").click()
    expect(running_takes).to_contain_text(f"Recording kick in {model_name}")
    expect(running_takes).to_be_in_viewport(ratio=1)
    running_takes.get_by_role("button").click()
    expect(running_takes).to_be_empty()

    page.get_by_label("Model", exact=True).select_option("New model…")
    client.call(f"{model_name}/record", "clap", expect="done")
    expect(running_takes).to_contain_text(f"Recording clap in {model_name}")
    client.call(f"{model_name}/stop", expect="done")


def test_errors_expire_with_their_cause_or_model(open_new_model, client, model_name):
    page = open_new_model()
    add_classes(page, "a", "b")
    page.locator("#train").click()
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator("#notices")).to_contain_text(f"{model_name}/train")
    record_take(client, model_name, "a", 0.2)
    expect_counts(page, 12, 0)
    assert page.get_by_role("alert").is_hidden()
    assert model_name not in page.locator("#notices").inner_text()

    client.send(f"{model_name}/delete-take", 999)
    expect(page.locator("#notices")).to_contain_text(f"{model_name}/delete-take")
    page.get_by_label("Model", exact=True).select_option("New model…")
    page.get_by_label("Model name").fill(f"{model_name}-other")
    page.keyboard.press("Enter")
    assert model_name not in page.locator("#notices").inner_text()


def test_switching_never_shows_a_trained_model_as_untrained(open_model, model_name):
    page = open_model()
    selector = page.get_by_label("Model", exact=True)
    selector.select_option("New model…")
    page.get_by_label("Model name").fill(f"{model_name}-other")
    page.keyboard.press("Enter")
    expect(page).to_have_title(f"{model_name}-other · planetree")
    expect(page.locator("#result-label")).to_have_text("not trained")
    expect(page.locator("#accuracy")).to_be_empty()
    page.evaluate("""() => {
      const view = document.getElementById("live-view");
      window.texts = [];
      const observer = new MutationObserver(() => texts.push(view.innerText));
      const observe = () => observer.observe(view, { subtree: true, childList: true });
      document.addEventListener("change", observe, { capture: true });
    }""")
    selector.select_option(model_name)
    expect(page.locator("#accuracy")).not_to_be_empty()
    texts = "".join(page.evaluate("texts"))
    assert "ready" in texts
    assert not [text for text in ("not trained", "when you train", "None yet") if text in texts]


def test_axis_range_has_enough_digits(open_model):
    examples = generate_clusters("ab")
    page = open_model(train_with_report(replace(examples, points=440 + examples.points / 4)))
    low, high = page.locator("#map-axes").inner_text().split("\u2003")[0].split(",")[1].split("to")
    assert 439.9 < float(low) < float(high) < 440.4


def test_lost_server_ends_the_take_and_a_restart_replaces_the_state(
    start_server, open_page, classifier, tmp_path
):
    (tmp_path / "show").mkdir()
    classifier.save(tmp_path / "show" / "pad.ptree")
    server = start_server(tmp_path / "show", "--web", 0)
    page = open_page(server, "#model=of-another-show")
    port = URL(page.url).port
    page.get_by_label("Hands free").check()
    get_button(page, "Record kick").click()
    expect_recording(page, "kick")
    send_inputs(server.create_client(), "pad", 0.7)
    expect_counts(page, 51, 41)
    server.kill()
    expect(page.locator("#connection-status")).to_contain_text("Connection lost")
    assert "Recording" not in page.locator("body").inner_text()

    server = start_server(tmp_path / "show", "--web", port)
    expect(page.locator("#connection-status")).to_have_text("Connected")
    server.create_client().call("pad/add", "kick", 0.1, 0.1, expect="added")
    expect(page.locator("#map canvas").first).to_have_attribute("data-point-count", "93")
    expect_recording(page, "kick", False)
    server.stop()

    server = start_server(tmp_path / "empty", "--web", port)
    expect(page.locator("#welcome-view")).to_contain_text(f"on port {server.port}")
    expect(page.locator("#welcome-view")).to_be_visible()
    expect(page.locator("#class-list")).to_be_hidden()


def test_bare_tree_is_shown_until_the_token_expires(start_server, open_page, tmp_path):
    PlaneTree([[0.5, 1, 1, 1]]).write(tmp_path / "split.json")
    server = start_server(tmp_path / "split.json", "--web", 0, "--host", "0.0.0.0")
    page = open_page(server)
    server.create_client().send("split/in", 0.9)
    expect(page.locator("#tree .active .leaf-label")).to_have_text("2")
    expect(page.locator("#train")).to_be_disabled()
    server.stop()
    start_server(tmp_path / "split.json", "--web", URL(page.url).port, "--host", "0.0.0.0")
    expect(page.locator("#connection-status")).to_contain_text("token is missing or expired")
