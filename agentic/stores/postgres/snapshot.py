"""A live PostgreSQL store as it stands at one moment, written into a new SQLite store."""

from dataclasses import replace

from agentic.errors import StoreError
from agentic.stores import transfer
from agentic.stores.chain import Head
from agentic.stores.postgres.connection import Connection, Rows
from agentic.stores.postgres.store import PostgresStore
from agentic.stores.sqlite import SqliteStore

_BEGIN = """BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL idle_in_transaction_session_timeout = 0"""
# A subscription's cursor is a place in this store's feed, and would skip events in another's.
_CURSORS = "SELECT name, cursor FROM cursors WHERE NOT starts_with(name, %s)"


class _Moment(PostgresStore):
    """The store's reads, all in one transaction that locks nothing."""

    def __init__(self, store: PostgresStore, connection: Connection) -> None:
        self.clock, self._connection = store.clock, connection
        connection.run([(_BEGIN, ())])

    def _rows(self, sql: str, *values: object) -> Rows:
        return self._connection.run([(sql, values)])

    def head(self, trace_id: str) -> Head:
        return self._stored_head(trace_id)


def write_snapshot(source: PostgresStore, copy: SqliteStore) -> None:
    def attempt() -> None:
        connection = source._pool.borrow()
        try:
            # SQLite's one transaction covers every trace, so a dropped connection undoes all.
            with copy.transaction("snapshot"):
                _write(_Moment(source, connection), copy)
                connection.run([("ROLLBACK", ())])
        finally:
            source._pool.give_back(connection)

    source._pool.patiently(attempt)


def _write(moment: _Moment, copy: SqliteStore) -> None:
    # Together, so that the newest persistent record of a kind stays the newest.
    order = [(record.prov.trace_id, record.seq) for record in moment.list_persistent()]
    bearers = {id: _exported(moment, copy, id) for id in dict(order)}
    transfer.extend(copy, bearers, order)
    runs = (id for (id,) in moment._rows("SELECT run_id FROM runs ORDER BY created_ms, run_id"))
    for id in dict.fromkeys([*runs, *transfer.trace_ids(moment)]):
        if id not in bearers:
            transfer.extend(copy, {id: _exported(moment, copy, id)}, [])
    # The inbox keeps its order across runs.
    for (id,) in moment._rows("SELECT id FROM requests ORDER BY pos"):
        if request := moment.get_request(id):
            copy.put_request(request)
    for entry in moment._rows("SELECT name, run_id, has_turn FROM lines ORDER BY pos"):
        copy.join_line(*entry)
    for name, cursor in moment._rows(_CURSORS, "subscription\t"):
        copy.put_cursor(name, cursor)


def _exported(moment: _Moment, copy: SqliteStore, trace_id: str) -> transfer.Trace:
    trace = transfer.export(moment, trace_id)
    if trace.problem:
        # Writing it anew could hide the damage.
        raise StoreError(
            f"the chain of {trace_id!r} is broken: {trace.problem}; no backup was made, so use "
            "pg_dump, which keeps the store as it is"
        )
    transfer.copy_files(moment, copy, trace_id)
    return replace(trace, requests=[])
