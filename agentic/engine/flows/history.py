"""What a flow's function did before, and the matching of its calls to that."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from agentic import strict_json
from agentic.engine.flows.ending import Ending
from agentic.errors import Problem
from agentic.tasks.state import TaskState
from agentic.text import shorten

# A call's name, and the digest that it is matched by.
Key = tuple[str, str]

FIXES = (
    "A flow must make the same calls each time that it runs. Take the time from flow.now(), and "
    "anything else that changes from a task; put new code behind flow.patched(name); or go on in "
    "a fork"
)


def key_of(task: TaskState) -> Key:
    assert task.call is not None
    return task.call["name"], task.call["key"]


class Earlier(NamedTuple):
    task: TaskState
    # None if it has not ended, or is to be tried again.
    ending: Ending | None
    # One that never began need not be made again.
    has_begun: bool


class History:
    """Only the function's own thread changes it."""

    def __init__(self, calls: Iterable[Earlier], prefix: str) -> None:
        self._unmade: dict[Key, deque[Earlier]] = {}
        self._ids: set[str] = set()
        self._numbers: dict[str, int] = {}
        self._prefix = prefix
        # Of the calls that have begun, in their stored order.
        self.endings: list[Ending] = []
        # How many of those calls the function has yet to make again.
        self.left = 0
        self.last_end = 0
        for call in calls:
            self._unmade.setdefault(key_of(call.task), deque()).append(call)
            self._ids.add(call.task.id)
            self.left += call.has_begun
            self.last_end = max(self.last_end, call.ending.order if call.ending else 0)
            if call.ending is not None and call.has_begun:
                self.endings.append(call.ending)
        self.endings.sort(key=lambda ending: ending.order)

    def __bool__(self) -> bool:
        return bool(self._ids)

    def match(self, key: Key) -> Earlier | None:
        if not (equal := self._unmade.get(key)):
            return None
        self.left -= equal[0].has_begun
        return equal.popleft()

    def unmade(self) -> list[Earlier]:
        return [call for equal in list(self._unmade.values()) for call in list(equal)]

    def new_id(self, name: str) -> str:
        while True:
            self._numbers[name] = number = self._numbers.get(name, 0) + 1
            id = self._prefix + (name if number == 1 else f"{name}#{number}")
            if id not in self._ids:
                return id

    def problems(self, new: list[tuple[str, dict[str, Any]]]) -> list[Problem]:
        """The stored calls that were not made again, the first beside the new call most like it."""
        unmade = [call.task for call in self.unmade() if call.has_begun]
        unmade.sort(key=lambda task: task.made_at)
        problems = [
            Problem(task.id, f"{_shown(key_of(task)[0], task.parameters)} was not called again")
            for task in unmade
        ]
        if new:
            first = unmade[0]
            name, given = next((call for call in new if call[0] == key_of(first)[0]), new[0])
            instead = f"{problems[0].message}; the flow now calls {_shown(name, given)}"
            if name == key_of(first)[0] and (differing := _differing(first, given)):
                instead += f", with another {' and '.join(differing)}"
            problems[0] = Problem(first.id, instead)
        return problems


def _differing(stored: TaskState, given: dict[str, Any]) -> list[str]:
    old, text = stored.parameters, strict_json.canonical
    names = [name for name in given if name not in stored.edits and not name.startswith("$")]
    return [name for name in names if name not in old or text(old[name]) != text(given[name])]


def _shown(name: str, parameters: Any) -> str:
    shown = (
        f"{key.lstrip('$')}={shorten(strict_json.dumps(value), 60)}"
        for key, value in parameters.items()
    )
    return f"{name}({shorten(', '.join(shown), 300)})"
