"""`agentic hold`."""

import click

from agentic.cli import options
from agentic.cli.holds import hold_lines, other_holds, why_option
from agentic.cli.next_steps import NextSteps
from agentic.cli.output import say, say_json
from agentic.intervention.holds import Holds
from agentic.intervention.tags import unknown_tags
from agentic.stores import open_store


@click.command()
@click.argument("tag")
@options.by_option
@why_option
@options.store_option
@options.json_option
def hold(tag: str, by: str | None, note: str | None, store: str | None, as_json: bool) -> None:
    """Keep tasks with a tag from starting, in every run.

    Tasks that have started go on.

    \b
    $ agentic hold payments --note 'The provider is down'
    """
    # In the wrong directory, a new default store would hold nothing and seem to have worked.
    with open_store(store, create=options.is_named(store)) as opened:
        switch = Holds(opened)
        before = switch.list()
        held = switch.hold(tag, by=by, note=note)
        unknown = unknown_tags(opened, [tag]).get(tag)
        if as_json:
            say_json(held.to_dict() | {"warning": unknown and str(unknown)})
            return
        done = "Held. Tasks that have started go on."
        if unknown:
            done = "Held, but no stored plan has this tag."
        say(
            "You held it already." if held in before else done,
            *hold_lines(held, opened),
            *other_holds("It is also held by:", [h for h in before if h != held], tag, opened),
            f"To lift this hold: {NextSteps(store).releasing(tag, held.record_id)}",
        )
