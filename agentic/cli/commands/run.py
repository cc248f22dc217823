"""`agentic run`."""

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
from agentic.cli.output import exit_code, reserve_stdout, say, table
from agentic.cli.targets import load_plan, target_words
from agentic.cli.values import read_budget, read_inputs
from agentic.journal.terms import labels_from
from agentic.plans.plan import RunOptions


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
