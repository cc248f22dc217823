"""`agentic workers`."""

import click

from agentic.cli import options, views
from agentic.cli.output import say, say_json, table
from agentic.operations.runs import Runs


@click.command()
@options.store_option
@options.json_option
def workers(store: str | None, as_json: bool) -> None:
    """List the live workers."""
    opened = options.store_to_list(store)
    found = [] if opened is None else Runs(opened).workers()
    if as_json:
        say_json([worker.to_dict() for worker in found])
    elif not found:
        say("There is no live worker.")
    else:
        rows = [
            (
                w.host,
                str(w.pid),
                str(len(w.runs)),
                views.local_time(w.last_seen),
                ", ".join(w.plans),
            )
            for w in found
        ]
        say(*table([("HOST", "PID", "RUNS", "LAST SEEN", "PLANS"), *rows]))
