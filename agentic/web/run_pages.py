"""The pages of runs, steps, tasks and holds."""

from typing import Any
from urllib.parse import unquote

from fastapi import APIRouter, Request, Response
from starlette.responses import RedirectResponse

from agentic.errors import InputError, NotFound
from agentic.intervention.holds import Holds
from agentic.intervention.tags import unknown_tags
from agentic.journal import links
from agentic.operations.runs import Runs
from agentic.reading import overview, story
from agentic.reading.explanation import quick_answer
from agentic.reading.transcript import has_transcript
from agentic.stores import StoreProtocol
from agentic.tasks.status import FINISHED_RUNS, RunStatus, TaskStatus
from agentic.web import drawing
from agentic.web.api import cancel_unfinished
from agentic.web.arguments import By, Form, Page, Run, Store, TaskId
from agentic.web.rendering import link, status_of
from agentic.web.rendering import page as render

_PAGE_SIZE = 50

router = APIRouter(include_in_schema=False)


@router.get("/runs")
def runs(
    request: Request, store: Store, status: str = "", plan: str = "", before: str | None = None
) -> Response:
    found = Runs(store).list(status or None, plan or None, _PAGE_SIZE + 1, before=before)
    return render(
        request,
        "runs.html",
        runs=found[:_PAGE_SIZE],
        statuses=list(RunStatus),
        filters={"status": status, "plan": plan},
        is_first=before is None,
        next_before=found[_PAGE_SIZE - 1].run_id if found[_PAGE_SIZE:] else None,
    )


@router.get("/runs/{run_id:path}/tasks/{task_id:path}")
def task(request: Request, store: Store, run: Run, task_id: TaskId) -> Response:
    version = overview.version(store, run.run_id)
    detail = overview.task_detail(store, run.run_id, task_id)
    records = {record.id: record for why in detail["why"] if (record := store.get(why["id"]))}
    in_order = story.oldest_first(list(records.values()), run.run_id)
    why = [
        (record, story.sentence(record, records)) for record in links.made_whole(store, in_order)
    ]
    answer = quick_answer(store, run.run_id, task_id)
    return render(
        request, "task.html", run=run, version=version, task=detail, why=why, answer=answer
    )


@router.get("/runs/{run_id:path}/steps/{path:path}")
def step(
    request: Request, store: Store, run: Run, path: str, status: str = "", page: Page = 1
) -> Response:
    return render(
        request,
        "step.html",
        run=run,
        version=overview.version(store, run.run_id),
        path=unquote(path),
        status=status,
        statuses=list(TaskStatus),
        members=overview.members(store, run.run_id, unquote(path), status or None, page),
    )


@router.post("/runs/{run_id:path}/cancel")
def cancel(request: Request, store: Store, run: Run, by: By, form: Form) -> Response:
    cancel_unfinished(store, run.run_id, by, form.get("note") or None)
    return RedirectResponse(link(request, "runs", run.run_id), 303)


@router.get("/runs/{run_id:path}")
def one_run(request: Request, store: Store, run: Run, page: Page = 1) -> Response:
    found = overview.overview(store, run.run_id, page)
    bars, span = drawing.timeline(found, store.clock.now_ms())
    return render(
        request,
        "run.html",
        run=found,
        version=found["version"],
        is_finished=found["status"] in FINISHED_RUNS,
        graph=drawing.graph(found["steps"]),
        has_transcript=has_transcript(store, run.run_id, found["steps"]),
        bars=bars,
        span=span,
        **_holds(store),
    )


@router.get("/holds")
def holds(request: Request, store: Store) -> Response:
    return render(request, "holds.html", complaint=None, typed={}, **_holds(store))


@router.post("/holds")
def hold_or_release(request: Request, store: Store, by: By, form: Form, run: str = "") -> Response:
    note = form.get("note") or None
    try:
        if "release" in form:
            # Never the whole tag: someone may have held it since the page was drawn.
            Holds(store).release(_tag_of(store, form["release"]), only=[form["release"]], by=by)
        else:
            tag = Holds(store).hold(form.get("tag", "").strip(), by=by, note=note).tag
            run = "" if unknown_tags(store, [tag]) else run
    except (InputError, NotFound) as error:
        values = {"complaint": str(error), "typed": form, **_holds(store)}
        return render(request, "holds.html", status_of(error), **values)
    return RedirectResponse(link(request, "runs", run) if run else link(request, "holds"), 303)


def _tag_of(store: StoreProtocol, record_id: str) -> str:
    for hold in Holds(store).list():
        if hold.record_id == record_id:
            return hold.tag
    raise NotFound("that hold is no longer in force, so nothing was lifted")


def _holds(store: StoreProtocol) -> dict[str, Any]:
    found = Holds(store).list()
    return {"holds": found, "unknown_tags": unknown_tags(store, (hold.tag for hold in found))}
