"""Which requests a list shows, as its address says."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from fastapi import Depends

from agentic.errors import InputError
from agentic.journal import links
from agentic.stores import RequestRow, StoreProtocol
from agentic.web import wording

_SEARCHED = ("id", "run_id", "task_id", "plan", "question", "parameters", "approvals", "resolution")


@dataclass(frozen=True)
class RequestFilters:
    q: str = ""
    plan: str = ""
    kind: str = ""
    mine: str = ""
    run_id: str = ""
    # The id of the last request of the page before.
    after: str = ""

    def __post_init__(self) -> None:
        if not (self.plan + self.run_id + self.after).isprintable():
            raise InputError("plan, run_id and after must be printable text")
        if self.kind not in ("", *wording.KINDS):
            raise InputError(f"kind must be one of {', '.join(wording.KINDS)}")

    @property
    def is_narrowed(self) -> bool:
        return any(self.query(after="").values())

    def query(self, **changes: str | None) -> dict[str, str | None]:
        return asdict(self) | changes

    def admits(self, store: StoreProtocol, row: RequestRow) -> bool:
        """By `kind` and `q`, which have no index. Every word must be somewhere in the request."""
        if self.kind not in ("", row.body["kind"]):
            return False
        if not (words := self.q.casefold().split()):
            return True
        body = links.with_parameters(store, row).body
        text = " ".join(_texts([body.get(key) for key in _SEARCHED])).casefold()
        return all(word in text for word in words)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif value is not None:
        yield str(value)


Filters = Annotated[RequestFilters, Depends()]
