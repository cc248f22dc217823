"""`agentic cancel`."""

import click

from agentic.cli import options, views
from agentic.cli.next_steps import NextSteps
from agentic.cli.output import say, say_json
from agentic.cli.report import after_cancel
from agentic.errors import InputError
from agentic.operations.runs import Runs


@click.command()
@options.run_argument
@options.by_option
@options.note_option
@options.store_option
@options.json_option
def cancel(run_id: str, by: str | None, note: str | None, store: str | None, as_json: bool) -> None:
    """Stop a run for good.

    A task that has started may still take effect.

    \b
    $ agentic cancel refund-A-17 --note 'Asked for twice'
    """
    run = Runs(options.existing_store(store)).cancel(run_id, by=by, note=note)
    if (outcome := run._state.outcome) != "cancelled":
        how = "is being undone, and then ends" if run.status == "undoing" else "has already ended"
        raise InputError(f"run {run_id!r} {how} as {outcome}; nothing was changed")
    if as_json:
        say_json(views.run_document(run))
    else:
        say(views.headline(run), *after_cancel(run, NextSteps(store)))
