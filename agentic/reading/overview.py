"""What pages and dashboards show, as JSON. Times are milliseconds since 1970; pages start at 1."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from agentic.arguments import is_count
from agentic.errors import InputError, NotFound
from agentic.intervention.holds import Holds
from agentic.journal import logs, names, progress, spans
from agentic.journal.budget import Budget
from agentic.journal.state import RunState, find_run
from agentic.journal.summary import (
    FORM,
    HEAD,
    OPEN_GROUP,
    PAGE_SIZE,
    TOLERATED,
    Part,
    Row,
    Tally,
    index_part,
    row_of,
    steps_of,
    steps_part,
    tasks_part,
)
from agentic.reading.standing import WORST_FIRST, status_of, status_unopened
from agentic.reading.task_detail import Excerpt, settle, shown_status, task_detail
from agentic.stores import Record, RunRow, StoreProtocol
from agentic.tasks.status import TaskStatus
from agentic.text import shorten, suggest

__all__ = ["PAGE_SIZE", "members", "overview", "task_detail", "totals", "version"]

_ROW_FIELDS = ("id", "status", "attempts", "started_ms", "ended_ms")
# A summary that is behind for longer than this has lost its driver.
_PATIENCE_MS = 2000
_MOST_PLANS = 100

_Parts = Callable[[str], Part | None]


def version(store: StoreProtocol, run_id: str) -> str:
    """Changes whenever the run does, when its tasks log or report, and when its summary follows."""
    head = store.get_summary(find_run(store, run_id).run_id, HEAD)
    told = (store.latest(names.stream_trace(run_id), k) for k in (logs.LOGS, progress.PROGRESS))
    told_seq = max(record.seq if record else 0 for record in told)
    return f"{store.last_seq(run_id)}.{head['seq'] if head else 0}.{told_seq}"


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
        "is_flow": head["is_flow"],
        "created_ms": run.created_ms,
        "updated_ms": run.updated_ms,
        "version": seen,
        "open_requests": sum(count for _, count, _ in store.count_requests(run_id)),
        "counts": _shown_counts(tallied, head["counts"]),
        "spent": head.get("spent", {}),
        "budget": Budget.load(store, run_id).limits,
        "steps": [_shown_step(tallied, step, parts) for step in steps],
        "progress": _progress(store, run, head),
        "critical_path": head["critical_path"],
        "critical_path_is_cut": head["critical_path_is_cut"],
        **_paging(head["total"], page),
        **_flow_result(store, run),
    }


def _progress(store: StoreProtocol, run: RunRow, head: Part) -> dict[str, Any]:
    """By task, for those that are running and have reported any."""
    if "in_progress" not in _shown_counts(run, head["counts"]):
        return {}
    return {
        id: {"done": report["done"], "total": report["total"]}
        for id, report in progress.latest(store, run.run_id).items()
        if (task := Excerpt(store, run.run_id, id).task).status == "in_progress"
        and task.attempt == report["attempt"]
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
    for counts, read in (chunks := _chunks(store, run, path, head, parts)):
        shown = _shown_counts(tallied, counts)
        count = sum(shown.values()) if status is None else shown.get(status, 0)
        if count and total + count > skip and len(rows) < PAGE_SIZE:
            found = ([id, shown_status(tallied, its), *rest] for id, its, *rest in read())
            rows += [row for row in found if status in (None, row[1])][max(0, skip - total) :]
        total += count
    tasks = [_shown_row(row) for row in rows[:PAGE_SIZE]]
    for task in tasks:
        has_erred = task["status"] in ("failed", "retrying", "waiting")
        failure = Excerpt(store, run_id, task["id"]).task.failure if has_erred else None
        task["error"] = failure and shorten(f"{failure['type']}: {failure['message']}", 300)
    return {
        "tasks": tasks,
        "counts": _shown_counts(tallied, sum((Counter(c) for c, _ in chunks), Counter[str]())),
        "items": _shown_items(tallied, path, parts(index_part(path)) or {}),
        **_paging(total, page),
    }


def tasks_with(store: StoreProtocol, run_id: str, status: str) -> Iterator[dict[str, Any]]:
    """The run's tasks that have this status, read as far as the caller goes."""
    _, head, parts = _summary(store, run := find_run(store, run_id))
    for step in _outer_steps(head, parts):
        if status in step["counts"]:
            for counts, read in _chunks(store, run, step["path"], head, parts):
                if status in counts:
                    yield from (_shown_row(row) for row in read() if row[1] == status)


def neighbours(store: StoreProtocol, run_id: str, task_id: str) -> tuple[str | None, str | None]:
    """The tasks before and after it, in the order of the run's steps."""
    _, head, parts = _summary(store, run := find_run(store, run_id))
    steps, path = _outer_steps(head, parts), _outer_path(names.step_path(task_id))

    def stretches(step: Part | None) -> list[Callable[[], list[Row]]]:
        found = _chunks(store, run, step["path"], head, parts) if step else []
        return [read for counts, read in found if counts]

    before = None
    for step in steps:
        if step["path"] == path:
            break
        before = step if step["counts"] else before
    else:
        return None, None
    after = next((later for later in steps if later["counts"]), None)
    first, own = stretches(before)[-1:], stretches(step)
    reads = [*first, *own, *stretches(after)[:1]]
    # An item that has its index for a key is most likely in that stretch.
    index = re.match(r"[^/\[]+\[(\d{1,9})\]", task_id)
    likely = len(first) + (int(index[1]) // PAGE_SIZE if index else 0)
    for n in sorted(range(len(first), len(first) + len(own)), key=lambda n: n != likely):
        if any(row[0] == task_id for row in reads[n]()):
            ids = [None, *(row[0] for read in reads[max(0, n - 1) : n + 2] for row in read()), None]
            return ids[ids.index(task_id) - 1], ids[ids.index(task_id) + 1]
    return None, None


def _outer_path(path: str) -> str:
    """An undo is counted apart from the sub-plan that its task is in."""
    return path if path.endswith(names.UNDO) else path.partition("/")[0]


def _outer_steps(head: Part, parts: _Parts) -> Iterator[Part]:
    for page in range(-(-head["total"] // PAGE_SIZE)):
        steps = steps_of(parts(steps_part(page)) or {})
        yield from (step for step in steps if _outer_path(step["path"]) == step["path"])


def _shown_row(row: Row) -> dict[str, Any]:
    more = {"work": _shown_work(row[5]), "is_tolerated": row[6]}
    return dict(zip(_ROW_FIELDS, row, strict=False)) | more


def _shown_work(work: list[list[int]]) -> list[list[int | None]]:
    return [[start, None if end == spans.OPEN else end] for start, end in work]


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
    if head.get("form") != FORM:
        return False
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
    for status in sorted(counts, key=WORST_FIRST.index):
        name = shown_status(run, status)
        shown[name] = shown.get(name, 0) + counts[status]
    return shown


def _shown_items(run: RunRow, path: str, step: Part) -> dict[str, int]:
    """A fan-out's items, or a flow's several calls of one name."""
    counts, own = Counter[str](), step.get("own", {})
    is_repeated = "/" not in path and sum(own.values()) > 1
    for standing, count in (step.get("items") or (own if is_repeated else {})).items():
        counts[{TOLERATED: "failed", OPEN_GROUP: "in_progress"}.get(standing, standing)] += count
    return _shown_counts(run, counts)


def _own(parts: _Parts, path: str) -> dict[str, int]:
    return dict((parts(index_part(path)) or {}).get("own", {}))


def _shown_step(run: RunRow, step: Part, parts: _Parts) -> Part:
    counts = _shown_counts(run, step["counts"])
    if own := step["own"]:
        status, is_tolerated = status_of(own, counts, run.status == "completed")
    else:
        status, is_tolerated = status_unopened(step["path"], partial(_own, parts)), False
    shown = {key: value for key, value in step.items() if key != "own"}
    if step["layers"] == ["calls", "task"] and sum(counts.values()) == 1:
        shown["layers"] = ["task"]
    return shown | {
        "counts": counts,
        "total": sum(counts.values()),
        "items": _shown_items(run, step["path"], step),
        "work": _shown_work(step["work"]),
        "status": shown_status(run, status),
        "is_tolerated": is_tolerated,
    }


def _check_page(page: int) -> None:
    if not is_count(page):
        raise InputError(f"page must be a whole number, 1 or more, not {page!r}")


def _paging(total: int, page: int) -> dict[str, int]:
    return {"total": total, "page": page, "pages": max(1, -(-total // PAGE_SIZE))}
