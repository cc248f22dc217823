"""Putting the app together."""

from __future__ import annotations

import threading
from collections.abc import Iterable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from agentic.errors import AgenticError, InputError, Problem
from agentic.stores import StoreLike, open_store
from agentic.web import (
    api,
    files,
    hold_pages,
    inbox,
    metrics,
    past,
    run_list,
    run_pages,
    schedules,
    streams,
    transcripts,
)
from agentic.web.access import SignIn
from agentic.web.guard import LOOPBACK, Guard
from agentic.web.rendering import refusal


def create_app(
    store: StoreLike = None,
    *,
    sign_in: SignIn | None = None,
    hosts: Iterable[str] = LOOPBACK,
    sign_out: str | None = None,
) -> FastAPI:
    """An ASGI app to mount or serve. `sign_in(request)` gives a `User`, or None for a 401.

    `hosts` are the names that it is reached by, without ports. `sign_out` is the address of
    your own page for that, which the pages link to.
    """
    if not callable(sign_in):
        raise InputError(
            "create_app needs sign_in=, or anyone could approve: pass Tokens({...}), or a "
            "function that takes the request and returns a User or None"
        )
    app = FastAPI(
        title="agentic",
        version="1",
        description="Every route needs a signed-in user, whose name is stored as `by`.",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.store = open_store(store)
    app.state.stopping = threading.Event()
    pages = inbox, past, run_list, run_pages, hold_pages, transcripts, schedules
    for module in (files, streams, api, metrics, *pages):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(packages=[("agentic.web", "static")]))
    app.add_exception_handler(AgenticError, refusal)
    app.add_exception_handler(HTTPException, refusal)
    app.exception_handler(RequestValidationError)(_refuse_arguments)
    app.add_middleware(
        Guard,
        sign_in=sign_in,
        sign_out=sign_out,
        hosts=[hosts] if isinstance(hosts, str) else hosts,
    )
    return app


def _refuse_arguments(request: Request, error: RequestValidationError) -> Response:
    problems = [Problem(str(found["loc"][-1]), found["msg"]) for found in error.errors()]
    return refusal(request, InputError("the query is not valid", problems))
