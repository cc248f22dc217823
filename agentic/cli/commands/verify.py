"""`agentic verify`."""

import click

from agentic.cli import options
from agentic.cli.output import FAILED, say, say_json
from agentic.operations.runs import Runs


@click.command()
@options.run_argument
@click.option("--head", metavar="HASH", help="A head printed earlier, which must be in the chain.")
@options.store_option
@options.json_option
def verify(run_id: str, head: str | None, store: str | None, as_json: bool) -> None:
    """Verify a run's hash chain and files.

    It exits with 1 if either is broken, and otherwise prints the chain's head.

    \b
    $ agentic verify refund-A-17
    """
    result = Runs(options.existing_store(store)).verify(run_id, head)
    if as_json:
        verdict = {"ok": result.ok, "code": result.code, "detail": result.detail}
        say_json({"run_id": run_id, **verdict, **result.context})
    elif result.ok:
        say(f"Run {run_id}: {result.detail}", f"Head: {result.context['head']}")
    elif result.code == "FILE_BROKEN":
        say(f"A file of run {run_id} is broken: {result.detail}")
    else:
        say(f"The chain of run {run_id} is broken: {result.detail}")
    if not result.ok:
        click.get_current_context().exit(FAILED)
