import os
import warnings
from contextlib import contextmanager

import pytest

from tests.postgres.server import sql

TABLES = "traces records invalidations batches runs summaries requests cursors"
TABLES += " files file_chunks file_names"


def leave_out(missing):
    if os.environ.get("CI"):
        pytest.fail(f"CI must run the PostgreSQL tests: {missing}")
    warnings.warn(f"Tests in tests/postgres were left out: {missing}", stacklevel=1)
    pytest.skip(missing)


def connect(url, *args, **options):
    """Imports late, so that the tests are collected without psycopg."""
    from agentic.stores.postgres import PostgresStore

    return PostgresStore(url, *args, **options)


def wipe(store):
    store._pool.run([(f"DELETE FROM {table}", ()) for table in TABLES.split()])


@contextmanager
def published(url):
    """As for logical replication, which refuses changes to a table with no replica identity."""
    sql(url, "CREATE PUBLICATION everything FOR ALL TABLES")
    try:
        yield
    finally:
        sql(url, "DROP PUBLICATION everything")
