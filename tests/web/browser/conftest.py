"""One browser and one server for the package. Each test teaches a model of its own."""

import itertools

import pytest
from playwright.sync_api import expect
from yarl import URL

from tests.support.page import (
    MARKUP_LABEL,
    generate_clusters,
    get_page_url,
    launch_chromium,
    train_with_report,
)
from tests.support.server import TIMEOUT_SECONDS, ServerProcess

expect.set_options(timeout=1000 * TIMEOUT_SECONDS)

_model_numbers = itertools.count()


# Playwright runs an event loop in this thread, so it must stop before other tests use asyncio.
@pytest.fixture(scope="package")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def show_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("show")


@pytest.fixture(scope="package")
def server(show_directory):
    with ServerProcess(show_directory, "--web", 0) as server:
        yield server
    server.assert_no_failure()


@pytest.fixture
def client(server):
    return server.create_client()


@pytest.fixture
def model_name():
    """A name that the shared server does not have."""
    return f"model{next(_model_numbers)}"


@pytest.fixture(scope="package")
def classifier():
    """A model with 39 examples of "kick" and 41 of MARKUP_LABEL, of which one is mislabelled."""
    examples = generate_clusters(["kick", MARKUP_LABEL], spread=0.05)
    examples.classes[0] = 1
    return train_with_report(examples)


@pytest.fixture
def open_page(browser, request):
    """Yield a function that opens a page. Fail on any script error or external request."""
    contexts, script_errors, hosts = [], [], set()

    def open_in_new_context(server=None, fragment="", **options):
        server = server or request.getfixturevalue("server")
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page.on("pageerror", lambda error: script_errors.append(error.stack))
        page.on("request", lambda request: hosts.add(URL(request.url.removeprefix("blob:")).host))
        page.goto(str(URL(get_page_url(server)).with_host("127.0.0.1")) + fragment)
        expect(page.locator("#connection-status")).to_have_text("Connected")
        return page

    yield open_in_new_context
    for context in contexts:
        context.close()
    assert not script_errors
    assert hosts == {"127.0.0.1"}


@pytest.fixture
def open_model(open_page, server, show_directory, classifier, model_name):
    """Return a function that serves a model as `model_name`, and opens its page."""

    def serve_and_open(model=classifier, **options):
        model.save(show_directory / f"{model_name}.ptree")
        page = open_page(fragment="#model=/", **options)
        page.get_by_label("Model", exact=True).select_option(model_name)
        expect(page.locator("#tree-size")).to_contain_text("depth")
        return page

    return serve_and_open


@pytest.fixture
def open_new_model(open_page, model_name):
    """Return a function that creates `model_name` on a new page."""

    def open_and_create(server=None, **options):
        page = open_page(server, "#model=/", **options)
        page.get_by_label("Model name").fill(model_name)
        page.keyboard.press("Enter")
        expect(page.locator("#map-caption")).not_to_be_empty()
        return page

    return open_and_create
