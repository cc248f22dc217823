"""`agentic graph`."""

import sys
from contextlib import redirect_stdout

import click

from agentic.cli import options
from agentic.cli.output import say, say_json
from agentic.cli.targets import load_plan
from agentic.errors import InputError
from agentic.journal.state import RunState, find_run
from agentic.plans.picture import picture_of_outline
from agentic.plans.picture_text import to_dot, to_mermaid
from agentic.stores.borrowing import borrowed

_WRITERS = {"mermaid": to_mermaid, "dot": to_dot}


@click.command(epilog=options.ABOUT_TARGET)
@click.argument("target")
@options.tasks_option
@click.option(
    "--format",
    "form",
    type=click.Choice(list(_WRITERS)),
    default="mermaid",
    help="Default: mermaid.",
)
@click.option("--run-id", metavar="ID", help="Draw the steps of this run.")
@options.store_option
@options.json_option
def graph(
    target: str, tasks: str | None, form: str, run_id: str | None, store: str | None, as_json: bool
) -> None:
    """Draw a plan, as Mermaid or as Graphviz's DOT.

    A flow's steps are known only from a run, so give --run-id for one.

    \b
    $ agentic graph refund.py --run-id refund-A-17
    """
    with redirect_stdout(sys.stderr):
        plan = load_plan(target, tasks)
    picture = None
    if run_id is not None:
        with borrowed(store, create=False) as opened:
            state = RunState.load(opened, find_run(opened, run_id).run_id)
        if state.plan != plan.name:
            raise InputError(f"run {run_id!r} belongs to the plan {state.plan!r}; name that one")
        picture = picture_of_outline(state.outline.in_order())
    text = _WRITERS[form](plan, picture)
    if as_json:
        say_json({"plan": plan.name, "format": form, "graph": text})
    else:
        say(*text.split("\n"))
