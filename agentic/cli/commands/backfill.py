"""`agentic backfill`."""

from contextlib import suppress
from dataclasses import asdict
from datetime import date, datetime

import click

from agentic.cli import options
from agentic.cli.output import FAILED, indented, say, say_json
from agentic.cli.targets import load_plan
from agentic.errors import InputError
from agentic.operations.schedules.managing import Schedules
from agentic.stores import open_store
from agentic.text import count


@click.command(epilog=options.ABOUT_TARGET)
@click.argument("target")
@click.option(
    "--from", "start", metavar="TIME", required=True, help="The first time, as in 2027-03-01."
)
@click.option(
    "--to", "end", metavar="TIME", required=True, help="The last time, as in 2027-03-28T02:30."
)
@click.option("--name", metavar="NAME", help="One of the plan's schedules. Default: all.")
@click.option("--dry-run", is_flag=True, help="List the runs, and submit none.")
@options.store_option
@options.json_option
def backfill(
    target: str,
    start: str,
    end: str,
    name: str | None,
    dry_run: bool,
    store: str | None,
    as_json: bool,
) -> None:
    """Queue the past runs that a schedule has not made.

    Both ends count, and a day counts whole. A time with no offset is in the schedule's zone.

    \b
    $ agentic backfill nightly.py --from 2027-03-01 --to 2027-03-07
    """
    span = _moment(start, "--from"), _moment(end, "--to")
    plan = load_plan(target)
    with open_store(store) as opened:
        done = Schedules(opened).backfill(plan, *span, name=name, dry_run=dry_run)
    if as_json:
        say_json(asdict(done))
    else:
        say(
            f"{'Would submit' if dry_run else 'Submitted'} {count(len(done.submitted), 'run')}, "
            f"found {len(done.present)} there already, skipped {len(done.skipped)}.",
            *indented(done.submitted),
            *indented(f"{run_id} is skipped: {why}" for run_id, why in done.skipped.items()),
        )
    if done.skipped:
        click.get_current_context().exit(FAILED)


def _moment(text: str, option: str) -> date:
    for kind in (date, datetime):
        with suppress(ValueError):
            return kind.fromisoformat(text)
    raise InputError(
        f"{option} {text} is no time; write it as in 2027-03-28, 2027-03-28T02:30 "
        "or 2027-03-28T01:00Z"
    )
