"""`agentic resume`."""

from typing import Any

import click

from agentic.cli import completion, options, views
from agentic.cli.next_steps import NextSteps
from agentic.cli.output import BAD_INPUT, complain, indented, say, say_json
from agentic.cli.report import fork_lines
from agentic.cli.run_filters import run_filters, wanted
from agentic.errors import InputError, NotFound
from agentic.journal.result import RunResult
from agentic.operations.runs import Runs
from agentic.text import count


@click.command()
@click.argument("run_ids", metavar="[RUN]...", nargs=-1, shell_complete=completion.run_ids)
@click.option("--status", type=click.Choice(["failed"]), help="Every failed run that matches.")
@run_filters
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the newest so many.")
@options.by_option
@options.note_option
@options.store_option
@options.json_option
def resume(
    run_ids: tuple[str, ...],
    by: str | None,
    note: str | None,
    store: str | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """Queue failed runs again, for a worker.

    Name the runs, or give --status failed and any filters. To resume a run in this terminal, use
    `agentic run FILE.py --run-id RUN`.

    \b
    $ agentic resume --status failed --plan refund --since 2h
    """
    if any(filters.values()) if run_ids else not filters["status"]:
        raise InputError("name the runs, or else give --status failed and any other filters")
    opened = options.existing_store(store)
    runs, steps = Runs(opened), NextSteps(store)
    # Oldest first, so that those with one order key keep their order.
    listed = [] if run_ids else runs.list(**wanted(filters))[::-1]
    ids = run_ids or [run.run_id for run in listed if not run._state.is_final]
    resumed: list[RunResult] = []
    refused = 0
    for run_id in dict.fromkeys(ids):
        try:
            resumed.append(runs.resume(run_id, by=by, note=note))
        except (InputError, NotFound) as error:
            refused += 1
            complain(f"Error: {error}")
    if as_json and not refused:
        say_json([views.run_entry(run) for run in resumed])
    elif not as_json and (resumed or not refused):
        say(f"Queued {count(len(resumed), 'run')} again.")
        for run in resumed:
            own = steps.as_started(opened, run.run_id)
            say(f"  {run.run_id}", *indented(indented(fork_lines(run, own))))
        if listed and (undone := len(listed) - len(ids)):
            say(f"Left out {count(undone, 'undone run')}, which only a fork can try again.")
        if lacking := {run.plan for run in resumed} - {p for w in runs.workers() for p in w.plans}:
            say(f"No live worker has the plan {' or '.join(map(repr, sorted(lacking)))}.")
            say("`agentic worker` starts one.")
    if refused:
        click.get_current_context().exit(BAD_INPUT)
