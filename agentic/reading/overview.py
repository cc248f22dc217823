"""What pages and dashboards show, as JSON. Times are milliseconds since 1970; pages start at 1."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from agentic.errors import InputError, NotFound
from agentic.intervention.holds import Holds
from agentic.journal import names
from agentic.journal.budget import Budget
from agentic.journal.state import RunState, find_run
from agentic.journal.summary import (
    HEAD,
    PAGE_SIZE,
    Part,
    Row,
    Tally,
    index_part,
    row_of,
    steps_of,
    steps_part,
    tasks_part,
)
from agentic.reading.task_detail import Excerpt, settle, shown_status, task_detail
from agentic.stores import Record, RunRow, StoreProtocol
from agentic.tasks.options import is_count
from agentic.tasks.status import TaskStatus
from agentic.text import suggest

__all__ = ["PAGE_SIZE", "members", "overview", "task_detail", "totals", "version"]

_WORST_FIRST = (
    *("failed", "rejected", "waiting", "retrying", "in_progress", "verifying"),
    *("cancelled", "pending", "completed", "skipped"),
)
_ROW_FIELDS = ("id", "status", "attempts", "started_ms", "ended_ms")
# A summary that is behind for longer than this has lost its driver.
_PATIENCE_MS = 2000
_MOST_PLANS = 100

_Parts = Callable[[str], Part | None]


def version(store: StoreProtocol, run_id: str) -> str:
    """Changes whenever the run does, and again when its stored summary catches up."""
    head = store.get_summary(find_run(store, run_id).run_id, HEAD)
    return f"{store.last_seq(run_id)}.{head['seq'] if head else 0}"


def overview(store: StoreProtocol, run_id: str, page: int = 1) -> dict[str, Any]:
    """The run, with one page of its steps."""
    _check_page(page)
    # First, so that a change made while we read gives a newer version.
    seen = version(store, run_id)
    run = find_run(store, run_id)
    tallied, head, parts = _summary(store, run)
    has_page = (page - 1) * PAGE_SIZE < head["total"]
    steps = steps_of(parts(steps_part(page - 1)) or {}) if has_page else []
    return {
        "run_id": run_id,
        "plan": run.plan,
        "status": run.status,
        "goal": head["goal"],
        "created_ms": run.created_ms,
        "updated_ms": run.updated_ms,
        "version": seen,
        "open_requests": sum(count for _, count, _ in store.count_requests(run_id)),
        "counts": _shown_counts(tallied, head["counts"]),
        "spent": head.get("spent", {}),
        "budget": Budget.load(store, run_id).limits,
        "steps": [_shown_step(tallied, step) for step in steps],
        "critical_path": head["critical_path"],
        "critical_path_is_cut": head["critical_path_is_cut"],
        **_paging(head["total"], page),
        **_flow_result(store, run),
    }


def _flow_result(store: StoreProtocol, run: RunRow) -> dict[str, Any]:
    """What a flow's function returned, or the error that left it and the task that raised that."""
    is_over = run.status in ("completed", "failed")
    if not is_over or (record := store.latest(run.run_id, names.RUN_RESULT)) is None:
        return {}
    if run.status == "completed":
        return {"output": record.payload.get("output")}
    return {"failure": record.payload["failure"], "failed_at": record.payload["error"].get("task")}


def members(
    store: StoreProtocol, run_id: str, path: str, status: str | None = None, page: int = 1
) -> dict[str, Any]:
    """One page of a step's tasks, with those of the steps inside it."""
    _check_page(page)
    if status is not None and status not in (known := [str(s) for s in TaskStatus]):
        raise InputError(f"a task has no status {status!r}; {suggest(status, known)}")
    run = find_run(store, run_id)
    tallied, head, parts = _summary(store, run)
    skip, total, rows = (page - 1) * PAGE_SIZE, 0, list[Row]()
    for counts, read in _chunks(store, run, path, head, parts):
        shown = _shown_counts(tallied, counts)
        count = sum(shown.values()) if status is None else shown.get(status, 0)
        if count and total + count > skip and len(rows) < PAGE_SIZE:
            found = ([id, shown_status(tallied, its), *rest] for id, its, *rest in read())
            rows += [row for row in found if status in (None, row[1])][max(0, skip - total) :]
        total += count
    tasks = [dict(zip(_ROW_FIELDS, row, strict=True)) for row in rows[:PAGE_SIZE]]
    return {"tasks": tasks, **_paging(total, page)}


def totals(store: StoreProtocol) -> dict[str, Any]:
    """Figures for the whole store. Past the 100 plans with most runs, a plan is "(other)"."""
    counted, now_ms = store.count_runs(), store.clock.now_ms()
    plans, runs = Counter[str](), Counter[tuple[str, str]]()
    for plan, _, count in counted:
        plans[plan] += count
    named = dict(plans.most_common(_MOST_PLANS))
    for plan, status, count in counted:
        runs[plan if plan in named else "(other)", status] += count
    return {
        "runs": [{"plan": p, "status": s, "count": count} for (p, s), count in runs.items()],
        "requests": [
            {"kind": kind, "count": count, "oldest_seconds": max(0, now_ms - oldest_ms) / 1000}
            for kind, count, oldest_ms in store.count_requests()
        ],
        "holds": len(Holds(store).list()),
    }


def _summary(store: StoreProtocol, run: RunRow) -> tuple[RunRow, Part, _Parts]:
    """With the run to give `shown_status`, which must leave settled statuses alone."""
    is_asking = run.status == "cancelled" and store.open_requests(run.run_id, 1)
    head = store.get_summary(run.run_id, HEAD)
    if head is not None and not is_asking and _is_current(store, run, head):
        return run, head, partial(store.get_summary, run.run_id)
    state = RunState.load(store, run.run_id)
    if is_asking:
        for task in state.tasks.values():
            settle(run, task)
        run = replace(run, status="waiting")
    tally = Tally(state)
    return run, tally.part(HEAD) or {}, tally.part


def _is_current(store: StoreProtocol, run: RunRow, head: Part) -> bool:
    if run.status == "running" and 0 <= store.clock.now_ms() - head["at_ms"] < _PATIENCE_MS:
        return True
    return not any(map(_alters_summary, store.read(run.run_id, head["seq"])))


def _alters_summary(record: Record) -> bool:
    """Decisions, events and a cancel do not, until a driver acts on them."""
    if record.kind.startswith(names.TASK):
        return "status" in record.payload or "request" not in record.payload
    return record.kind == names.RUN_OUTLINE


def _chunks(
    store: StoreProtocol, run: RunRow, path: str, head: Part, parts: _Parts
) -> list[tuple[Mapping[str, int], Callable[[], list[Row]]]]:
    """For each stretch of the step's tasks: their counts by status, and how to read them."""
    index = parts(index_part(path))
    if index is None or index["shape"] != head["shape"]:
        # No index is stored for a step of a single task.
        excerpt = Excerpt(store, run.run_id, path)
        # Its own records spare us the outline, which can be large.
        is_step = bool(path and excerpt.records) and names.step_path(path) == path
        if not is_step and path not in excerpt.graph:
            raise NotFound(f"run {run.run_id!r} has no step {path!r}")
        settle(run, excerpt.task)
        row = row_of(excerpt, excerpt.task)
        return [({row[1]: 1}, lambda: [row])]

    def read(chunk: int) -> list[Row]:
        rows: list[Row] = (parts(tasks_part(index["position"], chunk)) or {})["rows"]
        return rows

    return [(counts, partial(read, chunk)) for chunk, counts in enumerate(index["chunks"])]


def _shown_counts(run: RunRow, counts: Mapping[str, int]) -> dict[str, int]:
    shown: dict[str, int] = {}
    for status in sorted(counts, key=_WORST_FIRST.index):
        name = shown_status(run, status)
        shown[name] = shown.get(name, 0) + counts[status]
    return shown


def _shown_step(run: RunRow, step: Part) -> Part:
    counts = _shown_counts(run, step["counts"])
    # With no tasks: a fan-out over nothing, or a step of a sub-plan that has not opened.
    worst = min(counts, key=_WORST_FIRST.index, default=None) or shown_status(run, step["idle"])
    shown = {key: value for key, value in step.items() if key != "idle"}
    if step["layers"] == ["calls", "task"] and sum(counts.values()) == 1:
        shown["layers"] = ["task"]
    return shown | {"counts": counts, "total": sum(counts.values()), "status": worst}


def _check_page(page: int) -> None:
    if not is_count(page):
        raise InputError(f"page must be a whole number, 1 or more, not {page!r}")


def _paging(total: int, page: int) -> dict[str, int]:
    return {"total": total, "page": page, "pages": max(1, -(-total // PAGE_SIZE))}
