import pytest

from agentic.stores import MemoryStore, SqliteStore
from agentic.testing import VirtualClock
from agentic.workers import Kernel


@pytest.fixture(params=["memory", "sqlite"])
def store(request, store_path):
    clock = VirtualClock()
    with (
        MemoryStore(clock=clock)
        if request.param == "memory"
        else SqliteStore(store_path, clock) as store
    ):
        yield store


@pytest.fixture
def kernel(store):
    return Kernel(store=store)
