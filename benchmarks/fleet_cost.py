"""What a task costs PostgreSQL: commits, bytes kept, bytes logged and processor time."""

import time
from collections.abc import Callable, Iterator

from agentic import Runs, RunWorker
from agentic.stores import StoreProtocol, open_store
from benchmarks._plans import chain, check_chain, check_fan_out, fan_out
from benchmarks.harness import Figure, require
from tests.postgres.server import Server, sql

ROUNDS = 2
RUNS, STEPS, ITEMS = 600, 3, 5_000
TASKS_A_DAY = 100_000_000

# Only a transaction that writes takes an id, so ids count the commits that reach the log.
_COUNTERS = """
    SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint,
        sum(pg_table_size(oid)), sum(pg_indexes_size(oid)), pg_current_wal_insert_lsn() - '0/0'
    FROM pg_class WHERE relnamespace = 'agentic'::regnamespace AND relkind = 'r'"""
_UNITS = {
    "Commits": "",
    "Tables": "B",
    "Indexes": "B",
    "Write-ahead log": "B",
    "Processor time, without the server's": "ms",
}

# Does the work, and gives the check of its result.
Work = Callable[[StoreProtocol], Callable[[], None]]


def queued_runs(store: StoreProtocol) -> Callable[[], None]:
    plan = chain(STEPS)
    ids = [plan.submit(store=store) for _ in range(RUNS)]
    require(not RunWorker([plan], store).run_until_idle(), "no run to be left")

    def check() -> None:
        for id in ids:
            check_chain(Runs(store).get(id), STEPS)

    return check


def one_fan_out(store: StoreProtocol) -> Callable[[], None]:
    result = fan_out(ITEMS).run(store=store)
    return lambda: check_fan_out(result, ITEMS)


def _counters(url: str) -> list[float]:
    return [*map(float, sql(url, _COUNTERS)[0]), time.process_time() * 1000]


def _cost(work: Work) -> list[float]:
    with Server(autovacuum="off") as server, open_store(url := server.database()) as store:
        check_chain(chain(STEPS).run(store=store), STEPS)  # loads the libraries
        before = _counters(url)
        check = work(store)
        after = _counters(url)
        check()
    return [end - start for start, end in zip(before, after, strict=True)]


def _extrapolated(
    column: str, commits: float, tables: float, indexes: float, log: float, milliseconds: float
) -> Iterator[Figure]:
    a_second = TASKS_A_DAY / 86_400
    for what, value, unit in (
        ("commits a second", commits * a_second, ""),
        ("tables and indexes, a day", (tables + indexes) * TASKS_A_DAY / 1e9, "GB"),
        ("write-ahead log, a day", log * TASKS_A_DAY / 1e9, "GB"),
        ("cores for workers, without the tasks' own work", milliseconds / 1000 * a_second, ""),
    ):
        yield Figure(f"Extrapolated: {what}", value, unit, column=column)


def measure(rounds: int) -> Iterator[Figure]:
    workloads = {
        f"{RUNS} queued runs of {STEPS} steps": (queued_runs, RUNS * STEPS),
        f"A fan-out of {ITEMS:,}": (one_fan_out, ITEMS),
    }
    for name, (work, tasks) in workloads.items():
        samples = zip(*(_cost(work) for _ in range(rounds)), strict=True)
        costs = [min(values) / tasks for values in samples]
        for (what, unit), cost in zip(_UNITS.items(), costs, strict=True):
            yield Figure(what, cost, unit, column=name)
        yield from _extrapolated(name, *costs)
