"""`agentic release`."""

import click

from agentic.cli import completion, options
from agentic.cli.holds import hold_lines, other_holds, why_option
from agentic.cli.output import indented, say, say_json
from agentic.intervention.holds import Holds
from agentic.text import count


@click.command()
@click.argument("tag", shell_complete=completion.held_tags)
@click.option("--only", metavar="ID", multiple=True, help="Lift only this hold. May be repeated.")
@options.by_option
@why_option
@options.store_option
@options.json_option
def release(
    tag: str,
    only: tuple[str, ...],
    by: str | None,
    note: str | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Lift the holds on a tag.

    \b
    $ agentic release payments
    """
    switch = Holds(opened := options.existing_store(store))
    lifted = switch.release(tag, only=only or None, by=by, note=note)
    if as_json:
        say_json([held.to_dict() for held in lifted])
        return
    say(f"Released {count(len(lifted), 'hold')}:")
    for held in lifted:
        say(*indented(hold_lines(held, opened)))
    going_on = ["A worker or a `run --wait` goes on by itself. Any other run must be resumed."]
    say(*other_holds("It is still held by:", switch.list(), tag, opened) or going_on)
