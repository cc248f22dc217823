import subprocess
import sys
import textwrap

import pytest

from agentic.stores.sqlite import locks
from tests.stores.support import OWN_LOCKS, PRELUDE


@pytest.fixture(params=sorted({OWN_LOCKS, "keeper"}))
def kind_of_locks(request, monkeypatch):
    """With a keeper, only POSIX locks are used, as on macOS."""
    monkeypatch.setattr(locks, "HAS_OPEN_FILE_LOCKS", request.param == "own locks")


@pytest.fixture
def start(kind_of_locks):
    children = []

    def start(script):
        source = PRELUDE % locks.HAS_OPEN_FILE_LOCKS + textwrap.dedent(script)
        command = [sys.executable, "-W", "ignore", "-c", source]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        children.append(child)
        return child

    yield start
    for child in children:
        with child:
            child.kill()
