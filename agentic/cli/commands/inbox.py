"""`agentic inbox`."""

from typing import Any

import click

from agentic.cli import completion, options, views
from agentic.cli.next_steps import NextSteps
from agentic.cli.output import say, say_json
from agentic.intervention.portal import HumanInterventionPortal
from agentic.text import count


@click.command()
@click.option(
    "--run-id", metavar="ID", shell_complete=completion.run_ids, help="Only this run's requests."
)
@click.option("--plan", metavar="NAME", help="Only this plan's requests.")
@click.option("--by", metavar="NAME", help="Only those that this person may decide.")
@options.group_option
@options.store_option
@options.json_option
def inbox(store: str | None, as_json: bool, **filters: Any) -> None:
    """List the requests that wait for a person.

    They come oldest first, each with the commands that decide it.

    \b
    $ agentic inbox --by ann --group finance
    """
    if filters["groups"] and filters["by"] is None:
        filters["by"] = options.os_user()
    opened = options.store_to_list(store)
    requests = [] if opened is None else HumanInterventionPortal(opened).pending(**filters)
    if as_json:
        say_json([request.to_dict() for request in requests])
    elif requests:
        say(count(len(requests), "open request"), *views.inbox_lines(requests, NextSteps(store)))
    else:
        say(
            "No open request matches."
            if filters["by"] or filters["plan"]
            else "The inbox is empty."
        )
