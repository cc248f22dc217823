"""Burr with its SQLite persister, and no tracker."""

from contextlib import closing
from itertools import pairwise
from pathlib import Path
from uuid import uuid4

from burr.core import ApplicationBuilder, State, action
from burr.core.graph import GraphBuilder
from burr.core.persistence import SQLitePersister

from benchmarks._engines import DURABILITY, Prepared, make_durable, require_durable
from benchmarks._work import Chains, increment
from benchmarks.harness import require


@action(reads=["n"], writes=["n"])
def count(state: State) -> State:
    return state.update(n=increment(state["n"]))


def stepping(names: list[str], work: Chains, path: Path) -> Prepared:
    actions = GraphBuilder().with_actions(**dict.fromkeys(names, count))
    graph = actions.with_transitions(*pairwise(names)).build()

    def run() -> int:
        # An application is one run of the graph, so making it is part of the run.
        builder = ApplicationBuilder().with_graph(graph).with_state(n=0).with_entrypoint(names[0])
        app = builder.with_state_persister(persister).with_identifiers(app_id=uuid4().hex).build()
        for _ in range(work.length):
            app.step()
        return app.state["n"]

    persister = SQLitePersister(db_path=str(path), table_name="states")
    with closing(persister.connection) as connection:
        make_durable(connection)
        persister.initialize()
        yield lambda: [run() for _ in range(work.runs)]
        require_durable(connection.execute(DURABILITY))
        [(rows,)] = connection.execute("SELECT count(*) FROM states")
        require(rows == work.tasks, "Burr to store every step")


def line(work: Chains, path: Path) -> Prepared:
    return stepping([f"s{number}" for number in range(work.length)], work, path)


def loop(work: Chains, path: Path) -> Prepared:
    return stepping(["count", "count"], work, path)


WAYS = {Chains: {"a line of actions": line, "one looping action": loop}}
