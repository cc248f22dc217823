"""`agentic verify`."""

import click

from agentic.cli import completion
from agentic.cli.options import existing_store, json_option, store_option
from agentic.cli.output import FAILED, say, say_json
from agentic.operations.runs import Runs


@click.command()
@click.argument("run_id", metavar="RUN", shell_complete=completion.run_ids)
@click.option("--head", metavar="HASH", help="A head printed earlier, which must be in the chain.")
@store_option
@json_option
def verify(run_id: str, head: str | None, store: str | None, as_json: bool) -> None:
    """Check a run's hash chain and files. Exits 1 if one is broken."""
    result = Runs(existing_store(store)).verify(run_id, head)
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
