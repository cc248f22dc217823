"""A run's summary: its steps and their tasks, in small parts that are worked out one by one.

A reader makes the parts that it wants from a folded run. A large run's driver stores them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from agentic.journal import names
from agentic.journal.state import RunState
from agentic.tasks.state import TaskState
from agentic.tasks.status import ENDED

PAGE_SIZE = 100
HEAD = "head"

Part = dict[str, Any]
# Id, status, attempts, start, end.
Row = list[Any]


def steps_part(page: int) -> str:
    return f"steps:{page}"


def index_part(path: str) -> str:
    return f"index:{path}"


def tasks_part(position: int, chunk: int) -> str:
    return f"tasks:{position}:{chunk}"


def row_of(state: RunState, task: TaskState) -> Row:
    status = task.status.value
    ended_ms = task.updated_ms if status in ENDED else None
    return [task.id, status, task.attempt, state.began_ms.get(task.id), ended_ms]


class _Sum:
    """What some tasks come to."""

    __slots__ = ("attempts", "counts", "last", "started_ms")

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.counts: dict[str, int] = {}
        self.attempts = 0
        self.started_ms: int | None = None
        # The end and id of the task that ended last.
        self.last: tuple[int, str] | None = None
        for id, status, attempts, started_ms, ended_ms in rows:
            self.counts[status] = self.counts.get(status, 0) + 1
            self._add(attempts, started_ms, None if ended_ms is None else (ended_ms, id))

    def _add(self, attempts: int, started_ms: int | None, last: tuple[int, str] | None) -> None:
        self.attempts += attempts
        if started_ms is not None and (self.started_ms is None or started_ms < self.started_ms):
            self.started_ms = started_ms
        if last is not None and (self.last is None or last[0] >= self.last[0]):
            self.last = last

    @staticmethod
    def of(sums: list[_Sum]) -> _Sum:
        if len(sums) == 1:
            return sums[0]
        whole = _Sum()
        for each in sums:
            for status, count in each.counts.items():
                whole.counts[status] = whole.counts.get(status, 0) + count
            whole._add(each.attempts, each.started_ms, each.last)
        return whole


class _Step:
    __slots__ = ("chunks", "has_members", "outline", "path", "position", "sum", "tasks")

    def __init__(self, position: int, path: str, outline: dict[str, Any]) -> None:
        self.position, self.path, self.outline = position, path, outline
        self.has_members = "/" in path or "layers" in outline
        # Its tasks and those of the steps inside it, as they first appeared.
        self.tasks: list[TaskState] = []
        self.chunks: list[_Sum] = []
        self.sum = _NOTHING

    def lateness(self) -> tuple[bool, int, int]:
        """Greatest for the step that the run is waiting for, or that ended last."""
        total = self.sum
        if total.started_ms is None or "/" in self.path:
            return _NOT_BEGUN
        is_active = any(status not in ENDED and status != "pending" for status in total.counts)
        return is_active, total.last[0] if total.last else total.started_ms, self.position

    def as_dict(self) -> Part:
        outline, total, scope = self.outline, self.sum, self.path[: self.path.rfind("/") + 1]
        ended_ms, last_task = total.last or (None, None)
        return {
            "path": self.path,
            "task": outline.get("task", ""),
            "description": outline.get("description", ""),
            "layers": outline.get("layers", ["task"]),
            "after": [scope + id for id in outline.get("after", ())],
            "counts": total.counts,
            "started_ms": total.started_ms,
            "ended_ms": ended_ms if ENDED.issuperset(total.counts) else None,
            "attempts": total.attempts,
            "last_task": last_task,
            # Its status while it has no tasks, as a fan-out over nothing has none.
            "idle": "completed" if self.tasks and self.tasks[0].is_complete else "pending",
        }


_NOTHING = _Sum()
_NOT_BEGUN = (False, -1, -1)


class Tally:
    """Good until the run is reshaped. An update costs by what changed, not by the run's size."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self.shape = state.shape
        graph = state.outline["graph"]
        self._order = [_Step(n, path, outline) for n, (path, outline) in enumerate(graph.items())]
        self._steps = {step.path: step for step in self._order}
        self._places: dict[str, list[tuple[_Step, int]]] = {}
        self._counts: Counter[str] = Counter()
        self._latest = [_NOT_BEGUN for _ in self._order[::PAGE_SIZE]]
        self._known = len(state.tasks)
        reachable = {task.id for task in state.walk()}
        for task in state.tasks.values():
            if task.id in reachable or task.is_touched:
                self._place(task)
        self._recount(self._places, range(len(self._latest)))

    def _place(self, task: TaskState) -> None:
        path = task.id if task.id in self._steps else names.step_path(task.id)
        places = self._places[task.id] = []
        while path:
            if step := self._steps.get(path):
                places.append((step, len(step.tasks) // PAGE_SIZE))
                if len(step.tasks) % PAGE_SIZE == 0:
                    step.chunks.append(_NOTHING)
                step.tasks.append(task)
            path = path.rpartition("/")[0]

    def update(self, changed: set[str]) -> list[str]:
        """Take in these tasks, and any new ones. Gives the parts that may now differ."""
        tasks = self._state.tasks
        new = list(islice(reversed(tasks), len(tasks) - self._known))
        self._known = len(tasks)
        for id in reversed(new):
            self._place(tasks[id])
        return self._recount(changed.union(new))

    def _recount(self, ids: Iterable[str], pages: Iterable[int] = ()) -> list[str]:
        chunks = {place for id in ids for place in self._places.get(id, ())}
        for step, chunk in chunks:
            step.chunks[chunk] = _Sum(self._rows(step, chunk))
        steps, counts = {step for step, _ in chunks}, self._counts
        for step in steps:
            old, step.sum = step.sum, _Sum.of(step.chunks)
            if "/" not in step.path:
                for status, count in old.counts.items():
                    counts[status] -= count
                for status, count in step.sum.counts.items():
                    counts[status] += count
        pages = {step.position // PAGE_SIZE for step in steps}.union(pages)
        for page in pages:
            self._latest[page] = max(map(_Step.lateness, _page(self._order, page)))
        return [
            *map(steps_part, pages),
            *(index_part(step.path) for step in steps if step.has_members),
            *(tasks_part(step.position, chunk) for step, chunk in chunks if step.has_members),
        ]

    def _rows(self, step: _Step, chunk: int) -> list[Row]:
        return [row_of(self._state, task) for task in _page(step.tasks, chunk) if task.is_task]

    def all_parts(self) -> Iterator[str]:
        """But for the head, and for what a step of a single task can do without."""
        yield from map(steps_part, range(len(self._latest)))
        for step in self._order:
            if step.has_members:
                yield index_part(step.path)
                yield from (tasks_part(step.position, n) for n in range(len(step.chunks)))

    def part(self, name: str) -> Part | None:
        kind, _, key = name.partition(":")
        if kind == HEAD:
            return self._head()
        if kind == "steps":
            return {"steps": [step.as_dict() for step in _page(self._order, int(key))]}
        if kind == "tasks":
            position, chunk = map(int, key.split(":"))
            return {"rows": self._rows(self._order[position], chunk)}
        if (step := self._steps.get(key)) is None:
            return None
        counts = [chunk.counts for chunk in step.chunks]
        return {"shape": self.shape, "position": step.position, "chunks": counts}

    def _head(self) -> Part:
        path = list(islice(self._critical_path(), PAGE_SIZE + 1))
        return {
            "shape": self.shape,
            "goal": self._state.outline["goal"],
            "total": len(self._order),
            "counts": dict(+self._counts),
            "critical_path": path[:PAGE_SIZE][::-1],
            "critical_path_is_cut": len(path) > PAGE_SIZE,
        }

    def _critical_path(self) -> Iterator[str]:
        """Backwards: the latest step, the dependency that it waited longest for, and so on."""
        latest = max(self._latest, default=_NOT_BEGUN)
        while latest != _NOT_BEGUN:
            step = self._order[latest[2]]
            yield step.path
            above = (self._steps[id].lateness() for id in step.outline.get("after", ()))
            latest = max(above, default=_NOT_BEGUN)


def _page(items: list[Any], page: int) -> list[Any]:
    return items[page * PAGE_SIZE : (page + 1) * PAGE_SIZE]
