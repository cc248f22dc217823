"""`agentic delete`."""

import click

from agentic.cli import completion
from agentic.cli.options import (
    existing_store,
    json_option,
    store_option,
)
from agentic.cli.output import say, say_json
from agentic.operations.runs import Runs


@click.command()
@click.argument("run_id", metavar="RUN", shell_complete=completion.run_ids)
@store_option
@json_option
def delete(run_id: str, store: str | None, as_json: bool) -> None:
    """Erase an ended run, with the files that only it names."""
    Runs(existing_store(store)).delete(run_id)
    if as_json:
        say_json({"deleted": run_id})
    else:
        say(f"Deleted run {run_id}.")
