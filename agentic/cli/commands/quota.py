"""`agentic quota`."""

import click

from agentic.cli import options
from agentic.cli.output import complain, say, say_json, table
from agentic.intervention.quotas import Quotas
from agentic.intervention.tags import unknown_tags
from agentic.stores import open_store


@click.command()
@click.argument("tag", required=False)
@click.argument("at_most", metavar="[NUMBER]", type=int, required=False)
@click.option("--clear", is_flag=True, help="Remove the tag's quota.")
@options.by_option
@options.store_option
@options.json_option
def quota(
    tag: str | None, at_most: int | None, clear: bool, by: str, store: str | None, as_json: bool
) -> None:
    """Limit how many tasks with a tag run at once.

    The limit counts across all runs. With no arguments, it lists the quotas.

    \b
    $ agentic quota payments 4
    $ agentic quota payments --clear
    """
    changes = clear + (at_most is not None)
    if changes != (0 if tag is None else 1):
        raise click.UsageError("write `quota TAG NUMBER`, `quota TAG --clear`, or `quota` to list")
    with open_store(store, create=options.is_named(store) and at_most is not None) as opened:
        quotas = Quotas(opened)
        if tag is not None and at_most is not None:
            quotas.set(tag, at_most, by=by)
        elif tag is not None:
            quotas.clear(tag, by=by)
        limits = quotas.list()
        # Setting one has warned of its own tag.
        for unknown in unknown_tags(opened, limits if tag is None else ()).values():
            complain(f"Warning: {unknown}")
    if as_json:
        say_json(limits)
    elif limits:
        say(*table([("TAG", "AT MOST"), *((tag, str(n)) for tag, n in limits.items())]))
    else:
        say("There are no quotas.")
