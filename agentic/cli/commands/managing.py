"""The commands that end or delete runs."""

import click

from agentic.cli import completion, views
from agentic.cli.next_steps import NextSteps
from agentic.cli.options import (
    age_in_seconds,
    by_option,
    existing_store,
    json_option,
    note_option,
    store_option,
)
from agentic.cli.output import say, say_json
from agentic.cli.report import after_cancel
from agentic.errors import InputError
from agentic.operations.runs import Runs
from agentic.text import count


@click.command()
@click.argument("run_id", metavar="RUN", shell_complete=completion.run_ids)
@by_option
@note_option
@store_option
@json_option
def cancel(run_id: str, by: str | None, note: str | None, store: str | None, as_json: bool) -> None:
    """Stop a run for good. A task that has started may still take effect."""
    run = Runs(existing_store(store)).cancel(run_id, by=by, note=note)
    if (outcome := run._state.outcome) != "cancelled":
        how = "is being undone, and then ends" if run.status == "undoing" else "has already ended"
        raise InputError(f"run {run_id!r} {how} as {outcome}; nothing was changed")
    if as_json:
        say_json(views.run_document(run))
    else:
        say(views.headline(run), *after_cancel(run, NextSteps(store)))


@click.command()
@click.option(
    "--older-than", "age", metavar="AGE", required=True, help="As in 45s, 90m, 12h, 30d or 2w."
)
@click.option("--dry-run", is_flag=True, help="Count them, and delete nothing.")
@store_option
@json_option
def prune(age: str, dry_run: bool, store: str | None, as_json: bool) -> None:
    """Delete the runs that finished long enough ago."""
    pruned = Runs(existing_store(store)).prune(age_in_seconds(age, "--older-than"), dry_run=dry_run)
    if as_json:
        say_json({"would_prune" if dry_run else "pruned": pruned})
    elif dry_run:
        say(f"Would prune {count(pruned, 'run')}. Nothing was deleted.")
    else:
        say(f"Pruned {count(pruned, 'run')}.")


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
