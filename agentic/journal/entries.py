"""How a change to a run or to a task becomes a record, in the role that may write it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agentic.blackboard import ValidationResult
from agentic.blackboard.batch import Batch
from agentic.inputs import traits
from agentic.journal import names
from agentic.journal.names import TASK
from agentic.tasks.state import Change, TaskState


@dataclass(slots=True)
class TaskEntry:
    """A change to a task, on its way to a record."""

    task: TaskState
    change: Change
    # The tasks whose latest records it rests on, and the ids of any other records.
    sources: Sequence[TaskState | str] = ()
    ttl_ms: int | None = None
    # For a start: what the kernel checks.
    action: dict[str, Any] = field(default_factory=dict)
    needs_prediction: bool = False


def write_for_run(
    batch: Batch, root: TaskState, kind: str, payload: dict[str, Any], ts_ms: int
) -> None:
    if kind in (names.RUN_STATUS, names.RUN_BUDGET, names.RUN_QUOTAS, names.RUN_UNDO):
        batch.append("evidence_validator", "evidence", "COMMIT", kind, payload, ts_ms=ts_ms)
    elif kind == names.RUN_OUTLINE:
        batch.append("planner", "plans", "PROPOSE", kind, payload, ts_ms=ts_ms)
    elif kind in (names.RUN_CONTEXT, names.RUN_FLOW):
        batch.append("tool", "percepts", "COMMIT", kind, payload, ts_ms=ts_ms)
    else:
        payload = traits.as_stored(payload)
        earlier = [root.record] if root.record else []
        root.record = batch.append("tool", "percepts", "COMMIT", kind, payload, earlier, (), ts_ms)


def write_change(batch: Batch, entry: TaskEntry, payload: dict[str, Any], ts_ms: int) -> None:
    task, kind = entry.task, TASK + entry.task.id
    payload = traits.as_stored(payload)
    inputs, evidence = _cited(entry)
    if "output" in payload:
        task.record = task.output_record = batch.append(
            "tool", "percepts", "COMMIT", kind, payload, inputs, evidence, ts_ms, entry.ttl_ms
        )
        return
    task.record = batch.append(
        "evidence_validator", "evidence", "COMMIT", kind, payload, inputs, evidence, ts_ms
    )
    if payload.get("ended"):
        task.output_record = task.record


def write_start(
    batch: Batch, start: TaskEntry, payload: dict[str, Any], ts_ms: int
) -> ValidationResult:
    """The kernel's verdict."""
    id, action = start.task.id, start.action
    inputs, evidence = _cited(start)
    verdict = batch.commit_action(
        TASK + id,
        action,
        traits.as_stored(payload),
        inputs,
        evidence,
        ts_ms,
        start.needs_prediction,
    )
    if not verdict.ok and "constraint" not in verdict.context:
        # As a refused proposal, which is what a learning worker counts.
        refused = batch.append("planner", "actions", "PROPOSE", names.REFUSED + id, action, inputs)
        batch.invalidate(refused, f"{verdict.code}: {verdict.detail}")
    return verdict


def _cited(entry: TaskEntry) -> tuple[list[str], list[str]]:
    """The entry's `input_refs` and `evidence_refs`: its sources, and its task's last record."""
    previous = entry.task.record
    is_evidence = previous.startswith("evidence:")
    inputs = [previous] if previous and not is_evidence else []
    for source in entry.sources:
        if id := source if isinstance(source, str) else source.record:
            inputs.append(id)
    return inputs, [previous] if is_evidence else []
