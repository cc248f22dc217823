"""`agentic logs`."""

import json

import click

from agentic.cli import options
from agentic.cli.output import say
from agentic.journal.logs import LogEntry
from agentic.operations.runs import Runs


@click.command()
@options.run_argument
@options.task_argument
@click.option("--follow", "-f", is_flag=True, help="Go on until the run has ended.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@options.store_option
def logs(run_id: str, task_id: str | None, follow: bool, as_json: bool, store: str | None) -> None:
    """Print what a run's tasks logged and printed.

    \b
    $ agentic logs refund-A-17 pay --follow
    """
    runs, is_empty = Runs(options.existing_store(store)), True
    for entry in (runs.follow_logs if follow else runs.logs)(run_id, task_id):
        is_empty = False
        if not say(*([json.dumps(entry.to_dict())] if as_json else _lines(entry))):
            return
    if is_empty and not as_json:
        say("Nothing was logged. Records below a logger's level, WARNING by default, are not kept.")


def _lines(entry: LogEntry) -> list[str]:
    task = entry.task_id if entry.attempt == 1 else f"{entry.task_id} (attempt {entry.attempt})"
    first, *rest = entry.message.split("\n")
    heading = f"{entry.at.astimezone():%Y-%m-%d %H:%M:%S}  {entry.level:<7}  {task}"
    # Indented, so that no message can pass for another entry.
    return [f"{heading}  {first}", *(f"    {line}" for line in rest)]
