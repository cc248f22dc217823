"""The inbox. It is one form, so that deciding one request loses nothing typed in another."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from starlette.responses import RedirectResponse

from agentic import strict_json
from agentic.errors import AgenticError, InputError
from agentic.intervention.decisions import find_request
from agentic.journal import links
from agentic.stores import RequestRow, StoreProtocol
from agentic.web.arguments import By, Form, Store
from agentic.web.cards import Card
from agentic.web.rendering import link, page, status_of

_PAGE_SIZE = 20
_MOST_CARDS = 200

router = APIRouter(include_in_schema=False)


def _open_rows(
    store: StoreProtocol, after: str | None, run_id: str | None = None
) -> list[RequestRow]:
    """A page of them, and one more if there is a next page."""
    return store.open_requests(run_id or None, _PAGE_SIZE + 1, after or None, unexpired=True)


def inbox_version(store: StoreProtocol, after: str | None) -> str:
    rows = _open_rows(store, after)
    changing = ("approvals", "late", "run_cancelled")
    return strict_json.digest([[row.id, *map(row.body.get, changing)] for row in rows])


@router.get("/")
def inbox(
    request: Request,
    store: Store,
    decided: Annotated[list[str], Query(default_factory=list, max_length=_MOST_CARDS)],
) -> Response:
    return _listing(request, store, [], _stored(store, decided))


@router.get("/requests/{id}")
def one_request(request: Request, store: Store, id: str) -> Response:
    card = Card(store, find_request(store, id), {})
    return _render(request, [card], is_single=True)


@router.post("/")
def decide(request: Request, store: Store, by: By, form: Form) -> Response:
    shown = list(dict.fromkeys(name.partition(".")[0] for name in form if "." in name))
    action, _, target = form.get("do", "").partition(":")
    if len(shown) > _MOST_CARDS:
        raise InputError(f"a form may hold {_MOST_CARDS} requests at most")
    if target not in ("", "selected"):
        shown.append(find_request(store, target).id)
    cards = {row.id: Card(store, row, form) for row in _stored(store, shown)}
    chosen = [card for id, card in cards.items() if id == target]
    if target == "selected" and not (chosen := [c for c in cards.values() if c.is_selected]):
        return _listing(request, store, cards.values(), [], 422, "Select some requests first.")
    status, decided = 200, []
    for card in chosen:
        try:
            card.decide(action, by)
            decided.append(cards.pop(card.request.id).request.id)
        except AgenticError as error:
            status = max(status, status_of(error))
    if chosen and status == 200 and not any(card.has_typing for card in cards.values()):
        return RedirectResponse(link(request, **_place(request), decided=decided), 303)
    return _listing(request, store, cards.values(), _stored(store, decided), status)


def _stored(store: StoreProtocol, ids: Iterable[str]) -> list[RequestRow]:
    return [row for id in dict.fromkeys(ids) if id.isalnum() and (row := store.get_request(id))]


def _place(request: Request) -> Mapping[str, str | None]:
    return {name: request.query_params.get(name) for name in ("after", "run_id")}


def _listing(
    request: Request,
    store: StoreProtocol,
    posted: Iterable[Card],
    decided: list[RequestRow],
    status: int = 200,
    complaint: str | None = None,
) -> Response:
    rows = _open_rows(store, **_place(request))
    kept = {card.request.id: card for card in posted}
    cards = [kept.pop(r.id) if r.id in kept else Card(store, r, {}) for r in rows[:_PAGE_SIZE]]
    # Those that are closed by now, or on another page, but hold something that was typed.
    cards[:0] = [card for card in kept.values() if card.is_refused or card.has_typing]
    return _render(
        request,
        cards,
        status,
        decided=[links.with_parameters(store, row).body for row in decided],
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
