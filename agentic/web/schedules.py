"""The page of schedules, and their API."""

from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Request, Response
from starlette.responses import RedirectResponse

from agentic.errors import InputError
from agentic.operations.schedules.managing import Schedules, in_words
from agentic.web import api
from agentic.web.arguments import By, Form, Store
from agentic.web.bodies import Body, Noted, body_of
from agentic.web.rendering import link, page

router = APIRouter()
_api = APIRouter(
    prefix="/api", dependencies=api.router.dependencies, responses=api.router.responses
)


@_api.get("/schedules")
def list_schedules(store: Store) -> list[dict[str, Any]]:
    return [each.to_dict() for each in Schedules(store).list()]


@_api.post("/schedules/{name:path}/pause", openapi_extra=api.takes(Noted))
def pause(
    store: Store, by: By, name: str, body: Annotated[Noted, body_of(Noted)]
) -> dict[str, Any]:
    return Schedules(store).pause(unquote(name), by=by, note=body.note).to_dict()


@_api.post("/schedules/{name:path}/resume", dependencies=[body_of(Body)])
def resume(store: Store, name: str) -> dict[str, Any]:
    return Schedules(store).resume(unquote(name)).to_dict()


router.include_router(_api)


@router.get("/schedules", include_in_schema=False)
def schedules(request: Request, store: Store) -> Response:
    return page(request, "schedules.html", schedules=Schedules(store).list(), in_words=in_words)


@router.post("/schedules", include_in_schema=False)
def pause_or_resume(request: Request, store: Store, by: By, form: Form) -> Response:
    if "pause" in form:
        Schedules(store).pause(form["pause"], by=by, note=form.get("note") or None)
    elif "resume" in form:
        Schedules(store).resume(form["resume"])
    else:
        raise InputError("the form names no schedule to pause or resume")
    return RedirectResponse(link(request, "schedules"), 303)
