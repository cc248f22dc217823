"""A run while a driver holds it: what every part of the engine works on."""

from __future__ import annotations

from collections.abc import Sequence

from agentic.engine.node import Node
from agentic.engine.rules.family import Family
from agentic.engine.scheduler import Scheduler
from agentic.journal.entries import Entry
from agentic.journal.writer import Journal
from agentic.plans.blueprint import Blueprint
from agentic.plans.builtins import Choose
from agentic.tasks.definition import AnyDefinition, TaskDefinition
from agentic.tasks.state import Change, TaskState

MAX_TASKS = 1_000_000


class LiveRun:
    def __init__(self, blueprint: Blueprint, journal: Journal, concurrency: int) -> None:
        self.blueprint = blueprint
        self.journal = journal
        self.state = journal.state
        self.clock = journal.store.clock
        self.scheduler = Scheduler(self.state.root, self.state.tasks, concurrency)
        self.family = Family(journal.store, self.state)
        # The records of constraints that held a task and are no longer in force.
        self.lifted: set[str] = set()
        # The exceptions behind this driver's failed tasks.
        self.errors: dict[str, BaseException | None] = {}

    def change(
        self,
        node: Node,
        change: Change,
        sources: Sequence[TaskState | str] = (),
        packed: Change | None = None,
    ) -> None:
        self.journal.stage(Entry(node.state, change, sources, packed))

    def reopen(self, node: Node, change: Change) -> None:
        """Take back a node's end with this change, and with it the ends that followed from it."""
        for other in self.scheduler.unsettle(node):
            if other is node:
                self.change(node, change)
            elif other.state.status in ("skipped", "failed"):
                self.change(other, {"status": "pending", "lost": False, "failure": None})
            if other.state.ended:
                self.change(other, {"ended": None})


def sources_of(node: Node) -> list[TaskState | str]:
    """What the node's parameters, and its right to start, rest on."""
    sources: list[TaskState | str] = []
    for need, _ in node.needs:
        sources.append(need.state)
    if node.parent.id or node.placed.reads_input:
        sources.append(node.parent.state)
    if node.depth and (previous := node.previous_round):
        sources.append(previous.state)
    return sources


def definition_of(node: Node, change: Change | None = None) -> AnyDefinition | None:
    """The task that the node calls: for `choose`, the one that `change` or its state names."""
    work = node.placed.step.work
    if isinstance(work, Choose) and (tool := (change or {}).get("tool") or node.state.tool):
        return work.tools.get(tool["name"])
    return work if isinstance(work, TaskDefinition) else None
