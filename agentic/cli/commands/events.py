"""`agentic events`."""

import json

import click

from agentic.cli import options
from agentic.cli.output import say, say_json
from agentic.cli.views import local_time
from agentic.journal.events import Event
from agentic.operations.runs import Runs
from agentic.text import brief, shorten


@click.command()
@options.run_argument
@click.option("--follow", is_flag=True, help="Stay until the run ends. JSON is one event a line.")
@options.store_option
@options.json_option
def events(run_id: str, follow: bool, store: str | None, as_json: bool) -> None:
    """List a run's stored events, in order.

    \b
    $ agentic events refund-A-17 --follow
    """
    runs = Runs(options.existing_store(store))
    if as_json and not follow:
        say_json([event.to_dict() for event in runs.events(run_id)])
        return
    for event in runs.follow(run_id) if follow else runs.events(run_id):
        if not say(json.dumps(event.to_dict()) if as_json else _line(event)):
            return


def _line(event: Event) -> str:
    return f"{local_time(event.at)}  {event.type:<22}  {event.task_id or '-'}  {_detail(event)}"


def _detail(event: Event) -> str:
    match event.data:
        case {"old": old, "new": new}:
            return f"{old} > {new}"
        case {"failure": failure}:
            return shorten(f"{failure['type']}: {failure['message']}", 200)
        case {"request": {"id": id, "resolution": {"action": action, "by": by}}}:
            return f"{id} {action}" + (f" by {by}" if by else "")
        case {"request": request}:
            return f"{request['id']} {request['kind']}: {brief(request['question'])}"
    return " ".join(map(brief, event.data.values()))
