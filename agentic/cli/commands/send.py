"""`agentic send`."""

import click

from agentic.cli import options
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
    is_new = Runs(options.existing_store(store)).send(run_id, name, value, key=key)
    if as_json:
        say_json({"run_id": run_id, "name": name, "value": value, "sent": is_new})
    elif is_new:
        resume = NextSteps(store).resuming(run_id)
        say(f"Sent {name} to run {run_id}: {brief(value)}")
        say(f"A worker or a `run --wait` picks this up. Otherwise: {resume}")
    else:
        say(f"Run {run_id} already has {name} with the key {key}; nothing was sent.")
