"""`agentic answer`."""

from typing import Any

import click

from agentic.cli import options
from agentic.cli.deciding import Decision, decision_options, edit_option
from agentic.cli.editing import edit_answer
from agentic.cli.values import read_answer
from agentic.journal.request import Request


@click.command(cls=options.TakesValue, epilog=options.ABOUT_ID)
@decision_options
@click.argument("value", required=False)
@edit_option
def answer(value: str | None, in_editor: bool, **shared: Any) -> None:
    """Answer a question, or give a failed task's output.

    VALUE is taken as text where the answer may be text, and otherwise as JSON.

    \b
    $ agentic answer 3f9a yes
    $ agentic answer 3f9a '{"limit": 500}'
    """
    if value is None and not in_editor:
        raise click.UsageError("give the answer as VALUE, or pass --edit")
    decision = Decision(**shared)
    decision.require_fit("answer")
    given = None if value is None else read_answer(value, decision.request)

    def submit(answer: Any) -> Request:
        return decision.portal.answer(decision.request.id, answer, **decision.signature)

    decision.report(
        "Answered", edit_answer(decision.request, given, submit) if in_editor else submit(given)
    )
