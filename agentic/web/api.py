"""The JSON API. Lists are paged: a `Link` header names the next page."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agentic import strict_json
from agentic.errors import InputError, Problem
from agentic.intervention.decisions import check_signature
from agentic.intervention.holds import Holds
from agentic.intervention.portal import HumanInterventionPortal
from agentic.reading import overview
from agentic.reading.explanation import explain
from agentic.reading.task_detail import find_run
from agentic.runs.cancel import cancel_run
from agentic.runs.registry import Runs
from agentic.stores import StoreProtocol
from agentic.web.arguments import By, Limit, Page, Run, Store, TaskId
from agentic.web.rendering import link


class Refusal(BaseModel):
    error: str
    problems: list[Problem]


_REFUSALS = {
    401: "Not signed in",
    403: "A reader, or a post from another site",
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


class Noted(BaseModel):
    # A misspelt `parameters` must not approve the unedited ones.
    model_config = ConfigDict(extra="forbid", strict=True)
    note: str | None = None
    by: Any = Field(None, description="Ignored: the signed-in name is stored.")


class Edit(Noted):
    parameters: Json | None = None


class Answer(Noted):
    value: Any


class Tagged(Noted):
    tag: str


class Event(Noted):
    name: str
    value: Any = None
    key: str | None = None


Model = TypeVar("Model", bound=Noted)
Route = TypeVar("Route", bound=Callable[..., Any])


def _body(model: type[Model]) -> Any:
    """Strict JSON, whatever its content type; an empty body is `{}`."""

    async def read(request: Request) -> Model:
        try:
            return model.model_validate(strict_json.parse((await request.body()).decode() or "{}"))
        except ValidationError as error:
            problems = [
                Problem(strict_json.format_path(e["loc"]), e["msg"]) for e in error.errors()
            ]
            raise InputError("the body is not valid", problems) from None
        except ValueError as error:
            raise InputError(f"the body is not JSON: {error}") from None

    return Depends(read)


def _post(path: str, model: type[Noted]) -> Callable[[Route], Route]:
    content = {"application/json": {"schema": model.model_json_schema()}}
    return router.post(path, openapi_extra={"requestBody": {"content": content}})


def _link_next(request: Request, response: Response, name: str, **cursor: str) -> None:
    address = link(request, "api", name, **{**request.query_params, **cursor})
    response.headers["link"] = f'<{address}>; rel="next"'


@router.get("/requests")
def list_requests(
    request: Request,
    response: Response,
    store: Store,
    run_id: str | None = None,
    after: str | None = None,
    limit: Limit = 100,
) -> list[Json]:
    """The open requests, oldest first."""
    found = HumanInterventionPortal(store).pending(run_id, limit=limit + 1, after=after)
    if found[limit:]:
        _link_next(request, response, "requests", after=found[limit - 1].id)
    return [one.to_dict() for one in found[:limit]]


@router.get("/requests/{id}")
def get_request(store: Store, id: str) -> Json:
    return HumanInterventionPortal(store).get(id).to_dict()


@_post("/requests/{id}/approve", Edit)
def approve(store: Store, by: By, id: str, body: Annotated[Edit, _body(Edit)]) -> Json:
    portal = HumanInterventionPortal(store)
    return portal.approve(id, body.parameters, by=by, note=body.note).to_dict()


@_post("/requests/{id}/reject", Noted)
def reject(store: Store, by: By, id: str, body: Annotated[Noted, _body(Noted)]) -> Json:
    return HumanInterventionPortal(store).reject(id, by=by, note=body.note).to_dict()


@_post("/requests/{id}/answer", Answer)
def answer(store: Store, by: By, id: str, body: Annotated[Answer, _body(Answer)]) -> Json:
    return HumanInterventionPortal(store).answer(id, body.value, by=by, note=body.note).to_dict()


@_post("/requests/{id}/retry", Edit)
def retry(store: Store, by: By, id: str, body: Annotated[Edit, _body(Edit)]) -> Json:
    portal = HumanInterventionPortal(store)
    return portal.retry(id, body.parameters, by=by, note=body.note).to_dict()


@_post("/requests/{id}/skip", Noted)
def skip(store: Store, by: By, id: str, body: Annotated[Noted, _body(Noted)]) -> Json:
    return HumanInterventionPortal(store).skip(id, by=by, note=body.note).to_dict()


@router.get("/runs")
def list_runs(
    request: Request,
    response: Response,
    store: Store,
    status: str | None = None,
    plan: str | None = None,
    before: str | None = None,
    limit: Limit = 100,
) -> list[Json]:
    """Newest first."""
    found = Runs(store).list(status, plan, limit + 1, before=before)
    if found[limit:]:
        _link_next(request, response, "runs", before=found[limit - 1].run_id)
    shown = ("run_id", "plan", "status", "created_at", "updated_at")
    return [{name: getattr(run, name) for name in shown} for run in found[:limit]]


@router.get("/runs/{run_id:path}/tasks/{task_id:path}/why")
def why(store: Store, run: Run, task_id: TaskId) -> Json:
    """Why the task is as it is, and every record behind it. This reads the whole run."""
    found = explain(store, run.run_id, task_id, whole=True)
    history = [moment._asdict() for moment in found.history]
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
def list_events(store: Store, run: Run, skip: Annotated[int, Query(ge=0)] = 0) -> list[Json]:
    """The stored events, in order, less the first `skip`. This reads the whole run."""
    return [event.to_dict() for event in Runs(store).events(run.run_id)[skip:]]


@_post("/runs/{run_id:path}/cancel", Noted)
def cancel(store: Store, run: Run, by: By, body: Annotated[Noted, _body(Noted)]) -> Json:
    cancel_unfinished(store, run.run_id, by, body.note)
    return overview.overview(store, run.run_id)


@_post("/runs/{run_id:path}/send", Event)
def send(store: Store, run: Run, body: Annotated[Event, _body(Event)]) -> Json:
    """An event for `wait_for(name)`. `sent` is false if that `key` came before."""
    return {"sent": Runs(store).send(run.run_id, body.name, body.value, body.key)}


@router.get("/runs/{run_id:path}")
def get_run(store: Store, run: Run, page: Page = 1) -> Json:
    """The run, with one page of its steps."""
    return overview.overview(store, run.run_id, page)


@router.get("/holds")
def list_holds(store: Store) -> list[Json]:
    return [asdict(hold) for hold in Holds(store).list()]


@_post("/holds", Tagged)
def hold(store: Store, by: By, body: Annotated[Tagged, _body(Tagged)]) -> Json:
    return asdict(Holds(store).hold(body.tag, by=by, note=body.note))


@_post("/holds/{tag:path}/release", Noted)
def release(store: Store, by: By, tag: str, body: Annotated[Noted, _body(Noted)]) -> list[Json]:
    return [asdict(hold) for hold in Holds(store).release(unquote(tag), by=by, note=body.note)]


def cancel_unfinished(store: StoreProtocol, run_id: str, by: str, note: str | None) -> None:
    check_signature(by, note)
    cancel_run(store, run_id, by, note)
    if (status := find_run(store, run_id).status) != "cancelled":
        raise HTTPException(409, f"run {run_id!r} had already ended as {status}")
