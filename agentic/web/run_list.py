"""The list of runs, and its search."""

from datetime import UTC, datetime, tzinfo
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fastapi import APIRouter, Query, Request, Response

from agentic.errors import InputError
from agentic.journal.terms import labels_from
from agentic.operations.runs import Runs
from agentic.tasks.status import RunStatus
from agentic.web.arguments import Store
from agentic.web.rendering import page as render

_PAGE_SIZE = 50

router = APIRouter(include_in_schema=False)


@router.get("/runs")
def runs(
    request: Request,
    store: Store,
    label: Annotated[list[str], Query(default_factory=list)],
    search: str = "",
    status: str = "",
    plan: str = "",
    since: str = "",
    until: str = "",
    zone: str = "",
    before: str | None = None,
) -> Response:
    label = [text.strip() for text in label if text.strip()]
    filters: dict[str, Any] = {"search": search.strip(), "label": label, "status": status}
    filters |= {"plan": plan, "since": since, "until": until, "zone": zone if since + until else ""}
    found, complaint = [], None
    try:
        found = Runs(store).list(
            status or None,
            plan or None,
            _PAGE_SIZE + 1,
            before=before,
            labels=labels_from(label),
            since=_moment(since, zone),
            until=_moment(until, zone),
            search=filters["search"],
        )
    except InputError as error:
        complaint = str(error)
    return render(
        request,
        "runs.html",
        422 if complaint else 200,
        runs=found[:_PAGE_SIZE],
        complaint=complaint,
        statuses=list(RunStatus),
        filters=filters,
        is_first=before is None,
        next_before=found[_PAGE_SIZE - 1].run_id if found[_PAGE_SIZE:] else None,
    )


def _moment(text: str, zone: str) -> datetime | None:
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"write a time as in 2026-03-01T09:30, not {text!r}") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=_zone(zone))


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name in ("", "UTC") else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"this server knows no time zone {name!r}; use UTC") from None
