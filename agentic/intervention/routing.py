"""Who may decide a request, and when they are reminded. All from the request's stored form."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from agentic.clock import as_iso
from agentic.errors import InputError, NotAllowed
from agentic.inputs.hints import to_json
from agentic.text import as_name

LONGEST_NAME = 200
# A query has two parts for each, and SQLite takes 500.
MOST_GROUPS = 240

Groups = str | Iterable[str] | None


def checked_groups(groups: Groups) -> tuple[str, ...]:
    given = () if groups is None else (groups,) if isinstance(groups, str) else groups
    names = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(n, str) and as_name(n) and len(n) <= LONGEST_NAME for n in names):
        raise InputError(
            f'groups must be names of at most {LONGEST_NAME} characters, as in groups=["finance"]'
        )
    return tuple(dict.fromkeys(to_json(list(names), what="groups")))


@dataclass(frozen=True)
class Person:
    """Whom a caller vouches for."""

    name: str | None
    groups: tuple[str, ...] = ()

    def is_among(self, entries: Iterable[str]) -> bool:
        return not {*map(as_name, (self.name, *self.groups))}.isdisjoint(map(as_name, entries))

    def may_decide(self, routing: Mapping[str, Any], now_ms: int) -> bool:
        to, not_by = addressees(routing, now_ms), routing.get("not_by")
        if to is None and not not_by:
            return True
        is_addressed = to is None or self.is_among(to)
        return bool(as_name(self.name)) and is_addressed and not self.is_among(not_by or ())

    def require_allowed(self, request: Mapping[str, Any], now_ms: int) -> None:
        routing = request.get("routing", {})
        if self.may_decide(routing, now_ms):
            return
        who = " or ".join(addressees(routing, now_ms) or ["anyone"])
        if "to" in routing and routing.get("escalate_ms", 0) > now_ms:
            later = " or ".join(routing["escalate_to"])
            who += f" (and from {as_iso(routing['escalate_ms'])}, {later})"
        if routing.get("not_by"):
            who += f", but not {' or '.join(routing['not_by'])}"
        if not as_name(self.name):
            raise NotAllowed(f"request {request['id']} is for {who}; say who decides, with by=")
        raise NotAllowed(f"{self.name} may not decide request {request['id']}: it is for {who}")


def addressees(routing: Mapping[str, Any], now_ms: int) -> list[str] | None:
    """None for anyone."""
    if "to" not in routing:
        return None
    has_escalated = routing.get("escalate_ms", math.inf) <= now_ms
    return [*routing["to"], *(routing["escalate_to"] if has_escalated else ())]


def timed(routing: Mapping[str, Any] | None, opened_ms: int) -> dict[str, Any] | None:
    """A task's routing, as a request that opens at that time keeps it."""
    if not routing:
        return None
    kept = dict(routing)
    if "escalate_after" in kept:
        kept["escalate_ms"] = opened_ms + _ms(kept.pop("escalate_after"))
    return kept


def next_notice_ms(request: Mapping[str, Any]) -> int | None:
    """When its next reminder or its escalation is due."""
    return min(_notices(request).values(), default=None)


def noticed(request: dict[str, Any], now_ms: int) -> dict[str, Any] | None:
    """The request after one notice for all that is due, or None if nothing is."""
    due = {kind for kind, due_ms in _notices(request).items() if due_ms <= now_ms}
    if not due:
        return None
    after = request | {"reminders": request.get("reminders", 0) + 1}
    if "reminder" in due:
        after["reminded_ms"] = now_ms
    if "escalation" in due:
        after["escalated"] = True
    return after


def _notices(request: Mapping[str, Any]) -> dict[str, int]:
    routing, due = request.get("routing", {}), {}
    if "remind" in routing:
        last_ms = max(request["created_ms"], request.get("reminded_ms", 0))
        due["reminder"] = last_ms + _ms(routing["remind"])
    if "escalate_ms" in routing and not request.get("escalated"):
        due["escalation"] = routing["escalate_ms"]
    return due


def _ms(seconds: float) -> int:
    return math.ceil(seconds * 1000)
