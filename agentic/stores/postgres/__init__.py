"""The store that many hosts share. It needs the `postgres` extra."""

from importlib.util import find_spec

from agentic.errors import StoreError
from agentic.extras import needs_extra

if find_spec("psycopg") is None:
    raise StoreError(needs_extra("a PostgreSQL store", "postgres"))

from agentic.stores.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
