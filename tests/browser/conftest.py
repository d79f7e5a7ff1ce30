import shutil
from pathlib import Path
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect, sync_playwright

from scripts.support.processes import start_server
from tests.browser.dashboard_page import wait_for_captions

OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
]
# An animation, rendered in software, would take a core from the server.
CONTEXT_OPTIONS = {"viewport": {"width": 1280, "height": 900}, "reduced_motion": "reduce"}
FAKE_WEBCAM_FLAGS = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        names = ("chromium", "chromium-browser", "google-chrome")
        path = next(filter(None, map(shutil.which, names)), playwright.chromium.executable_path)
        if not Path(path).exists():
            pytest.skip("no browser: install Chromium, or run `playwright install chromium`")
        expect.set_options(timeout=90_000)
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE_FLAGS + FAKE_WEBCAM_FLAGS)


@pytest.fixture(scope="package")
def app(browser):
    """The dashboard on the default bundle."""
    with start_server() as server:
        yield server


@pytest.fixture
def load_page(browser):
    """Open a page that must raise no error and load nothing from another host."""
    contexts, errors = [], []

    def open_page(url, **options):
        contexts.append(browser.new_context(**(CONTEXT_OPTIONS | options)))
        page, allowed_prefixes = contexts[-1].new_page(), (urljoin(url, "/"), "data:", "blob:")
        page.on("pageerror", errors.append)
        page.on(
            "request", lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url)
        )
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def page(app, load_page):
    """The explorer, with the result of its first example."""
    page = load_page(app.url, permissions=["clipboard-read", "clipboard-write"])
    wait_for_captions(page)
    return page
