"""`agentic prune`."""

import click

from agentic.cli import options
from agentic.cli.output import say, say_json
from agentic.operations.runs import Runs
from agentic.text import count


@click.command()
@click.option(
    "--older-than", "age", metavar="AGE", required=True, help="As in 45s, 90m, 12h, 30d or 2w."
)
@click.option("--dry-run", is_flag=True, help="Count them, and delete nothing.")
@options.store_option
@options.json_option
def prune(age: str, dry_run: bool, store: str | None, as_json: bool) -> None:
    """Delete the runs that finished long enough ago.

    Failed runs count as finished.

    \b
    $ agentic prune --older-than 30d --dry-run
    """
    pruned = Runs(options.existing_store(store)).prune(
        options.age_in_seconds(age, "--older-than"), dry_run=dry_run
    )
    if as_json:
        say_json({"would_prune" if dry_run else "pruned": pruned})
    elif dry_run:
        say(f"Would prune {count(pruned, 'run')}. Nothing was deleted.")
    else:
        say(f"Pruned {count(pruned, 'run')}.")
