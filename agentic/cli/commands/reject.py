"""`agentic reject`."""

from typing import Any

import click

from agentic.cli.deciding import Decision, decision_options


@click.command()
@decision_options
def reject(**shared: Any) -> None:
    """Refuse an approval, a question or a higher budget."""
    decision = Decision(**shared)
    decision.report("Rejected", decision.portal.reject(decision.request.id, **decision.signature))
