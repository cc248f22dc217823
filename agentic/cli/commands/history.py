"""The command that lists past decisions."""

import json
from datetime import datetime
from typing import Any

import click

from agentic.cli import options, views
from agentic.cli.output import in_full, indented, say, say_json
from agentic.connectors.csv_text import dump_csv
from agentic.errors import InputError
from agentic.intervention.portal import HumanInterventionPortal
from agentic.journal.request import Request, effect_of
from agentic.text import count, printable

_COLUMNS = (
    *("closed_at", "request", "plan", "run", "task", "kind", "question", "parameters"),
    *("action", "by", "approvers", "edits", "answer", "notes"),
)


@click.command()
@click.option("--since", metavar="AGE", help="As in 90m, 12h, 30d or 2w.")
@click.option("--plan", metavar="NAME", help="Only this plan's.")
@click.option("--by", metavar="NAME", help="Only those that this person decided or approved.")
@click.option("--limit", type=click.IntRange(1), help="At most so many.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe in a spreadsheet.")
@options.store_option
@options.json_option
def decisions(
    since: str | None, store: str | None, as_csv: bool, as_json: bool, **filters: Any
) -> None:
    """List the closed requests, last closed first."""
    if as_csv and as_json:
        raise InputError("give --csv or --json, not both")
    age = None if since is None else options.age_in_seconds(since, "--since")
    opened = options.store_to_list(store)
    closed = [] if opened is None else HumanInterventionPortal(opened).history(since=age, **filters)
    if as_json:
        say_json([request.to_dict() for request in closed])
    elif as_csv:
        say(*_csv_lines(closed))
    elif closed:
        say(count(len(closed), "decision"), *(line for one in closed for line in _lines(one)))
    else:
        say("There are no decisions.")


def _votes(request: Request) -> list[dict[str, Any]]:
    """Every approval that it had, also if it was then rejected or replaced."""
    votes: list[dict[str, Any]] = (request.resolution or {}).get("approvals", request.approvals)
    return votes


def _action(closed: dict[str, Any]) -> str:
    return f"expire ({effect_of(closed)})" if closed["action"] == "expire" else closed["action"]


def _signatures(request: Request) -> list[tuple[str, dict[str, Any]]]:
    """What each person did, in order."""
    closed = request.resolution or {}
    last = [] if "approvals" in closed else [(_action(closed), closed)]
    return [*(("approve", vote) for vote in _votes(request)), *last]


def _lines(request: Request) -> list[str]:
    closed, lines = request.resolution or {}, request.question.split("\n")
    for name, value in request.parameters.items():
        lines += indented(in_full(f"{name} =", value))
    for action, signed in _signatures(request):
        who = f" by {signed['by']}" if signed["by"] else ""
        lines.append(f"{views.local_time(datetime.fromisoformat(signed['at']))}  {action}{who}")
        if signed["note"]:
            lines += indented(f"Note: {signed['note']}".split("\n"))
    if edits := closed.get("edits"):
        lines += ["Edits:", *indented(views.edit_lines(request.parameters, edits))]
    if "value" in closed:
        lines += in_full("Answer:", closed["value"])
    title = f"{request.id}  {request.kind} for {request.task_id} in run {request.run_id}"
    return ["", title, *indented(lines)]


def _csv_lines(requests: list[Request]) -> list[str]:
    rows = [dict(zip(_COLUMNS, _cells(one), strict=True)) for one in requests]
    # With no decisions, an empty row still gives the header.
    text = dump_csv(rows or [dict.fromkeys(_COLUMNS)], ",")
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return lines if rows else lines[:1]


def _cells(request: Request) -> list[str]:
    closed = request.resolution or {}
    notes = (signed for _, signed in _signatures(request) if signed["note"])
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
