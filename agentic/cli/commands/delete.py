"""`agentic delete`."""

import click

from agentic.cli import options
from agentic.cli.output import say, say_json
from agentic.operations.runs import Runs


@click.command()
@options.run_argument
@options.store_option
@options.json_option
def delete(run_id: str, store: str | None, as_json: bool) -> None:
    """Erase one ended run, with its files.

    A file that another run names too is kept.

    \b
    $ agentic delete refund-A-17
    """
    Runs(options.existing_store(store)).delete(run_id)
    if as_json:
        say_json({"deleted": run_id})
    else:
        say(f"Deleted run {run_id}.")
