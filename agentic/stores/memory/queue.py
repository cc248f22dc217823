"""The lines and workers of a `MemoryStore`."""

import heapq
import itertools
import json
from collections.abc import Collection
from typing import Any

from agentic.clock import Clock
from agentic.stores import checks
from agentic.stores.memory.files import MemoryFiles
from agentic.stores.record import InLine, WorkerRow


class MemoryQueue(MemoryFiles):
    def __init__(self, clock: Clock | None = None) -> None:
        super().__init__(clock)
        # By line and run: whether it lacks the turn, and when it joined.
        self._lines: dict[str, dict[str, tuple[bool, int]]] = {}
        self._arrivals = itertools.count()
        self._workers: dict[str, tuple[int, str]] = {}

    def _remove(self, trace_id: str) -> None:
        super()._remove(trace_id)
        for name in list(self._lines):
            self.leave_line(name, trace_id)

    def join_line(self, name: str, run_id: str, has_turn: bool = False) -> None:
        checks.check_name(name, "the line's name")
        with self.transaction(run_id):
            if name not in self._lines:
                self._set(self._lines, name, {})
            waits, arrival = self._lines[name].get(run_id, (True, next(self._arrivals)))
            self._set(self._lines[name], run_id, (waits and not has_turn, arrival))

    def leave_line(self, name: str, run_id: str) -> None:
        with self.transaction(run_id):
            self._drop(line := self._lines.get(name, {}), run_id)
            if not line:
                self._drop(self._lines, name)

    def read_line(
        self, name: str, limit: int | None = None, plans: Collection[str] | None = None
    ) -> list[InLine]:
        with self._locked:
            found = [
                (place, InLine(run_id, run.plan, not place[0]))
                for run_id, place in self._lines.get(name, {}).items()
                if (run := self.get_run(run_id)) and (plans is None or run.plan in plans)
            ]
        return [run for _, run in heapq.nsmallest(checks.checked_limit(limit), found)]

    def put_worker(self, id: str, body: dict[str, Any] | None) -> None:
        checks.check_name(id, "the worker's id")
        with self.transaction(id):
            if body is None:
                self._drop(self._workers, id)
            else:
                text = checks.encode_object(body, "a worker")
                self._set(self._workers, id, (self.real_clock.now_ms(), text))

    def list_workers(self) -> list[WorkerRow]:
        with self._locked:
            workers = sorted(self._workers.items())
        return [WorkerRow(id, seen_ms, json.loads(text)) for id, (seen_ms, text) in workers]
