"""The events that a stored change stands for. One record can hold several."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, cast

from agentic import strict_json
from agentic.clock import as_datetime
from agentic.journal import long_text, names
from agentic.journal.request import Request
from agentic.journal.state import RunState
from agentic.stores import Record, StoreProtocol
from agentic.tasks.failure import Failure
from agentic.tasks.state import Change, TaskState
from agentic.tasks.status import RunStatus
from agentic.tasks.verification import VerificationResult

_BATCH = 500


class TaskChanged(NamedTuple):
    before: TaskState
    after: TaskState
    change: Change


class RunChanged(NamedTuple):
    old: RunStatus
    new: RunStatus


RunOrTaskChanged = TaskChanged | RunChanged


def absorb(state: RunState, record: Record) -> RunOrTaskChanged | None:
    """Apply a stored record to the state, and say what it changed."""
    task, old = state.subject_of(record), state.status
    before = task and task.snapshot()
    asked = budget_event(state, record.kind, record.payload)
    state.absorb(record)
    if task and before:
        if long_text.is_in(record.payload):
            record.payload = long_text.joined(record.payload)
        return TaskChanged(before, task.snapshot(), cast(Change, record.payload))
    return RunChanged(old, state.status) if record.kind == names.RUN_STATUS else asked


def budget_event(state: RunState, kind: str, payload: dict[str, Any]) -> TaskChanged | None:
    """For a record that is about to be applied. It is heard as of the task that it names."""
    if kind != names.RUN_BUDGET or "request" not in payload:
        return None
    id = (payload["request"] or state.budget.request or {})["task_id"]
    task = state.tasks.get(id) or TaskState(id, state)
    before, after = task.snapshot(), task.snapshot()
    before.request, after.request = state.budget.request, payload["request"]
    return TaskChanged(before, after, cast(Change, payload))


def events_of(changed: TaskChanged) -> Iterator[tuple[str, TaskState, dict[str, Any]]]:
    """Each event's type, the task's state at that event, and its data in stored form."""
    before, after, change = changed
    has_moved = after.status != before.status
    during = after
    if has_moved and not change.keys().isdisjoint(("verification", "failure", "output")):
        during = after.snapshot()
        during.status = before.status
    if before.request is not None and change.get("decision"):
        resolved = {**before.request, "resolution": change["decision"]}
        yield "intervention_resolved", after, {"request": resolved}
    if change.get("verification"):
        yield "verification_complete", during, {"result": change["verification"]}
    if change.get("failure"):
        yield "failure_occurred", during, {"failure": change["failure"]}
    if "output" in change:
        yield "output_available", during, {"output": change["output"]}
    if has_moved:
        yield "status_change", after, {"old": before.status, "new": after.status}
    if after.request and (before.request or {}).get("id") != after.request["id"]:
        yield "intervention_requested", after, {"request": after.request}
    elif "reminder" in change:
        yield "intervention_reminded", after, {"request": after.request}


def arguments(data: dict[str, Any]) -> dict[str, Any]:
    """An event's data as one observer gets it: its own copy, in the public types."""
    if "request" in data:
        return {"request": Request.of(data["request"])}
    if "failure" in data:
        return {"failure": Failure(**data["failure"])}
    if "result" in data:
        return {"result": VerificationResult(**data["result"])}
    return {key: strict_json.copy(value) for key, value in data.items()}


@dataclass(frozen=True)
class Event:
    """A stored event. `run_changed` has no task; `data` is JSON, under the signal's keywords."""

    type: str
    """Its name, such as `status_change`."""
    run_id: str
    """The run that it happened in."""
    task_id: str | None
    """The task that it happened to, or None for the run itself."""
    data: dict[str, Any]
    """Its details, as JSON."""
    at: datetime
    """When it happened, in UTC."""
    record_id: str
    """The id of the record that holds it."""

    def to_dict(self) -> dict[str, Any]:
        """The event as JSON values."""
        return {**vars(self), "at": self.at.isoformat(timespec="milliseconds")}


def read_events(state: RunState, record: Record) -> Iterator[Event]:
    """Apply a stored record to the state, and give its events."""
    changed, at = absorb(state, record), as_datetime(record.prov.ts_ms)
    if isinstance(changed, RunChanged):
        yield Event("run_changed", state.run_id, None, changed._asdict(), at, record.id)
    elif changed is not None:
        for type, task, data in events_of(changed):
            if "request" in data:
                data = {"request": Request.of(data["request"]).to_dict()}
            yield Event(type, state.run_id, task.id, strict_json.copy(data), at, record.id)


class EventReader:
    """A run's stored events, read no further than the caller does."""

    def __init__(self, store: StoreProtocol, run_id: str) -> None:
        self._store = store
        self._state = RunState(run_id)
        self._seq = 0

    def batches(self) -> Iterator[list[Event]]:
        """The events that it has not given yet, in order."""
        while records := self._store.read(self._state.run_id, self._seq, _BATCH):
            self._seq = records[-1].seq
            yield [event for record in records for event in read_events(self._state, record)]
