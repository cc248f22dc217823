"""Kill workers at random while refunds are submitted and answered, then check every run.

The exit status is 1 if anything was repeated, lost or stranded, or any error arose.
"""

import random
import shutil
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp

import click

from agentic.stores import StoreProtocol, open_store
from soak import actors
from soak.audit import audit
from soak.fleet import FAULTS, Fleet, shared_number, start
from soak.scene import Scene

PEOPLE = ("finance", "support", "on-call")
MEAN_PAUSE_SECONDS = 0.1
SETTLING_SECONDS = 60


def inflict(
    scene: Scene, store: StoreProtocol, faults: list[str], workers: int, seed: int
) -> list[int]:
    """Gives how many runs in flight each fault hit."""
    chance, hits = random.Random(seed), []
    submitting_is_over, answering_is_over = shared_number(), shared_number()
    with closing(Fleet(scene, workers)) as fleet:
        people = [start(actors.answer, scene, seed, name, answering_is_over) for name in PEOPLE]
        submitter = start(actors.submit, scene, seed, submitting_is_over)
        for fault in faults:
            time.sleep(chance.uniform(0, 2 * MEAN_PAUSE_SECONDS))
            hits.append(FAULTS[fault](fleet, chance))
            if len(hits) % 100 == 0:
                click.echo(f"{len(hits)} of {len(faults)}", err=True)
        submitting_is_over.value = 1
        submitter.join()
        _settle(store)
        answering_is_over.value = 1
        for process in (submitter, *people):
            process.join()
            if process.exitcode:
                scene.note("errors", who=process.name, error=f"ended with {process.exitcode}")
    return hits


def _settle(store: StoreProtocol) -> None:
    deadline = time.monotonic() + SETTLING_SECONDS
    while time.monotonic() < deadline:
        if all(row.status in ("completed", "rejected", "failed") for row in store.list_runs()):
            return
        time.sleep(0.2)


def figures(scene: Scene, store: StoreProtocol, hits: list[int]) -> dict[str, int]:
    answers = scene.notes("answers")
    unknown = Counter(answer["action"] for answer in answers if answer["kind"] == "unknown")
    statuses = Counter(row.status for row in store.list_runs())
    return {
        "kills": len(hits),
        "kills that hit a run in flight": sum(map(bool, hits)),
        "runs cut off": sum(hits),
        "runs submitted": len(scene.notes("submitted")),
        **{f"runs {status}": number for status, number in sorted(statuses.items())},
        "payments": len(scene.payments()),
        "answers accepted": len(answers),
        "answers refused, as someone was first": len(scene.notes("refused")),
        "unknown requests": unknown.total(),
        "unknown, and paid": unknown["answer"],
        "unknown, and not paid": unknown["retry"],
    }


@click.command(help=__doc__)
@click.option("--kills", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--workers", type=click.IntRange(1), default=8, show_default=True)
@click.option("--store", "location", help="A store with no runs. Default: a temporary file.")
@click.option("--fault", "kinds", type=click.Choice(list(FAULTS)), multiple=True, default=["kill"])
@click.option("--seed", default=0, help="Fixes the choices, though not the timing.")
def main(kills: int, workers: int, location: str | None, kinds: tuple[str, ...], seed: int) -> None:
    folder, began = Path(mkdtemp(prefix="agentic-soak-")), time.monotonic()
    scene = Scene(location or str(folder / "store.db"), folder)
    with open_store(scene.store) as store:
        if store.list_runs(limit=1):
            folder.rmdir()
            raise click.UsageError("the soak answers every request, so name a store with no runs")
        hits = inflict(scene, store, random.Random(seed).choices(kinds, k=kills), workers, seed)
        found = {name.replace("_", " "): lines for name, lines in vars(audit(scene, store)).items()}
        counts = figures(scene, store, hits) | {name: len(lines) for name, lines in found.items()}
    for name, number in {"seconds": round(time.monotonic() - began), **counts}.items():
        click.echo(f"{name:<40}{number:>7}")
    if any(found.values()):
        shown = [f"{name}: {line}" for name, lines in found.items() for line in lines[:10]]
        sys.exit("\n".join([*shown, f"The ledger and the notes are in {folder}"]))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
