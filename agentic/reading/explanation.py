"""Why a task is as it is, in sentences. They hold users' text, so escape them to show them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from agentic.clock import as_datetime
from agentic.intervention.holds import hold_note
from agentic.journal import links, names
from agentic.journal.state import RunState
from agentic.operations.runs import Runs
from agentic.reading import story
from agentic.stores import Record, StoreProtocol
from agentic.stores.chain import SLOTS
from agentic.tasks.failure import Failure
from agentic.tasks.state import TaskState
from agentic.tasks.status import ENDED, RUNNING
from agentic.text import brief, count, shorten

_MOST_NAMES = 4
# Of the task's own records, and of those above it.
_MOST_RECORDS = 12
_MOST_QUICK_RECORDS = 1000
_GROUPS = {"each": "a fan-out", "until": "a loop", "plan": "a sub-plan", "flow": "a sub-flow"}
_NEEDS = {
    "approval": "approval",
    "question": "an answer",
    "failure": "a person to decide about its failure",
    "unknown": "a person to check whether it took effect",
}


class Moment(NamedTuple):
    at: datetime
    record_id: str
    text: str


@dataclass(frozen=True)
class Explanation:
    answer: str
    details: list[str]
    # Oldest first.
    history: list[Moment]
    left_out: int


def explain(store: StoreProtocol, run_id: str, task_id: str, whole: bool = False) -> Explanation:
    records = story.oldest_first(Runs(store)._why_as_stored(run_id, task_id), run_id)
    by_id, shown = {record.id: record for record in records}, records
    if not whole:
        own = [r.id for r in records if r.kind == names.TASK + task_id]
        above = [r.id for r in records if r.kind != names.TASK + task_id]
        kept = {*own[-_MOST_RECORDS:], *above[-_MOST_RECORDS:]}
        shown = [record for record in records if record.id in kept]
    history = [
        Moment(as_datetime(r.prov.ts_ms), r.id, story.sentence(r, by_id))
        for r in links.made_whole(store, shown)
    ]
    answer, *details = _Explainer(store, run_id, _local_time).sentences(task_id)
    return Explanation(answer, details, history, len(records) - len(shown))


def quick_answer(
    store: StoreProtocol, run_id: str, task_id: str, time: Callable[[int], str]
) -> str | None:
    """The first sentence alone. That reads the whole run, so a large run gives None."""
    if sum(store.count(run_id, slot) for slot in SLOTS) > _MOST_QUICK_RECORDS:
        return None
    return _Explainer(store, run_id, time).sentences(task_id)[0]


class _Explainer:
    def __init__(self, store: StoreProtocol, run_id: str, time: Callable[[int], str]) -> None:
        self._store, self._time = store, time
        self._run = RunState(run_id)
        self._decisions: dict[str, dict[str, Any]] = {}
        self._last_status: dict[str, Any] = {}
        for record in store.read(run_id):
            self._absorb(record)

    def _absorb(self, record: Record) -> None:
        """The state forgets a decision once it is acted on."""
        if record.kind == names.RUN_STATUS:
            self._last_status = record.payload
        elif (task := self._run.subject_of(record)) and (made := record.payload.get("decision")):
            self._decisions[task.id] = made
        self._run.absorb(record)

    def sentences(self, task_id: str) -> list[str]:
        if task_id not in self._run.tasks:
            return [f"{task_id} is no longer part of the plan."]
        chain = [task := self._run.tasks[task_id]]
        while (cause := self._cause_of(chain[-1])) is not None:
            chain.append(cause)
        root = chain[-1]
        if root is task:
            return [f"{task.id} {self._own_reason(task)}.", *self._details(task)]
        link = "because" if task.lost or task.status != "skipped" else "after"
        answer = f"{task.id} {self._standing(task)} {link} {root.id} {self._own_reason(root)}."
        between = [step.id for step in chain[1:-1]]
        through = [f"It depends on {root.id} through {_listed(between)}."] if between else []
        return [answer, *through, *self._details(task), *self._details(root)]

    def _cause_of(self, task: TaskState) -> TaskState | None:
        """The member or dependency that accounts for its state, if another does."""
        if task.is_complete or self._is_cancelled(task):
            return None
        if not task.is_task:
            others = [self._run.tasks[id] for id in task.members or ()]
        elif task.status in ("pending", "skipped") and not (task.by_person or task.retired):
            others = self._run.dependencies(task)
        else:
            return None
        if task.status == "skipped":
            others = [t for t in others if _has_ended(t) and _is_spoilt(t) == task.lost]
        elif not task.ended:
            others = [t for t in others if not _has_ended(t) or _has_failed(t)]
        # An outcome may be read whatever it is, so what is still open is the surer cause.
        unfinished = (other for other in others if not other.is_complete)
        return min(unfinished, key=_precedence, default=None)

    def _is_cancelled(self, task: TaskState) -> bool:
        is_open = task.status == "cancelled" or not _has_ended(task)
        return self._run.outcome == "cancelled" and is_open and not task.undoes

    def _standing(self, task: TaskState) -> str:
        if not task.is_task:
            return "did not complete" if task.ended else "has not finished"
        return "was skipped" if task.status == "skipped" else "has not started"

    def _own_reason(self, task: TaskState) -> str:
        decision = self._decisions.get(task.id)
        if self._is_cancelled(task):
            return self._cancellation(task)
        if not task.is_task:
            return f"ended as {task.ended}" if task.ended else "has not finished"
        if decision and (
            task.by_person or task.status == "rejected" or _took_default(task, decision)
        ):
            ending = "completed" if task.status == "completed" else f"was {task.status}"
            return f"{ending}: {story.decided(decision)}"
        if task.status == "cancelled" and self._run.budget.rejected is not None:
            return "was cancelled: a higher budget was refused"
        if task.status == "cancelled":
            return "was cancelled: its flow no longer waited for it"
        if task.status == "failed" and task.group == "flow":
            return f"failed: its function raised {_failure(task.failure)}"
        if task.status == "failed":
            when = f"after {count(task.attempt, 'attempt')}" if task.attempt else "without running"
            return f"failed {when}, with {_failure(task.failure)}"
        if task.status == "skipped":
            if task.retired:
                return "was skipped: fresh evidence took its item out of the fan-out"
            return "was skipped: " + (
                "what it needs was lost" if task.lost else "its condition was not met"
            )
        if task.status in RUNNING and not task.attempt:
            return "is checking a cached output"
        if task.status in RUNNING:
            began = self._time(task.started_ms)
            return f"began attempt {task.attempt} at {began}, {self._trigger(task)}"
        return self._completion(task) if task.is_complete else self._wait(task)

    def _cancellation(self, task: TaskState) -> str:
        """A function that has been called cannot be stopped, so only other tasks were."""
        by, note = self._last_status.get("by"), self._last_status.get("note")
        noted = f", with the note {brief(note, 500)}" if note else ""
        when = f"when {by or 'someone'} cancelled the run{noted}"
        if not task.is_task:
            return f"had not finished {when}"
        if not task.attempt:
            return f"was stopped {when}"
        if task.request:
            return (
                f"had started {when}, and may have taken effect: request {task.request['id']} "
                "asks a person to check"
            )
        if (made := self._decisions.get(task.id)) and made["action"] in ("skip", "answer"):
            return f"had started {when}; {story.decided(made)}"
        if task.status == "cancelled" and task.failure:
            return f"had started {when}, and has no output"
        return f"had started {when}; its function may have run on, and no result is stored"

    def _completion(self, task: TaskState) -> str:
        if task.cached is not None:
            return f"did not run: its output was cached by run {task.cached}"
        if task.attempt:
            return f"ran and completed, {self._trigger(task)}"
        if task.awaits:
            return f"completed when the event {task.awaits} came"
        if "seconds" in task.parameters and self._run.step_of(task).get("task") == "sleep":
            return "completed when its sleep ended"
        return "did not run: its output was kept from the run that this one was forked from"

    def _trigger(self, task: TaskState) -> str:
        if decision := self._decisions.get(task.id):
            return f"because {story.decided(decision)}"
        if task.undoes:
            return f"to undo {task.undoes} in a run that was to end as {self._run.ending['then']}"
        if above := self._run.dependencies(task):
            how = "completed" if all(other.is_complete for other in above) else "ended"
            return f"once {_listed([other.id for other in above])} had {how}"
        return "with nothing to wait for" if task.call is None else "when its flow called it"

    def _wait(self, task: TaskState) -> str:
        if request := task.request:
            question = brief(request["question"], 300)
            return (
                f"is waiting for {_NEEDS[request['kind']]}, in request {request['id']}: {question}"
            )
        if task.hold:
            note = hold_note(self._store, task)
            return f"{'cannot start' if note == task.note else 'has not started'}: {note}"
        if (request := self._run.budget.request) and not (task.awaits or task.due_ms):
            question = brief(request["question"], 300)
            return f"is waiting for a higher budget, in request {request['id']}: {question}"
        if task.decision:
            return f"goes on when the run is next driven: {story.decided(task.decision)}"
        until = f" until {self._time(task.due_ms)}" if task.due_ms else ""
        if task.status == "retrying":
            return f"is waiting{until} to be tried again"
        if task.status == "waiting":
            return (
                f"is waiting{until} for the event {task.awaits}"
                if task.awaits
                else f"sleeps{until}"
            )
        if task.undoes:
            undos = (other for other in self._run.walk() if other.undoes)
            if (first := next(undo for undo in undos if undo.status not in ENDED)) is not task:
                return f"waits for {first.id}, since tasks are undone one at a time"
        if self._run.status == "queued":
            return "is ready, but nothing has begun to drive the run"
        return "is ready, and waits for a free slot or for the run to be driven"

    def _details(self, task: TaskState) -> list[str]:
        told = []
        if task.group and task.members is not None:
            members = [self._run.tasks[id] for id in task.members]
            tally = Counter(member.ended or member.status for member in members)
            counts = ", ".join(f"{n} {status.replace('_', ' ')}" for status, n in tally.items())
            told.append(f"{task.id} is {_GROUPS[task.group]}: {counts or 'it is empty'}.")
        if (request := task.request) and request.get("count", 1) > 1:
            given = _listed([vote["by"] for vote in request.get("approvals", ())]) or "nobody"
            told.append(f"{task.id} needs {request['count']} people; so far {given} approved.")
        elif len(votes := self._decisions.get(task.id, {}).get("approvals", ())) > 1:
            told.append(f"It was approved by {_listed([vote['by'] for vote in votes])}.")
        if late := (task.request or {}).get("late"):
            told.append(f"After the run had given up on it, {story.late_result(late)}.")
        if task.group and self._run.status == "cancelled":
            inside = (f"{task.id}[", f"{task.id}/", f"{task.id}#")
            if asking := [t.id for t in self._run.walk() if t.request and t.id.startswith(inside)]:
                told.append(f"{_listed(asking)} may have taken effect; see the inbox.")
        if task.failure and task.status != "failed":
            told.append(f"Its last failure was {_failure(task.failure)}.")
        if task.cuts:
            told.append(f"Its process ended during {count(task.cuts, 'attempt')}.")
        if task.status == "failed" and task.id in self._run.handled:
            told.append(f"Its flow caught the failure of {task.id}, and went on.")
        if (undo := self._run.tasks.get(task.id + names.UNDO)) is not None:
            how = "It has been undone" if task.undone else "It has not been undone"
            told.append(f"{how}: {undo.id} is {undo.status.replace('_', ' ')}.")
        if task.tolerated:
            told.append(f'The run goes on without {task.id}, which has on_failure="continue".')
        if task.is_task and task.is_complete:
            tries = f", from attempt {task.attempt}," if task.attempt > 1 else ""
            told.append(f"Its output{tries} is {brief(task.output, 200)}.")
        return told


def _has_ended(task: TaskState) -> bool:
    return task.status in ENDED or task.ended is not None


def _has_failed(task: TaskState) -> bool:
    return task.ended in ("failed", "blocked") or (task.status == "failed" and not task.tolerated)


def _is_spoilt(task: TaskState) -> bool:
    """It ended badly, as opposed to being left out."""
    return task.lost or (task.status != "skipped" and task.ended != "left_out")


def _precedence(task: TaskState) -> tuple[bool, bool, bool]:
    is_untouched = task.is_task and task.status == "pending"
    return _has_ended(task), not _has_failed(task), is_untouched or task.status == "skipped"


def _failure(stored: dict[str, Any] | None) -> str:
    return shorten(str(Failure(**stored)), 300).rstrip(".") if stored else "no recorded error"


def _listed(ids: list[str]) -> str:
    if len(ids) > _MOST_NAMES + 1:
        ids = [*ids[:_MOST_NAMES], f"{len(ids) - _MOST_NAMES} more"]
    return " and ".join(filter(None, [", ".join(ids[:-1]), *ids[-1:]]))


def _local_time(ms: int) -> str:
    return f"{as_datetime(ms).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _took_default(task: TaskState, decision: dict[str, Any]) -> bool:
    return task.status == "completed" and decision["action"] == "expire" and "value" in decision
