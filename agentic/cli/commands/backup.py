"""`agentic backup`."""

import os
from pathlib import Path

import click

from agentic.cli import options, views
from agentic.cli.output import say, say_json
from agentic.operations import backup as backups
from agentic.stores import StoreProtocol
from agentic.stores.opening import DEFAULT_PATH
from agentic.stores.sqlite import resolve
from agentic.stores.url import is_meant_for_postgres


@click.command()
@click.argument("destination", metavar="DEST")
@options.store_option
@options.json_option
def backup(destination: str, store: str | None, as_json: bool) -> None:
    """Copy a live store into a new SQLite file.

    In the copy, a run that can still go on asks a person before it starts any `once` task.

    \b
    $ agentic backup monday.db
    """
    marked = backups.back_up(_source(store), destination)
    if as_json:
        say_json({"path": destination, "marked": marked})
    else:
        say(f"Backed up to {destination}. In that copy, {views.restored_runs(marked)}")


def _source(store: str | None) -> StoreProtocol | Path:
    """A SQLite file stays unopened, so that one of an earlier release keeps its format."""
    location = (os.environ.get("AGENTIC_STORE") or DEFAULT_PATH) if store is None else store
    file = None if is_meant_for_postgres(location) else resolve(location)
    return file if file and file.is_file() else options.existing_store(store)
