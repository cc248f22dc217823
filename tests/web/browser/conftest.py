import shutil

import pytest

from tests.web.browsing import KEY, missing, served


@pytest.fixture(scope="package")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        missing("the browser tests need chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def prefix():
    return ""


@pytest.fixture
def open_tab(browser, store, prefix):
    """Fails the test on a script error, or on anything that the content policy blocks."""
    faults, contexts = [], []

    def open_tab(path="/", user="finance", link=None, **options):
        contexts.append(browser.new_context(**options))
        tab = contexts[-1].new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        tab.goto(link or f"{base}{path}?token={user}{KEY}")
        assert "token" not in tab.url
        return tab

    with served(store, prefix) as base:
        yield open_tab
        for context in contexts:
            context.close()
    assert faults == []
