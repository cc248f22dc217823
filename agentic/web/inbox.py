"""The inbox. It is one form, so that deciding one request loses nothing typed in another."""

from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from starlette.responses import RedirectResponse

from agentic.errors import AgenticError, InputError
from agentic.stores import RequestRow
from agentic.web.arguments import Form
from agentic.web.cards import Card
from agentic.web.desk import Desk, UsersDesk
from agentic.web.filters import Filters, RequestFilters
from agentic.web.listing import Listing
from agentic.web.rendering import link, page, status_of
from agentic.web.selection import Selection

_MOST_CARDS = 200
# Buttons that change a form, and decide nothing.
_RESHAPING = ("add", "remove", "show", "review")

router = APIRouter(include_in_schema=False)


@router.get("/")
def inbox(
    request: Request,
    desk: Desk,
    filters: Filters,
    decided: Annotated[list[str], Query(default_factory=list, max_length=_MOST_CARDS)],
) -> Response:
    return _inbox(request, desk, filters, [], decided)


@router.get("/requests/{id}")
def one_request(request: Request, desk: Desk, id: str) -> Response:
    return _render(request, [Card(desk, desk.find(id), {})])


@router.post("/requests/{id}")
def decide_one(request: Request, desk: Desk, form: Form, id: str) -> Response:
    card, action = Card(desk, desk.find(id), form), form.get("do", "review").partition(":")[0]
    if action in _RESHAPING:
        return _render(request, [card])
    status, decided = _decide([card], action)
    if decided:
        return RedirectResponse(link(request, decided=decided), 303)
    return _render(request, [card], status)


@router.post("/")
def decide(request: Request, desk: Desk, filters: Filters, form: Form) -> Response:
    shown = list(dict.fromkeys(name.partition(".")[0] for name in form if "." in name))
    action, _, target = form.get("do", "review").partition(":")
    if len(shown) > _MOST_CARDS:
        raise InputError(f"a form may hold {_MOST_CARDS} requests at most")
    is_one = action not in _RESHAPING and target not in ("selected", "confirmed")
    named = [desk.find(target).id] if is_one else []
    cards = [Card(desk, row, form) for row in _stored(desk, shown + named)]
    if action in _RESHAPING:
        return _inbox(request, desk, filters, cards, [])
    chosen, reason = [card for card in cards if card.request.id == target], ""
    if not is_one:
        selection = Selection(action, cards, form)
        if not selection.is_confirmed:
            status = 200 if selection.cards else 422
            return _inbox(request, desk, filters, cards, [], status, selection)
        chosen, reason = selection.cards, selection.reason
    status, decided = _decide(chosen, action, reason)
    left = [card for card in cards if card.request.id not in decided]
    if status == 200 and not any(card.has_typing for card in left):
        return RedirectResponse(link(request, **filters.query(), decided=decided), 303)
    return _inbox(request, desk, filters, left, decided, status)


def _decide(cards: list[Card], action: str, reason: str = "") -> tuple[int, list[str]]:
    """The page's status, and the ids of those that took it. The others keep their errors."""
    status, decided = 200, []
    for card in cards:
        try:
            card.decide(action, reason)
            decided.append(card.request.id)
        except AgenticError as error:
            status = max(status, status_of(error))
    return status, decided


def _stored(desk: UsersDesk, ids: Iterable[str]) -> list[RequestRow]:
    rows = (desk.store.get_request(id) for id in dict.fromkeys(ids) if id.isalnum())
    return [row for row in rows if row and desk.may_see(row)]


def _inbox(
    request: Request,
    desk: UsersDesk,
    filters: RequestFilters,
    posted: list[Card],
    decided: list[str],
    status: int = 200,
    selection: Selection | None = None,
) -> Response:
    listing = Listing(desk, filters)
    kept = {card.request.id: card for card in posted}
    cards = [kept.pop(r.id) if r.id in kept else Card(desk, r, {}) for r in listing.rows]
    # Those that are closed by now, or on another page, but hold something that was typed.
    cards[:0] = [c for c in kept.values() if c.is_refused or c.has_typing or c.is_selected]
    done = [desk.whole(row) for row in _stored(desk, decided)]
    return _render(request, cards, status, listing=listing, decided=done, selection=selection)


def _render(request: Request, cards: list[Card], status: int = 200, **values: Any) -> Response:
    alone: dict[str, Any] = {"listing": None, "decided": [], "selection": None}
    return page(request, "inbox.html", status, cards=cards, **alone | values)
