"""`Listing`: one page of the inbox, and how many requests there are in all."""

from dataclasses import replace
from functools import partial

from agentic import strict_json
from agentic.stores import RequestRow
from agentic.web.desk import UsersDesk
from agentic.web.filters import RequestFilters

PAGE_SIZE = 20
# Reading stops here, so that a page costs the same in any store.
MOST_COUNTED = 200

_CHANGING = ("approvals", "late", "run_cancelled", "escalated")


class Listing:
    def __init__(self, desk: UsersDesk, filters: RequestFilters) -> None:
        counted = _rows(desk, replace(filters, after=""), MOST_COUNTED + 1)
        later = _rows(desk, filters, PAGE_SIZE + 1) if filters.after else []
        # A page whose requests have all been decided gives way to the first.
        self.filters = filters if later else replace(filters, after="")
        rows = later or counted
        self.rows = rows[:PAGE_SIZE]
        self.next_after = rows[PAGE_SIZE - 1].id if rows[PAGE_SIZE:] else None
        self._desk, self._counted = desk, counted

    @property
    def total(self) -> str:
        """The store counts by run and kind. Any other filter would have to read every request."""
        filters, desk = self.filters, self._desk
        if len(self._counted) <= MOST_COUNTED:
            return str(len(self._counted))
        if filters.q or filters.plan or filters.mine or desk.user.inbox_only:
            return f"{MOST_COUNTED}+"
        counts = desk.store.count_requests(filters.run_id or None)
        return f"{sum(n for kind, n, _ in counts if filters.kind in ('', kind)):,}"

    @property
    def plans(self) -> list[str]:
        """To choose from: those of the oldest requests."""
        rows = self._counted
        if self.filters.is_narrowed:
            rows = [*rows, *self._desk.open_rows(limit=MOST_COUNTED)]
        return sorted({self.filters.plan, *(row.body["plan"] for row in rows)} - {""})

    @property
    def version(self) -> str:
        return version_of(self._desk, [*self._counted, *self.rows])


def version_of(desk: UsersDesk, rows: list[RequestRow]) -> str:
    """Changes whenever their cards do."""
    states = ([r.id, r.is_open, desk.may_decide(r), *map(r.body.get, _CHANGING)] for r in rows)
    return strict_json.digest(list(states))


def _rows(desk: UsersDesk, filters: RequestFilters, limit: int) -> list[RequestRow]:
    return desk.open_rows(
        filters.run_id or None,
        plan=filters.plan or None,
        mine=bool(filters.mine),
        where=partial(filters.admits, desk.store),
        limit=limit,
        after=filters.after or None,
    )
