"""LangGraph with its SQLite checkpointer, and `durability="sync"`."""

import operator
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any, TypedDict
from uuid import uuid4

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from benchmarks._engines import DURABILITY, Prepared, connect, require_durable
from benchmarks._work import (
    Chains,
    FanOut,
    FanOutInMemory,
    Work,
    Workflow,
    combine,
    increment,
    total,
)


class Count(TypedDict):
    n: int


class Items(TypedDict):
    items: Annotated[list[int], operator.add]
    total: int


class Outputs(TypedDict):
    outputs: Annotated[dict[int, int], operator.or_]
    level: int


@contextmanager
def compiled(graph: StateGraph, work: Work, path: Path) -> Iterator[Callable[[Any], Any]]:
    def invoke(state: Any) -> Any:
        config = {"configurable": {"thread_id": uuid4().hex}, "recursion_limit": 2 * work.tasks + 9}
        return app.invoke(state, config, durability="sync")

    if isinstance(work, FanOutInMemory):
        app = graph.compile(checkpointer=InMemorySaver())
        yield invoke
        return
    with closing(connect(path)) as connection:
        saver = SqliteSaver(connection)
        saver.setup()
        app = graph.compile(checkpointer=saver)
        yield invoke
        require_durable(saver.conn.execute(DURABILITY))


def count(state: Count) -> Count:
    return {"n": increment(state["n"])}


def counting(graph: StateGraph, work: Chains, path: Path) -> Prepared:
    with compiled(graph, work, path) as invoke:
        yield lambda: [invoke({"n": 0})["n"] for _ in range(work.runs)]


def line(work: Chains, path: Path) -> Prepared:
    graph = StateGraph(Count).add_sequence([(f"s{n}", count) for n in range(work.length)])
    yield from counting(graph.add_edge(START, "s0"), work, path)


def loop(work: Chains, path: Path) -> Prepared:
    graph = StateGraph(Count).add_node("count", count).add_edge(START, "count")
    graph.add_conditional_edges(
        "count", lambda state: END if state["n"] >= work.length else "count"
    )
    yield from counting(graph, work, path)


def fan_out(work: FanOut, path: Path) -> Prepared:
    graph = StateGraph(Items)
    graph.add_node("item", lambda n: {"items": [increment(n)]})
    graph.add_node("join", lambda state: {"total": total(state["items"])})
    graph.add_conditional_edges(START, lambda _: [Send("item", n) for n in range(work.width)])
    with compiled(graph.add_edge("item", "join"), work, path) as invoke:
        yield lambda: invoke({"items": []})["total"]


def collecting(graph: StateGraph, work: Workflow, path: Path) -> Prepared:
    def run() -> list[int]:
        outputs = invoke({"outputs": {}, "level": -1})["outputs"]
        return [outputs[number] for number in range(work.tasks)]

    with compiled(graph, work, path) as invoke:
        yield run


def nodes(work: Workflow, path: Path) -> Prepared:
    def node(number: int) -> Callable[[Outputs], Any]:
        return lambda state: {
            "outputs": {
                number: combine(number, [state["outputs"][p] for p in work.parents[number]])
            }
        }

    graph = StateGraph(Outputs)
    for number, parents in enumerate(work.parents):
        graph.add_node(f"t{number}", node(number))
        graph.add_edge([f"t{parent}" for parent in parents] or START, f"t{number}")
    yield from collecting(graph, work, path)


def send_levels(work: Workflow, path: Path) -> Prepared:
    """One node serves every task. LangGraph advances level by level in any case."""
    levels = [*work.levels(), []]

    def send(state: Outputs) -> list[Send]:
        return [
            Send("task", [number, [state["outputs"][parent] for parent in work.parents[number]]])
            for number in levels[state["level"]]
        ]

    graph = StateGraph(Outputs)
    graph.add_node("next", lambda state: {"level": state["level"] + 1})
    graph.add_node("task", lambda sent: {"outputs": {sent[0]: combine(*sent)}})
    graph.add_edge(START, "next").add_edge("task", "next").add_conditional_edges("next", send)
    yield from collecting(graph, work, path)


WAYS = {
    Chains: {"a line of nodes": line, "one looping node": loop},
    FanOut: {"Send": fan_out},
    FanOutInMemory: {"Send": fan_out},
    Workflow: {"a node for each task": nodes, "Send, level by level": send_levels},
}
