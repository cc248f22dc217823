"""The reads and writes that are alike on both databases."""

import json
from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

from agentic.stores import checks, listings
from agentic.stores.base import BaseStore
from agentic.stores.record import InLine, RequestRow, RunRow, RunSearch, WorkerRow
from agentic.stores.search import search_runs

_REQUESTS = "SELECT id, run_id, is_open, created_ms, body, kind, expires_ms FROM requests"
_PUT_REQUEST = """
    INSERT INTO requests (id, run_id, is_open, created_ms, body, kind, expires_ms, plan)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET run_id = excluded.run_id,
        is_open = excluded.is_open, created_ms = excluded.created_ms, body = excluded.body,
        kind = excluded.kind, expires_ms = excluded.expires_ms, plan = excluded.plan"""


def names_as_json(names: Sequence[str]) -> str:
    """One value for `_AMONG`, however many they are."""
    for name in names:
        checks.check_name(name, "the id")
    return json.dumps(list(names), ensure_ascii=False)


class Tables(BaseStore):
    # After a column: it is one of the texts in the JSON array `?`.
    _AMONG: ClassVar[str]

    @abstractmethod
    def _query(self, sql: str, values: list[object]) -> list[Any]:
        """Here and in `_execute`, each `?` takes a value."""

    @abstractmethod
    def _execute(self, trace_id: str, sql: str, *values: object) -> None: ...

    def count_invalidated_by_reason(self) -> dict[str, int]:
        return dict(self._query("SELECT reason, count(*) FROM invalidations GROUP BY reason", []))

    # Runs

    def get_run(self, run_id: str) -> RunRow | None:
        rows = self._query("SELECT * FROM runs WHERE run_id = ?", [run_id])
        return RunRow(*rows[0]) if rows else None

    def get_runs(self, run_ids: Sequence[str]) -> list[RunRow | None]:
        sql = f"SELECT * FROM runs WHERE run_id {self._AMONG} ORDER BY run_id"
        found = {row[0]: RunRow(*row) for row in self._query(sql, [names_as_json(run_ids)])}
        return [found.get(run_id) for run_id in run_ids]

    def list_runs(
        self,
        status: str | None = None,
        plan: str | None = None,
        limit: int | None = None,
        before: RunRow | None = None,
        search: RunSearch | None = None,
    ) -> list[RunRow]:
        limit = checks.checked_limit(limit)
        if search is not None:
            return search_runs(self._query, status, plan, limit, before, search)
        runs, values = self._runs_with(status, plan)
        if before is not None:
            runs += " AND (created_ms, run_id) < (?, ?)"
            values += (before.created_ms, before.run_id)
        sql = f"SELECT * FROM {runs} ORDER BY created_ms DESC, run_id DESC LIMIT ?"
        return [RunRow(*row) for row in self._query(sql, [*values, limit])]

    def _runs_with(self, status: str | None, plan: str | None) -> listings.Statement:
        """What follows FROM, up to the end of its conditions."""
        columns = {"status": status, "plan": plan}
        given = {f"{name} = ?": str(value) for name, value in columns.items() if value is not None}
        return f"runs WHERE {' AND '.join(['true', *given])}", [*given.values()]

    def count_runs(self) -> list[tuple[str, str, int]]:
        sql = "SELECT plan, status, count(*) FROM runs GROUP BY status, plan"
        return sorted(self._query(sql, []))

    def first_wake_ms(self, statuses: Collection[str]) -> int | None:
        sql = f"SELECT min(wake_ms) FROM runs WHERE status IN (NULL{', ?' * len(statuses)})"
        first: int | None = self._query(sql, [*statuses])[0][0]
        return first

    # Lines and workers

    def join_line(self, name: str, run_id: str, has_turn: bool = False) -> None:
        checks.check_name(name, "the line's name")
        self._execute(
            run_id,
            "INSERT INTO lines (name, run_id, has_turn) VALUES (?, ?, ?) ON CONFLICT (run_id, name)"
            " DO UPDATE SET has_turn = lines.has_turn OR excluded.has_turn",
            *(name, run_id, has_turn),
        )

    def leave_line(self, name: str, run_id: str) -> None:
        self._execute(run_id, "DELETE FROM lines WHERE run_id = ? AND name = ?", run_id, name)

    def read_line(
        self, name: str, limit: int | None = None, plans: Collection[str] | None = None
    ) -> list[InLine]:
        plan = "(SELECT plan FROM runs WHERE run_id = lines.run_id)"
        among = "" if plans is None else f" AND {plan} IN (NULL{', ?' * len(plans)})"
        rows = self._query(
            f"SELECT run_id, {plan}, has_turn FROM lines WHERE name = ?{among}"
            " ORDER BY has_turn DESC, pos LIMIT ?",
            [name, *(plans or ()), checks.checked_limit(limit)],
        )
        return [InLine(run_id, plan, bool(has_turn)) for run_id, plan, has_turn in rows]

    def put_worker(self, id: str, body: dict[str, Any] | None) -> None:
        checks.check_name(id, "the worker's id")
        if body is None:
            self._execute(id, "DELETE FROM workers WHERE id = ?", id)
            return
        self._execute(
            id,
            "INSERT INTO workers VALUES (?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET seen_ms = excluded.seen_ms, body = excluded.body",
            *(id, self.real_clock.now_ms(), checks.encode_object(body, "a worker")),
        )

    def list_workers(self) -> list[WorkerRow]:
        rows = self._query("SELECT id, seen_ms, body FROM workers ORDER BY id", [])
        return [WorkerRow(id, seen_ms, json.loads(body)) for id, seen_ms, body in rows]

    # Requests

    def _requests(self, sql: str, values: list[object]) -> list[RequestRow]:
        return [checks.decode_request(row) for row in self._query(sql, values)]

    def get_request(self, request_id: str) -> RequestRow | None:
        return next(iter(self._requests(f"{_REQUESTS} WHERE id = ?", [request_id])), None)

    def put_request(self, row: RequestRow) -> None:
        body = checks.encode_request(row)
        with self.transaction(row.run_id):
            self._execute(
                row.run_id,
                _PUT_REQUEST,
                *(row.id, row.run_id, bool(row.is_open), row.created_ms, body),
                *(str(row.kind), row.expires_ms, listings.plan_of(row)),
            )
            for sql, values in listings.relisting(row):
                self._execute(row.run_id, sql, *values)

    def _open_in(self, run_id: str | None, unexpired: bool) -> listings.Statement:
        # SQLite uses an index only if the condition has the form of the index's own.
        where = "is_open" if run_id is None else "run_id = ? AND is_open = true"
        values: list[object] = [] if run_id is None else [run_id]
        if unexpired:
            where += " AND (expires_ms IS NULL OR expires_ms > ?)"
            values.append(self.clock.now_ms())
        return where, values

    def open_requests(
        self,
        run_id: str | None = None,
        limit: int | None = None,
        after: str | None = None,
        unexpired: bool = False,
    ) -> list[RequestRow]:
        where, values = self._open_in(run_id, unexpired)
        if after is not None:
            where += " AND pos > (SELECT pos FROM requests WHERE id = ?)"
            values.append(after)
        sql = f"{_REQUESTS} WHERE {where} ORDER BY pos LIMIT ?"
        return self._requests(sql, [*values, checks.checked_limit(limit)])

    def runs_with_open_requests(self, run_ids: Sequence[str]) -> list[str]:
        sql = f"SELECT DISTINCT run_id FROM requests WHERE run_id {self._AMONG} AND is_open = true"
        found = set(self._query(f"{sql} ORDER BY run_id", [names_as_json(run_ids)]))
        return [run_id for run_id in run_ids if (run_id,) in found]

    def count_requests(self, run_id: str | None = None) -> list[tuple[str, int, int]]:
        where, values = self._open_in(run_id, unexpired=True)
        sql = f"SELECT kind, count(*), min(created_ms) FROM requests WHERE {where}"
        return self._query(f"{sql} GROUP BY kind ORDER BY kind", values)

    def listed_open(
        self, keys: Collection[str], plan: str | None, limit: int, after: str | None = None
    ) -> list[RequestRow]:
        return self._requests(*listings.finding_open(keys, plan, after, limit, self.clock.now_ms()))

    def listed_closed(
        self,
        keys: Collection[str],
        plan: str | None,
        limit: int,
        after: str | None = None,
        *,
        span: range,
    ) -> list[RequestRow]:
        return self._requests(*listings.finding_closed(keys, plan, after, limit, span))

    # Files

    def file_size(self, digest: str) -> int | None:
        rows = self._query("SELECT size FROM files WHERE digest = ?", [digest])
        return rows[0][0] if rows else None

    def get_chunk(self, digest: str, n: int) -> bytes | None:
        rows = self._query("SELECT data FROM file_chunks WHERE digest = ? AND n = ?", [digest, n])
        return rows[0][0] if rows else None

    # Subscriptions

    def get_cursor(self, name: str) -> str | None:
        rows = self._query("SELECT cursor FROM cursors WHERE name = ?", [name])
        return rows[0][0] if rows else None

    def put_cursor(self, name: str, cursor: str) -> None:
        checks.check_name(name, "the cursor's name")
        checks.check_name(cursor, "the cursor")
        self._execute(
            name,
            "INSERT INTO cursors VALUES (?, ?)"
            " ON CONFLICT (name) DO UPDATE SET cursor = excluded.cursor",
            *(name, cursor),
        )
