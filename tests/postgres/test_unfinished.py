import pytest

from tests.fixtures.test_unfinished import STORES, UnfinishedRuns
from tests.postgres.server import sql
from tests.postgres.support import connect
from tests.support import until

SECONDS_UP = "SELECT extract(epoch FROM now() - pg_postmaster_start_time())"


class TestPostgres(UnfinishedRuns):
    @pytest.fixture(params=sorted(STORES.glob("*.sql")), ids=lambda path: path.stem)
    def store(self, request, url):
        sql(url, request.param.read_text(encoding="utf-8"))
        # The killed drivers have one lease from the server's start in which to come back.
        until(lambda: sql(url, SECONDS_UP)[0][0] > 1)
        with connect(url, lease=1) as store:
            yield store
