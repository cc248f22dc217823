"""`agentic mark-restored`."""

import click

from agentic.cli import options, views
from agentic.cli.output import say, say_json
from agentic.operations import backup as backups


@click.command("mark-restored")
@options.store_option
@options.json_option
def mark_restored(store: str | None, as_json: bool) -> None:
    """Make a store safe after you restore it by other means.

    Run it after restoring a dump or a file copy, before any worker starts. Each run that can go on
    then asks a person before it starts a `once` task.
    """
    marked = backups.mark_restored(options.existing_store(store))
    if as_json:
        say_json({"marked": marked})
    else:
        say(f"From now on, {views.restored_runs(marked)}")
