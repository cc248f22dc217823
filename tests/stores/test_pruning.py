import pytest

from agentic.stores import SqliteStore
from tests.pruning import Pruning


class TestPruningSqlite(Pruning):
    @pytest.fixture
    def store(self, tmp_path):
        with SqliteStore(tmp_path / "store.db") as opened:
            yield opened

    @pytest.fixture
    def other(self, store):
        with SqliteStore(store.path) as opened:
            yield opened
