"""The commands that place, lift and list holds."""

import click

from agentic.cli import completion, options, views
from agentic.cli.next_steps import NextSteps
from agentic.cli.options import existing_store, json_option, store_option, store_to_list
from agentic.cli.output import complain, indented, say, say_json
from agentic.intervention.holds import Hold, Holds
from agentic.intervention.tags import unknown_tags
from agentic.stores import StoreProtocol, open_store
from agentic.text import count, shorten

_MOST_CITED = 5

_why_option = click.option("--note", "--why", metavar="TEXT", help="Why. Stored with it.")


@click.command()
@click.argument("tag")
@options.by_option
@_why_option
@store_option
@json_option
def hold(tag: str, by: str | None, note: str | None, store: str | None, as_json: bool) -> None:
    """Keep every task with this tag from starting, in every run."""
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
            *_hold_lines(held, opened),
            *_others("It is also held by:", [h for h in before if h != held], tag, opened),
            f"To lift this hold: {NextSteps(store).releasing(tag, held.record_id)}",
        )


@click.command()
@click.argument("tag", shell_complete=completion.held_tags)
@click.option("--only", metavar="ID", multiple=True, help="Lift this hold, and leave the others.")
@options.by_option
@_why_option
@store_option
@json_option
def release(
    tag: str,
    only: tuple[str, ...],
    by: str | None,
    note: str | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Lift every hold on this tag, or only some."""
    switch = Holds(opened := existing_store(store))
    lifted = switch.release(tag, only=only or None, by=by, note=note)
    if as_json:
        say_json([held.to_dict() for held in lifted])
        return
    say(f"Released {count(len(lifted), 'hold')}:")
    for held in lifted:
        say(*indented(_hold_lines(held, opened)))
    going_on = ["A worker or a `run --wait` goes on by itself. Any other run must be resumed."]
    say(*_others("It is still held by:", switch.list(), tag, opened) or going_on)


@click.command()
@store_option
@json_option
def holds(store: str | None, as_json: bool) -> None:
    """List the holds in force, with who and why."""
    opened = store_to_list(store)
    found = [] if opened is None else Holds(opened).list()
    if as_json:
        say_json([held.to_dict() for held in found])
    elif opened is None or not found:
        say("Nothing is held.")
    else:
        say(*(line for held in found for line in _hold_lines(held, opened)))
        for unknown in unknown_tags(opened, (held.tag for held in found)).values():
            complain(f"Warning: {unknown}")


def _others(title: str, found: list[Hold], tag: str, store: StoreProtocol) -> list[str]:
    lines = [line for held in found if held.tag == tag for line in _hold_lines(held, store)]
    return [title, *indented(lines)] if lines else []


def _hold_lines(held: Hold, store: StoreProtocol) -> list[str]:
    lines = held.note.split("\n") if held.note else []
    for id in held.evidence[:_MOST_CITED]:
        record = store.get(id)
        told = (record.reason or record.kind) if record else "no longer stored"
        lines.append(f"{id}  {shorten(told, 200)}")
    if (more := len(held.evidence) - _MOST_CITED) > 0:
        lines.append(f"... and {more} more")
    title = f"{held.tag}  held by {held.by or 'someone'} since {views.local_time(held.at)}"
    return [f"{title}  ({held.record_id})", *indented(lines)]
