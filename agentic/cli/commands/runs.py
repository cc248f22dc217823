"""`agentic runs`."""

from typing import Any

import click

from agentic.cli import options, views
from agentic.cli.output import say, say_json
from agentic.cli.run_filters import run_filters, wanted
from agentic.operations.runs import Runs
from agentic.tasks.status import RunStatus

_PAGE = 50


@click.command()
@click.option(
    "--status",
    type=click.Choice([str(status) for status in RunStatus]),
    metavar="STATUS",
    help=f"One of {', '.join(RunStatus)}.",
)
@run_filters
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"At most so many. Default: {_PAGE}, or all with --json.",
)
@options.store_option
@options.json_option
def runs(limit: int | None, store: str | None, as_json: bool, **filters: Any) -> None:
    """List runs, newest first.

    \b
    $ agentic runs --status failed --since 12h
    """
    given, opened, page = wanted(filters), options.store_to_list(store), limit or _PAGE
    most = limit if as_json else page + 1
    found = [] if opened is None else Runs(opened).list(limit=most, **given)
    if as_json:
        say_json([views.run_entry(run) for run in found])
    elif not found:
        say(
            "No run matches." if any(filters.values()) else "There are no runs: the store is empty."
        )
    else:
        say(*views.run_table(found[:page]))
        if len(found) > page:
            say("There are older runs; raise --limit to see them.")
