"""`agentic skip`."""

from typing import Any

import click

from agentic.cli.deciding import Decision, decision_options


@click.command()
@decision_options
def skip(**shared: Any) -> None:
    """Leave out a task that failed or was cut off."""
    decision = Decision(**shared)
    decision.report("Skipped", decision.portal.skip(decision.request.id, **decision.signature))
