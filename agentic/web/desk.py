"""The requests as the signed-in user has them. Routes read and decide requests only here."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Depends, Request

from agentic.intervention import decisions, finding
from agentic.intervention.portal import HumanInterventionPortal
from agentic.journal import links
from agentic.journal import request as stored
from agentic.reading.task_detail import stored_outline
from agentic.stores import RequestRow, StoreProtocol
from agentic.web.access import User


class UsersDesk:
    def __init__(self, store: StoreProtocol, user: User) -> None:
        self.store = store
        self.user = user
        self._outlines: dict[str, dict[str, Any]] = {}

    def may_decide(self, row: RequestRow) -> bool:
        routing, now_ms = row.body.get("routing", {}), self.store.clock.now_ms()
        return self.user.can_decide and self.user.person.may_decide(routing, now_ms)

    def may_see(self, row: RequestRow) -> bool:
        return not self.user.inbox_only or self.may_decide(row)

    def find(self, id: str) -> RequestRow:
        """One that they may not see is missing, in the same words as one that is."""
        if not self.may_see(row := decisions.find_request(self.store, id)):
            raise decisions.no_such_request(id)
        return row

    def open_rows(
        self,
        run_id: str | None = None,
        *,
        plan: str | None = None,
        mine: bool = False,
        where: finding.Where | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> list[RequestRow]:
        """Those that they may see, oldest first; with `mine`, those that they may decide."""
        if after is not None:
            self.find(after)
        person = self.user.person if mine or self.user.inbox_only else None
        if person is not None and not self.user.can_decide:
            return []
        return finding.open_rows(self.store, run_id, plan, person, limit, after, where)

    def closed_rows(
        self,
        *,
        since: datetime | None,
        until: datetime | None,
        plan: str | None,
        by: str | None,
        where: finding.Where,
        limit: int | None,
        after: str | None,
    ) -> list[RequestRow]:
        """Last closed first. The guard keeps `inbox_only` users from the routes that ask."""
        if after is not None:
            self.find(after)
        return finding.closed_rows(self.store, since, until, plan, by, limit, after, where)

    def whole(self, row: RequestRow) -> stored.Request:
        return stored.Request.of(links.with_parameters(self.store, row).body)

    def outline(self, run_id: str) -> dict[str, Any]:
        """The goal and the steps of a request's run."""
        if run_id not in self._outlines:
            self._outlines[run_id] = stored_outline(self.store, run_id)
        return self._outlines[run_id]

    def decide(self, action: str, id: str, *given: Any, **options: Any) -> stored.Request:
        """Call the portal's method of that name, as this user."""
        resolve = getattr(HumanInterventionPortal(self.store), action)
        signature = {"by": self.user.name, "groups": self.user.groups}
        decided: stored.Request = resolve(self.find(id).id, *given, **signature, **options)
        return decided


async def _desk(request: Request) -> UsersDesk:
    return UsersDesk(request.app.state.store, request.scope["agentic.user"])


Desk = Annotated[UsersDesk, Depends(_desk)]
