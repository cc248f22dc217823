"""Why a task is stuck: a refusal's evidence, what led up to a failure, and holds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from agentic.cli.output import indented
from agentic.errors import NotFound
from agentic.intervention.holds import Holds
from agentic.intervention.lead_up import FIRST_PHASES
from agentic.intervention.portal import HumanInterventionPortal
from agentic.observers.inside import state_of
from agentic.reading.transcript import said_before
from agentic.stores import StoreLike
from agentic.stores.borrowing import borrowed
from agentic.text import brief, count, shorten

if TYPE_CHECKING:
    from agentic.cli.next_steps import NextSteps
    from agentic.cycle import PhaseResult
    from agentic.journal.request import Request
    from agentic.tasks.task import Task


def is_about_failure(request: Request) -> bool:
    return request.kind in ("failure", "unknown")


def evidence_lines(request: Request) -> list[str]:
    lines = []
    for record in request.evidence:
        state = record["status"] + (f" ({shorten(record['reason'])})" if record["reason"] else "")
        if record["confidence"] is not None:
            state += f", confidence {record['confidence']}"
        lines.append(f"{record['id']}  {record['kind']} = {brief(record['payload'], 200)}  {state}")
    return ["Evidence:", *indented(lines)] if lines else []


def said_lines(store: StoreLike, request: Request) -> list[str]:
    with borrowed(store) as opened:
        said = said_before(opened, request)
    lines = [f"{shorten(line.who, 40)}: {shorten(line.text, 500)}" for line in said]
    return indented(["Said before this call:", *indented(lines)]) if lines else []


def lead_up_lines(store: StoreLike, request: Request, search: int | None = None) -> list[str]:
    if not is_about_failure(request):
        return []
    try:
        with borrowed(store) as opened:
            found = HumanInterventionPortal(opened).since_anomaly(request.id, search=search)
    except NotFound:  # pruned since it was listed
        return []
    # The request itself shows a failure that had nothing before it.
    if found.is_from_first and len(found.phase_results) <= 1:
        return []
    lines = [_phase_line(phase) for phase in found.phase_results]
    if found.left_out:
        lines.insert(FIRST_PHASES, f"... {count(found.left_out, 'more event')}")
    within = "" if found.is_from_first else f", in the last {search} records"
    return indented([f"How it came to this{within}:", *indented(lines)])


def _phase_line(phase: PhaseResult) -> str:
    subject = phase.output.get("task_id", phase.phase_name)
    return f"{phase.recorded_at.astimezone():%H:%M:%S}  {shorten(subject)}  {_told(phase.output)}"


def _told(output: dict[str, Any]) -> str:
    if anomaly := output.get("anomaly"):
        return shorten(f"{anomaly['type']}: {anomaly['message']}".removesuffix(": "), 120)
    if decision := output.get("decision"):
        return f"{decision['action']} by {decision['by'] or 'someone'}"
    if request := output.get("request"):
        return f"{request['kind']} request {request['id']}"
    if "attempt" in output:
        return f"attempt {output['attempt']} started"
    return "its checks passed" if "expectations" in output else output.get("status", "came")


def release_lines(tasks: Iterable[Task], steps: NextSteps) -> list[str]:
    """The commands that lift the holds that these tasks wait under."""
    if not (record_ids := {state_of(task).hold for task in tasks} - {None}):
        return []
    with borrowed(steps.store) as opened:
        holds = Holds(opened).list()
    lines = []
    for tag in sorted({hold.tag for hold in holds if hold.record_id in record_ids}):
        if len(on_tag := [hold for hold in holds if hold.tag == tag]) == 1:
            lines.append(steps.releasing(tag))
            continue
        # A task names only the first, and nobody should lift a hold that they have not seen.
        for hold in on_tag:
            why = shorten(hold.note or "no reason given", 200)
            lines.append(f"# {tag} is held by {hold.by or 'someone'} ({why})")
            lines.append(steps.releasing(tag, hold.record_id))
    return ["", "To release:", *indented(lines)] if lines else []
