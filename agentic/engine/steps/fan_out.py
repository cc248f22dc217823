"""`each(items)`: one member for each item."""

from __future__ import annotations

from typing import Any

from agentic import strict_json
from agentic.engine.node import Node
from agentic.engine.steps.group import Group
from agentic.errors import InputError, Problem
from agentic.journal import changes, names
from agentic.journal.request import effect_of
from agentic.tasks.state import Change, TaskState


class FanOut(Group, kind="each"):
    @property
    def _name(self) -> str:
        """The parameter that has the items."""
        return self.placed.step.fanned or ""

    def plan_members(self, values: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        keys, tasks = self._keys(values), self.run.tasks
        retired = (id for id in self.state.members or () if tasks[id].retired and id not in keys)
        return values, [*keys, *retired]

    def add_members(self) -> None:
        keys = self._keys(self.values)
        for id in self.state.members or ():
            self.add_member(id).key = keys.get(id)

    def _keys(self, values: dict[str, Any]) -> dict[str, Any]:
        """Each item's task id, with its key."""
        name, field = self._name, self.placed.step.fan_key
        items, summary = values[name], f"step {self.id!r} cannot fan out"
        if not isinstance(items, list):
            kind = type(items).__name__
            raise InputError(summary, [Problem(name, f"each() needs a list, and got a {kind}")])
        self.check_room(len(items) - len(self.state.members or ()))
        keys: dict[str, Any] = {}
        problems = []
        for index, item in enumerate(items):
            key = index if field is None else item.get(field) if isinstance(item, dict) else None
            if not isinstance(key, str | int) or isinstance(key, bool):
                why = f"needs a text or integer field {field!r}, which each(key=) names"
                problems.append(Problem(f"{name}[{index}]", why))
            elif (id := names.item_id(self.id, key)) in keys:
                why = f"a second item has the id {id}; use a key that is unique, or none"
                problems.append(Problem(f"{name}[{index}]", why))
            else:
                keys[id] = key
        if problems:
            raise InputError(summary, problems)
        return keys

    def parameters_of(self, member: Node) -> dict[str, Any]:
        name = self._name
        return {**self.values, name: self.values[name][member.position]}

    def outcome(self) -> Any:
        if self.state.status == "failed":
            return [{"key": None, **super().outcome()}]
        return [{"key": member.key, **member.outcome()} for member in self.current_members]

    def decision(self) -> Any:
        return [member.decision() for member in self.current_members]

    def moved_members(self, stored: TaskState) -> dict[str, str]:
        """An item that moves to another id would leave its start, request or rejection behind."""
        old, text = stored.parameters.get(self._name), strict_json.canonical
        if stored.parameters is self.state.parameters or not isinstance(old, list):
            return {}
        was = dict(zip(stored.members or (), map(text, old), strict=False))
        now = dict(zip(self.state.members or (), map(text, self.values[self._name]), strict=False))
        arrived = {item for id, item in now.items() if was.get(id) != item}
        why = (
            "has started or asked, but its item would now have another id; "
            'in new runs, tell items apart by a field, as in each(items, key="id")'
        )
        moved = (id for id, item in was.items() if item in arrived and now.get(id) != item)
        return {id: why for id in moved if any(t.once or t.approvers for t in self._tasks_of(id))}

    def _tasks_of(self, id: str) -> list[TaskState]:
        task = self.run.tasks.get(id)
        return [] if task is None else [task, *self.run.walk(task)]

    def refill(self, change: Change) -> None:
        self._check_items_stay(change["parameters"][self._name])
        asked = {
            self._item(m): m.state.approvers for m in self.current_members if m.state.approvers
        }
        super().refill(change)
        self._rearrange()
        for member in self.current_members if asked else ():
            # A request binds its item, also at another index.
            if not member.state.approvers and (approvers := asked.get(self._item(member))):
                member.record({"approvers": approvers})

    def _item(self, member: Node) -> str:
        return strict_json.canonical(self.values[self._name][member.position])

    def _check_items_stay(self, new: list[Any]) -> None:
        """Without keys, an item that was done or rejected could come round at another index."""
        if self.placed.step.fan_key or not self.placed.has_effect:
            return
        old, text = self.values[self._name], strict_json.canonical
        for member in self.current_members:
            has_begun = any(t.is_followed or _is_rejected(t) for t in self._tasks_of(member.id))
            index = slice(member.position, member.position + 1)
            if has_begun and text(old[index]) != text(new[index]):
                raise InputError(
                    f"fresh evidence changed the item of {member.id}, which has begun or was "
                    'rejected; tell items apart by a field, as in each(items, key="id")'
                )

    def _rearrange(self) -> None:
        keys, members = self._keys(self.values), []
        for position, id in enumerate(self.state.members or ()):
            member = self.scheduler.nodes.get(id) or self.add_member(id)
            member.position, member.key = position, keys.get(id)
            members.append(member)
            if member.state.retired and id in keys:
                member.record(changes.retired(False))
                if member.state.status == "skipped" and not member.state.by_person:
                    member.reopen(changes.stale("outdated"))
        self.members = members


def _is_rejected(task: TaskState) -> bool:
    return task.approvers > 0 and (
        task.status == "rejected" or effect_of(task.decision) == "reject"
    )
