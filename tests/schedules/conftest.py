import pytest

from agentic.stores import SqliteStore
from agentic.testing import VirtualClock
from tests.schedules.support import NOON


@pytest.fixture
def store(store_path):
    with SqliteStore(store_path, clock=VirtualClock(NOON)) as opened:
        yield opened
