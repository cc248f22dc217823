"""Finds the task definitions behind stored tasks. Only a flow's function knows those it called."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from agentic.engine.flows.function import Made
from agentic.engine.needs import Needs
from agentic.engine.node import Node
from agentic.engine.resume import Restorer
from agentic.engine.rules.versions import upgrade_inputs
from agentic.engine.scheduler import Scheduler
from agentic.engine.steps.flow import FlowRoot
from agentic.engine.steps.sub_plan import Root
from agentic.errors import PlanChanged
from agentic.inputs.references import with_secrets_at
from agentic.journal import names
from agentic.journal.writer import Journal
from agentic.plans.blueprint import Blueprint
from agentic.plans.builtins import Choose
from agentic.plans.plan import Plan
from agentic.tasks.definition import AnyDefinition, is_definition
from agentic.tasks.state import TaskState


class Finder:
    def __init__(self, root: Root, ids: Collection[str], is_stopped: Callable[[], bool]) -> None:
        self.found: dict[str, AnyDefinition] = {}
        self._root = root
        self._is_stopped = is_stopped
        # The tasks, and the groups around them.
        self._wanted = set(ids)
        for task in reversed(list(root.run.walk())):
            if not self._wanted.isdisjoint(task.members or ()):
                self._wanted.add(task.id)

    def search(self) -> Needs[None]:
        yield from self._search(self._root.state, self._root.blueprint.plan)

    def _search(self, task: TaskState, work: Any) -> Needs[None]:
        members = [id for id in task.members or () if id in self._wanted]
        if task.id and task.group is None:
            if isinstance(work, Choose) and task.tool:
                work = work.tools.get(task.tool["name"])
            if is_definition(work):
                self.found[task.id] = work
            return
        works: dict[str, Any] = {}
        if task.group in ("each", "until"):
            works = dict.fromkeys(members, work)
        elif isinstance(work, Plan):
            self._root.functions.observe(blueprint := work.blueprint())
            prefix = f"{task.id}/" if task.id else ""
            works = {prefix + id: step.work for id, step in work.steps.items()}
            if work.kind == FlowRoot.kind:
                works = yield from self._replay(task.id, blueprint, members)
        for id in members:
            yield from self._search(self._root.run.tasks[id], works.get(id))

    def _replay(self, id: str, blueprint: Blueprint, calls: list[str]) -> Needs[dict[str, Any]]:
        replay = _Replay(blueprint, self._past, self._root, id, set(calls))
        functions = replay.functions
        try:
            # What other code no longer calls is missing, and a person hears of that.
            with suppress(PlanChanged):
                replay.take_values()
                functions.to_begin[replay] = None
                yield from functions.replay(
                    lambda: not replay.missing or self._is_stopped(), to_the_end=True
                )
        finally:
            functions.drop()
        yield from functions.let_unwind()
        return replay.works

    @cached_property
    def _past(self) -> Journal:
        """The run as its flows last saw it: an answer given since would send them another way."""
        store, run = self._root.journal.store, self._root.run
        past, records = Journal(store, run.run_id), store.read(run.run_id)
        begins = [n for n, record in enumerate(records) if record.kind == names.RUN_UNDO]
        for record in records[: begins[-1]] if run.is_undoing else records:
            past.state.absorb(record)
        return past


class _Replay(FlowRoot):
    """Runs one flow's function over its stored results. Nothing starts, and nothing is stored."""

    def __init__(
        self, blueprint: Blueprint, past: Journal, root: Root, id: str, calls: set[str]
    ) -> None:
        super().__init__(blueprint, past, Scheduler(1))
        self.missing = calls
        self.works: dict[str, Any] = {}
        own, lent = self.functions, root.functions
        own.mailbox, own.threads, own.loop = lent.mailbox, lent.threads, lent.loop
        own.restorer = Restorer(self)
        if id:
            self.id, self.state = id, past.state.tasks[id]

    def take_values(self) -> None:
        if self.id:
            self.values = with_secrets_at(self.state.parameters, self.state.secrets)
        else:
            self.values = upgrade_inputs(self.blueprint, self.run)

    def called(self, id: str, name: str, work: Any) -> None:
        if id in self.missing:
            self.functions.mailbox.post(partial(self._found, id, name, work))

    def _found(self, id: str, name: str, work: Any) -> None:
        self.works[id] = self.flow.stand_in(name, work)
        self.missing.discard(id)

    def lineage(self) -> list[Node]:
        return []

    def take_call(self, made: Made) -> None:
        pass

    def cancel_call(self, id: str) -> None:
        pass

    def function_ended(self, output: Any, error: BaseException | None) -> None:
        self._leave_running()
