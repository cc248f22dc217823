"""A run as a `CycleTrace`. It needs no state of the run, so any stretch of one converts."""

from collections.abc import Iterable
from typing import Any

from agentic.clock import as_datetime
from agentic.cycle import CycleTrace, OODAPhase, PhaseResult
from agentic.journal import long_text, names
from agentic.journal.state import RunState
from agentic.stores import Record
from agentic.tasks.status import ENDED, FINISHED_RUNS

_COPIED = ("status", "attempt", "output", "seconds", "note", "decision", "redo")


class Told(dict[str, dict[str, Any]]):
    """Each task's last anomaly and request, which its later records repeat until it starts anew."""

    def leave_out(self, task_id: str, output: dict[str, Any]) -> None:
        if output.get("status") == "in_progress" or _is_retry(output):
            self.pop(task_id, None)
        for key in output.keys() & {"anomaly", "request"}:
            told = self.setdefault(task_id, {})
            if told.get(key) == output[key]:
                del output[key]
            else:
                told[key] = output[key]


def _is_retry(output: dict[str, Any]) -> bool:
    """It may fail in the same way before any start."""
    return output.get("decision", {}).get("action") in ("retry", "approve")


def cycle_trace(run_id: str, records: Iterable[Record]) -> CycleTrace:
    state, phases, told = RunState(run_id), [], Told()
    for record in records:
        state.absorb(record)
        if phase := phase_of(record, told):
            phases.append(phase)
    achieved = [id for id in state.root.members or () if state.tasks[id].is_complete]
    ended_at = as_datetime(state.updated_ms) if state.status in FINISHED_RUNS else None
    return CycleTrace(run_id, phases, achieved, as_datetime(state.created_ms), ended_at)


def phase_of(record: Record, told: Told) -> PhaseResult | None:
    """None for bookkeeping, and for others' records that are no refusal."""
    kind, payload, at = record.kind, record.payload, as_datetime(record.prov.ts_ms)
    if kind == names.RUN_INPUTS:
        return PhaseResult(kind, OODAPhase.OBSERVE, {"inputs": payload["inputs"]}, at)
    if kind.startswith(names.EVENT):
        event = {"value": payload["value"]}
        return PhaseResult(names.EVENT + payload["name"], OODAPhase.OBSERVE, event, at)
    if kind.startswith(names.TASK):
        id, output = kind.removeprefix(names.TASK), _output(payload)
        told.leave_out(id, output)
        if stage := _stage(output):
            return PhaseResult(id + stage[0], stage[1], {"task_id": id, **output}, at)
    # A refused start is told by the task's own next record.
    elif _is_refused(record) and not kind.startswith(names.REFUSED):
        code, _, detail = (record.reason or "").partition(": ")
        refusal = {"anomaly": {"type": code, "message": detail}}
        return PhaseResult(names.REFUSED + kind, OODAPhase.DECIDE, refusal, at)
    return None


def _is_refused(record: Record) -> bool:
    is_ended = record.mode == "PROPOSE" and record.status == "INVALIDATED"
    return is_ended and record.reason != "SUPERSEDED_BY_COMMIT"


def _output(change: dict[str, Any]) -> dict[str, Any]:
    output = {key: change[key] for key in _COPIED if change.get(key) is not None}
    if "output" in change:
        output["output"] = long_text.joined(change["output"])
    if request := change.get("request"):
        output["request"] = {key: request[key] for key in ("id", "kind", "question")}
    if check := change.get("verification"):
        output["expectations"] = [check]
        output["expectation_violations"] = [] if check["ok"] else [check]
    if failure := change.get("failure") or (request or {}).get("failure"):
        output["anomaly"] = {"type": failure["type"], "message": failure["message"]}
    elif change.get("cuts"):
        output["anomaly"] = {"type": "CutOff", "message": "its process ended during the attempt"}
    elif change.get("hold"):
        output["anomaly"] = {"type": "HELD", "message": change["note"]}
    return output


def _stage(output: dict[str, Any]) -> tuple[str, OODAPhase] | None:
    """The end of the phase's name. A task's ending has its bare id, to be found by that."""
    status = output.get("status")
    if status in ENDED:
        return "", OODAPhase.OBSERVE
    if status == "in_progress":
        return ":start", OODAPhase.ACT
    if "anomaly" in output:
        return ":anomaly", OODAPhase.ORIENT
    if "expectations" in output:
        return ":check", OODAPhase.ORIENT
    if "redo" in output and status:
        return ":refresh", OODAPhase.ORIENT
    if "decision" in output:
        return ":decision", OODAPhase.DECIDE
    return (":request", OODAPhase.DECIDE) if "request" in output else None
