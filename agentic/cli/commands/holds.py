"""`agentic holds`."""

import click

from agentic.cli import options
from agentic.cli.holds import hold_lines
from agentic.cli.output import complain, say, say_json
from agentic.intervention.holds import Holds
from agentic.intervention.tags import unknown_tags


@click.command()
@options.store_option
@options.json_option
def holds(store: str | None, as_json: bool) -> None:
    """List the holds in force, with who and why."""
    opened = options.store_to_list(store)
    found = [] if opened is None else Holds(opened).list()
    if as_json:
        say_json([held.to_dict() for held in found])
    elif opened is None or not found:
        say("Nothing is held.")
    else:
        say(*(line for held in found for line in hold_lines(held, opened)))
        for unknown in unknown_tags(opened, (held.tag for held in found)).values():
            complain(f"Warning: {unknown}")
