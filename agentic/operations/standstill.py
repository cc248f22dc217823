"""Why a run stands still, told from outside it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from agentic.blackboard import Kernel
from agentic.clock import as_iso
from agentic.errors import StoreError
from agentic.intervention.quotas import quotas_among
from agentic.journal import names
from agentic.journal.terms import Terms
from agentic.journal.writer import fingerprint
from agentic.operations.presence import LiveWorker, live_workers
from agentic.stores import RunRow, StoreProtocol
from agentic.tasks.status import FINISHED_RUNS

_REFUSED = "refused"
_DIED = "its driver died or was stopped"
_LONGEST_CAUSE = 1000
_MOST_LOOKED_AT = 1000


def note_refusal(store: StoreProtocol, run_id: str, worker_id: str, cause: str) -> None:
    """It stands until the run next changes."""
    with suppress(StoreError), store.transaction(run_id):
        if seq := store.last_seq(run_id):
            why = cause[:_LONGEST_CAUSE].encode(errors="replace").decode()
            store.put_summary(run_id, _REFUSED, {"seq": seq, "worker": worker_id, "why": why})


def queue_age(store: StoreProtocol) -> float:
    """The seconds for which the longest due run has waited for a worker."""
    first_ms = store.first_wake_ms(["queued", "waiting"])
    return 0.0 if first_ms is None else max(0, store.clock.now_ms() - first_ms) / 1000


class Standstill:
    """One serves a whole list of runs, and reads the workers once."""

    def __init__(self, store: StoreProtocol) -> None:
        self._store = store

    @cached_property
    def _workers(self) -> list[LiveWorker]:
        return live_workers(self._store)

    @cached_property
    def _holds(self) -> str:
        return fingerprint(Kernel(store=self._store).constraints_in_force())

    def stuck(self, listed: RunRow) -> str | None:
        store, run_id = self._store, listed.run_id
        if listed.status in FINISHED_RUNS or (row := store.get_run(run_id)) is None:
            return None
        # The second look is for a driver that has just left it.
        if not self._is_due(row) or store.count_claimed([run_id]) or store.get_run(run_id) != row:
            return None
        if self._is_a_planners(row):
            return _DIED if row.status == "running" else None
        able = [worker.id for worker in self._workers if row.plan in worker.plans]
        refusal = store.get_summary(run_id, _REFUSED) or {}
        why = refusal["why"] if refusal.get("seq") == store.last_seq(run_id) else None
        if why and refusal["worker"] in able:
            return f"workers refuse it: {why}"
        causes = [_DIED] if row.status == "running" else []
        if not able:
            causes.append(f"no live worker has the plan {row.plan!r}")
            if why:
                causes.append(f"the last one refused it: {why}")
        return ", and ".join(causes) or None

    def stuck_runs(self) -> Iterator[tuple[RunRow, str]]:
        """Each with its cause, among the first so many due runs of each plan."""
        counts = self._store.count_runs()
        for plan in sorted({plan for plan, status, _ in counts if status not in FINISHED_RUNS}):
            for row in self._store.due_runs([plan], self._holds, _MOST_LOOKED_AT):
                if (cause := self.stuck(row)) is not None:
                    yield row, cause

    def _is_a_planners(self, row: RunRow) -> bool:
        """No worker has such a run's plan, so only its caller goes on with it."""
        if row.plan == names.PLANNER and ":plan" in row.run_id:
            return True
        return self._store.latest(row.run_id, names.PLANNER_GATE_EVENT) is not None

    def _is_due(self, row: RunRow) -> bool:
        if row.wake_ms is not None and row.wake_ms <= self._store.clock.now_ms():
            return not (row.status == "queued" and row.order_key and self._is_behind(row))
        if row.held_under is None:
            return False
        return row.held_under != self._holds or self._has_place(row)

    def _is_behind(self, row: RunRow) -> bool:
        """A run that no worker has looked at yet is due, though it is not its turn."""
        is_overdue = self.terms(row).is_overdue(self._store.clock.now_ms())
        return not is_overdue and self.waits_for(row) is not None

    def _has_place(self, row: RunRow) -> bool:
        """Only a worker would wake it for a free place in its quota."""
        quotas = quotas_among(Kernel(store=self._store).constraints_in_force())
        return any(quotas[tag].count_free(self._store) for tag in quotas.keys() & self._tags(row))

    def _tags(self, row: RunRow) -> list[str]:
        waits = self._store.latest(row.run_id, names.RUN_QUOTAS)
        return list(waits.payload["tags"]) if waits else []

    def terms(self, row: RunRow) -> Terms:
        first = self._store.latest(row.run_id, names.RUN_INPUTS)
        return Terms(**first.payload.get("queue", {})) if first else Terms()

    def waits_for(self, row: RunRow) -> str | None:
        is_planned = row.status == "waiting" and self._is_a_planners(row)
        if is_planned and self._is_due(self._store.get_run(row.run_id) or row):
            return "a resume, by `planner.run` or `agentic plan`"
        if row.status != "queued":
            tags = self._tags(row) if row.status not in FINISHED_RUNS else []
            return f"a place in the quota on {' and '.join(map(repr, tags))}" if tags else None
        terms = self.terms(row)
        if terms.not_before_ms is not None and self._store.clock.now_ms() < terms.not_before_ms:
            return f"its time, {as_iso(terms.not_before_ms)}"
        if row.order_key is not None:
            for first in self._store.read_line(names.order_line(row.order_key), 1):
                if first.run_id != row.run_id:
                    return f"its turn under {row.order_key!r}, which run {first.run_id!r} has"
        return None
