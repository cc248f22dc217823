"""Aids for the browser tests: a served app, and axe-core's check of a page."""

import os
import threading
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from agentic.web import Tokens, create_app
from agentic.web.access import parse_tokens
from agentic.web.server import listen
from tests.support import until

KEY = "-0123456789abcdef"
ROLES = {
    "finance": "decide",
    "on-call": "decide",
    "audit": "read",
    "ann": "inbox+leads",
    "bo": "inbox+leads",
    "di": "inbox+directors",
}
PHONE = {"width": 360, "height": 800}

_AXE = Path(__file__).parents[2] / "build/axe/node_modules/axe-core/axe.min.js"
_VIOLATIONS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .flatMap(({id, nodes}) => nodes.map(({html}) => `${id}: ${html}`))"""


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


@contextmanager
def served(store, prefix=""):
    """Gives the address. A user's token is their name and `KEY`."""
    entries = ",".join(f"{name}:{role}:{name}{KEY}" for name, role in ROLES.items())
    app = create_app(store, sign_in=Tokens(parse_tokens(entries, "the test")))
    outer = Starlette(routes=[Mount(prefix, app)])
    server = uvicorn.Server(uvicorn.Config(outer, log_config=None, ws="none"))
    with listen("127.0.0.1", 0) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        until(lambda: server.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}{prefix}"
        app.state.stopping.set()
        server.should_exit = True
        thread.join()


@cache
def _axe():
    if not _AXE.exists():
        missing("this needs axe-core: run `make axe`")
    return _AXE.read_text()


def assert_accessible(tab):
    tab.evaluate(_axe())
    assert tab.evaluate(_VIOLATIONS) == []
    assert tab.evaluate("document.documentElement.scrollWidth") == tab.viewport_size["width"]
