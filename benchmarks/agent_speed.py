"""A decision's time and size beside solvi's, and its time late in a long life."""

import sqlite3
from contextlib import closing
from functools import partial
from itertools import count, islice
from statistics import mean
from time import perf_counter

import agentic.agent as ours
from benchmarks._peers import with_peers
from benchmarks._worlds import CAP, lessons, make_agent, worlds
from benchmarks.harness import Figure, best_of, require, scratch_file, timed

ROUNDS = 3
SEEDS = range(2)
LATE, WINDOW = 10_000, 200


def per_decision(library, outcome, world, is_stored, sizes):
    """Act, step and observe, over the learning benchmark's episodes, so planning is included."""
    seconds = decisions = size = 0
    for seed in SEEDS:
        with scratch_file() as path:
            files = {"storage": str(path), "path": str(path.with_name("knowledge.db"))}
            agent = make_agent(library, outcome, world, **(files if is_stored else {}))
            empty = _settled_size(path.parent)
            for played in lessons(seed):
                taken, episode = timed(partial(agent.run, played, CAP))
                seconds, decisions = seconds + taken, decisions + episode["steps"]
            require(not agent.replay()["mismatches"], "every decision to replay")
            size += _settled_size(path.parent) - empty
    sizes[library, is_stored] = size / decisions
    return seconds / decisions


def _settled_size(folder):
    """All files, once SQLite has moved its write-ahead log into the database."""
    for file in folder.glob("*.db"):
        with file.open("rb") as opened:
            is_sqlite = opened.read(6) == b"SQLite"
        if is_sqlite:
            with closing(sqlite3.connect(file)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return sum(f.stat().st_size for f in folder.iterdir() if not f.name.endswith("-shm"))


def step_times(agent, seeds):
    for seed in seeds:
        start = perf_counter()
        for _ in agent.play(seed, CAP):
            yield perf_counter() - start
            start = perf_counter()


def ageing(world, is_stored):
    """Means of the 200 decisions around the 100th and the 10,000th. Each map is played twice."""
    with scratch_file() as path:
        files = {"storage": path, "path": path} if is_stored else {}
        agent = make_agent(ours, ours.Outcome, world, **files)
        times = list(islice(step_times(agent, (n // 2 for n in count())), LATE + WINDOW // 2))
    return mean(times[:WINDOW]), mean(times[-WINDOW:])


@with_peers
def measure(rounds):
    import solvi
    from solvi.core import Outcome

    if not (loaded := worlds()):
        return
    for name, world in loaded.items():
        sizes = {}
        cases = {
            (library, is_stored): partial(per_decision, library, outcome, world, is_stored, sizes)
            for is_stored in (False, True)
            for library, outcome in ((ours, ours.Outcome), (solvi, Outcome))
        }
        best = best_of(rounds, cases)
        for is_stored, where in ((False, "in memory"), (True, "stored")):
            mine, theirs = best[ours, is_stored], best[solvi, is_stored]
            yield Figure(f"{name}, {where}", mine * 1e6, "µs", column="agentic")
            yield Figure(f"{name}, {where}", theirs * 1e6, "µs", column="solvi")
            yield Figure(f"{name}, {where}", mine / theirs, at_most=1 / 3, column="Ratio")
        yield Figure(f"{name}, on disk", sizes[ours, True], "B", 2000, column="agentic")
        yield Figure(f"{name}, on disk", sizes[solvi, True], "B", column="solvi")
    for is_stored, where in ((False, "in memory"), (True, "stored")):
        lives = [ageing(loaded["rainy Taxi"], is_stored) for _ in range(rounds)]
        ratio = min(late for _, late in lives) / min(early for early, _ in lives)
        yield Figure(f"rainy Taxi, {where}: 10,000th / 100th", ratio, at_most=2, column="Ratio")
