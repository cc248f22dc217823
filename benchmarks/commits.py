"""One commit per scheduling turn: one per task on a chain, and far fewer on a fan-out."""

import sqlite3
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

from agentic import Plan, RunResult
from agentic.stores import open_store
from benchmarks._plans import chain, check_chain, check_fan_out, fan_out
from benchmarks.harness import Figure, best_of, require, scratch_file

ROUNDS = 3
SIZE = 1_000


def commits_per_task(plan: Plan, check: Callable[[RunResult, int], None]) -> float:
    """Counts the write transactions that SQLite itself reports."""
    statements: list[str] = []
    connect = sqlite3.connect

    def traced(*args: Any, **kwargs: Any) -> sqlite3.Connection:
        connection: sqlite3.Connection = connect(*args, **kwargs)
        connection.set_trace_callback(statements.append)
        return connection

    with scratch_file() as path:
        open_store(path).close()
        with patch("sqlite3.connect", traced):
            check(plan.run(store=path), SIZE)
    commits = statements.count("BEGIN IMMEDIATE")
    require(commits > 0, "to see the run's transactions")
    return commits / SIZE


def measure(rounds: int) -> Iterator[Figure]:
    best = best_of(
        rounds,
        {
            "chain": lambda: commits_per_task(chain(SIZE), check_chain),
            "fan-out": lambda: commits_per_task(fan_out(SIZE), check_fan_out),
        },
    )
    # The first start has a commit to itself.
    yield Figure(f"{SIZE:,}-step chain", best["chain"], "commits a task", at_most=(SIZE + 1) / SIZE)
    yield Figure(f"{SIZE:,}-item fan-out", best["fan-out"], "commits a task", at_most=0.25)
