"""The page of holds, with what each stops."""

from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.responses import RedirectResponse

from agentic.errors import InputError, NotFound
from agentic.intervention.holds import Holds
from agentic.intervention.tags import unknown_tags
from agentic.reading.held import held_runs, stopped_in
from agentic.stores import StoreProtocol
from agentic.web.arguments import By, Form, Store
from agentic.web.rendering import link, status_of
from agentic.web.rendering import page as render

router = APIRouter(include_in_schema=False)


@router.get("/holds")
def holds(request: Request, store: Store) -> Response:
    return render(request, "holds.html", complaint=None, typed={}, **_holds(store))


@router.post("/holds")
def hold_or_release(request: Request, store: Store, by: By, form: Form) -> Response:
    try:
        if "release" in form:
            # Never the whole tag: someone may have held it since the page was drawn.
            Holds(store).release(_tag_of(store, form["release"]), only=[form["release"]], by=by)
        else:
            Holds(store).hold(form.get("tag", "").strip(), by=by, note=form.get("note") or None)
    except (InputError, NotFound) as error:
        values = {"complaint": str(error), "typed": form, **_holds(store)}
        return render(request, "holds.html", status_of(error), **values)
    return RedirectResponse(link(request, "holds"), 303)


def _tag_of(store: StoreProtocol, record_id: str) -> str:
    for hold in Holds(store).list():
        if hold.record_id == record_id:
            return hold.tag
    raise NotFound("that hold is no longer in force, so nothing was lifted")


def _holds(store: StoreProtocol) -> dict[str, Any]:
    found = Holds(store).list()
    run_ids, is_cut = held_runs(store) if found else ([], False)
    return {
        "holds": found,
        "unknown_tags": unknown_tags(store, (hold.tag for hold in found)),
        "stopped": stopped_in(store, found, run_ids),
        "is_cut": is_cut,
    }
