"""The commands that queue runs for workers, and list those."""

from typing import Any

import click

from agentic.cli import completion, options, views
from agentic.cli.next_steps import NextSteps
from agentic.cli.output import BAD_INPUT, complain, indented, reserve_stdout, say, say_json, table
from agentic.cli.report import fork_lines
from agentic.cli.run_filters import moment, run_filters, wanted
from agentic.cli.targets import load_plan
from agentic.cli.values import read_budget, read_inputs
from agentic.errors import InputError, NotFound
from agentic.journal.result import RunResult
from agentic.journal.terms import labels_from
from agentic.operations.runs import Runs
from agentic.tasks.options import PRIORITIES
from agentic.text import count


@click.command()
@click.argument("target")
@options.tasks_option
@click.option("--input", "pairs", metavar="KEY=VALUE", multiple=True, help="One input.")
@click.option("--inputs", "file", metavar="FILE", help="A JSON or YAML file; - for JSON on stdin.")
@click.option("--run-id", metavar="ID", help="Names the run. The same id queues nothing more.")
@click.option("--priority", type=click.Choice(PRIORITIES), default="normal")
@click.option("--not-before", metavar="TIME", help="A delay such as 90m, or a time with a zone.")
@click.option("--order-key", metavar="KEY", help="Runs with one key go one at a time, in order.")
@options.label_option
@options.deadline_option
@options.budget_option
@options.store_option
@options.json_option
def submit(
    target: str,
    tasks: str | None,
    pairs: tuple[str, ...],
    file: str | None,
    not_before: str | None,
    labels: tuple[str, ...],
    deadline: float | None,
    budget: tuple[str, ...],
    as_json: bool,
    **more: Any,
) -> None:
    """Queue a run for a worker, and print its id.

    TARGET is file.py:name, module:name or a plan document.
    """
    print_json = reserve_stdout() if as_json else None
    plan = load_plan(target, tasks)
    run_id = plan.submit(
        read_inputs(plan, pairs, file),
        not_before=moment(not_before, "--not-before"),
        labels=labels_from(labels),
        deadline=deadline,
        budget=read_budget(budget),
        **more,
    )
    if print_json:
        print_json(views.run_entry(Runs(options.existing_store(more["store"])).get(run_id)))
    else:
        say(run_id)


@click.command()
@click.argument("run_ids", metavar="[RUN]...", nargs=-1, shell_complete=completion.run_ids)
@click.option("--status", type=click.Choice(["failed"]), help="Every failed run that matches.")
@run_filters
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the newest.")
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
    """Queue failed runs again, for a worker."""
    if any(filters.values()) if run_ids else not filters["status"]:
        raise InputError("name the runs, or else give --status failed and any other filters")
    runs, steps = Runs(options.existing_store(store)), NextSteps(store)
    # Oldest first, so that those with one order key keep their order.
    ids = run_ids or [run.run_id for run in reversed(runs.list(**wanted(filters)))]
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
            say(f"  {run.run_id}", *indented(indented(fork_lines(run, steps))))
        if lacking := {run.plan for run in resumed} - {p for w in runs.workers() for p in w.plans}:
            say(f"No live worker has {', '.join(sorted(lacking))}; `agentic worker` starts one.")
    if refused:
        click.get_current_context().exit(BAD_INPUT)


@click.command()
@options.store_option
@options.json_option
def workers(store: str | None, as_json: bool) -> None:
    """List the live workers."""
    opened = options.store_to_list(store)
    found = [] if opened is None else Runs(opened).workers()
    if as_json:
        say_json([worker.to_dict() for worker in found])
    elif not found:
        say("There is no live worker.")
    else:
        rows = [
            (
                w.host,
                str(w.pid),
                str(len(w.runs)),
                views.local_time(w.last_seen),
                ", ".join(w.plans),
            )
            for w in found
        ]
        say(*table([("HOST", "PID", "RUNS", "LAST SEEN", "PLANS"), *rows]))
