"""`agentic skip`."""

from typing import Any

import click

from agentic.cli import options
from agentic.cli.deciding import Decision, decision_options


@click.command(epilog=options.ABOUT_ID)
@decision_options
@click.option("--force", is_flag=True, help="Even if its first start may still be running.")
def skip(force: bool, **shared: Any) -> None:
    """Leave out a task that failed or was cut off.

    \b
    $ agentic skip 3f9a --note 'Done by hand'
    """
    decision = Decision(**shared)
    skipped = decision.portal.skip(decision.request.id, force=force, **decision.signature)
    decision.report("Skipped" + " by force" * force, skipped)
