import pytest

from agentic import Runs
from agentic.stores.postgres.format import FORMAT_VERSION
from tests.fixtures.flows import test_flows as flows
from tests.fixtures.test_unfinished import PLANS, STORES, UnfinishedRuns
from tests.postgres.server import sql
from tests.postgres.support import connect, published
from tests.support import until

SECONDS_UP = "SELECT extract(epoch FROM now() - pg_postmaster_start_time())"


def load(url, dump):
    sql(url, dump.read_text(encoding="utf-8"))
    # The killed drivers have one lease from the server's start in which to come back.
    until(lambda: sql(url, SECONDS_UP)[0][0] > 1)


class TestPostgres(UnfinishedRuns):
    @pytest.fixture(params=sorted(STORES.glob("*.sql")), ids=lambda path: path.stem)
    def store(self, request, url):
        load(url, request.param)
        with connect(url, lease=1) as store:
            yield store


@pytest.mark.parametrize("number", range(2, FORMAT_VERSION + 1))
def test_every_format_has_a_store_whose_runs_finish(number, url):
    load(url, flows.STORES / f"postgres_{number}.sql")
    with connect(url, lease=1, clock=flows.clock()) as store:
        flows.finish_everything(store, sqlite_format=number + 1)


@pytest.mark.parametrize(
    "undo", ["", "DROP TABLE agentic.calls; UPDATE agentic.store SET format = 1"]
)
def test_an_old_format_is_brought_up_to_date_under_a_publication(url, undo):
    sql(url, (STORES / "postgres_2.sql").read_text(encoding="utf-8") + undo)
    with published(url), connect(url) as store:
        resources = {"on_call": lambda context: None}
        result = PLANS["refunds"].run(run_id="approved", store=store, resources=resources)
        assert (result.status, Runs(store).verify("approved").ok) == ("completed", True)
    assert sql(url, "SELECT format FROM agentic.store") == [(FORMAT_VERSION,)]
