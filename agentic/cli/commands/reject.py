"""`agentic reject`."""

from typing import Any

import click

from agentic.cli import options
from agentic.cli.deciding import Decision, decision_options


@click.command(epilog=options.ABOUT_ID)
@decision_options
def reject(**shared: Any) -> None:
    """Refuse an approval, a question or a higher budget.

    \b
    $ agentic reject 3f9a --note 'No receipt'
    """
    decision = Decision(**shared)
    decision.report("Rejected", decision.portal.reject(decision.request.id, **decision.signature))
