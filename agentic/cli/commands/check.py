"""`agentic check`."""

import click

from agentic.cli import options
from agentic.cli.output import DONE, FAILED, indented, reserve_stdout, say
from agentic.cli.targets import load_plan
from agentic.errors import InputError, NotFound, PlanChanged, PlanError
from agentic.plans.plan import Plan
from agentic.stores.borrowing import borrowed
from agentic.tasks.engine import engine
from agentic.tasks.status import FINAL_RUNS, RunStatus
from agentic.text import count


@click.command(epilog=options.ABOUT_TARGET)
@click.argument("target")
@options.tasks_option
@click.option(
    "--runs", "with_runs", is_flag=True, help="Also see that its unfinished runs can still resume."
)
@options.store_option
@options.json_option
def check(
    target: str, tasks: str | None, with_runs: bool, store: str | None, as_json: bool
) -> None:
    """Validate a plan without running it.

    \b
    $ agentic check refund.py --runs
    """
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
        is_flow = plan.kind == "flow"
        has = (
            "a flow, whose calls show only in a run" if is_flow else count(len(plan.steps), "step")
        )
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
