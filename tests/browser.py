"""A real browser for tests of pages: `from browser import browser, visit`."""

import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def browser():
    # Not for the whole session: while Playwright is open, its event loop keeps other tests from starting theirs.
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not executable:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No chromium is on PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def visit(browser):
    """Opens an HTML file and gives the page. An error, a dialog or a request on it fails the test."""
    faults, contexts = [], []

    def open_file(path, **options):
        address = Path(path).resolve().as_uri()
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        own = (address, "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(own) or faults.append(f"request: {request.url}"))
        page.goto(address)
        return page

    yield open_file
    for context in contexts:
        context.close()
    assert not faults
