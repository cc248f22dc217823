"""`agentic approve`."""

from typing import Any

import click

from agentic.cli import options
from agentic.cli.deciding import Decision, decision_options, edit_option


@click.command()
@decision_options
@options.set_option
@edit_option
def approve(edits: tuple[str, ...], in_editor: bool, **shared: Any) -> None:
    """Let a task start, with any changes to its parameters, or raise a budget."""
    decision = Decision(**shared)
    decision.report("Approved", decision.start("approve", edits, in_editor))
