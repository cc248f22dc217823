"""`agentic retry`."""

from typing import Any

import click

from agentic.cli import options
from agentic.cli.deciding import Decision, decision_options, edit_option


@click.command(epilog=options.ABOUT_ID)
@decision_options
@options.set_option
@edit_option
@click.option("--force", is_flag=True, help="Even if its first start may still be running.")
def retry(edits: tuple[str, ...], in_editor: bool, force: bool, **shared: Any) -> None:
    """Start a task again that failed or was cut off.

    \b
    $ agentic retry 3f9a --set url=https://example.com/v2
    """
    decision = Decision(**shared)
    decision.report(
        "Retried" + " by force" * force, decision.start("retry", edits, in_editor, force=force)
    )
