"""Time per no-op task, beside other orchestrators, all on SQLite with WAL and synchronous=FULL."""

import pickle
import subprocess
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack

import click

from benchmarks._comparison import ENGINES, TARGETS, Sample, figures
from benchmarks._peers import peer_python, peer_variables
from benchmarks._work import (
    NO_WORKFLOWS,
    Chains,
    FanOut,
    FanOutInMemory,
    Work,
    Workflow,
    recorded_workflows,
)
from benchmarks.harness import ROOT, Figure, describe_machine, show

ROUNDS = 5
PREFECT_ROUNDS = 2
PREFECT_TASKS = 60
# A way that is this many times slower than the same engine's best is not sampled again.
HOPELESS = 2

Case = tuple[str, str, Work]


def cases(shapes: Collection[str]) -> list[Case]:
    workflows = recorded_workflows() if "workflows" in shapes else {}
    if "workflows" in shapes and not workflows:
        click.echo(NO_WORKFLOWS)
    every: list[Case] = [
        ("chain", "Chain of 1,000", Chains(1_000)),
        ("runs", "200 runs of five", Chains(5, runs=200)),
        ("fan-out", "Fan-out of 1,000 and join", FanOut(1_000)),
        *(("workflows", f"{name} ({work.tasks:,})", work) for name, work in workflows.items()),
        ("memory", "Fan-out in memory", FanOutInMemory(1_000)),
    ]
    return [case for case in every if case[0] in shapes]


def start(engine: str) -> subprocess.Popen[bytes]:
    command = [peer_python(), "-m", "benchmarks._engines", engine]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=ROOT, env=peer_variables())


def hopeless_ways(samples: list[Sample], case: str, engine: str) -> set[str]:
    own = [sample for sample in samples if (sample.case, sample.engine) == (case, engine)]
    best = min((sample.seconds_per_task for sample in own), default=0)
    in_reach = {sample.way for sample in own if sample.seconds_per_task <= HOPELESS * best}
    return {sample.way for sample in own} - in_reach


def take_turns(engines: list[str], chosen: list[Case], rounds: int) -> list[Sample]:
    samples: list[Sample] = []
    with ExitStack() as stack:
        processes = {}
        for shape, case, work in chosen * rounds:
            for engine in engines:
                if engine not in processes:
                    processes[engine] = stack.enter_context(start(engine))
                process = processes[engine]
                pickle.dump((work, hopeless_ways(samples, case, engine)), process.stdin)
                process.stdin.flush()
                if not process.stdout.peek(1):
                    raise SystemExit(f"{ENGINES[engine]} failed on: {case}")
                for way, seconds in pickle.load(process.stdout).items():
                    samples.append(Sample(shape, case, engine, way, work.tasks, seconds))
                    click.echo(f"{case}: {engine}, {way}: {seconds * 1e6:,.0f} µs", err=True)
    return samples


def compare(engines: Collection[str], shapes: Collection[str], rounds: int) -> list[Sample]:
    chosen = cases(shapes)
    samples = take_turns([engine for engine in engines if engine != "prefect"], chosen, rounds)
    if "prefect" in engines:
        # It goes last and alone, as its server works in the background and would slow the others.
        # It gets fewer tasks, and only the workflows that are small as they stand.
        few = [
            (shape, case, work.at_most(PREFECT_TASKS))
            for shape, case, work in chosen
            if not isinstance(work, Workflow) or work.tasks <= PREFECT_TASKS
        ]
        samples += take_turns(["prefect"], few, min(rounds, PREFECT_ROUNDS))
    return samples


def measure(rounds: int) -> Iterator[Figure]:
    return figures(compare(ENGINES, TARGETS, rounds))


@click.command(help=__doc__)
@click.option(
    "--shape",
    "-s",
    "shapes",
    multiple=True,
    type=click.Choice(list(TARGETS)),
    help="Repeatable. Default: all.",
)
@click.option(
    "--engine",
    "-e",
    "engines",
    multiple=True,
    type=click.Choice(list(ENGINES)),
    help="Repeatable. Default: all.",
)
@click.option("--rounds", type=click.IntRange(1), default=ROUNDS, show_default=True)
def main(shapes: tuple[str, ...], engines: tuple[str, ...], rounds: int) -> None:
    began = time.monotonic()
    click.echo(describe_machine())
    samples = compare(engines or ENGINES, shapes or TARGETS, rounds)
    results = list(figures(samples))
    show("orchestrators", results)
    missed = sum(figure.is_missed for figure in results)
    click.echo(f"Targets missed: {missed}. It took {time.monotonic() - began:.0f} s.")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
