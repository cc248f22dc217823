"""`MemoryStore`: its claims, and its indexes of runs, requests and cursors."""

import heapq
import itertools
import json
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

from agentic.clock import Clock
from agentic.stores import checks, listings
from agentic.stores.base import in_turn
from agentic.stores.memory.queue import MemoryQueue
from agentic.stores.protocol import Claim
from agentic.stores.record import RANKS, RequestRow, RunRow, RunSearch


class _Request(NamedTuple):
    position: int
    id: str
    run_id: str
    is_open: bool
    created_ms: int
    body: str
    kind: str
    expires_ms: int | None
    plan: str
    listed: dict[str, int]
    written: int

    def is_live(self, now_ms: int) -> bool:
        return self.expires_ms is None or self.expires_ms > now_ms

    def is_listed(self, keys: Collection[str], plan: str | None, span: range) -> bool:
        times = (ms for key, ms in self.listed.items() if key in keys)
        return plan in (None, self.plan) and any(ms in span for ms in times)

    def decode(self) -> RequestRow:
        body = json.loads(self.body)
        return RequestRow(
            self.id, self.run_id, self.is_open, self.created_ms, body, self.kind, self.expires_ms
        )


def _closing(request: _Request) -> tuple[int, int]:
    return request.listed[listings.CLOSED], request.written


def _age(run: RunRow) -> tuple[int, str]:
    return run.created_ms, run.run_id


def _is_found(run: RunRow, search: RunSearch) -> bool:
    return (
        run.run_id.startswith(search.prefix)
        and (search.created is None or run.created_ms in search.created)
        and json.loads(run.labels or "{}").items() >= set(search.labels)
    )


class MemoryStore(MemoryQueue):
    """A store that lasts until the process ends.

    Keeps the same text as any other store, so it accepts and returns the same values.
    """

    def __init__(self, clock: Clock | None = None) -> None:
        super().__init__(clock)
        self._runs: dict[str, RunRow] = {}
        # Sorted (wake_ms, run_id) pairs by plan and priority; run ids by plan and `held_under`.
        self._waking: defaultdict[tuple[str, int], list[tuple[int, str]]] = defaultdict(list)
        self._held: defaultdict[str, dict[str, set[str]]] = defaultdict(dict)
        self._requests: dict[str, _Request] = {}
        self._request_positions = itertools.count()
        self._requests_of: defaultdict[str, dict[str, None]] = defaultdict(dict)
        # By run, and under None for all runs.
        self._open: defaultdict[str | None, dict[str, _Request]] = defaultdict(dict)
        self._summaries: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._cursors: dict[str, str] = {}

    def _remove(self, trace_id: str) -> None:
        super()._remove(trace_id)
        self._undo.append(partial(self._replace_run, trace_id, self._replace_run(trace_id, None)))
        for request_id in self._requests_of.get(trace_id, ()):
            self._drop(self._requests, request_id)
            self._drop(self._open[None], request_id)
        self._drop(self._requests_of, trace_id)
        self._drop(self._open, trace_id)
        self._drop(self._summaries, trace_id)

    def claim(self, run_id: str) -> Claim | None:
        checks.check_name(run_id, "the run id")
        self._check_open()
        return self._claims.take(run_id)

    def count_claimed(self, names: Sequence[str]) -> int:
        self._check_open()
        return sum(map(self._claims.is_held, names))

    def get_run(self, run_id: str) -> RunRow | None:
        with self._locked:
            return self._runs.get(run_id)

    def put_run(self, row: RunRow) -> None:
        checks.check_run(row)
        with self.transaction(row.run_id):
            old = self._replace_run(row.run_id, row)
            self._undo.append(partial(self._replace_run, row.run_id, old))

    def _replace_run(self, run_id: str, new: RunRow | None) -> RunRow | None:
        if old := self._runs.pop(run_id, None):
            if old.wake_ms is not None:
                waking = self._waking[old.plan, old.priority]
                del waking[bisect_left(waking, (old.wake_ms, run_id))]
            if old.held_under is not None:
                held = self._held[old.plan]
                held[old.held_under].remove(run_id)
                if not held[old.held_under]:
                    del held[old.held_under]
        if new:
            self._runs[run_id] = new
            if new.wake_ms is not None:
                insort(self._waking[new.plan, new.priority], (new.wake_ms, run_id))
            if new.held_under is not None:
                self._held[new.plan].setdefault(new.held_under, set()).add(run_id)
        return old

    def list_runs(
        self,
        status: str | None = None,
        plan: str | None = None,
        limit: int | None = None,
        before: RunRow | None = None,
        search: RunSearch | None = None,
    ) -> list[RunRow]:
        with self._locked:
            runs = [
                run
                for run in self._runs.values()
                if status in (None, run.status)
                and plan in (None, run.plan)
                and (before is None or _age(run) < _age(before))
                and (search is None or _is_found(run, search))
            ]
        return heapq.nlargest(checks.checked_limit(limit), runs, key=_age)

    def due_runs(
        self, plans: Collection[str], holds: str, limit: int, favoured: int | None = None
    ) -> list[RunRow]:
        now_ms, limit = self.clock.now_ms(), checks.checked_limit(limit)
        with self._locked:
            due: list[str] = []
            for plan in plans:
                for rank in RANKS:
                    due += (run for ms, run in self._waking[plan, rank][:limit] if ms <= now_ms)
                for held_under, run_ids in self._held[plan].items():
                    if held_under != holds:
                        due += run_ids
            return in_turn((self._runs[run_id] for run_id in due), now_ms, limit, favoured)

    def first_wake_ms(self, statuses: Collection[str]) -> int | None:
        with self._locked:
            times = [run.wake_ms for run in self._runs.values() if run.status in statuses]
        return min((ms for ms in times if ms is not None), default=None)

    def count_runs(self) -> list[tuple[str, str, int]]:
        with self._locked:
            counts = Counter((run.plan, run.status) for run in self._runs.values())
        return sorted((*key, count) for key, count in counts.items())

    def get_summary(self, run_id: str, part: str) -> dict[str, Any] | None:
        with self._locked:
            text = self._summaries.get(run_id, {}).get(part)
        return None if text is None else dict(json.loads(text))

    def put_summary(self, run_id: str, part: str, body: dict[str, Any]) -> None:
        text = checks.encode_summary(run_id, part, body)
        with self.transaction(run_id):
            self._set(self._summaries[run_id], part, text)

    def get_request(self, request_id: str) -> RequestRow | None:
        with self._locked:
            request = self._requests.get(request_id)
        return request.decode() if request else None

    def put_request(self, row: RequestRow) -> None:
        body = checks.encode_request(row)
        with self.transaction(row.run_id):
            if old := self._requests.get(row.id):
                self._drop(self._requests_of[old.run_id], row.id)
                self._drop(self._open[old.run_id], row.id)
                self._drop(self._open[None], row.id)
            position = old.position if old else next(self._request_positions)
            request = _Request(
                position,
                row.id,
                row.run_id,
                bool(row.is_open),
                row.created_ms,
                body,
                row.kind,
                row.expires_ms,
                listings.plan_of(row),
                dict(listings.listings_of(row)),
                next(self._request_positions),
            )
            self._set(self._requests, row.id, request)
            self._set(self._requests_of[row.run_id], row.id, None)
            if row.is_open:
                self._set(self._open[row.run_id], row.id, request)
                self._set(self._open[None], row.id, request)

    def open_requests(
        self,
        run_id: str | None = None,
        limit: int | None = None,
        after: str | None = None,
        unexpired: bool = False,
    ) -> list[RequestRow]:
        now_ms, limit = self.clock.now_ms(), checks.checked_limit(limit)
        with self._locked:
            if after is not None and after not in self._requests:
                return []
            start = -1 if after is None else self._requests[after].position
            found = [
                request
                for request in self._open.get(run_id, {}).values()
                if request.position > start and (not unexpired or request.is_live(now_ms))
            ]
        return [request.decode() for request in heapq.nsmallest(limit, found)]

    def listed_open(
        self, keys: Collection[str], plan: str | None, limit: int, after: str | None = None
    ) -> list[RequestRow]:
        now_ms = self.clock.now_ms()
        with self._locked:
            if after is not None and after not in self._requests:
                return []
            start = -1 if after is None else self._requests[after].position
            found = [
                request
                for request in self._open[None].values()
                if request.position > start and request.is_live(now_ms)
                if request.is_listed(keys, plan, range(now_ms + 1))
            ]
        return [request.decode() for request in heapq.nsmallest(limit, found)]

    def listed_closed(
        self,
        keys: Collection[str],
        plan: str | None,
        limit: int,
        after: str | None = None,
        *,
        span: range,
    ) -> list[RequestRow]:
        with self._locked:
            closed = {r.id: r for r in self._requests.values() if listings.CLOSED in r.listed}
        if after is not None and after not in closed:
            return []
        found = [
            request
            for request in closed.values()
            if after is None or _closing(request) < _closing(closed[after])
            if request.is_listed(keys, plan, span)
        ]
        return [request.decode() for request in heapq.nlargest(limit, found, key=_closing)]

    def count_requests(self, run_id: str | None = None) -> list[tuple[str, int, int]]:
        now_ms, times = self.clock.now_ms(), defaultdict(list)
        with self._locked:
            for request in self._open.get(run_id, {}).values():
                if request.is_live(now_ms):
                    times[request.kind].append(request.created_ms)
        return sorted((kind, len(each), min(each)) for kind, each in times.items())

    def get_cursor(self, name: str) -> str | None:
        with self._locked:
            return self._cursors.get(name)

    def put_cursor(self, name: str, cursor: str) -> None:
        checks.check_name(name, "the cursor's name")
        checks.check_name(cursor, "the cursor")
        with self.transaction(name):
            self._set(self._cursors, name, cursor)
