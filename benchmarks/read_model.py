"""How quickly the lists and a run open, in a full store and a small one."""

import json
from functools import partial

from agentic import HumanInterventionPortal, Plan, Runs, each
from agentic.intervention.decisions import row_for
from agentic.reading.overview import members, overview, task_detail, totals
from agentic.stores import RunRow, SqliteStore
from benchmarks.harness import Figure, best_of, require, scratch_file, timed


def cold_ms(path, read):
    with SqliteStore(path) as store:
        seconds, found = timed(partial(read, store))
    require(bool(found), "something to show")
    return seconds * 1000


def fill(path, runs):
    """Only the rows that the lists read. Half of the runs wait for a person."""
    with SqliteStore(path) as store, store.transaction("fill"):
        for n in range(runs):
            id, plan = f"run-{n:06}", f"plan-{n % 5}"
            labels = json.dumps({"customer": f"c-{n // 10}", "region": "eu"})
            store.put_run(
                RunRow(id, plan, "waiting" if n % 2 else "completed", n, n, labels=labels)
            )
            if n % 2:
                body = {"id": id, "run_id": id, "task_id": "pay", "plan": plan, "created_ms": n}
                asked = {"kind": "approval", "question": "Pay?", "parameters": {}}
                store.put_request(row_for(body | asked))


def search(store, **filters):
    return Runs(store).list(limit=50, **filters)


def echo(value):
    return value


def fan_out(path, size):
    plan = Plan("fan")
    plan.add("s0", echo, value=each(list(range(size))))
    plan.run(run_id="r", store=path)


def chain(path, size):
    plan, value = Plan("chain"), 0
    for n in range(size):
        value = plan.add(f"s{n}", echo, value=value).output
    plan.run(run_id="r", store=path)


def compare(rounds, title, build, sizes, reads):
    """`reads` maps a name to the read, and to the ratio that it must keep to."""
    with scratch_file() as small, scratch_file() as large:
        paths = dict(zip(sizes, (small, large), strict=True))
        for size, path in paths.items():
            build(path, size)
        for name, (read, at_most) in reads.items():
            ms = best_of(rounds, {n: partial(cold_ms, path, read) for n, path in paths.items()})
            figure = partial(Figure, f"{name}, {title} {sizes[1]:,}")
            yield figure(ms[sizes[1]], "ms")
            yield figure(ms[sizes[1]] / ms[sizes[0]], "", at_most, column=f"Against {sizes[0]:,}")


def measure(rounds):
    lists = {
        "Inbox": (lambda store: HumanInterventionPortal(store).pending(limit=50), 2),
        "List": (lambda store: Runs(store).list(limit=50), 2),
        "List by status": (lambda store: Runs(store).list("waiting", limit=50), 2),
        "List by status and plan": (lambda store: Runs(store).list("waiting", "plan-1", 10), 2),
        "Search by label": (partial(search, labels={"customer": "c-3"}), 2),
        "Search by a label that all have": (partial(search, labels={"region": "eu"}), 2),
        "Search by prefix": (partial(search, search="run-00003"), 2),
        "Search by a prefix that all have": (partial(search, search="run-"), 2),
        "Totals": (totals, None),
    }
    yield from compare(rounds, "runs stored:", fill, (100, 100_000), lists)
    for title, build, id in (("fan-out of", fan_out, "s0[50]"), ("chain of", chain, "s50")):
        reads = {
            "Overview": (partial(overview, run_id="r"), 1.5),
            "A step's tasks": (partial(members, run_id="r", path="s0"), 1.5),
            "One task": (partial(task_detail, run_id="r", task_id=id), None),
        }
        yield from compare(rounds, title, build, (100, 10_000), reads)
