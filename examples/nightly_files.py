"""Check one package's files each night, in turn, and tell someone when a night fails.

List the packages in watched.txt. With $AGENTIC_STORE and $AGENTIC_WEBHOOK_URL set:

    agentic worker examples/nightly_files.py      # any number, on any hosts
    agentic notify --runs                         # posts failed runs, and each quality gate
    agentic backfill examples/nightly_files.py --from 2026-12-01 --to 2026-12-07
    agentic schedules
"""

from datetime import datetime
from pathlib import Path

import installed_files

from agentic import File, flow


def turn_of(due: datetime) -> dict[str, list[str]]:
    """By the due time and not the clock, so a late or backfilled run checks its own package."""
    watched = Path("watched.txt").read_text(encoding="utf-8").split()
    return {"only": [watched[due.toordinal() % len(watched)]]}


@flow(name="nightly-files")
def nightly(only: list[str]) -> File:
    return installed_files.report_on(only)


# No package loses its turn to an outage, or to a gate that nobody has passed yet.
nightly.schedule("30 2 * * *", tz="Europe/Paris", inputs=turn_of, missed="all", overlap="allow")
