"""The tables of lines and workers, which are alike on both databases."""

import json
from abc import abstractmethod
from collections.abc import Collection
from typing import Any

from agentic.stores import checks
from agentic.stores.base import BaseStore
from agentic.stores.record import InLine, WorkerRow


class QueueTables(BaseStore):
    @abstractmethod
    def _query(self, sql: str, values: list[object]) -> list[Any]:
        """Here and in `_execute`, each `?` takes a value."""

    @abstractmethod
    def _execute(self, trace_id: str, sql: str, *values: object) -> None: ...

    def first_wake_ms(self, statuses: Collection[str]) -> int | None:
        sql = f"SELECT min(wake_ms) FROM runs WHERE status IN (NULL{', ?' * len(statuses)})"
        first: int | None = self._query(sql, [*statuses])[0][0]
        return first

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
