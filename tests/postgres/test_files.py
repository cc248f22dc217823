from concurrent.futures import ThreadPoolExecutor

import pytest

from agentic import Runs
from agentic.stores import open_store
from tests.files.lifetime import FileLifetime, chunks_in
from tests.files.work import DATA, make
from tests.postgres.server import sql
from tests.support import single


class TestPostgres(FileLifetime):
    @pytest.fixture
    def other(self, tmp_path):
        with open_store(tmp_path / "other.db") as opened:
            yield opened

    @pytest.fixture
    def tamper(self, url):
        return lambda statement: sql(url, f"SET search_path = agentic; {statement}")


def test_runs_that_make_and_delete_one_file_at_once_each_keep_it(store):
    def make_and_delete(run_id):
        reference = single(make).run(run_id=run_id, store=store).outputs["t"]
        assert Runs(store).file(reference).read() == DATA
        Runs(store).delete(run_id)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(make_and_delete, map(str, range(12))))
    assert chunks_in(store) == 0
