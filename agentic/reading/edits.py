"""What people changed in a request's parameters, each change with the value that it replaced."""

from __future__ import annotations

from typing import Any, NamedTuple

from agentic.journal import links, names
from agentic.journal.request import Request
from agentic.stores import StoreProtocol


class Edit(NamedTuple):
    by: str | None
    # The parameters that the person saw, and those of them that they changed.
    before: dict[str, Any]
    changed: dict[str, Any]
    note: str | None


def earlier_edits(store: StoreProtocol, request: Request) -> list[Edit]:
    """Those made on the task's earlier requests, if this one's parameters come from them."""
    row = store.get_request(request.id)
    if row is None or not row.body.get("edits"):
        return []
    edits = []
    for record in store.read_kind(request.run_id, names.TASK + request.task_id):
        made = record.payload.get("decision") or {}
        if made.get("edits") and (edited := store.get_request(made["request"])):
            before = links.with_parameters(store, edited).body["parameters"]
            edits.append(Edit(made["by"], before, made["edits"], made["note"]))
        if (record.payload.get("request") or {}).get("id") == request.id:
            break
    return edits
