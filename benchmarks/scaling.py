"""A task's cost must depend neither on the length of its run nor on the size of the store."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from agentic import Runs
from agentic.stores import open_store
from benchmarks._plans import chain, check_chain, check_fan_out, fan_out
from benchmarks.harness import Figure, best_of, require, scratch_file, timed

ROUNDS = 3
SHORT, LONG = 1_000, 10_000
OTHER_RECORDS = 100_000
# "No slower" needs room for the spread between samples of the same case.
NOISE = 1.1


def fill(path: Path) -> None:
    plan, records = fan_out(100), 0
    with open_store(path) as store:
        while records < OTHER_RECORDS:
            records += len(store.read(plan.run(store=store).run_id))


def chain_cost(size: int, source: Path) -> float:
    """Seconds per task to build, check and run a chain, in a fresh copy of a store."""
    with scratch_file() as path:
        shutil.copy(source, path)
        os.sync()  # Or the run's first sync would pay for the copy.
        seconds, result = timed(lambda: chain(size).run(store=path))
        with open_store(path) as store:
            check_chain(Runs(store).get(result.run_id), size)
    return seconds / size


def fan_out_cost(size: int) -> float:
    with scratch_file() as path:
        seconds, result = timed(lambda: fan_out(size).run(store=path))
        check_fan_out(result, size)
    return seconds / size


def bare_commit_cost() -> float:
    """The disk's share: one row, inserted and synced by SQLite alone."""
    with scratch_file() as path, closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t(n)"
        )
        rows = [(n,) for n in range(SHORT)]
        seconds, cursor = timed(lambda: database.executemany("INSERT INTO t VALUES (?)", rows))
        require(cursor.rowcount == SHORT, f"{SHORT} rows")
    return seconds / SHORT


def measure(rounds: int) -> Iterator[Figure]:
    with scratch_file() as empty, scratch_file() as full:
        open_store(empty).close()
        fill(full)
        chain_cost(10, empty)  # Loads the libraries.
        cases = {
            f"{size:,}-step chain, {name} store": partial(chain_cost, size, source)
            for size in (SHORT, LONG)
            for name, source in (("empty", empty), ("full", full))
        }
        others: dict[str, Callable[[], float]] = {
            f"{LONG:,}-item fan-out": partial(fan_out_cost, LONG),
            "bare SQLite commit": bare_commit_cost,
        }
        best = best_of(rounds, {**cases, **others})
    for name, seconds in best.items():
        yield Figure(name, seconds * 1e6, "µs each")
    short, short_full, long, long_full = (best[name] for name in cases)
    yield Figure("long chain / short chain", long / short, at_most=1.3)
    yield Figure("full store / empty store, short chain", short_full / short, at_most=NOISE)
    yield Figure("full store / empty store, long chain", long_full / long, at_most=NOISE)
