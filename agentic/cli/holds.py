"""What `hold`, `release` and `holds` share."""

import click

from agentic.cli import views
from agentic.cli.output import indented
from agentic.intervention.holds import Hold
from agentic.stores import StoreProtocol
from agentic.text import shorten

_MOST_CITED = 5

why_option = click.option("--note", "--why", metavar="TEXT", help="The reason, which is stored.")


def other_holds(title: str, found: list[Hold], tag: str, store: StoreProtocol) -> list[str]:
    lines = [line for held in found if held.tag == tag for line in hold_lines(held, store)]
    return [title, *indented(lines)] if lines else []


def hold_lines(held: Hold, store: StoreProtocol) -> list[str]:
    lines = held.note.split("\n") if held.note else []
    for id in held.evidence[:_MOST_CITED]:
        record = store.get(id)
        told = (record.reason or record.kind) if record else "no longer stored"
        lines.append(f"{id}  {shorten(told, 200)}")
    if (more := len(held.evidence) - _MOST_CITED) > 0:
        lines.append(f"... and {more} more")
    title = f"{held.tag}  held by {held.by or 'someone'} since {views.local_time(held.at)}"
    return [f"{title}  ({held.record_id})", *indented(lines)]
