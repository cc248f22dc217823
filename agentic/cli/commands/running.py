"""The commands that load a plan's code."""

import click

from agentic.cli import completion, views
from agentic.cli.driving import drive
from agentic.cli.executor import executor_option, open_executor
from agentic.cli.logs import keep_prints
from agentic.cli.options import (
    budget_option,
    by_option,
    deadline_option,
    group_option,
    json_option,
    label_option,
    store_option,
    tasks_option,
)
from agentic.cli.output import DONE, FAILED, exit_code, indented, reserve_stdout, say, table
from agentic.cli.targets import load_plan, target_words
from agentic.cli.values import read_budget, read_inputs
from agentic.errors import InputError, NotFound, PlanChanged, PlanError
from agentic.journal.terms import labels_from
from agentic.plans.plan import Plan, RunOptions
from agentic.stores.borrowing import borrowed
from agentic.tasks.engine import engine
from agentic.tasks.status import FINAL_RUNS, RunStatus
from agentic.text import count


@click.command()
@click.argument("target")
@tasks_option
@click.option("--input", "pairs", metavar="KEY=VALUE", multiple=True, help="One input.")
@click.option("--inputs", "file", metavar="FILE", help="A JSON or YAML file; - for JSON on stdin.")
@click.option(
    "--run-id",
    metavar="ID",
    shell_complete=completion.run_ids,
    help="Names the run. The same id resumes it.",
)
@click.option("--wait", is_flag=True, help="Stay while the run is waiting.")
@click.option("--dry-run", is_flag=True, help="Say what each task would do, and write nothing.")
@label_option
@deadline_option
@budget_option
@executor_option
@by_option
@group_option
@store_option
@json_option
def run(
    target: str,
    tasks: str | None,
    pairs: tuple[str, ...],
    file: str | None,
    run_id: str | None,
    wait: bool,
    dry_run: bool,
    labels: tuple[str, ...],
    deadline: float | None,
    budget: tuple[str, ...],
    executor: str,
    by: str | None,
    groups: tuple[str, ...],
    store: str | None,
    as_json: bool,
) -> None:
    """Start or resume a run.

    TARGET is file.py:name, module:name or a plan document. On a terminal, the run's questions
    are put there.
    """
    print_json = reserve_stdout() if as_json else None
    plan = load_plan(target, tasks)
    inputs = read_inputs(plan, pairs, file)
    if dry_run:
        actions = plan.preview(run_id, store, inputs=inputs)
        if print_json:
            print_json(actions)
        else:
            say(*table((action, id) for id, action in actions.items()))
        return
    options: RunOptions = {"run_id": run_id, "store": store, "wait": wait}
    options["labels"], options["deadline"] = labels_from(labels), deadline
    options["budget"] = read_budget(budget)
    options["executor"] = open_executor(executor, [target, tasks])
    keep_prints()
    words = target_words(target, tasks, executor)
    result = drive(plan, inputs, words, options, is_plain=as_json, by=by, groups=groups)
    if print_json:
        print_json(views.run_document(result))
    click.get_current_context().exit(exit_code(result.status))


@click.command()
@click.argument("target")
@tasks_option
@click.option("--runs", "with_runs", is_flag=True, help="See that its unfinished runs still fit.")
@store_option
@json_option
def check(
    target: str, tasks: str | None, with_runs: bool, store: str | None, as_json: bool
) -> None:
    """Find a plan's problems without running it."""
    print_json = reserve_stdout() if as_json else None
    plan = load_plan(target, tasks)
    plan.check()
    schedules = _schedules(plan)
    misfits = _misfits(plan, store) if with_runs else {}
    failed = {run_id: why for run_id, why in misfits.items() if why is not None}
    if print_json:
        runs = {"runs": len(misfits), "misfits": failed} if with_runs else {}
        print_json({"plan": plan.name, "ok": not failed, "steps": list(plan.steps), **runs})
    else:
        has = "its steps are its calls" if plan.kind == "flow" else count(len(plan.steps), "step")
        say(f"Plan {plan.name} is valid: {has}", *schedules)
        for run_id, why in failed.items():
            say("", f"Run {run_id} no longer fits:", *indented(why.split("\n")))
        if with_runs:
            say("", f"Unfinished runs that fit: {len(misfits) - len(failed)} of {len(misfits)}")
    click.get_current_context().exit(FAILED if failed else DONE)


def _schedules(plan: Plan) -> list[str]:
    """Checks them, and gives a line for each."""
    from agentic.operations.schedules.managing import in_words
    from agentic.operations.schedules.submitting import scheduled_in

    return [
        f"Schedule {name} is next due at {', '.join(map(in_words, ours.schedule.next_times(3)))}"
        for name, ours in scheduled_in([plan]).items()
    ]


def _misfits(plan: Plan, store: str | None) -> dict[str, str | None]:
    """For each run that can be resumed: why today's code could not, if so."""
    found: dict[str, str | None] = {}
    with borrowed(store, create=False) as opened:
        for status in (status for status in RunStatus if status not in FINAL_RUNS):
            for row in opened.list_runs(str(status), plan.name, None, None):
                try:
                    engine().preview(plan, row.run_id, opened, None, must_fit=True)
                    found[row.run_id] = None
                except NotFound:
                    pass  # It was pruned meanwhile.
                except (PlanError, PlanChanged, InputError) as error:
                    found[row.run_id] = str(error)
    return found
