"""`agentic copy`."""

from dataclasses import asdict
from typing import cast

import click

from agentic.cli.options import existing_store, json_option
from agentic.cli.output import FAILED, say, say_json
from agentic.errors import InputError
from agentic.operations.copying import copy_runs
from agentic.stores import open_store
from agentic.stores.transfer import SqlStore


@click.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
@click.argument("run_ids", metavar="[RUN]...", nargs=-1)
@json_option
def copy(source: str, target: str, run_ids: tuple[str, ...], as_json: bool) -> None:
    """Copy runs and holds to another store; unfinished runs move.

    A run that could go on is cancelled in FROM, where its history stays, and goes on in TO.
    """
    if target == ":memory:":
        raise InputError("a store in memory would lose the runs; give TO as a path or a URL")
    old = existing_store(source)
    with open_store(target) as new:
        report = copy_runs(cast(SqlStore, old), cast(SqlStore, new), run_ids)
    if as_json:
        say_json(asdict(report))
    else:
        say(
            f"Copied {len(report.copied)}, moved {len(report.moved)} unfinished, "
            f"found {len(report.present)} there already, refused {len(report.refused)}.",
            *(f"  {id}: {why}" for id, why in report.refused.items()),
        )
    if report.refused:
        click.get_current_context().exit(FAILED)
