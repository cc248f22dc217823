"""Harm workers at random while refunds are submitted, answered, forked, cancelled and pruned.

The exit status is 1 if anything was repeated, hidden, lost or stranded, or any error arose. From
200 faults on, the soak goes on until each mishap, such as a cancel during a payment, has happened,
and the status is also 1 if one has not after three times the faults.
"""

import random
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, nullcontext
from itertools import cycle, islice, takewhile
from pathlib import Path
from tempfile import mkdtemp

import click

from agentic import HumanInterventionPortal
from agentic.stores import StoreProtocol, open_store
from soak import actors, people, schedules
from soak.audit import audit, endings
from soak.ending import FINISHED
from soak.figures import Hits, figures, mishaps
from soak.fleet import FAULTS, LEASE_SECONDS, Fleet, shared_number, start
from soak.scene import Scene
from tests.postgres.server import Server

PEOPLE = ("finance", "support", "on-call")
MEAN_PAUSE_SECONDS = 0.1
POSTGRES_MEAN_PAUSE_SECONDS = 0.3
POSTGRES_MIX = (*FAULTS, "kill", "disconnect", "kill", "disconnect", "kill")
SETTLING_SECONDS = 60
FULL_SOAK_FAULTS = 200
MOST_EXTRA_ROUNDS = 2


def missing_mishaps(scene: Scene, faults: list[str]) -> list[str]:
    """Only a full soak has to show them all."""
    if len(faults) < FULL_SOAK_FAULTS:
        return []
    return [name for name, times in mishaps(scene).items() if not times]


def until_every_mishap(scene: Scene, faults: list[str]) -> Iterator[str]:
    """A slow machine gets through fewer runs between faults, so a rare mishap takes more faults."""
    yield from faults
    yield from takewhile(lambda _: missing_mishaps(scene, faults), faults * MOST_EXTRA_ROUNDS)


def inflict(fleet: Fleet, store: StoreProtocol, faults: list[str], seed: int) -> Hits:
    scene, chance, hits = fleet.scene, random.Random(seed), defaultdict(list)
    mean_pause = POSTGRES_MEAN_PAUSE_SECONDS if fleet.server else MEAN_PAUSE_SECONDS
    submitting_is_over, answering_is_over = shared_number(), shared_number()
    inbox = [start(people.answer, scene, seed, name, answering_is_over) for name in PEOPLE]
    clerks = [
        start(clerk, scene, random.Random(f"{seed} {clerk.__name__}"), submitting_is_over)
        for clerk in (*actors.CLERKS, schedules.tend)
    ]
    while all(clerk.is_alive() for clerk in clerks) and not store.list_runs(limit=1):
        time.sleep(0.05)
    for number, fault in enumerate(until_every_mishap(scene, faults), 1):
        time.sleep(chance.uniform(0, 2 * mean_pause))
        hits[fault].append(FAULTS[fault](fleet, chance))
        if number % 100 == 0:
            click.echo(f"{number} faults", err=True)
    fleet.wait_for_thaws()
    # What a woken worker still does has to reach the ledger before the audit.
    time.sleep(2 * mean_pause)
    submitting_is_over.value = 1
    for clerk in clerks:
        clerk.join()
    _settle(store)
    answering_is_over.value = 1
    for process in (*clerks, *inbox):
        process.join()
        if process.exitcode:
            scene.note("errors", who=process.name, error=f"ended with {process.exitcode}")
    return hits


def _settle(store: StoreProtocol) -> None:
    deadline = time.monotonic() + SETTLING_SECONDS
    while time.monotonic() < deadline:
        is_finished = all(row.status in FINISHED for row in store.list_runs())
        if is_finished and not HumanInterventionPortal(store).pending(limit=1):
            return
        time.sleep(0.2)


def soak(
    scene: Scene, server: Server | None, faults: list[str], workers: int, seed: int
) -> tuple[dict[str, int], dict[str, list[str]]]:
    """Gives the figures, and what went wrong."""
    with open_store(scene.store) as store:
        if store.list_runs(limit=1):
            scene.folder.rmdir()
            raise click.UsageError("the soak answers every request, so name a store with no runs")
        beside = server and f"{server.database()}?lease={LEASE_SECONDS}"
        schedules.prepare(scene, beside or str(scene.folder / "schedules.db"))
        with closing(Fleet(scene, workers, server)) as fleet:
            hits = inflict(fleet, store, faults, seed)
        ended = endings(scene, store)
    found = {name.replace("_", " "): lines for name, lines in vars(audit(scene, ended)).items()}
    fired, misfired = schedules.audit(scene)
    found |= misfired
    counts = figures(scene, ended, hits) | fired
    counts |= {name: len(lines) for name, lines in found.items()}
    found["never happened"] = missing_mishaps(scene, faults)
    return counts, found


@click.command(help=__doc__)
@click.option("--faults", "number", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--workers", type=click.IntRange(1), default=8, show_default=True)
@click.option("--store", "location", help="A store with no runs. Default: a temporary file.")
@click.option("--postgres", is_flag=True, help="Start a PostgreSQL server, and harm that too.")
@click.option(
    "--fault",
    "kinds",
    type=click.Choice(list(FAULTS)),
    multiple=True,
    help="Default: kill, or with --postgres every kind.",
)
@click.option("--seed", default=0, help="Fixes the choices, though not the timing.")
def main(
    number: int,
    workers: int,
    location: str | None,
    postgres: bool,
    kinds: tuple[str, ...],
    seed: int,
) -> None:
    if postgres and location:
        raise click.UsageError("--postgres starts a server of its own, so leave out --store")
    if not postgres and set(kinds) - {"kill"}:
        raise click.UsageError("every fault but kill needs --postgres")
    faults = list(islice(cycle(kinds or (POSTGRES_MIX if postgres else ["kill"])), number))
    random.Random(seed).shuffle(faults)
    began = time.monotonic()
    with Server() if postgres else nullcontext() as server:
        folder = Path(mkdtemp(prefix="agentic-soak-"))
        if server:
            location = f"{server.database()}?lease={LEASE_SECONDS}"
        scene = Scene(location or str(folder / "store" / "store.db"), folder, postgres)
        counts, found = soak(scene, server, faults, workers, seed)
    for name, count in {"seconds": round(time.monotonic() - began), **counts}.items():
        click.echo(f"{name:<40}{count:>7}")
    if any(found.values()):
        shown = [f"{name}: {line}" for name, lines in found.items() for line in lines[:10]]
        sys.exit("\n".join([*shown, f"The ledger and the notes are in {folder}"]))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
