"""How a change to a run, or to one of its tasks, becomes a record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentic.blackboard import ValidationResult
from agentic.blackboard.scribe import Scribe
from agentic.journal import names
from agentic.journal.names import TASK
from agentic.tasks.state import Change, TaskState

# A start's record id, or the kernel's refusal.
Verdict = str | ValidationResult


@dataclass(slots=True)
class Entry:
    """A change to a task, on its way to a record."""

    task: TaskState
    change: Change
    # The tasks whose latest records it rests on, and the ids of any other records.
    sources: Sequence[TaskState | str] = ()
    # Stored over the change's own fields: its parameters, with links for the large parts.
    packed: Change | None = None
    ttl_ms: int | None = None
    # For a start: what the kernel checks.
    action: dict[str, Any] | None = None
    needs_prediction: bool = False


def write_for_run(scribe: Scribe, root: TaskState, kind: str, payload: Change, ts_ms: int) -> None:
    if kind == names.RUN_STATUS:
        scribe.status(kind, payload["status"], ts_ms)
    elif kind == names.RUN_OUTLINE:
        scribe.plan(kind, payload, ts_ms)
    elif kind == names.RUN_CONTEXT:
        scribe.percept(kind, payload, ts_ms)
    else:
        root.record = scribe.percept(kind, payload, ts_ms, [root.record] if root.record else ())


def write_change(scribe: Scribe, entry: Entry, ts_ms: int) -> None:
    task, change = entry.task, entry.change
    payload = change | entry.packed if entry.packed else change
    inputs, evidence = _cited(entry)
    if "output" in change:
        id = scribe.percept(TASK + task.id, payload, ts_ms, inputs, evidence, entry.ttl_ms)
        task.record = task.output_record = id
    else:
        task.record = scribe.evidence(TASK + task.id, payload, ts_ms, inputs, evidence)
        if change.get("ended"):
            task.output_record = task.record


def write_start(scribe: Scribe, start: Entry, ts_ms: int) -> Verdict:
    kind, action = TASK + start.task.id, start.action
    detail = start.change | start.packed if start.packed else start.change
    inputs, evidence = _cited(start)
    if action is None:
        return scribe.plain_action(kind, detail, ts_ms, inputs, evidence)
    kernel = scribe.kernel
    with scribe.aside():
        verdict = kernel.commit_action(
            kind,
            action,
            scribe.trace_id,
            detail=detail,
            input_refs=inputs,
            evidence_refs=evidence,
            require_prediction=start.needs_prediction,
            ts_ms=ts_ms,
        )
        if not verdict.ok and "constraint" not in verdict.context:
            # As a refused proposal, which is what a learning worker counts.
            kind = names.REFUSED + start.task.id
            id = kernel.append(
                "planner", "actions", "PROPOSE", kind, action, scribe.trace_id, input_refs=inputs
            )
            kernel.invalidate(id, f"{verdict.code}: {verdict.detail}")
    return str(verdict.context["record_id"]) if verdict.ok else verdict


def _cited(entry: Entry) -> tuple[list[str], list[str]]:
    """The entry's `input_refs` and `evidence_refs`: its sources, and its task's last record."""
    previous = entry.task.record
    is_evidence = previous.startswith("evidence:")
    inputs = [previous] if previous and not is_evidence else []
    for source in entry.sources:
        if id := source if isinstance(source, str) else source.record:
            inputs.append(id)
    return inputs, [previous] if is_evidence else []
