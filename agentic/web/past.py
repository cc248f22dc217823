"""The page of past decisions, and the same as a spreadsheet."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from agentic.errors import InputError
from agentic.journal import request as stored
from agentic.reading.decisions import csv_lines
from agentic.web.desk import Desk
from agentic.web.filters import Filters
from agentic.web.rendering import page

_PAGE_SIZE = 50

router = APIRouter(include_in_schema=False)

_Reader = Callable[[int | None], list[stored.Request]]


def _reader(
    desk: Desk, filters: Filters, by: str = "", since: str = "", until: str = ""
) -> _Reader:
    read = partial(
        desk.closed_rows,
        since=_midnight(since, 0),
        until=_midnight(until, 1),
        plan=filters.plan.strip() or None,
        by=by.strip() or None,
        where=partial(filters.admits, desk.store),
        after=filters.after or None,
    )
    return lambda limit: list(map(desk.whole, read(limit=limit)))


def _midnight(day: str, days_later: int) -> datetime | None:
    if not day.strip():
        return None
    try:
        return datetime.combine(date.fromisoformat(day.strip()), time(), UTC) + timedelta(
            days_later
        )
    except (ValueError, OverflowError):
        raise InputError("since and until must be dates, like 2030-01-31") from None


@router.get("/decisions")
def past_decisions(request: Request, read: Annotated[_Reader, Depends(_reader)]) -> Response:
    found = read(_PAGE_SIZE + 1)
    query = {
        key: request.query_params.get(key, "") for key in ("q", "plan", "by", "since", "until")
    }
    return page(
        request,
        "decisions.html",
        closed=found[:_PAGE_SIZE],
        query=query,
        is_first="after" not in request.query_params,
        next_after=found[_PAGE_SIZE - 1].id if found[_PAGE_SIZE:] else None,
    )


@router.get("/decisions.csv")
def spreadsheet(read: Annotated[_Reader, Depends(_reader)]) -> Response:
    # Without the mark, Excel does not read it as UTF-8.
    text = "\N{BYTE ORDER MARK}" + "".join(f"{line}\n" for line in csv_lines(read(None)))
    headers = {"content-disposition": 'attachment; filename="decisions.csv"'}
    return Response(text, headers=headers, media_type="text/csv")
