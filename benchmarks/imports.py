"""What importing costs, in a new interpreter."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Figure, best_of

HEAVY = {"asyncio", "jsonschema", "networkx", "pydantic", "rich", "tenacity"}
STATEMENTS = ("import agentic", "from agentic import Plan, task")
_PROBE = """
import sys, time
start = time.perf_counter()
{statement}
print(time.perf_counter() - start, *sys.modules)
"""


def probe(statement: str) -> tuple[float, set[str]]:
    """The statement's seconds, and the modules that are loaded after it."""
    command = [sys.executable, "-c", _PROBE.format(statement=statement)]
    seconds, *modules = subprocess.check_output(command, text=True).split()
    return float(seconds), set(modules)


def cost(statement: str) -> float:
    return probe(statement)[0]


def measure(rounds: int) -> Iterator[Figure]:
    best = best_of(rounds, {statement: partial(cost, statement) for statement in STATEMENTS})
    for statement, seconds in best.items():
        figure = partial(Figure, f"`{statement}`")
        yield figure(seconds * 1000, "ms", column="Time")
        yield figure(len(HEAVY & probe(statement)[1]), at_most=0, column="Heavy libraries")
