"""The JSON API. Lists are paged: a `Link` header names the next page."""

from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime
from itertools import chain, islice
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote, urlencode

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from agentic.errors import InputError, Problem
from agentic.intervention.cancel import cancel_run
from agentic.intervention.decisions import check_signature
from agentic.intervention.holds import Hold, Holds
from agentic.intervention.portal import HumanInterventionPortal
from agentic.intervention.tags import unknown_tags
from agentic.journal.events import EventReader
from agentic.journal.state import RunState, find_run
from agentic.journal.terms import labels_from
from agentic.operations.runs import Runs
from agentic.reading import logs, overview
from agentic.reading.explanation import explain
from agentic.stores import StoreProtocol
from agentic.text import suggest
from agentic.web.arguments import By, Limit, Page, Run, Skip, Store, TaskId
from agentic.web.bodies import Answer, Body, Edit, Event, Noted, Release, Retry, Tagged, body_of
from agentic.web.desk import Desk
from agentic.web.rendering import link


class Refusal(BaseModel):
    error: str
    problems: list[Problem]


_REFUSALS = {
    401: "Not signed in",
    403: "Not for this user, or a post from another site",
    404: "No such id",
    409: "Already decided or finished; `error` says how, and by whom",
    422: "Not valid; see `problems`",
}
router = APIRouter(
    prefix="/api",
    # For the OpenAPI document only: the guard has signed the caller in by now.
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses={code: {"model": Refusal, "description": why} for code, why in _REFUSALS.items()},
)
Json = dict[str, Any]
_RUN_FILTERS = ("status", "plan", "label", "since", "until", "search", "before", "limit")
_OF_QUEUE = ("labels", "priority", "order_key", "stuck")


Route = TypeVar("Route", bound=Callable[..., Any])


def takes(model: type[Body]) -> Json:
    return {"requestBody": {"content": {"application/json": {"schema": model.model_json_schema()}}}}


def _post(path: str, model: type[Body]) -> Callable[[Route], Route]:
    return router.post(path, openapi_extra=takes(model))


def _link_next(request: Request, response: Response, *path: str, **cursor: str | int) -> None:
    kept = [pair for pair in request.query_params.multi_items() if pair[0] not in cursor]
    address = f"{link(request, 'api', *path)}?{urlencode([*kept, *cursor.items()])}"
    response.headers["link"] = f'<{address}>; rel="next"'


@router.get("/requests")
def list_requests(
    request: Request,
    response: Response,
    desk: Desk,
    run_id: str | None = None,
    plan: str | None = None,
    mine: bool = False,
    after: str | None = None,
    limit: Limit = 100,
) -> list[Json]:
    """The open requests, oldest first. `mine` keeps those that the caller may decide."""
    found = desk.open_rows(run_id, plan=plan, mine=mine, limit=limit + 1, after=after)
    if found[limit:]:
        _link_next(request, response, "requests", after=found[limit - 1].id)
    return [desk.whole(row).to_dict() for row in found[:limit]]


@router.get("/requests/{id}")
def get_request(desk: Desk, id: str) -> Json:
    return desk.whole(desk.find(id)).to_dict()


@_post("/requests/{id}/approve", Edit)
def approve(desk: Desk, id: str, body: Annotated[Edit, body_of(Edit)]) -> Json:
    return desk.decide("approve", id, body.parameters, note=body.note).to_dict()


@_post("/requests/{id}/reject", Noted)
def reject(desk: Desk, id: str, body: Annotated[Noted, body_of(Noted)]) -> Json:
    return desk.decide("reject", id, note=body.note).to_dict()


@_post("/requests/{id}/answer", Answer)
def answer(desk: Desk, id: str, body: Annotated[Answer, body_of(Answer)]) -> Json:
    return desk.decide("answer", id, body.value, note=body.note).to_dict()


@_post("/requests/{id}/retry", Retry)
def retry(desk: Desk, id: str, body: Annotated[Retry, body_of(Retry)]) -> Json:
    return desk.decide("retry", id, body.parameters, note=body.note, force=body.force).to_dict()


@_post("/requests/{id}/skip", Noted)
def skip(desk: Desk, id: str, body: Annotated[Noted, body_of(Noted)]) -> Json:
    return desk.decide("skip", id, note=body.note).to_dict()


@router.get("/decisions")
def list_decisions(
    request: Request,
    response: Response,
    store: Store,
    since: datetime | None = None,
    until: datetime | None = None,
    plan: str | None = None,
    by: str | None = None,
    after: str | None = None,
    limit: Limit = 100,
) -> list[Json]:
    """The closed requests, last closed first. `by` matches any approver."""
    found = HumanInterventionPortal(store).history(
        since=since, until=until, plan=plan, by=by, limit=limit + 1, after=after
    )
    if found[limit:]:
        _link_next(request, response, "decisions", after=found[limit - 1].id)
    return [one.to_dict() for one in found[:limit]]


@router.get("/runs")
def list_runs(
    request: Request,
    response: Response,
    store: Store,
    status: str | None = None,
    plan: str | None = None,
    label: Annotated[list[str], Query(description="NAME=TEXT. May be repeated.")] = [],  # noqa: B006
    since: datetime | None = None,
    until: datetime | None = None,
    search: str | None = None,
    before: str | None = None,
    limit: Limit = 100,
) -> list[Json]:
    """Newest first, those that match every filter. `search` is a prefix of the id."""
    if unknown := [name for name in request.query_params if name not in _RUN_FILTERS]:
        problems = [Problem(n, f"is no filter; {suggest(n, _RUN_FILTERS)}") for n in unknown]
        raise InputError("the query is not valid", problems)
    filters: Json = {"labels": labels_from(label), "since": since, "until": until, "search": search}
    found = Runs(store).list(status, plan, limit + 1, before=before, **filters)
    if found[limit:]:
        _link_next(request, response, "runs", before=found[limit - 1].run_id)
    shown = ("run_id", "plan", "status", "created_at", "updated_at", *_OF_QUEUE)
    return [{name: getattr(run, name) for name in shown} for run in found[:limit]]


@router.get("/workers")
def list_workers(store: Store) -> list[Json]:
    """The live ones, in the order that they started."""
    return [worker.to_dict() for worker in Runs(store).workers()]


@router.get("/runs/{run_id:path}/tasks/{task_id:path}/why")
def why(
    request: Request,
    response: Response,
    store: Store,
    run: Run,
    task_id: TaskId,
    skip: Skip = 0,
    limit: Limit = 100,
) -> Json:
    """Why the task is as it is, and a page of the records behind it. This reads the whole run."""
    found, end = explain(store, run.run_id, task_id, whole=True), skip + limit
    if len(found.history) > end:
        _link_next(request, response, "runs", run.run_id, "tasks", task_id, "why", skip=end)
    history = [moment._asdict() for moment in found.history[skip:end]]
    return {"answer": found.answer, "details": found.details, "history": history}


@router.get("/runs/{run_id:path}/tasks/{task_id:path}")
def get_task(store: Store, run: Run, task_id: TaskId) -> Json:
    return overview.task_detail(store, run.run_id, task_id)


@router.get("/runs/{run_id:path}/tasks")
def list_tasks(
    store: Store, run: Run, step: str, status: str | None = None, page: Page = 1
) -> Json:
    """One page of a step's tasks."""
    return overview.members(store, run.run_id, step, status, page)


@router.get("/runs/{run_id:path}/events")
def list_events(
    request: Request, response: Response, store: Store, run: Run, skip: Skip = 0, limit: Limit = 100
) -> list[Json]:
    """A page of the stored events, in order. This reads the run up to the page's end."""
    events = chain.from_iterable(EventReader(store, run.run_id).batches())
    found = list(islice(events, skip, skip + limit + 1))
    if found[limit:]:
        _link_next(request, response, "runs", run.run_id, "events", skip=skip + limit)
    return [event.to_dict() for event in found[:limit]]


@router.get("/runs/{run_id:path}/logs")
def list_logs(
    request: Request,
    response: Response,
    store: Store,
    run: Run,
    task_id: str | None = None,
    skip: Skip = 0,
    limit: Limit = 100,
) -> list[Json]:
    """A page of what the run's tasks logged, or only this one and those inside it."""
    entries, total = logs.page(store, run.run_id, task_id, skip, limit)
    if skip + limit < total:
        _link_next(request, response, "runs", run.run_id, "logs", skip=skip + limit)
    return [entry.to_dict() for entry in entries]


@_post("/runs/{run_id:path}/cancel", Noted)
def cancel(store: Store, run: Run, by: By, body: Annotated[Noted, body_of(Noted)]) -> Json:
    cancel_unfinished(store, run.run_id, by, body.note)
    return overview.overview(store, run.run_id)


@_post("/runs/{run_id:path}/resume", Noted)
def resume(store: Store, run: Run, by: By, body: Annotated[Noted, body_of(Noted)]) -> Json:
    """Queue a failed run for a worker."""
    Runs(store).resume(run.run_id, by=by, note=body.note)
    return get_run(store, run)


@_post("/runs/{run_id:path}/send", Event)
def send(store: Store, run: Run, body: Annotated[Event, body_of(Event)]) -> Json:
    """An event for `wait_for(name)`. `sent` is false if that `key` came before."""
    return {"sent": Runs(store).send(run.run_id, body.name, body.value, body.key)}


@router.get("/runs/{run_id:path}")
def get_run(store: Store, run: Run, page: Page = 1) -> Json:
    """The run, with one page of its steps."""
    entry = Runs(store)._entry(run.run_id)
    of_queue = {name: getattr(entry, name) for name in (*_OF_QUEUE, "waits_for", "deadline")}
    return overview.overview(store, run.run_id, page) | of_queue


@router.get("/holds")
def list_holds(store: Store) -> list[Json]:
    return _with_warnings(store, Holds(store).list())


@_post("/holds", Tagged)
def hold(store: Store, by: By, body: Annotated[Tagged, body_of(Tagged)]) -> Json:
    """If no stored plan has the tag, `warning` says so and `known_tags` lists those they have."""
    return _with_warnings(store, [Holds(store).hold(body.tag, by=by, note=body.note)])[0]


@_post("/holds/{tag:path}/release", Release)
def release(
    store: Store, by: By, tag: str, body: Annotated[Release, body_of(Release)]
) -> list[Json]:
    lifted = Holds(store).release(unquote(tag), only=body.only, by=by, note=body.note)
    return [asdict(hold) for hold in lifted]


def _with_warnings(store: StoreProtocol, holds: list[Hold]) -> list[Json]:
    unknown = unknown_tags(store, (hold.tag for hold in holds))
    warnings = {tag: {"warning": str(it), "known_tags": it.known} for tag, it in unknown.items()}
    return [asdict(hold) | warnings.get(hold.tag, {"warning": None}) for hold in holds]


def cancel_unfinished(store: StoreProtocol, run_id: str, by: str, note: str | None) -> None:
    check_signature(by, note)
    cancel_run(store, run_id, by, note)
    if (status := find_run(store, run_id).status) == "undoing":
        if (outcome := RunState.load(store, run_id).outcome) != "cancelled":
            raise HTTPException(409, f"run {run_id!r} is being undone, and then ends as {outcome}")
    elif status != "cancelled":
        raise HTTPException(409, f"run {run_id!r} had already ended as {status}")
