"""This library, with its default settings."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from agentic import Plan, each
from agentic.stores import MemoryStore, SqliteStore
from benchmarks._engines import DURABILITY, Prepared, require_durable
from benchmarks._plans import chain
from benchmarks._work import Chains, FanOut, FanOutInMemory, Workflow, combine, increment, total


@contextmanager
def durable_store(path: Path) -> Iterator[SqliteStore]:
    with closing(SqliteStore(path)) as store:
        yield store
        with store.transaction("settings"):
            require_durable(store._rows(DURABILITY))


def workflow_plan(work: Workflow, fn: Callable[[int, list[int]], int] = combine) -> Plan:
    plan = Plan("workflow")
    for number, parents in enumerate(work.parents):
        values = [plan.steps[f"t{parent}"].output for parent in parents]
        plan.add(f"t{number}", fn, number=number, values=values)
    plan.check()
    return plan


def chains(work: Chains, path: Path) -> Prepared:
    plan, last = chain(work.length), f"s{work.length}"
    plan.check()
    with durable_store(path) as store:
        yield lambda: [plan.run(store=store).outputs[last] for _ in range(work.runs)]


def fan_out(work: FanOut, path: Path) -> Prepared:
    plan = Plan("fan-out")
    items = plan.add("items", increment, n=each(list(range(work.width))))
    plan.add("join", total, values=items.output)
    plan.check()
    in_memory = isinstance(work, FanOutInMemory)
    with closing(MemoryStore()) if in_memory else durable_store(path) as store:
        yield lambda: plan.run(store=store).outputs["join"]


def workflow(work: Workflow, path: Path) -> Prepared:
    plan = workflow_plan(work)

    def run() -> list[int]:
        outputs = plan.run(store=store).outputs
        return [outputs[step] for step in plan.steps]

    with durable_store(path) as store:
        yield run


WAYS = {
    Chains: {"steps": chains},
    FanOut: {"each": fan_out},
    FanOutInMemory: {"each": fan_out},
    Workflow: {"steps": workflow},
}
