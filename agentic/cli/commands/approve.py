"""`agentic approve`."""

from typing import Any

import click

from agentic.cli import options
from agentic.cli.deciding import Decision, decision_options, edit_option


@click.command(epilog=options.ABOUT_ID)
@decision_options
@options.set_option
@edit_option
def approve(edits: tuple[str, ...], in_editor: bool, **shared: Any) -> None:
    """Let a task start, or raise a budget.

    \b
    $ agentic approve 3f9a --by ann
    $ agentic approve 3f9a --set amount=80 --note 'Only the damaged part'
    """
    decision = Decision(**shared)
    decision.report("Approved", decision.start("approve", edits, in_editor))
