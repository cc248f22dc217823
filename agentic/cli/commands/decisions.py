"""`agentic decisions`."""

from datetime import datetime
from typing import Any

import click

from agentic.cli import options, views
from agentic.cli.output import in_full, indented, say, say_json
from agentic.errors import InputError
from agentic.intervention.portal import HumanInterventionPortal
from agentic.journal.request import Request
from agentic.reading.decisions import csv_lines, signatures
from agentic.text import count


@click.command()
@click.option("--since", metavar="AGE", help="Only this recent, as in 90m, 12h, 30d or 2w.")
@click.option("--plan", metavar="NAME", help="Only this plan's.")
@click.option("--by", metavar="NAME", help="Only those that this person decided or approved.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="At most so many.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe in a spreadsheet.")
@options.store_option
@options.json_option
def decisions(
    since: str | None, store: str | None, as_csv: bool, as_json: bool, **filters: Any
) -> None:
    """List past decisions, newest first.

    \b
    $ agentic decisions --plan expenses --since 31d --csv
    """
    if as_csv and as_json:
        raise InputError("give --csv or --json, not both")
    age = None if since is None else options.age_in_seconds(since, "--since")
    opened = options.store_to_list(store)
    closed = [] if opened is None else HumanInterventionPortal(opened).history(since=age, **filters)
    if as_json:
        say_json([request.to_dict() for request in closed])
    elif as_csv:
        say(*csv_lines(closed))
    elif closed:
        say(count(len(closed), "decision"), *(line for one in closed for line in _lines(one)))
    else:
        say("There are no decisions.")


def _lines(request: Request) -> list[str]:
    closed, lines = request.resolution or {}, request.question.split("\n")
    for name, value in request.parameters.items():
        lines += indented(in_full(f"{name} =", value))
    for action, signed in signatures(request):
        who = f" by {signed['by']}" if signed["by"] else ""
        lines.append(f"{views.local_time(datetime.fromisoformat(signed['at']))}  {action}{who}")
        if signed["note"]:
            lines += indented(f"Note: {signed['note']}".split("\n"))
    if edits := closed.get("edits"):
        lines += ["Edits:", *indented(views.edit_lines(request.parameters, edits))]
    if "value" in closed:
        lines += in_full("Answer:", closed["value"])
    return ["", f"{request.id}  {views.subject(request)}", *indented(lines)]
