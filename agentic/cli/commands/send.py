"""`agentic send`."""

import click

from agentic.cli import options
from agentic.cli.going_on import going_on_lines
from agentic.cli.next_steps import NextSteps
from agentic.cli.output import say, say_json
from agentic.cli.values import read_value
from agentic.formats import parse_json
from agentic.inputs.compatibility import Shape
from agentic.operations.runs import Runs
from agentic.text import brief


@click.command(cls=options.TakesValue)
@options.run_argument
@click.argument("name")
@click.argument("text", metavar="VALUE")
@click.option("--key", metavar="KEY", help="Name the event, so that a repeat is ignored.")
@options.store_option
@options.json_option
def send(
    run_id: str, name: str, text: str, key: str | None, store: str | None, as_json: bool
) -> None:
    """Send an event to a run that waits for it.

    NAME is the one in the plan's wait_for(NAME). VALUE is JSON, or else text.

    \b
    $ agentic send order-A-17 shipped '{"carrier": "DHL"}' --key evt-1
    """
    # Mistyped JSON, sent as text, would fail the step that waits for it.
    is_json = text.lstrip().startswith(("{", "[", '"'))
    value = parse_json(text, "VALUE") if is_json else read_value(text, Shape(None))
    opened = options.existing_store(store)
    is_new = Runs(opened).send(run_id, name, value, key=key)
    if as_json:
        say_json({"run_id": run_id, "name": name, "value": value, "sent": is_new})
    elif is_new:
        say(f"Sent {name} to run {run_id}: {brief(value)}")
        say(*going_on_lines(opened, run_id, NextSteps(store)))
    else:
        say(f"Run {run_id} already has {name} with the key {key}; nothing was sent.")
