"""A run's state: its records, applied in order. A live run and every reader use this one fold."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, cast

from agentic import strict_json
from agentic.errors import NotFound
from agentic.inputs import traits
from agentic.inputs.envelope import ContextManager
from agentic.inputs.references import with_secrets_at
from agentic.journal import links, names, spans
from agentic.journal.budget import Budget
from agentic.journal.outline import Outline
from agentic.journal.terms import Terms
from agentic.stores import Record, RunRow, StoreProtocol
from agentic.tasks import amounts
from agentic.tasks.state import Change, TaskState
from agentic.tasks.status import ENDED, FINAL_RUNS, FINISHED_RUNS, RunStatus, TaskStatus
from agentic.text import suggest

_STATUSES = {status.value: status for status in TaskStatus}
_RUN_STATUSES = {status.value: status for status in RunStatus}
_WORKED = frozenset(("in_progress", "verifying", "completed"))
_NO_TERMS = Terms()
_UNUSUAL = frozenset(("request", "redo", "event", "members", "round", "ended", "tokens", "spent"))
_UNUSUAL |= {"may_have_acted", "kept_outputs"}
_DECIDING = frozenset(("approve", "reject", "answer", "retry", "skip", "expire"))


class SentEvent(NamedTuple):
    value: Any
    sent_ms: int
    record: str


@dataclass(slots=True, eq=False, repr=False)
class RunState:
    run_id: str
    plan: str | None = None
    status: RunStatus = RunStatus.QUEUED
    # It had failed, and was queued again.
    is_resumed: bool = False
    # The failures that later tasks had acted on, when it last failed.
    acted_on: Sequence[str] = ()
    terms: Terms = _NO_TERMS
    # The tags of the quotas in whose lines it stands.
    quotas: Sequence[str] = ()
    created_ms: int = 0
    updated_ms: int = 0
    outline: Outline = field(default_factory=Outline)
    # What flows have noted: values, by group and name, and the failures that they went on from.
    kept_values: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    patched: dict[str, bool] = field(default_factory=dict)
    handled: set[str] = field(default_factory=set)
    # The steps as they were when the run began, and the version of its inputs.
    first_graph: dict[str, Any] = field(default_factory=dict)
    version: int = 1
    user_context: dict[str, Any] = field(default_factory=dict)
    fork: dict[str, Any] | None = None
    # The runs that were forked from this one while it could still go on.
    forks: tuple[str, ...] = ()
    # The times of the backups that it was restored from.
    restored: tuple[str, ...] = ()
    has_moved: bool = False
    budget: Budget = field(default_factory=Budget)
    # Whether any of its steps has had an undo, and whether any undo has become a task.
    may_undo: bool = False
    has_undos: bool = False
    # Once it has been `undoing`: the status that follows, as `then`, and who or what caused it.
    ending: dict[str, Any] = field(default_factory=dict)
    # Its own tasks have been stopped, so its undos may start.
    is_undoing: bool = False
    # A refused budget has ended it, and so does not keep its undos from starting.
    is_past_budget: bool = False
    spent: amounts.Amounts = field(default_factory=dict)
    # The group of the plan's own steps. Its parameters are the run's inputs.
    root: TaskState = field(init=False)
    tasks: dict[str, TaskState] = field(default_factory=dict)
    sent: dict[str, list[SentEvent]] = field(default_factory=dict)
    taken: dict[str, int] = field(default_factory=dict)
    waiting: int = 0
    changes: int = 0
    has_refreshed: bool = False
    # When each task first left `pending`.
    began_ms: dict[str, int] = field(default_factory=dict)
    # Goes up when the steps or members change other than by gaining new tasks.
    shape: int = 0
    # The records that others may link to, by their short ids.
    stored: dict[str, links.Stored] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.root = TaskState("", self)

    @classmethod
    def load(cls, store: StoreProtocol, run_id: str) -> RunState:
        state = cls(run_id)
        state.catch_up(store, 0)
        if state.plan is None:
            raise no_such_run(run_id)
        return state

    def catch_up(self, store: StoreProtocol, seq: int) -> int:
        """Apply the records past `seq`, and give the last one's."""
        for record in store.read(self.run_id, seq):
            self.absorb(record)
            seq = record.seq
        return seq

    @property
    def relatives(self) -> list[str]:
        return [*([self.fork["source"]] if self.fork else []), *self.forks]

    @property
    def is_cancelled(self) -> bool:
        """Nothing may start. After a cancel that calls for undos, only until those begin."""
        if self.status is not RunStatus.UNDOING:
            return self.status is RunStatus.CANCELLED
        return not self.is_undoing and self.ending["then"] == "cancelled"

    @property
    def outcome(self) -> str:
        """Its status, or the one that will follow its undos."""
        return str(self.ending["then"] if self.status == "undoing" else self.status)

    @property
    def is_final(self) -> bool:
        """No resume can change it."""
        return self.status in FINAL_RUNS or (self.status == "failed" and self.has_undos)

    def absorb(self, record: Record) -> None:
        """Apply a stored record. Those that others put on the trace change nothing."""
        kind, payload, ts_ms = record.kind, record.payload, record.prov.ts_ms
        if (task := self.subject_of(record)) is not None:
            traits.restore(payload)
            change = cast(Change, payload)
            if "links" in change:
                links.unpack_by_task(change, self._linked)
            if links.SHARED in payload or "request" in payload:
                self._absorb_linked(task, record)
            else:
                self.apply(task, change, ts_ms)
            task.record = record.id
            if "output" in payload or payload.get("ended"):
                task.output_record = record.id
        elif kind.startswith(names.EVENT):
            traits.restore(payload)
            sent = SentEvent(payload["value"], ts_ms, record.id)
            self.sent.setdefault(payload["name"], []).append(sent)
        else:
            self.apply_to_run(kind, payload, ts_ms)
            if kind in (names.RUN_INPUTS, names.RUN_UPGRADE):
                self.root.record = record.id
                self.keep(record.id, links.Stored(), payload)

    def subject_of(self, record: Record) -> TaskState | None:
        """A flow's call comes into being with its first record."""
        if not record.kind.startswith(names.TASK):
            return None
        if (id := record.kind[len(names.TASK) :]) not in self.tasks and "call" in record.payload:
            self.add_call(id, record.payload["call"])
        return self.tasks.get(id)

    def add_call(self, id: str, call: dict[str, Any]) -> None:
        group = self.tasks[call["in"]] if call["in"] else self.root
        assert group.members is not None
        group.members.append(id)
        task = self.tasks[id] = TaskState(id, self)
        task.call, task.made_at = call, len(self.tasks)
        if "undoes" in call:
            task.undoes, self.has_undos = call["undoes"], True
        self.may_undo |= "undo" in call.get("step", ())
        if (path := names.step_path(id)) not in self.outline.called:
            self.shape += 1
            self.may_undo |= any("undo" in step for step in self.outline.add_call(path, call))

    def _absorb_linked(self, task: TaskState, record: Record) -> None:
        stored = links.Stored()
        if links.SHARED in record.payload:
            self.keep(record.id, stored, record.payload)
        else:
            stored.unpack(record.payload, self.stored)
        change = {key: value for key, value in record.payload.items() if key != links.SHARED}
        if stored.has_long_text:
            # The fold itself reads a request, and the output of a refresh.
            for name in change.keys() & ({"request", "output"} if task.redo else {"request"}):
                change[name] = stored.read(name)
        self.apply(task, cast(Change, change), record.prov.ts_ms)
        self.share(task, change, stored)

    def keep(self, record_id: str, stored: links.Stored, payload: dict[str, Any]) -> None:
        stored.id = links.short_id(record_id)
        self.stored[stored.id] = stored.unpack(payload, self.stored)

    @staticmethod
    def share(task: TaskState, change: Mapping[str, Any], stored: links.Stored) -> None:
        """Have the task take the change's values from the record, unless it has later ones."""
        for name in ("parameters", "output"):
            if name in change and vars(task).get(name) is change[name]:
                if stored.has_long_text:
                    task.read_on_use(name, partial(stored.read, name))
                else:
                    setattr(task, name, stored.payload[name])

    def _linked(self, task_id: str, name: str) -> Any:
        return getattr(self.tasks[task_id] if task_id else self.root, name)

    def apply_to_run(self, kind: str, payload: dict[str, Any], ts_ms: int) -> None:
        if kind == names.RUN_STATUS:
            self.status, self.updated_ms = _RUN_STATUSES[payload["status"]], ts_ms
            self.is_resumed = self.status == "queued"
            if self.status in FINISHED_RUNS:
                self.quotas = ()
            if not self.is_resumed:
                self.acted_on = payload.get("acted_on", ())
            self.is_undoing = False
            if "then" in payload:
                self.ending = {key: value for key, value in payload.items() if key != "status"}
        elif kind == names.RUN_UNDO:
            self.is_undoing, self.is_past_budget = True, self.budget.rejected is not None
        elif kind == names.RUN_INPUTS:
            self.plan, self.fork = payload["plan"], payload.get("fork")
            self.root.parameters, self.root.basis = _inputs(payload), payload["basis"]
            self.created_ms = self.updated_ms = ts_ms
            self.version = payload.get("version", 1)
            if "queue" in payload:
                self.terms = Terms(**payload["queue"])
        elif kind == names.RUN_QUOTAS:
            self.quotas = payload["tags"]
        elif kind == names.RUN_UPGRADE:
            self.root.parameters, self.version = _inputs(payload), payload["version"]
        elif kind == names.RUN_BUDGET:
            self.budget.apply(payload)
        elif kind == names.RUN_FORKED:
            self.forks += (payload["run_id"],)
        elif kind == names.RUN_RESTORED:
            self.restored += (payload["at"],)
        elif kind == names.RUN_MOVED:
            self.has_moved = True
        elif kind == names.RUN_CONTEXT:
            self.user_context = payload["user_context"]
        elif kind == names.RUN_OUTLINE:
            self.shape += 1
            self.outline.declare(payload)
            self.may_undo |= any("undo" in step for step in payload["graph"].values())
            self.first_graph = self.first_graph or payload["graph"]
            calls = [id for id in self.root.members or () if self.tasks[id].call]
            self._set_members(self.root, [p for p in payload["graph"] if "/" not in p] or calls)
        elif kind == names.RUN_FLOW:
            for name, value in payload.get("kept", {}).items():
                self.kept_values.setdefault(payload["in"], {}).setdefault(name, []).append(value)
            self.patched |= payload.get("patched", {})
            self.handled.update(payload.get("handled", ()))
        elif kind == names.RUN_RESULT:
            traits.restore(payload)
            root = self.root
            root.has_output = "output" in payload
            root.output, root.decided = payload.get("output"), payload.get("decided")
            root.failure, root.error = payload.get("failure"), payload.get("error")

    def apply(self, task: TaskState, change: Change, ts_ms: int) -> None:
        self.changes += 1
        fields, old_status = task.__dict__, task.status
        old_output = task.output if task.redo else None
        is_usual = _UNUSUAL.isdisjoint(change)
        if ("due_ms" in fields or "hold" in fields) and "status" in change:
            # These describe one stay in a status.
            if task.hold is not None:
                task.note = None
            task.due_ms = task.hold = None
        if not is_usual and "members" in change:
            self._set_members(task, change["members"])
        has_spent = not is_usual and ("tokens" in change or "spent" in change)
        old_amounts = task.amounts if has_spent else None
        fields.update(change)
        if old_amounts is not None:
            self.spent = amounts.plus(self.spent, amounts.growth(old_amounts, task.amounts))
        task.updated_ms, task.is_new = ts_ms, False
        if "status" in change:
            task.status = status = _STATUSES[change["status"]]
            if old_status == "pending":
                self.began_ms.setdefault(task.id, ts_ms)
            elif old_status == "waiting":
                self.waiting -= 1
            if old_status in _WORKED and status not in _WORKED:
                spans.note_work(task, old_status, change, ts_ms)
            if "attempt" in change:
                task.started_ms, task.read_at = ts_ms, self.changes
                if task.decision is not None:
                    task.decision = None
            elif status in ENDED:
                self._ended(task, change, old_output, ts_ms)
            if status == "waiting":
                self.waiting += 1
        if not is_usual:
            self._apply_unusual(task, change)

    def _apply_unusual(self, task: TaskState, change: Change) -> None:
        if "request" in change:
            self._asked(task, change)
        if "redo" in change:
            self.has_refreshed = True
        if "may_have_acted" in change or "kept_outputs" in change:
            self.may_undo = True
        if "event" in change and task.awaits is not None:
            self.taken[task.awaits] = change["event"] + 1
        if "members" in change or "round" in change or "ended" in change:
            self._regrouped(task, change)

    def _ended(self, task: TaskState, change: Change, old_output: Any, ts_ms: int) -> None:
        is_completed = task.status == "completed"
        if "was" not in change:  # Else a flow has heard of this end already, in its old place.
            task.ended_at = self.changes
        if task.redo is not None:
            is_same = task.redo == "expired" and is_completed and task.has_output
            if not (is_same and strict_json.digest(old_output) == strict_json.digest(task.output)):
                task.changed_at = self.changes
            # A failed refresh is still one when it is tried again.
            task.redo = "outdated" if task.status == "failed" else None
        if task.cached is not None:
            task.cached = change.get("cached")
        if is_completed:
            task.has_output, task.produced_ms = True, change.get("produced_ms", ts_ms)
            if task.failure is not None:
                task.failure = None
            if task.undoes is not None:
                self.tasks[task.undoes].undone = True
        elif task.has_output:
            task.has_output, task.output = False, None
        if not task.attempt or task.status == "skipped":
            task.read_at = self.changes
        if task.asked or task.once:
            task.decision, task.request, task.granted = None, None, False

    def _asked(self, task: TaskState, change: Change) -> None:
        decision = change.get("decision")
        if task.may_have_acted and task.asked_as == "unknown":
            # The person has checked, and says that nothing happened.
            task.may_have_acted = (decision or {}).get("action") != "skip" and task.may_have_acted
        if task.request is not None:
            task.asked, task.granted, task.decision = True, False, None
            task.asked_as = task.request["kind"]
            task.parameters, task.basis = task.request["parameters"], task.request["basis"]
        if decision and decision["action"] in _DECIDING:
            said = {key: decision[key] for key in ("action", "by", "note")}
            task.decided = {**said, "edits": dict(task.edits)}
        if decision and decision.get("edits"):
            version = {"version": len(task.versions) + 2, "parameters": decision["edits"]}
            task.versions += (version | {key: decision[key] for key in ("by", "at", "note")},)

    def _regrouped(self, group: TaskState, change: Change) -> None:
        members = group.members if group.members is not None else []
        if "round" in change:
            # The one list that grows in place, so that a round costs the same however late.
            members.append(change["round"])
            self.shape += change["round"] in self.tasks
            self.tasks.setdefault(change["round"], TaskState(change["round"], self))
        if "parameters" in change or "redo" in change:
            group.read_at = self.changes
            if group.redo is not None:
                group.regrouped_at, group.redo = self.changes, None
        if not change.get("ended"):
            group.ended = None
            return
        states = [self.tasks[id] for id in members]
        group.changed_at = max([group.regrouped_at, *(state.changed_at for state in states)])
        group.ended_at = self.changes
        if group.ended != "completed":
            return
        group.has_output = True
        if "output" in change:
            return
        if group.group == "each":
            group.output = [state.output for state in states if not state.retired]
        elif group.group == "until":
            group.output = states[-1].output
        else:
            start = len(group.id) + 1
            group.output = {state.id[start:]: state.output for state in states if state.is_complete}

    def _set_members(self, group: TaskState, ids: list[str]) -> None:
        if group.members != ids and (group.members or not self.tasks.keys().isdisjoint(ids)):
            self.shape += 1
        self._forget(set(group.members or ()).difference(ids))
        group.members = ids
        for id in ids:
            if id not in self.tasks:
                self.tasks[id] = TaskState(id, self)

    def _forget(self, ids: Iterable[str]) -> None:
        for id in ids:
            task = self.tasks[id]
            self._forget(task.members or ())
            if task.is_new:
                del self.tasks[id]

    def walk(self, group: TaskState | None = None) -> Iterator[TaskState]:
        """Tasks and groups, each after what it depends on, and a group before its members."""
        for id in (group or self.root).members or ():
            task = self.tasks[id]
            yield task
            if task.members:
                yield from self.walk(task)

    def step_of(self, task: TaskState) -> dict[str, Any]:
        if task.call is not None:
            return {"task": task.call["name"], **task.call.get("step", {}), "after": []}
        step: dict[str, Any] = self.outline.steps.get(names.step_path(task.id), {})
        return step

    def dependencies(self, task: TaskState) -> list[TaskState]:
        scope = names.scope_of(task.id)
        found = (self.tasks.get(scope + id) for id in self.step_of(task).get("after", ()))
        return [dependency for dependency in found if dependency is not None]

    def description(self, task: TaskState) -> str:
        return str(self.step_of(task).get("description", ""))

    def envelope(self, task: TaskState) -> dict[str, Any]:
        environment = {"run_id": self.run_id, "task_id": task.id}
        context = ContextManager(self.plan or "", self.outline.goal, self.user_context, environment)
        return context.envelope(
            task.parameters,
            options=task.tool or self.step_of(task),
            created_ms=self.created_ms,
            previous={d.id: d.output_record for d in self.dependencies(task) if d.is_complete},
            edits=task.versions,
        )


def _inputs(payload: dict[str, Any]) -> Any:
    traits.restore(payload)
    return with_secrets_at(payload["inputs"], payload.get("secrets"))


def find_run(store: StoreProtocol, run_id: str) -> RunRow:
    if (row := store.get_run(names.check_run_id(run_id))) is None:
        raise no_such_run(run_id)
    return row


def no_such_run(run_id: str) -> NotFound:
    return NotFound(f"this store has no run {run_id!r}; `agentic runs` lists those that it has")


def no_such_task(run_id: str, task_id: str, known: Collection[str] = ()) -> NotFound:
    hint = f"; {suggest(task_id, known)}" if known else ""
    return NotFound(f"run {run_id!r} has no task {task_id!r}{hint}")
