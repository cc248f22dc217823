"""`agentic copy`."""

from dataclasses import asdict
from typing import cast

import click

from agentic.cli import options
from agentic.cli.output import FAILED, say, say_json
from agentic.errors import InputError
from agentic.operations.copying import copy_runs
from agentic.stores import open_store
from agentic.stores.transfer import SqlStore


@click.command(epilog=options.ABOUT_TARGET)
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
@click.argument("run_ids", metavar="[RUN]...", nargs=-1)
@options.json_option
def copy(source: str, target: str, run_ids: tuple[str, ...], as_json: bool) -> None:
    """Copy runs and holds to another store.

    FROM and TO are paths or URLs. With no RUN, it copies all. A run that could go on moves: it is
    cancelled in FROM, where its history stays, and goes on in TO.

    \b
    $ agentic copy .agentic/agentic.db postgresql://db.example.com/runs
    """
    if target == ":memory:":
        raise InputError("a store in memory would lose the runs; give TO as a path or a URL")
    old = options.existing_store(source)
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
