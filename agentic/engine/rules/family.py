"""Starts of a task that the run's own records do not show: in its forks, before a prune, or
after the backup that it was restored from.

A run's family is every run that forks connect it to. What must outlast a finished run's records,
or may not change its chain, is on a trace beside it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from agentic.blackboard import Kernel
from agentic.intervention import first_start
from agentic.journal import names, undoing
from agentic.journal.state import RunState
from agentic.stores import Record, StoreProtocol
from agentic.stores.fleet import repeated_if_lost
from agentic.tasks.state import TaskState
from agentic.tasks.status import FINAL_RUNS

Graph = dict[str, Any]
# By a key that stands for one such start: what a person is told of it.
Warnings = dict[str, str]


def shape(graph: Graph, path: str) -> list[Any] | None:
    """The layers of a step and of those around it, which make up its tasks' ids."""
    if path not in graph:
        return None
    around, _, _ = path.rpartition("/")
    return [*(shape(graph, around) or ()), graph[path].get("layers")]


def twin_of(task_id: str, basis: str | None) -> str:
    """An item keeps its parameters when its index, and so its id, shifts."""
    return f"{names.step_path(task_id)} {basis}"


def start_key(run_id: str, task: TaskState) -> str:
    """Stands for the task's latest start."""
    return f"{run_id} {task.attempt} {task.started_ms} {task.id}"


def unrecorded(state: RunState) -> Warnings:
    """Why the run may have started any of its tasks without its records saying so."""
    found = {
        f"{state.run_id} restored {at}": f"Run {state.run_id} comes from a backup of {at}"
        for at in state.restored
    }
    if state.has_moved:
        found[f"{state.run_id} moved"] = f"Run {state.run_id} was moved to another store"
    return found


class _Member:
    """What one run id has started as `once`, with its lives before each prune."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        # The key of the latest start, by the task's id and by its twin.
        self.starts: dict[str, str] = {}
        self.tasks: dict[str, str] = {}  # that start's task id, by the same
        self.shapes: dict[str, Any] = {}
        self.relatives: set[str] = set()
        self.unrecorded: Warnings = {}
        self._given_up: set[str] = set()
        # Worked out from all its tasks, and good until it has more records.
        self._outputs: tuple[set[str], set[str]] | None = None
        self.state = RunState(run_id)
        self._seq = self._side_seq = self.changes = 0

    def catch_up(self, store: StoreProtocol) -> None:
        records = store.read(self.run_id, self._seq)
        # In this order, since a prune in between moves the starts from the first to the second.
        side_seq = self._side_seq
        if self.read_side(store):
            self.state, self._seq = RunState(self.run_id), 0
            records = store.read(self.run_id)
        for record in records:
            self._absorb(record)
        if records or side_seq != self._side_seq:
            self.changes, self._outputs = self.changes + 1, None
        self.relatives.update(self.state.relatives)
        self.unrecorded |= unrecorded(self.state)

    def read_side(self, store: StoreProtocol) -> bool:
        """Gives whether the run has been pruned since the last look."""
        records = store.read(names.side_trace(self.run_id), self._side_seq)
        for record in records:
            self._side_seq, payload = record.seq, record.payload
            if record.kind == names.RUN_FORKED:
                self.relatives.add(payload["run_id"])
            else:
                self.starts |= payload["starts"]
                self.shapes |= payload["shapes"]
                self.relatives.update(payload["relatives"])
                self.unrecorded |= payload["unrecorded"]
                self._given_up.update(payload.get("undone", ()))
        return any(record.kind == names.RUN_PRUNED for record in records)

    def given_up(self) -> set[str]:
        return self._worked_out()[0]

    def kept_outputs(self) -> set[str]:
        return self._worked_out()[1]

    def _worked_out(self) -> tuple[set[str], set[str]]:
        if self._outputs is None:
            kept = {output for task in self.state.tasks.values() for output in task.kept_outputs}
            self._outputs = self._given_up | undoing.given_up(self.state), kept
        return self._outputs

    def _absorb(self, record: Record) -> None:
        self.state.absorb(record)
        self._seq, task = record.seq, self.state.subject_of(record)
        if task is not None and task.once and not task.undoes and record.slot == "actions":
            key, path = start_key(self.run_id, task), names.step_path(task.id)
            self.starts[task.id] = self.starts[twin_of(task.id, task.basis)] = key
            self.tasks[task.id] = self.tasks[twin_of(task.id, task.basis)] = task.id
            self.shapes[path] = shape(self.state.outline.steps, path)

    def warnings(
        self, name: str, task_id: str, basis: str | None, graph: Graph, once: bool
    ) -> Warnings:
        found = {}
        for key in filter(None, map(self.starts.get, (task_id, twin_of(task_id, basis)))):
            found[key] = f"{name} already started {task_id}"
        if not once:
            return found
        for key, why in self.unrecorded.items():
            found[key] = f"{why}, and may have started {task_id} since"
        path = names.step_path(task_id)
        known = shape(self.state.outline.steps, path) or self.shapes.get(path)
        if known != shape(graph, path) and any(
            shape(graph, started) != was for started, was in self.shapes.items()
        ):
            found[f"{self.run_id} gone"] = f"{name} started a step that is gone, perhaps {task_id}"
        return found


class Family:
    """For the driver of one run. While it holds the claim, nothing is added beside that run."""

    def __init__(self, store: StoreProtocol, state: RunState) -> None:
        self._store = store
        self._state = state
        self._past: _Member | None = None
        self._others: dict[str, _Member] = {}
        # How far the others had got when this run was last found to have kept all their starts.
        self._all_kept_at: list[int] | None = None

    def warnings(self, task_id: str, basis: str | None, *, once: bool) -> Warnings:
        """As things stand in the store now."""
        state, graph = self._state, self._state.outline.steps
        past = self._own_past()
        past.unrecorded |= unrecorded(state)
        found = past.warnings("A pruned run with this id", task_id, basis, graph, once)
        for member in self.others():
            found |= member.warnings(f"Run {member.run_id}", task_id, basis, graph, once)
        return found

    def warnings_in_flow(self, task_id: str) -> Warnings:
        """A flow's calls have no fixed places, so any start that it has not kept may be it."""
        members = {f"Run {member.run_id}": member for member in self.others()}
        members["A pruned run with this id"] = self._own_past()
        if not any(member.starts or member.unrecorded for member in members.values()):
            return {}
        if (now := [member.changes for member in members.values()]) == self._all_kept_at:
            return {}
        kept = {key for task in self._state.tasks.values() for key in task.kept}
        found = {}
        for name, member in members.items():
            for key in set(member.starts.values()) - kept:
                started = key.removeprefix(f"{member.run_id} ").split(" ", 2)[2]
                found[key] = f"{name} already started {started}"
        self._all_kept_at = None if found else now
        return dict(sorted(found.items()))

    def running(self, task_id: str, basis: str | None) -> list[list[str]]:
        """The run and task of each start of it that may still be running, as last read."""
        found = []
        for member in self._others.values():
            ids = {member.tasks.get(key) for key in (task_id, twin_of(task_id, basis))}
            for task in (member.state.tasks.get(id) for id in ids if id):
                if task and first_start.may_be_running(self._store, member.run_id, task):
                    found.append([member.run_id, task.id])
        return found

    def others(self) -> Iterator[_Member]:
        seen = {self._state.run_id}
        ahead = sorted({*self._state.relatives, *self._own_past().relatives})
        for run_id in ahead:
            if run_id not in seen:
                seen.add(run_id)
                member = self._others[run_id] = self._others.get(run_id) or _Member(run_id)
                member.catch_up(self._store)
                ahead += sorted(member.relatives)
                yield member

    def _own_past(self) -> _Member:
        if self._past is None:
            past = _Member(self._state.run_id)
            past.read_side(self._store)
            self._past = past
        return self._past


def members_of(store: StoreProtocol, run_id: str) -> list[str]:
    """The ids of the run's family, its own first. Some may have been pruned."""
    state = RunState.load(store, run_id)
    return [run_id, *(member.run_id for member in Family(store, state).others())]


@repeated_if_lost
def tell_source(store: StoreProtocol, source_id: str, fork_id: str) -> None:
    """Before the fork starts anything. The source's driver, if it has one, hears of it as news."""
    with store.transaction(source_id):
        row = store.get_run(source_id)
        is_over = row is None or row.status in FINAL_RUNS
        trace_id = names.side_trace(source_id) if is_over else source_id
        _note(store, trace_id, names.RUN_FORKED, {"run_id": fork_id})


def starts_to_keep(store: StoreProtocol, run_ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    """What must outlast each of these runs, if anything: ids and digests, and no value."""
    kinds = (names.RUN_FORKED, names.RUN_RESTORED, names.RUN_MOVED)
    found = {id: _to_keep(store, id) for id in store.traces_with(run_ids, kinds, ("once", "fork"))}
    return {id: kept for id, kept in found.items() if any(kept.values())}


def _to_keep(store: StoreProtocol, run_id: str) -> dict[str, Any]:
    """All of it comes from records that `starts_to_keep` looks for."""
    member = _Member(run_id)
    for record in store.read(run_id):
        member._absorb(record)
    kept = {
        "starts": member.starts,
        "shapes": member.shapes,
        "relatives": member.state.relatives,
        "unrecorded": unrecorded(member.state),
    }
    if member.state.relatives and (undone := member.given_up()):
        kept["undone"] = sorted(undone)
    return kept


def keep_starts(store: StoreProtocol, kept: Mapping[str, dict[str, Any]]) -> None:
    """In the transaction that deletes the runs."""
    with store.shared_transaction(dict.fromkeys(map(names.side_trace, kept))):
        for run_id, payload in kept.items():
            _note(store, names.side_trace(run_id), names.RUN_PRUNED, payload)


def _note(store: StoreProtocol, trace_id: str, kind: str, payload: dict[str, Any]) -> None:
    Kernel(store=store).append("tool", "percepts", "COMMIT", kind, payload, trace_id)
