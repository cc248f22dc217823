from importlib.util import find_spec

import pytest

from agentic.stores import open_store
from tests.postgres.server import PASSWORD, Server, binaries, sql
from tests.postgres.support import leave_out

EMPTY = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid();
    DROP SCHEMA IF EXISTS agentic CASCADE"""


@pytest.fixture(scope="session")
def server():
    if binaries() is None or find_spec("psycopg") is None:
        leave_out("they need PostgreSQL (apt-get install postgresql) and the postgres extra")
    # No test cuts the power, so the server need not wait for the disk.
    with Server(fsync="off") as started:
        # SCRAM is slow by design, and would be most of each connection's cost.
        sql(
            started.url(),
            f"SET password_encryption = md5; ALTER USER agentic PASSWORD '{PASSWORD}'",
        )
        yield started


@pytest.fixture
def url(server, monkeypatch):
    """An empty database, which is also the default store."""
    sql(server.url(), EMPTY)
    monkeypatch.setenv("AGENTIC_STORE", server.url())
    return server.url()


@pytest.fixture
def store(url):
    with open_store(url) as opened:
        yield opened
