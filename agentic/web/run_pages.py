"""The pages of a run, and of its steps, tasks, logs and values."""

import secrets
from collections import Counter
from functools import partial
from itertools import islice
from typing import Any, Literal
from urllib.parse import unquote

from fastapi import APIRouter, Request, Response
from starlette.responses import PlainTextResponse, RedirectResponse

from agentic.errors import NotFound
from agentic.intervention.holds import Holds
from agentic.journal import links, names
from agentic.journal.result import RunResult
from agentic.journal.state import RunState
from agentic.operations.runs import Runs
from agentic.operations.standstill import Standstill
from agentic.reading import incident, logs, overview, story
from agentic.reading.explanation import quick_answer
from agentic.reading.held import may_be_held, stopped_in
from agentic.reading.task_detail import Excerpt
from agentic.reading.transcript import has_transcript
from agentic.stores import RunRow, StoreProtocol
from agentic.tasks.status import FINISHED_RUNS, RUNNING, TaskStatus
from agentic.web import rendering, step_words
from agentic.web.api import cancel_unfinished
from agentic.web.arguments import By, Form, Page, Run, Store, TaskId
from agentic.web.graph import graph
from agentic.web.rendering import link
from agentic.web.timeline import timeline
from agentic.web.values import as_json

_LOG_PAGE = 500
_LAST_LOGS = 100
_MOST_NOTICES = 5

router = APIRouter(include_in_schema=False)
render = partial(rendering.page, say=step_words)


@router.get("/logs/{run_id:path}")
def log_page(
    request: Request, store: Store, run: Run, task: str | None = None, page: Page = 1
) -> Response:
    version = overview.version(store, run.run_id)
    entries, total = logs.page(store, run.run_id, task, (page - 1) * _LOG_PAGE, _LOG_PAGE)
    return render(
        request,
        "logs.html",
        run=run,
        version=version,
        task_id=task,
        entries=entries,
        paging={"page": page, "pages": -(-total // _LOG_PAGE)},
    )


@router.get("/values/{run_id:path}")
def whole_value(
    store: Store, run: Run, of: Literal["input", "versions", "output"], task: str | None = None
) -> Response:
    """What a page cuts short."""
    if task is not None:
        detail = overview.task_detail(store, run.run_id, task)
        value = detail["parameters" if of == "input" else of]
    elif of == "versions":
        raise NotFound("only a task's input has versions")
    else:
        result = Runs(store).get(run.run_id)
        value = result.inputs if of == "input" else result.output
    return PlainTextResponse(as_json(value))


@router.get("/runs/{run_id:path}/tasks/{task_id:path}")
def task(request: Request, store: Store, run: Run, task_id: TaskId) -> Response:
    version = overview.version(store, run.run_id)
    detail = overview.task_detail(store, run.run_id, task_id)
    records = {record.id: record for why in detail["why"] if (record := store.get(why["id"]))}
    in_order = story.oldest_first(list(records.values()), run.run_id)
    why = [
        (record, story.sentence(record, records)) for record in links.made_whole(store, in_order)
    ]
    # The page writes the sentence's times as it does all others. No user's text has this mark.
    mark = secrets.token_hex()
    answer = quick_answer(store, run.run_id, task_id, lambda ms: f"{mark}{ms}{mark}")
    return render(
        request,
        "task.html",
        run=run,
        version=version,
        task=detail,
        why=why,
        answer=answer and answer.split(mark),
        logs=logs.last(store, run.run_id, task_id, _LAST_LOGS),
        neighbours=overview.neighbours(store, run.run_id, task_id),
        now_ms=store.clock.now_ms(),
    )


@router.get("/runs/{run_id:path}/steps/{path:path}")
def step(
    request: Request, store: Store, run: Run, path: str, status: str = "", page: Page = 1
) -> Response:
    version, path = overview.version(store, run.run_id), unquote(path)
    members = overview.members(store, run.run_id, path, status or None, page)
    is_buried = "failed" in members["counts"] and members["pages"] > 1 and page == 1 and not status
    return render(
        request,
        "step.html",
        run=run,
        version=version,
        path=path,
        status=status,
        statuses=list(TaskStatus),
        members=members,
        failed=overview.members(store, run.run_id, path, "failed") if is_buried else None,
        now_ms=store.clock.now_ms(),
    )


@router.post("/runs/{run_id:path}/cancel")
def cancel(request: Request, store: Store, run: Run, by: By, form: Form) -> Response:
    cancel_unfinished(store, run.run_id, by, form.get("note") or None)
    return RedirectResponse(link(request, "runs", run.run_id), 303)


@router.post("/runs/{run_id:path}/resume")
def resume(request: Request, store: Store, run: Run, by: By, form: Form) -> Response:
    Runs(store).resume(run.run_id, by=by, note=form.get("note") or None)
    return RedirectResponse(link(request, "runs", run.run_id), 303)


@router.get("/runs/{run_id:path}")
def one_run(request: Request, store: Store, run: Run, page: Page = 1) -> Response:
    run_id, found = run.run_id, overview.overview(store, run.run_id, page)
    is_finished = found["status"] in FINISHED_RUNS
    result = RunResult(run, partial(RunState.load, store, run_id), Standstill(store))
    if result.stuck:
        found = _interrupted(found)
    lanes, span = timeline(found, store.clock.now_ms(), bool(result.stuck))
    holds = Holds(store).list() if "waiting" in found["counts"] and may_be_held(run) else []
    return render(
        request,
        "run.html",
        run=found,
        result=result,
        version=found["version"],
        is_finished=is_finished,
        is_in_line=not is_finished and _is_in_line(store, run),
        is_undone=store.latest(run_id, names.RUN_UNDO) is not None,
        failures=incident.failures(store, found),
        steered=incident.steered(store, found),
        waits=[] if is_finished else _waits(store, run_id),
        rejected=_rejected(store, run_id) if run.status == "rejected" else {},
        inputs=incident.inputs(store, run_id),
        outputs={} if found["is_flow"] else incident.last_outputs(store, found),
        has_logs=logs.has_logs(store, run_id),
        has_transcript=has_transcript(store, run_id, found["steps"]),
        graph=graph(found["steps"]),
        lanes=lanes,
        span=span,
        holds=holds,
        stopped=stopped_in(store, holds, [run_id]),
    )


def _interrupted(run: dict[str, Any]) -> dict[str, Any]:
    """What a stuck run's records call running is not."""

    def renamed(status: str) -> str:
        return "interrupted" if status in RUNNING else status

    def recounted(counts: dict[str, int]) -> Counter[str]:
        return sum((Counter({renamed(s): n}) for s, n in counts.items()), Counter[str]())

    steps = [
        step | {"status": renamed(step["status"]), "counts": recounted(step["counts"])}
        for step in run["steps"]
    ]
    return run | {"steps": steps, "counts": recounted(run["counts"]), "progress": {}}


def _is_in_line(store: StoreProtocol, run: RunRow) -> bool:
    """Whether to ask for `waits_for`, which reads the whole run."""
    quotas = store.latest(run.run_id, names.RUN_QUOTAS)
    return run.status == "queued" or bool(quotas and quotas.payload["tags"])


def _rejected(store: StoreProtocol, run_id: str) -> dict[str, Any]:
    """The decisions that rejected its first tasks, by task."""
    rows = islice(overview.tasks_with(store, run_id, "rejected"), _MOST_NOTICES)
    tasks = (overview.task_detail(store, run_id, row["id"]) for row in rows)
    return {task["id"]: task["decisions"][-1] for task in tasks if task["decisions"]}


def _waits(store: StoreProtocol, run_id: str) -> list[Any]:
    """The first tasks that wait for a time or an event."""
    found = (
        Excerpt(store, run_id, row["id"]).task
        for status in ("retrying", "waiting")
        for row in islice(overview.tasks_with(store, run_id, status), _MOST_NOTICES)
    )
    return [task for task in found if (task.due_ms or task.awaits) and not task.request]
