import shutil
from functools import cache

import pytest

from tests.web.browsing import KEY, missing, served

FLAGS = ["--disable-quic", "--disable-gpu", "--disable-software-rasterizer"]


@pytest.fixture(scope="package")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        missing("the browser tests need chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def prefix():
    return ""


@pytest.fixture(scope="package")
def context_for(browser):
    """Each is kept, since opening one takes longer than most tests."""
    return cache(lambda user, **options: browser.new_context(**options))


@pytest.fixture
def open_tab(context_for, store, prefix):
    """Fails the test on a script error, or on anything that the content policy blocks."""
    faults, tabs = [], []

    def open_tab(path="/", user="finance", link=None, viewport=None, dark=False, **options):
        tabs.append(tab := context_for(user, **options).new_page())
        tab.set_viewport_size(viewport or tab.viewport_size)
        tab.emulate_media(color_scheme="dark" if dark else "light")
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        tab.goto(link or f"{base}{path}?token={user}{KEY}")
        assert "token" not in tab.url
        return tab

    with served(store, prefix) as base:
        yield open_tab
        for context in {tab.context for tab in tabs}:
            context.clear_cookies()
            context.set_offline(False)
            for tab in context.pages:
                tab.close()
    assert faults == []
