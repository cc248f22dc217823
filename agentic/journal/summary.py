"""A run's summary: its steps and their tasks, in small parts that are worked out one by one.

A reader makes the parts that it wants from a folded run. A large run's driver stores them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from string import digits
from typing import Any

from agentic.journal import names, spans
from agentic.journal.state import RunState
from agentic.tasks.amounts import as_numbers
from agentic.tasks.state import TaskState
from agentic.tasks.status import ENDED

PAGE_SIZE = 100
HEAD = "head"
# Goes up when the parts gain something, so that readers pass over older ones.
FORM = 2
# How a step's instance may stand, besides the statuses of a task.
TOLERATED = "tolerated"
OPEN_GROUP = "open"
_GROUP_ENDS = {None: OPEN_GROUP, "left_out": "skipped", "lost": "skipped", "blocked": "pending"}

Part = dict[str, Any]
# Id, status, attempts, start, end, spans of work, and whether its failure is tolerated.
Row = list[Any]
# Whether it is active, its end or else its start, and its position. The greatest belongs to the
# step that the run is waiting for, or that ended last.
_Lateness = tuple[bool, int, int]


def steps_part(page: int) -> str:
    return f"steps:{page}"


def index_part(path: str) -> str:
    return f"index:{path}"


def tasks_part(position: int, chunk: int) -> str:
    return f"tasks:{position}:{chunk}"


def row_of(state: RunState, task: TaskState) -> Row:
    status = str(task.status)
    ended_ms = task.updated_ms if status in ENDED else None
    began_ms = state.began_ms.get(task.id)
    is_passed_over = status == "skipped" or (status == "cancelled" and began_ms == ended_ms)
    if is_passed_over and not (task.attempt or task.asked):
        began_ms = None
    is_tolerated = status == "failed" and task.tolerated
    return [task.id, status, task.attempt, began_ms, ended_ms, spans.of_task(task), is_tolerated]


def _standing(task: TaskState) -> str:
    if not task.is_task:
        return _GROUP_ENDS.get(task.ended, str(task.ended))
    return TOLERATED if task.status == "failed" and task.tolerated else str(task.status)


def _add(counts: dict[str, int], more: dict[str, int]) -> None:
    for status, count in more.items():
        counts[status] = counts.get(status, 0) + count


class _Sum:
    """What some tasks come to."""

    __slots__ = ("attempts", "counts", "items", "last", "own", "started_ms", "work")

    def __init__(self, rows: Sequence[Row] = ()) -> None:
        self.counts: dict[str, int] = {}
        # How the step's own instances stand, and the items of those that fan out.
        self.own: dict[str, int] = {}
        self.items: dict[str, int] = {}
        self.work = spans.merged(span for row in rows for span in row[5])
        self.attempts = 0
        self.started_ms: int | None = None
        # The end and id of the task that ended last.
        self.last: tuple[int, str] | None = None
        for id, status, attempts, started_ms, ended_ms, _, _ in rows:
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
            _add(whole.counts, each.counts)
            _add(whole.own, each.own)
            _add(whole.items, each.items)
            whole._add(each.attempts, each.started_ms, each.last)
        whole.work = spans.merged(span for each in sums for span in each.work)
        return whole


class _Group:
    """A fan-out, a loop, a sub-plan, or a step inside one."""

    __slots__ = ("chunks", "inner", "position", "sum", "tasks")

    def __init__(self, position: int) -> None:
        self.position = position
        # Its tasks and those of the steps inside it, as they first appeared.
        self.tasks: list[TaskState] = []
        # The ids of those that belong to the steps inside it.
        self.inner: set[str] = set()
        self.chunks: list[_Sum] = []
        self.sum = _NOTHING


_NOTHING = _Sum()
_NOT_BEGUN = (False, -1, -1)


def _described(path: str, outline: Part, total: _Sum) -> Part:
    scope = path[: path.rfind("/") + 1]
    ended_ms, last_task = total.last or (None, None)
    return {
        "path": path,
        "task": outline.get("task", ""),
        "description": outline.get("description", ""),
        "layers": outline.get("layers", ["task"]),
        "after": [scope + id for id in outline.get("after", ())],
        "counts": total.counts,
        "started_ms": total.started_ms,
        "ended_ms": ended_ms if ENDED.issuperset(total.counts) else None,
        "attempts": total.attempts,
        "last_task": last_task,
        "work": total.work,
        "own": total.own,
        "items": total.items,
    }


def steps_of(part: Part) -> list[Part]:
    """A page's steps. One that is a single task is kept short: its row, and then its outline."""
    return [step if isinstance(step, dict) else _single(step) for step in part["steps"]]


def _single(step: Row) -> Part:
    *row, outline = step
    total = _Sum([row])
    total.own = {TOLERATED if row[6] else row[1]: 1}
    return _described(row[0], outline, total)


class _Page:
    __slots__ = ("counts", "latest", "steps")

    def __init__(self) -> None:
        self.steps: list[Part | Row] = []
        self.counts: Counter[str] = Counter()
        self.latest: _Lateness = _NOT_BEGUN


class Tally:
    """Good until the run is reshaped. An update costs by what changed, not by the run's size."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self.shape = state.shape
        self._graph: dict[str, Part] = state.outline.in_order()
        self._paths = list(self._graph)
        self._positions = {path: position for position, path in enumerate(self._paths)}
        self._groups = {
            path: _Group(self._positions[path])
            for path, outline in self._graph.items()
            if "layers" in outline or "/" in path
        }
        self._places: dict[str, list[tuple[str, int]]] = {}
        self._lateness: dict[str, _Lateness] = {}
        self._pages = [_Page() for _ in self._paths[::PAGE_SIZE]]
        self._known = len(state.tasks)
        if self._groups:
            reachable = {task.id for task in state.walk()}
            for task in state.tasks.values():
                if task.id in reachable or task.is_touched:
                    self._place(task)
        self._recount(self._places, set(range(len(self._pages))))

    def _place(self, task: TaskState) -> None:
        path = own = task.id if task.id in self._graph else names.step_path(task.id)
        while path:
            if group := self._groups.get(path):
                self._places.setdefault(task.id, []).append((path, len(group.tasks) // PAGE_SIZE))
                if len(group.tasks) % PAGE_SIZE == 0:
                    group.chunks.append(_NOTHING)
                group.tasks.append(task)
                if path != own:
                    group.inner.add(task.id)
            # An undo has no part in how its task's sub-plan went.
            path = "" if task.undoes else path.rpartition("/")[0]

    def update(self, changed: set[str]) -> list[str]:
        """Take in these tasks, and any new ones. Gives the parts that may now differ."""
        tasks = self._state.tasks
        new = list(islice(reversed(tasks), len(tasks) - self._known))
        self._known = len(tasks)
        for id in reversed(new):
            self._place(tasks[id])
        pages = {self._positions[id] // PAGE_SIZE for id in changed if id in self._positions}
        return self._recount(changed.union(new), pages)

    def _recount(self, ids: Iterable[str], pages: set[int]) -> list[str]:
        chunks = {place for id in ids for place in self._places.get(id, ())}
        for path, chunk in chunks:
            self._groups[path].chunks[chunk] = self._sum(self._groups[path], chunk)
        paths = {path for path, _ in chunks}
        for path in paths:
            group = self._groups[path]
            group.sum = _Sum.of(group.chunks)
            pages.add(group.position // PAGE_SIZE)
        for page in pages:
            self._pages[page] = self._page_now(page)
        return [
            *map(steps_part, pages),
            *map(index_part, paths),
            *(tasks_part(self._positions[path], chunk) for path, chunk in chunks),
        ]

    def _page_now(self, number: int) -> _Page:
        page, statuses = _Page(), []
        begun: dict[str, _Lateness] = {}
        for position, path in enumerate(_page(self._paths, number), number * PAGE_SIZE):
            if path in self._groups:
                self._add_group(page, path, begun)
                continue
            row = row_of(self._state, self._state.tasks[path])
            _, status, _, started_ms, ended_ms, _, _ = row
            statuses.append(status)
            page.steps.append([*row, self._graph[path]])
            if started_ms is not None:
                is_active = ended_ms is None and status != "pending"
                begun[path] = is_active, ended_ms or started_ms, position
            else:
                begun[path] = _NOT_BEGUN
        page.counts.update(statuses)
        page.latest = max(begun.values(), default=_NOT_BEGUN)
        self._lateness |= begun
        return page

    def _add_group(self, page: _Page, path: str, begun: dict[str, _Lateness]) -> None:
        group, total = self._groups[path], self._groups[path].sum
        page.steps.append(_described(path, self._graph[path], total))
        if "/" in path and not path.endswith(names.UNDO):
            return
        page.counts.update(total.counts)
        if total.started_ms is None:
            begun[path] = _NOT_BEGUN
        else:
            is_active = any(status not in ENDED and status != "pending" for status in total.counts)
            at_ms = total.last[0] if total.last else total.started_ms
            begun[path] = is_active, at_ms, group.position

    def _sum(self, group: _Group, chunk: int) -> _Sum:
        total = _Sum(self._rows(group, chunk))
        for task in _page(group.tasks, chunk):
            # A flow's calls have ids like those of items and rounds.
            mark = "" if task.call else task.id[-1]
            if task.id in group.inner or (mark.isdigit() and task.id.rstrip(digits)[-1:] == "#"):
                continue
            counts, standing = total.items if mark == "]" else total.own, _standing(task)
            counts[standing] = counts.get(standing, 0) + 1
        return total

    def _rows(self, group: _Group, chunk: int) -> list[Row]:
        return [row_of(self._state, task) for task in _page(group.tasks, chunk) if task.is_task]

    def all_parts(self) -> Iterator[str]:
        """But for the head, and for what a step of a single task can do without."""
        yield from map(steps_part, range(len(self._pages)))
        for path, group in self._groups.items():
            yield index_part(path)
            yield from (tasks_part(group.position, n) for n in range(len(group.chunks)))

    def part(self, name: str) -> Part | None:
        kind, _, key = name.partition(":")
        if kind == HEAD:
            return self._head()
        if kind == "steps":
            return {"steps": self._pages[int(key)].steps}
        if kind == "tasks":
            position, chunk = map(int, key.split(":"))
            return {"rows": self._rows(self._groups[self._paths[position]], chunk)}
        if (group := self._groups.get(key)) is None:
            return None
        counts = [chunk.counts for chunk in group.chunks]
        whole = {"own": group.sum.own, "items": group.sum.items}
        return {"shape": self.shape, "position": group.position, "chunks": counts, **whole}

    def _head(self) -> Part:
        path, counts = list(islice(self._critical_path(), PAGE_SIZE + 1)), Counter[str]()
        for page in self._pages:
            counts.update(page.counts)
        return {
            "form": FORM,
            "shape": self.shape,
            "goal": self._state.outline.goal,
            "is_flow": bool(self._state.outline.declared.get("flow")),
            "total": len(self._paths),
            "counts": dict(counts),
            "spent": as_numbers(self._state.spent),
            "critical_path": path[:PAGE_SIZE][::-1],
            "critical_path_is_cut": len(path) > PAGE_SIZE,
        }

    def _critical_path(self) -> Iterator[str]:
        """Backwards: the latest step, the dependency that it waited longest for, and so on."""
        latest = max((page.latest for page in self._pages), default=_NOT_BEGUN)
        while latest != _NOT_BEGUN:
            yield (path := self._paths[latest[2]])
            latest = max(self._begun_above(path), default=_NOT_BEGUN)

    def _begun_above(self, path: str) -> Iterator[_Lateness]:
        """It looks past skipped steps, which took no time."""
        stack, seen = [path], {path}
        while stack:
            for id in self._graph.get(stack.pop(), {}).get("after", ()):
                if (lateness := self._lateness.get(id, _NOT_BEGUN)) != _NOT_BEGUN:
                    yield lateness
                elif id not in seen:
                    seen.add(id)
                    stack.append(id)


def _page(items: list[Any], page: int) -> list[Any]:
    return items[page * PAGE_SIZE : (page + 1) * PAGE_SIZE]
