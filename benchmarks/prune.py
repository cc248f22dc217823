"""Finished runs of three steps that `prune` deletes in a second, in a small and a large store."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from shutil import copy
from uuid import uuid4

from agentic import Plan, Runs
from agentic.stores import open_store
from benchmarks._plans import chain, increment
from benchmarks.harness import Figure, best_of, require, scratch_file, timed
from tests.postgres.server import Server, sql

ROUNDS = 3
STEPS, FEW, MANY, AT_ONCE = 3, 1_000, 10_000, 100
LEAST_A_SECOND = 5_000


def fill(location: str | Path, plan: Plan, runs: int) -> None:
    async def run_some() -> None:
        await asyncio.gather(*(plan.arun(store=store) for _ in range(AT_ONCE)))

    with open_store(location) as store:
        for _ in range(runs // AT_ONCE):
            asyncio.run(run_some())


def seconds_to_prune(location: str | Path, runs: int) -> float:
    with open_store(location) as store:
        seconds, pruned = timed(lambda: Runs(store).prune(older_than=0))
        require(pruned == runs and not store.list_runs(), "every run to be pruned")
    return seconds


def on_postgres(server: Server, full: str, runs: int) -> float:
    name = f"copy_{uuid4().hex}"
    sql(server.url(), f"CREATE DATABASE {name} TEMPLATE {full.rpartition('/')[2]}")
    return seconds_to_prune(server.url(name), runs)


def on_sqlite(full: Path, runs: int) -> float:
    with scratch_file() as path:
        return seconds_to_prune(copy(full, path), runs)


def measure(rounds: int) -> Iterator[Figure]:
    plain, once = chain(STEPS), chain(STEPS, increment.with_options(once=True))
    workloads = (
        (f"{FEW:,} runs", plain, FEW, LEAST_A_SECOND),
        (f"{MANY:,} runs", plain, MANY, LEAST_A_SECOND),
        (f"{FEW:,} runs of `once` tasks", once, FEW, None),
    )
    with Server() as server:
        for name, plan, runs, least in workloads:
            with scratch_file() as path:
                fill(url := server.database(), plan, runs)
                fill(path, plan, runs)
                cases = {
                    "PostgreSQL": partial(on_postgres, server, url, runs),
                    "SQLite": partial(on_sqlite, path, runs),
                }
                for kind, seconds in best_of(rounds, cases).items():
                    target = least if kind == "PostgreSQL" else None
                    yield Figure(name, runs / seconds, "runs/s", at_least=target, column=kind)
