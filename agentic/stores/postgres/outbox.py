"""Adding a run inside an application's own transaction, through its own connection."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

import psycopg
from psycopg.rows import tuple_row

from agentic.errors import InputError
from agentic.stores.memory import MemoryStore
from agentic.stores.postgres.store import PostgresStore
from agentic.stores.postgres.transaction import batches_as_json, heads_as_json, runs_as_json

# Waits, from another thread, for a coroutine on the loop of an async connection.
Resolve = Callable[[Coroutine[Any, Any, Any]], Any]

# Addresses differ with the way in, and a copy of the database has the same tables.
_IDENTITY = "SELECT extract(epoch FROM pg_postmaster_start_time()) || ' ' || current_database()"
_SUBMIT = "SELECT agentic.submit(CAST(CAST(:run AS text) AS jsonb))"


class Outbox:
    """It never begins a block, commits or rolls back."""

    def __init__(self, store: PostgresStore, connection: object, resolve: Resolve | None) -> None:
        self._ask = _asking(connection, resolve)
        if self._ask(_IDENTITY, {}) != store._rows(_IDENTITY)[0][0]:
            raise InputError(
                f"the connection is to another database than the store's, {store.path}; "
                "give store= the URL of the connection's database"
            )

    def add(self, draft: MemoryStore, run_id: str) -> dict[str, Any] | None:
        """Copy the run from `draft`. Gives None, or the `run:inputs` of the run that has its id.

        That is empty if the transaction cannot see it.
        """
        row = draft.get_run(run_id)
        assert row is not None
        run = {
            "id": run_id,
            "batches": json.loads(batches_as_json([list(draft._log.values())])),
            "heads": json.loads(heads_as_json({run_id: draft.head(run_id)})),
            "runs": json.loads(runs_as_json({run_id: row})),
            "lines": list(draft._lines),
        }
        # As ASCII, which every client encoding carries.
        found = self._ask(_SUBMIT, {"run": json.dumps(run)})
        return None if found is None else dict(json.loads(found or "{}"))


def _asking(connection: Any, resolve: Resolve | None) -> Callable[[str, dict[str, str]], Any]:
    if isinstance(connection, psycopg.Connection):
        return partial(_ask_psycopg, connection)
    if _is_one_of(connection, "sqlalchemy.engine", "Connection") or _is_one_of(
        connection, "sqlalchemy.orm", "Session", "scoped_session"
    ):
        return partial(_ask_sqlalchemy, connection)
    if isinstance(connection, psycopg.AsyncConnection):
        ask = partial(_ask_async_psycopg, connection)
    elif _is_one_of(connection, "sqlalchemy.ext.asyncio", "AsyncConnection", "AsyncSession"):
        ask = partial(connection.run_sync, _ask_sqlalchemy)
    else:
        raise InputError(
            "connection must be a psycopg 3 connection (Django's is connection.connection), or a "
            f"SQLAlchemy connection or session, not a {type(connection).__name__}"
        )
    if resolve is None:
        raise InputError("the connection is async; use `await plan.asubmit(...)`")
    return lambda sql, values: resolve(ask(sql, values))


def _is_one_of(value: object, module: str, *classes: str) -> bool:
    """Whoever has such a value has imported its module."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, c) for c in classes))


def _outside_transaction() -> InputError:
    return InputError(
        "the connection is in autocommit, outside a transaction, so the run would not wait for "
        "your commit; submit inside a transaction, or leave connection= out"
    )


def _require_transaction(connection: psycopg.BaseConnection[Any]) -> None:
    if connection.closed:
        raise InputError("the connection is closed; submit inside its transaction")
    is_idle = connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
    if connection.autocommit and is_idle:
        raise _outside_transaction()


def _ask_psycopg(connection: psycopg.Connection[Any], sql: str, values: dict[str, str]) -> Any:
    _require_transaction(connection)
    # Not the connection's own kind of cursor or row, which the application may have chosen.
    with psycopg.Cursor(connection, row_factory=tuple_row) as cursor:
        cursor.execute(sql.replace(":run", "%(run)s"), values, prepare=False)
        return cursor.fetchall()[0][0]


async def _ask_async_psycopg(
    connection: psycopg.AsyncConnection[Any], sql: str, values: dict[str, str]
) -> Any:
    _require_transaction(connection)
    async with psycopg.AsyncCursor(connection, row_factory=tuple_row) as cursor:
        await cursor.execute(sql.replace(":run", "%(run)s"), values, prepare=False)
        return (await cursor.fetchall())[0][0]


def _ask_sqlalchemy(given: Any, sql: str, values: dict[str, str]) -> Any:
    from sqlalchemy import Connection, text

    connection = given if isinstance(given, Connection) else given.connection()
    if (kind := connection.dialect.name) != "postgresql":
        raise InputError(f"the connection is to a {kind} database, and not to the store's")
    if getattr(connection.connection.dbapi_connection, "autocommit", False):
        raise _outside_transaction()
    return connection.execute(text(sql), values).scalar_one()
