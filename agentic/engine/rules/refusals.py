"""A start that the kernel refused: a hold keeps the task waiting, anything else asks a person."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentic.blackboard import Kernel, Record, ValidationResult
from agentic.engine import failures
from agentic.engine.start import Start
from agentic.intervention.holds import Hold
from agentic.journal import changes, names
from agentic.tasks.failure import Failure

_MOST_EVIDENCE = 20
_PROPOSALS_SEARCHED = 200


def start_refused(start: Start, verdict: ValidationResult) -> None:
    node, records = start.node, verdict.context["records"]
    node.scheduler.slots.release(node)
    if "constraint" in verdict.context:
        node.scheduler.found_in_force(records[0])
        node.scheduler.look_at(node)
        note = verdict.detail
        if (constraint := node.journal.store.get(records[0])) and constraint.scope == "persistent":
            note = Hold.of(constraint).task_note()
        parameters = start.known.get("parameters", node.state.parameters)
        node.record(changes.held(records[0], note, parameters), records)
        return
    evidence = list(_evidence(node.journal.kernel, node.run.run_id, verdict))[:_MOST_EVIDENCE]
    failure = Failure(verdict.code, verdict.detail).to_dict()
    advice = "Mend the evidence and retry, or skip it?"
    if not evidence and (source := _source_that_has_it(start, verdict)):
        what = "belief" if "belief" in verdict.context else "prediction"
        advice = (
            f"A fork keeps outputs, and this {what} stayed in run {source!r}: fork again with "
            "the step that commits it in redo. Or commit it here and retry, or skip it?"
        )
    failures.ask_about(
        node,
        "failure",
        failure,
        {**start.known, "failure": failure},
        question=f"The kernel refused to start {node.id}. {advice}",
        evidence=[_shown(record) for record in evidence] or None,
    )


def _source_that_has_it(start: Start, verdict: ValidationResult) -> str | None:
    """The nearest run, of those that this one was forked from, with what the kernel missed."""
    store, fork = start.node.journal.store, start.node.run.fork
    seen = {start.node.run.run_id}
    while fork and (source := str(fork["source"])) not in seen:
        seen.add(source)
        if belief := verdict.context.get("belief"):
            if store.latest(source, belief, "beliefs"):
                return source
        elif any(
            record.payload.get("action_type") == start.entry.action.get("type")
            for record in store.newest_by_kind(source, "predictions")
        ):
            return source
        inputs = store.latest(source, names.RUN_INPUTS)
        fork = inputs.payload.get("fork") if inputs else None
    return None


def _evidence(kernel: Kernel, trace_id: str, verdict: ValidationResult) -> Iterator[Record]:
    """What the refusal rests on; for a belief, also its last proposal and today's percepts."""
    store = kernel.store
    found = {id: record for id in verdict.context["records"] if (record := store.get(id))}
    if belief := verdict.context.get("belief"):
        last = store.count(trace_id, "beliefs")
        for n in range(last, max(0, last - _PROPOSALS_SEARCHED), -1):
            if (record := store.get(f"beliefs:{trace_id}:{n}")) and record.kind == belief:
                found[record.id] = record
                break
    for record in list(found.values()):
        for kind in record.payload.get("depends_on") or ():
            if percept := store.latest(trace_id, kind, "percepts"):
                found[percept.id] = percept
    yield from found.values()


def _shown(record: Record) -> dict[str, Any]:
    fields = ("id", "slot", "kind", "status", "reason", "payload")
    return {
        **{name: getattr(record, name) for name in fields},
        "confidence": record.prov.confidence,
    }
