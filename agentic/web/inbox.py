"""The inbox. It is one form, so that deciding one request loses nothing typed in another."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from starlette.responses import RedirectResponse

from agentic import strict_json
from agentic.errors import AgenticError, InputError
from agentic.journal import links
from agentic.stores import RequestRow
from agentic.web.arguments import Form
from agentic.web.cards import Card
from agentic.web.desk import Desk, UsersDesk
from agentic.web.rendering import link, page, status_of

_PAGE_SIZE = 20
_MOST_CARDS = 200

router = APIRouter(include_in_schema=False)


def _open_rows(desk: UsersDesk, after: str | None, run_id: str | None = None) -> list[RequestRow]:
    """A page of them, and one more if there is a next page."""
    return desk.open_rows(run_id or None, limit=_PAGE_SIZE + 1, after=after or None)


def inbox_version(desk: UsersDesk, after: str | None) -> str:
    rows = _open_rows(desk, after)
    changing = ("approvals", "late", "run_cancelled")
    return strict_json.digest([[row.id, *map(row.body.get, changing)] for row in rows])


@router.get("/")
def inbox(
    request: Request,
    desk: Desk,
    decided: Annotated[list[str], Query(default_factory=list, max_length=_MOST_CARDS)],
) -> Response:
    return _listing(request, desk, [], _stored(desk, decided))


@router.get("/requests/{id}")
def one_request(request: Request, desk: Desk, id: str) -> Response:
    card = Card(desk.store, desk.find(id), {})
    return _render(request, [card], is_single=True)


@router.post("/")
def decide(request: Request, desk: Desk, form: Form) -> Response:
    shown = list(dict.fromkeys(name.partition(".")[0] for name in form if "." in name))
    action, _, target = form.get("do", "").partition(":")
    if len(shown) > _MOST_CARDS:
        raise InputError(f"a form may hold {_MOST_CARDS} requests at most")
    if target not in ("", "selected"):
        shown.append(desk.find(target).id)
    cards = {row.id: Card(desk.store, row, form) for row in _stored(desk, shown)}
    chosen = [card for id, card in cards.items() if id == target]
    if target == "selected" and not (chosen := [c for c in cards.values() if c.is_selected]):
        return _listing(request, desk, cards.values(), [], 422, "Select some requests first.")
    status, decided = 200, []
    for card in chosen:
        try:
            card.decide(action, desk)
            decided.append(cards.pop(card.request.id).request.id)
        except AgenticError as error:
            status = max(status, status_of(error))
    if chosen and status == 200 and not any(card.has_typing for card in cards.values()):
        return RedirectResponse(link(request, **_place(request), decided=decided), 303)
    return _listing(request, desk, cards.values(), _stored(desk, decided), status)


def _stored(desk: UsersDesk, ids: Iterable[str]) -> list[RequestRow]:
    rows = (desk.store.get_request(id) for id in dict.fromkeys(ids) if id.isalnum())
    return [row for row in rows if row and desk.may_see(row)]


def _place(request: Request) -> Mapping[str, str | None]:
    return {name: request.query_params.get(name) for name in ("after", "run_id")}


def _listing(
    request: Request,
    desk: UsersDesk,
    posted: Iterable[Card],
    decided: list[RequestRow],
    status: int = 200,
    complaint: str | None = None,
) -> Response:
    rows = _open_rows(desk, **_place(request))
    kept = {card.request.id: card for card in posted}
    cards = [kept.pop(r.id) if r.id in kept else Card(desk.store, r, {}) for r in rows[:_PAGE_SIZE]]
    # Those that are closed by now, or on another page, but hold something that was typed.
    cards[:0] = [card for card in kept.values() if card.is_refused or card.has_typing]
    return _render(
        request,
        cards,
        status,
        decided=[links.with_parameters(desk.store, row).body for row in decided],
        complaint=complaint,
        next_after=rows[_PAGE_SIZE - 1].id if rows[_PAGE_SIZE:] else None,
    )


def _render(request: Request, cards: list[Card], status: int = 200, **values: Any) -> Response:
    usual: dict[str, Any] = {
        "decided": [],
        "complaint": None,
        "next_after": None,
        "is_single": False,
    }
    return page(request, "inbox.html", status, cards=cards, place=_place(request), **usual | values)
