"""Outputs that forks share: undoing one pulls it from under the other runs."""

from __future__ import annotations

from agentic.engine.flows.forks import Source
from agentic.engine.rules.family import Family, Warnings, unrecorded
from agentic.journal import undoing
from agentic.journal.state import RunState
from agentic.stores import StoreProtocol
from agentic.tasks.state import TaskState


def given_up_in_family(store: StoreProtocol, source: RunState) -> set[str]:
    """The outputs that no fork of this run may keep."""
    if not source.may_undo:
        return set()
    others = Family(store, source).others()
    return undoing.given_up(source).union(*(member.given_up() for member in others))


class Sharers(Family):
    """A relative's undo of its own output is no second start of this one."""

    def warnings(self, task_id: str, basis: str | None, *, once: bool) -> Warnings:
        run = self._state
        task = run.tasks[run.tasks[task_id].undoes or ""]
        found = {
            key: f"{why}, and may have started {task_id} since"
            for key, why in (unrecorded(run) if once else {}).items()
        }
        outputs, name = set(undoing.outputs_of(task)), f"the output of {task.id}"
        if task.kept_outputs and run.fork:
            source = run.fork["source"]
            found[f"{source} shares"] = f"Run {source} shares {name}, which this undoes"
        for member in self.others():
            id = member.run_id
            if outputs & member.given_up():
                found[f"{id} undoes"] = f"Run {id} has undone {name} or is about to"
            elif outputs & member.kept_outputs() or self._may_keep(member.state, task):
                found[f"{id} shares"] = f"Run {id} shares {name}, which this undoes"
        return found

    def _may_keep(self, other: RunState, task: TaskState) -> bool:
        if other.run_id not in self._state.forks:
            return False
        if other.fork is None:
            return True  # It is just being made, or was pruned.
        # A flow keeps each output only as it comes to the call.
        is_ahead = task.call is not None and not other.is_final and task.id not in other.tasks
        return is_ahead and not Source(self._state, other.fork["redo"]).is_redone(task)
