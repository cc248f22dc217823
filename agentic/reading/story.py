"""The records behind a task, as sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from agentic.journal import names
from agentic.journal.request import effect_of
from agentic.stores import Record
from agentic.tasks.amounts import in_words
from agentic.tasks.failure import Failure
from agentic.text import brief, count, shorten

DECIDED = {
    "approve": "approved",
    "reject": "rejected",
    "answer": "answered",
    "retry": "retried",
    "skip": "skipped",
    "edit": "edited",
}
_CLOSED = {"expire": "expired", "withdraw": "was withdrawn", "cancel": "was cancelled"}
_ASKED = {
    "approval": "asked for approval",
    "question": "asked",
    "failure": "asked what to do about its failure",
    "unknown": "asked whether it took effect",
}
_MOST_SOURCES = 5


def oldest_first(records: list[Record], run_id: str) -> list[Record]:
    """Those of other traces, such as a fork's source, and then the run's own in stored order."""
    return sorted(
        records,
        key=lambda r: (1, 0, r.seq) if r.prov.trace_id == run_id else (0, r.prov.ts_ms, r.seq),
    )


def sentence(record: Record, by_id: Mapping[str, Record]) -> str:
    payload = record.payload
    if record.kind == names.RUN_INPUTS:
        return f"The run of {payload['plan']} began with {brief(payload['inputs'])}"
    if record.kind.startswith(names.EVENT):
        return f"The event {payload['name']} came, with {brief(payload['value'])}"
    is_hold = record.kind.startswith(("hold:", "hold#"))
    if is_hold and payload.keys() >= {"enabled", "blocks_field", "by"}:
        verb = "held" if payload["enabled"] else "released"
        noted = f", with the note {brief(payload['note'], 500)}" if payload.get("note") else ""
        return f"{payload['by'] or 'someone'} {verb} {payload['blocks_field']}{noted}"
    if not record.kind.startswith(names.TASK):
        return f"{record.prov.writer_id} wrote {record.kind} to {record.slot}: {brief(payload)}"
    told = "; ".join(_clauses(payload)) or f"noted {brief(payload)}"
    cited = (by_id[id] for id in record.prov.input_refs if id in by_id)
    if sources := list(dict.fromkeys(_source(r) for r in cited if r.kind != record.kind)):
        more = len(sources) - _MOST_SOURCES
        told += f"; it read {', '.join(sources[:_MOST_SOURCES])}" + f" and {more} more" * (more > 0)
    return f"{record.kind.removeprefix(names.TASK)}: {told}"


def _source(record: Record) -> str:
    if record.kind == names.RUN_INPUTS:
        return "the run's inputs"
    if not record.kind.startswith(names.TASK):
        return record.kind
    part = "output" if "output" in record.payload or record.payload.get("ended") else "state"
    return f"the {part} of {record.kind.removeprefix(names.TASK)}"


def _clauses(change: dict[str, Any]) -> Iterator[str]:
    status, request = change.get("status"), change.get("request")
    if decision := change.get("decision"):
        yield decided(decision)
    if check := change.get("verification"):
        reason = f" ({shorten(check['reason'], 200)})" if check.get("reason") else ""
        yield ("its checks passed" if check["ok"] else "a check refused its output") + reason
    if failure := change.get("failure"):
        yield f"failed with {shorten(str(Failure(**failure)), 200)}"
    if request and change.get("reminder"):
        yield f"request {request['id']} was still open, so people were reminded"
    elif request and status is None and request.get("approvals"):
        votes = request["approvals"]
        yield f"{votes[-1]['by']} gave approval {len(votes)} of {request['count']}"
    elif request and status is None and request.get("late"):
        yield f"after the run had given up on it, {late_result(request['late'])}"
    elif request:
        yield f"{_ASKED[request['kind']]} in request {request['id']}: {brief(request['question'])}"
    elif status == "in_progress":
        # An older run's `links` are not followed here.
        is_whole = change.get("parameters") and "links" not in change
        given = f" with {brief(change['parameters'])}" if is_whole else ""
        attempt = change.get("attempt", 1)
        yield f"attempt {attempt} started{given}" if attempt else f"found a cached output{given}"
    elif "output" in change:
        cached = f", cached by run {change['cached']}" if change.get("cached") else ""
        yield f"completed with {brief(change['output'])}{cached}"
    elif status == "retrying":
        yield "it will be tried again"
    elif status and not (status == "failed" and failure):
        yield f"is {status}" + (f" ({change['note']})" if change.get("note") else "")
    if not status and ("spent" in change or "tokens" in change):
        tokens = {"tokens": change["tokens"]} if "tokens" in change else {}
        yield f"had spent {in_words(change.get('spent', {}) | tokens)}"
    if change.get("group") == "flow":
        yield f"its function began with {brief(change.get('parameters', {}))}"
    elif "members" in change:
        yield f"opened with {count(len(change['members']), 'member')}"
    if "round" in change:
        yield f"began the round {change['round']}"
    if change.get("ended"):
        yield f"ended as {change['ended']}"
    if change.get("redo"):
        yield f"its output is {change['redo']}, so it runs again"


def late_result(late: dict[str, Any]) -> str:
    if "output" in late:
        return f"it returned {brief(late['output'], 200)}"
    return f"it failed with {shorten(str(Failure(**late['failure'])), 200)}"


def decided(decision: dict[str, Any]) -> str:
    action, request = decision["action"], f"request {decision['request']}"
    if action == "expire" and (effect := effect_of(decision)) != "reject":
        taken = (
            f"gave its default, {brief(decision['value'])}" if effect == "answer" else "approved it"
        )
        return f"{request} expired, which {taken}"
    if action in _CLOSED:
        return f"{request} {_CLOSED[action]}"
    told = f"{decision['by'] or 'someone'} {DECIDED[action]} {request}"
    if "value" in decision:
        told += f" with {brief(decision['value'])}"
    if edits := decision.get("edits"):
        told += ", changing " + ", ".join(f"{key} to {brief(new)}" for key, new in edits.items())
    if decision.get("force"):
        told += ", by force"
    if decision["note"]:
        told += f", with the note {brief(decision['note'], 500)}"
    return told
