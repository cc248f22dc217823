"""Finding requests: the open ones that a person may decide, and the closed ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from agentic.durations import as_seconds, is_seconds
from agentic.errors import InputError
from agentic.intervention.routing import MOST_GROUPS, Person
from agentic.stores import RequestRow, StoreProtocol, listings
from agentic.stores.checks import checked_limit
from agentic.text import as_name

_LARGEST_PAGE = 1000

# A further test of each row, which no index serves.
Where = Callable[[RequestRow], bool]


def open_rows(
    store: StoreProtocol,
    run_id: str | None = None,
    plan: str | None = None,
    person: Person | None = None,
    limit: int | None = None,
    after: str | None = None,
    where: Where | None = None,
) -> list[RequestRow]:
    """Oldest first. With a person, only those that they may decide."""
    now_ms, keys = store.clock.now_ms(), {listings.OPEN}
    if person is not None and len(person.groups) <= MOST_GROUPS:
        names = (person.name or "", *person.groups)
        keys = {listings.FOR_ANYONE, *(listings.key_for("to", name) for name in names)}
    read = partial(store.listed_open, keys, plan)
    if run_id is not None or (plan is None and person is None):
        read = partial(store.open_requests, run_id, unexpired=True)

    def fits(body: dict[str, Any]) -> bool:
        is_theirs = person is None or person.may_decide(body.get("routing", {}), now_ms)
        return is_theirs and plan in (None, body["plan"])

    return _first(read, fits, where, limit, after)


def closed_rows(
    store: StoreProtocol,
    since: Any,
    until: Any,
    plan: str | None,
    by: str | None,
    limit: int | None,
    after: str | None,
    where: Where | None = None,
) -> list[RequestRow]:
    """Last closed first."""
    span = range(
        -listings.LATEST_MS if since is None else as_ms(store, since, "since"),
        listings.LATEST_MS if until is None else as_ms(store, until, "until"),
    )
    keys = {listings.CLOSED} if by is None else {listings.BY_SOMEONE, listings.key_for("by", by)}

    def fits(body: dict[str, Any]) -> bool:
        closed = body["resolution"]
        people = (closed, *closed.get("approvals", ()), *body.get("approvals", ()))
        return by is None or any(p["by"] and as_name(p["by"]) == as_name(by) for p in people)

    return _first(partial(store.listed_closed, keys, plan, span=span), fits, where, limit, after)


def _first(
    read: Callable[..., list[RequestRow]],
    fits: Callable[[dict[str, Any]], bool],
    where: Where | None,
    limit: int | None,
    after: str | None,
) -> list[RequestRow]:
    most = checked_limit(limit)

    def rows(after: str | None) -> Iterator[RequestRow]:
        size = min(most, _LARGEST_PAGE)
        while True:
            yield from (page := read(limit=size, after=after))
            if len(page) < size:
                return
            size, after = min(size * 2, _LARGEST_PAGE), page[-1].id

    return list(islice(filter(where, (row for row in rows(after) if fits(row.body))), most))


def as_ms(store: StoreProtocol, time: Any, what: str) -> int:
    if isinstance(time, datetime) and time.utcoffset() is not None:
        return round(time.timestamp() * 1000)
    if is_seconds(age := as_seconds(time)):
        return store.clock.now_ms() - round(float(age) * 1000)
    raise InputError(
        f"{what} must be a datetime with a zone, or an age such as timedelta(days=30), not {time!r}"
    )
