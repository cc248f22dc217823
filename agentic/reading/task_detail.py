"""One task's whole story, from its own records and those that they link to."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any, cast

from agentic.intervention.holds import hold_note
from agentic.journal import links, names, progress
from agentic.journal.request import Request
from agentic.journal.state import RunState, find_run, no_such_task
from agentic.journal.summary import row_of
from agentic.stores import Record, RunRow, StoreProtocol
from agentic.tasks.state import Change, TaskState
from agentic.tasks.status import ENDED, RUNNING, TaskStatus

_MOST_REASONS = 50
# How a group ended, where that is no status of a task.
_GROUP_ENDS: dict[Any, Any] = {
    None: "in_progress",
    "tolerated": "failed",
    "left_out": "skipped",
    "lost": "skipped",
    "blocked": "pending",
}


def shown_status(run: RunRow, status: str) -> str:
    """A cancelled run's driver may have died before it cancelled the tasks."""
    return "cancelled" if run.status == "cancelled" and status not in ENDED else status


def settle(run: RunRow, task: TaskState) -> None:
    """As `shown_status`, but a cancel leaves a task waiting whose outcome is unknown."""
    if task.is_task and shown_status(run, task.status) != task.status:
        is_asking = task.request is not None and task.request.get("run_cancelled")
        task.status = TaskStatus.WAITING if is_asking else TaskStatus.CANCELLED


def stored_outline(store: StoreProtocol, run_id: str) -> dict[str, Any]:
    # Outlines are proposals, which `read_kind` leaves out. Others may propose plans too.
    for n in range(store.count(run_id, "plans"), 0, -1):
        record = store.get(f"plans:{run_id}:{n}")
        if record is not None and record.kind == names.RUN_OUTLINE:
            return dict(record.payload)
    return {"goal": "", "graph": {}}


class Excerpt(RunState):
    """The fold of one task's records, or with the id "" of the run's inputs."""

    def __init__(
        self,
        store: StoreProtocol,
        run_id: str,
        task_id: str,
        before: int = 0,
        *,
        whole: bool = False,
    ) -> None:
        """Without `whole`, its large values lack the parts that other records hold."""
        super().__init__(run_id)
        self._store = store
        self._seq = 0
        self._values: dict[tuple[str, str, int], Any] = {}
        self.task = self.tasks[task_id] = TaskState(task_id, self) if task_id else self.root
        kinds = [names.TASK + task_id] if task_id else [names.RUN_INPUTS, names.RUN_UPGRADE]
        found = (record for kind in kinds for record in store.read_kind(run_id, kind))
        self.records = [record for record in found if not before or record.seq < before]
        if whole:
            self.records = list(links.made_whole(store, self.records))
        for record in self.records:
            self.absorb(record)

    def _absorb_linked(self, task: TaskState, record: Record) -> None:
        self.apply(task, cast("Change", record.payload), record.prov.ts_ms)

    @cached_property
    def graph(self) -> dict[str, Any]:
        return dict(stored_outline(self._store, self.run_id)["graph"])

    def absorb(self, record: Record) -> None:
        """Leave the links for `resolve`: following them all would read the whole run."""
        payload = {key: value for key, value in record.payload.items() if key != "links"}
        super().absorb(replace(record, payload=payload))

    def resolve(self, parameters: Any) -> Any:
        """Put back the linked parts of parameters that one of its records holds."""
        for record in self.records:
            if record.payload.get("parameters") is parameters and "links" in record.payload:
                self._seq = record.seq
                links.unpack_by_task(record.payload, self._linked)
        return parameters

    def _linked(self, task_id: str, field: str) -> Any:
        if (key := (task_id, field, self._seq)) not in self._values:
            source = Excerpt(self._store, self.run_id, task_id, self._seq)
            is_output = field == "output"
            self._values[key] = source.output(self._seq) if is_output else source.parameters()
        return self._values[key]

    def parameters(self) -> Any:
        return self.resolve(self.task.parameters)

    def output(self, before: int | None = None) -> Any:
        if self.task.group is None or not self.task.has_output:
            return self.task.output
        # A group's output is gathered from all its members.
        whole = RunState(self.run_id)
        for record in self._store.read(self.run_id, 0, before):
            if before is None or record.seq < before:
                whole.absorb(record)
        return whole.tasks[self.task.id].output


def task_detail(store: StoreProtocol, run_id: str, task_id: str) -> dict[str, Any]:
    run, excerpt = find_run(store, run_id), Excerpt(store, run_id, task_id, whole=True)
    task, path = excerpt.task, names.step_path(task_id)
    if not task_id or not (excerpt.records or _is_planned(store, excerpt)):
        raise no_such_task(run_id, task_id)
    step = excerpt.step_of(task) if task.call else excerpt.graph.get(path, {})
    _, _, _, started_ms, ended_ms, _, _ = row_of(excerpt, task)
    settle(run, task)
    status = str(task.status)
    if not task.is_task:
        status = shown_status(run, str(_GROUP_ENDS.get(task.ended, task.ended)))
    latest = excerpt.records[-1:] or _latest_above(store, run_id, task_id, step)
    why = list(islice(_rests_on(store, latest), _MOST_REASONS + 1))
    return {
        "id": task_id,
        "step": path,
        "task": (task.tool or {}).get("name") or step.get("task", ""),
        "description": step.get("description", ""),
        "group": task.group,
        "status": status,
        "started_ms": started_ms,
        "ended_ms": ended_ms,
        "note": _note(store, excerpt),
        "progress": _progress(store, run_id, task),
        "cached": task.cached,
        "undone": Excerpt(store, run_id, task_id + names.UNDO).task.is_complete,
        "parameters": dict(excerpt.parameters()),
        "has_output": task.has_output,
        "output": excerpt.output(),
        "failure": task.failure,
        "request": task.request and Request.of(task.request).to_dict(),
        "versions": _versions(excerpt),
        "attempts": _attempts(excerpt.records),
        "decisions": [r.payload["decision"] for r in excerpt.records if r.payload.get("decision")],
        "why": [_reason(record) for record in why[:_MOST_REASONS]],
        "why_is_cut": len(why) > _MOST_REASONS,
    }


def _note(store: StoreProtocol, excerpt: Excerpt) -> str | None:
    """What a hold wrote lasts only while the task is held."""
    task = excerpt.task
    noted = next((r.payload for r in reversed(excerpt.records) if "note" in r.payload), {})
    if "hold" not in noted:
        return task.note
    return hold_note(store, task) if task.hold and task.status == "waiting" else None


def _progress(store: StoreProtocol, run_id: str, task: TaskState) -> dict[str, Any] | None:
    report = progress.latest(store, run_id).get(task.id) if task.status == "in_progress" else None
    return report if report and report.pop("attempt") == task.attempt else None


def _is_planned(store: StoreProtocol, excerpt: Excerpt) -> bool:
    id = excerpt.task.id
    if not (group := names.group_of(id)):
        return id in excerpt.graph
    return id in (Excerpt(store, excerpt.run_id, group).task.members or ())


def _versions(excerpt: Excerpt) -> list[dict[str, Any]]:
    """The parameters as the plan first gave them, and then each edit."""
    versions = []
    for record in excerpt.records:
        holder = record.payload.get("request") or record.payload
        if "parameters" in holder:
            first = {"version": 1, "by": None, "note": None, "at_ms": record.prov.ts_ms}
            versions.append(first | {"parameters": excerpt.resolve(holder["parameters"])})
            break
    for edit in excerpt.task.versions:
        at_ms = round(datetime.fromisoformat(edit["at"]).timestamp() * 1000)
        versions.append({k: value for k, value in edit.items() if k != "at"} | {"at_ms": at_ms})
    return versions


def _attempts(records: list[Record]) -> list[dict[str, Any]]:
    attempts: list[dict[str, Any]] = []
    asked = None
    for record in records:
        change, at_ms = record.payload, record.prov.ts_ms
        if "request" in change:
            asked = change["request"] and change["request"]["kind"]
        if change.get("attempt") and change.get("status") == "in_progress":
            unknown = dict.fromkeys(("ended_ms", "seconds", "failure", "verification"))
            attempts.append({"attempt": change["attempt"], "started_ms": at_ms, **unknown})
        elif not attempts or attempts[-1]["ended_ms"] is not None:
            continue
        attempt = attempts[-1]
        attempt |= {k: change[k] for k in ("seconds", "failure", "verification") if k in change}
        if status := change.get("status"):
            attempt["status"] = status
            if status not in RUNNING:
                attempt["ended_ms"] = at_ms
            if status in ("retrying", "waiting"):
                # A cancel opens its request before the driver stores the status.
                attempt["status"] = "unknown" if asked == "unknown" else "failed"
    return attempts


def _latest_above(
    store: StoreProtocol, run_id: str, task_id: str, step: dict[str, Any]
) -> list[Record]:
    """A task with no record of its own is explained by its dependencies and its group."""
    ids = [names.scope_of(task_id) + id for id in step.get("after", ())[:_MOST_REASONS]]
    found = (store.latest(run_id, names.TASK + id) for id in (*ids, names.group_of(task_id)))
    return [record for record in found if record is not None]


def _rests_on(store: StoreProtocol, found: list[Record]) -> Iterator[Record]:
    """As `Kernel.why`, but reading no further than the caller does."""
    seen = {record.id for record in found}
    yield from found
    for record in found:
        for ref in (*record.prov.input_refs, *record.evidence_refs):
            if ref not in seen and (cited := store.get(ref)):
                seen.add(ref)
                found.append(cited)
                yield cited


def _reason(record: Record) -> dict[str, Any]:
    is_task = record.kind.startswith(names.TASK)
    return {
        "id": record.id,
        "kind": record.kind,
        "slot": record.slot,
        "status": record.status,
        "reason": record.reason,
        "writer": record.prov.writer_id,
        "at_ms": record.prov.ts_ms,
        "task_status": record.payload.get("status") if is_task else None,
    }
