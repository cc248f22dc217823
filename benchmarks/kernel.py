"""One governed episode on SQLite, beside alethic-kernel. Both sync every commit."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from importlib import import_module
from typing import Any
from uuid import uuid4

from benchmarks._peers import with_peers
from benchmarks.harness import Figure, best_of, require, scratch_file, timed

OURS, PEER = "agentic.blackboard", "alethic"
RECORDS = 100_000
# Few, so that the peer's empty store stays nearly empty.
EPISODES = 5
EMPTY_STORES = 10
FULL_SYNC = 2


def open_kernel(stack: ExitStack, library: str) -> Any:
    module = import_module(library)
    path = stack.enter_context(scratch_file())
    store = stack.enter_context(closing(module.SqliteStore(str(path))))
    if library == PEER:
        store._conn.execute("PRAGMA synchronous = FULL")
    ask = (lambda sql: store._conn.execute(sql).fetchall()) if library == PEER else store._rows
    settings = [ask(f"PRAGMA {name}")[0][0] for name in ("synchronous", "journal_mode")]
    require(settings == [FULL_SYNC, "wal"], f"{library} to sync a write-ahead log in full")
    return module.Kernel(store=store)


def episode(kernel: Any, trace: str) -> None:
    kernel.write("tool", "percepts", "COMMIT", "charge", {"amount": 40}, trace, confidence=0.9)
    needs = {"requires_beliefs": ["due"]}
    act = partial(kernel.commit_action_from_proposal, require_prediction=True)
    belief = {"value": True, "depends_on": ["charge"]}
    prediction = {"action_type": "refund", "expected_outcome": 1.0, **needs}
    for slot, kind, payload, commit in (
        ("beliefs", "due", belief, kernel.commit_belief_from_proposal),
        ("predictions", "pred_refund", prediction, kernel.commit_prediction),
        ("actions", "refund", {"type": "refund", **needs}, act),
    ):
        proposal = kernel.write("planner", slot, "PROPOSE", kind, payload, trace)
        require(commit(proposal.id, trace) == (True, "COMMITTED"), f"{kind} to be committed")


def episode_cost(kernel: Any, episodes: int) -> float:
    traces = [uuid4().hex for _ in range(episodes)]
    seconds, _ = timed(lambda: [episode(kernel, trace) for trace in traces])
    return seconds / episodes


def empty_cost(library: str) -> float:
    with ExitStack() as stack:
        kernel = open_kernel(stack, library)
        episode(kernel, "warm-up")
        return episode_cost(kernel, EPISODES)


def filled(stack: ExitStack, library: str) -> Any:
    kernel = open_kernel(stack, library)
    with kernel.store.transaction(*(["fill"] if library == OURS else [])):
        for n in range(RECORDS):
            kernel.write("tool", "percepts", "COMMIT", f"k{n % 10}", {"n": n}, f"old-{n // 10}")
    os.sync()
    return kernel


@with_peers
def measure(rounds: int) -> Iterator[Figure]:
    cases = {library: partial(empty_cost, library) for library in (OURS, PEER)}
    empty = best_of(rounds * EMPTY_STORES, cases)
    with ExitStack() as stack:
        cases = {
            OURS: partial(episode_cost, filled(stack, OURS), EPISODES),
            PEER: partial(episode_cost, filled(stack, PEER), 1),
        }
        full = best_of(rounds, cases)
    stores = (("An empty store", empty, 1), (f"{RECORDS:,} percepts of other traces", full, 50))
    for name, best, times in stores:
        yield Figure(name, best[OURS] * 1e3, "ms", column="agentic")
        yield Figure(name, best[PEER] * 1e3, "ms", column="alethic-kernel")
        yield Figure(name, best[PEER] / best[OURS], at_least=times, column="Times as fast")
