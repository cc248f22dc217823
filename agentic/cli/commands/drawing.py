"""The command that draws a plan."""

import sys
from contextlib import redirect_stdout

import click

from agentic.cli.options import json_option, store_option, tasks_option
from agentic.cli.output import say, say_json
from agentic.cli.targets import load_plan
from agentic.plans.graph import to_dot, to_mermaid

_WRITERS = {"mermaid": to_mermaid, "dot": to_dot}


@click.command()
@click.argument("target")
@tasks_option
@click.option(
    "--format", "form", type=click.Choice(list(_WRITERS)), default="mermaid", show_default=True
)
@store_option
@json_option
def graph(target: str, tasks: str | None, form: str, store: str | None, as_json: bool) -> None:
    """Draw a plan, as Mermaid or as Graphviz's DOT."""
    with redirect_stdout(sys.stderr):
        plan = load_plan(target, tasks)
    text = _WRITERS[form](plan)
    if as_json:
        say_json({"plan": plan.name, "format": form, "graph": text})
    else:
        say(*text.split("\n"))
