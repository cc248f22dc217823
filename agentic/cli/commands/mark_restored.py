"""`agentic mark-restored`."""

import click

from agentic.cli import views
from agentic.cli.options import existing_store, json_option, store_option
from agentic.cli.output import say, say_json
from agentic.operations import backup as backups


@click.command("mark-restored")
@store_option
@json_option
def mark_restored(store: str | None, as_json: bool) -> None:
    """Make a store safe that was restored from a dump or a file copy.

    Run it before any worker: each run that can go on then asks before it starts a `once` task.
    """
    marked = backups.mark_restored(existing_store(store))
    if as_json:
        say_json({"marked": marked})
    else:
        say(f"From now on, {views.restored_runs(marked)}")
