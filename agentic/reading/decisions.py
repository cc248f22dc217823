"""Closed requests: who did what, and all of it as CSV."""

import json
from typing import Any

from agentic.connectors.csv_text import dump_csv
from agentic.journal.request import Request, effect_of
from agentic.text import printable

_COLUMNS = (
    *("closed_at", "request", "plan", "run", "task", "kind", "question", "parameters"),
    *("action", "by", "approvers", "edits", "answer", "notes"),
)


def _votes(request: Request) -> list[dict[str, Any]]:
    """Every approval that it had, also if it was then rejected or replaced."""
    votes: list[dict[str, Any]] = (request.resolution or {}).get("approvals", request.approvals)
    return votes


def _action(closed: dict[str, Any]) -> str:
    return f"expire ({effect_of(closed)})" if closed["action"] == "expire" else closed["action"]


def signatures(request: Request) -> list[tuple[str, dict[str, Any]]]:
    """What each person did, in order."""
    closed = request.resolution or {}
    last = [] if "approvals" in closed else [(_action(closed), closed)]
    return [*(("approve", vote) for vote in _votes(request)), *last]


def csv_lines(requests: list[Request]) -> list[str]:
    """Its lines, which are safe in a spreadsheet and on a terminal."""
    rows = [dict(zip(_COLUMNS, _cells(one), strict=True)) for one in requests]
    # With no decisions, an empty row still gives the header.
    text = dump_csv(rows or [dict.fromkeys(_COLUMNS)], ",")
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return lines if rows else lines[:1]


def _cells(request: Request) -> list[str]:
    closed = request.resolution or {}
    notes = (signed for _, signed in signatures(request) if signed["note"])
    cells = [
        *(closed["at"], request.id, request.plan, request.run_id, request.task_id, request.kind),
        *(request.question, _json(request.parameters), _action(closed), closed["by"] or ""),
        ", ".join(vote["by"] or "" for vote in _votes(request)),
        _json(closed["edits"]) if closed.get("edits") else "",
        _json(closed["value"]) if "value" in closed else "",
        "\n".join(f"{note['by'] or 'someone'}: {note['note']}" for note in notes),
    ]
    return ["\n".join(map(printable, cell.split("\n"))) for cell in cells]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
