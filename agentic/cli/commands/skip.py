"""`agentic skip`."""

from typing import Any

import click

from agentic.cli import options
from agentic.cli.deciding import Decision, decision_options


@click.command(epilog=options.ABOUT_ID)
@decision_options
def skip(**shared: Any) -> None:
    """Leave out a task that failed or was cut off.

    \b
    $ agentic skip 3f9a --note 'Done by hand'
    """
    decision = Decision(**shared)
    decision.report("Skipped", decision.portal.skip(decision.request.id, **decision.signature))
