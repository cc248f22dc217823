"""`agentic stats`."""

from typing import Any

import click

from agentic.cli import options
from agentic.cli.output import say, say_json, table
from agentic.errors import NotFound
from agentic.observers.history import ExecutionHistoryStore, stats_of_plan
from agentic.text import suggest


@click.command()
@click.option("--plan", metavar="NAME", help="Only this plan's steps.")
@options.store_option
@options.json_option
def stats(plan: str | None, store: str | None, as_json: bool) -> None:
    """Show each step's success rate and time, across runs.

    \b
    $ agentic stats --plan refund
    """
    opened = options.store_to_list(store)
    if plan is None:
        plans = {} if opened is None else ExecutionHistoryStore(opened).stats()
    elif opened is not None and opened.list_runs(None, plan, 1):
        plans = stats_of_plan(opened, plan)
    else:
        known = sorted({name for name, _, _ in opened.count_runs()}) if opened else []
        raise NotFound(f"this store has no run of a plan {plan!r}; {suggest(plan, known)}")
    if as_json:
        say_json(plans)
    elif plans:
        titles = ("PLAN", "STEP", "ATTEMPTS", "SUCCESS", "P50", "P95", "MAX", "FAILURES")
        rows = [(name, id, *_cells(step)) for name in plans for id, step in plans[name].items()]
        say(*table([titles, *rows]))
    else:
        say("No attempt has ended yet.")


def _cells(step: dict[str, Any]) -> list[str]:
    durations = step["durations"]
    # Rounded down, so that 100% means no failure.
    rate = f"{step['successes'] * 1000 // step['attempts'] / 10:g}%"
    times = [f"{durations[key]:.3f}s" if durations else "-" for key in ("p50", "p95", "max")]
    failures = ", ".join(f"{f['count']} {f['type']}" for f in step["commonest_failures"])
    return [str(step["attempts"]), rate, *times, failures]
