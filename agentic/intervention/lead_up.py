"""What led up to a request: its run, from the first anomaly on, at a size that can be read."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from agentic.clock import as_datetime
from agentic.cycle import CycleTrace, PhaseResult
from agentic.errors import NotFound
from agentic.intervention.decisions import record_kind
from agentic.journal import names
from agentic.journal.phases import Told, phase_of
from agentic.stores import Record, RequestRow, StoreProtocol

FIRST_PHASES = 4
_LAST_PHASES = 8
_LONGEST_TEXT = 300
_PAGE = 500


@dataclass
class LeadUp(CycleTrace):
    # The phases cut out after the first four.
    left_out: int = 0
    # False if the search did not reach the run's start, so an earlier anomaly may exist.
    is_from_first: bool = True


def lead_up(store: StoreProtocol, request: RequestRow, search: int | None) -> LeadUp:
    end = _opening_record(store, request).seq
    after = 0 if search is None else max(0, end - search)
    records, told = _between(store, request.run_id, after, end), Told()
    phases = filter(None, (phase_of(record, told) for record in records))
    anomaly = next((phase for phase in phases if phase.output.get("anomaly")), None)
    first = [anomaly, *islice(phases, FIRST_PHASES - 1)] if anomaly else []
    last = deque(enumerate(phases, 1), _LAST_PHASES)
    kept = [_abridged(phase) for phase in chain(first, (phase for _, phase in last))]
    return LeadUp(
        request.run_id,
        kept,
        started_at=kept[0].recorded_at if kept else as_datetime(request.created_ms),
        left_out=last[0][0] - 1 if last else 0,
        is_from_first=after == 0,
    )


def _opening_record(store: StoreProtocol, request: RequestRow) -> Record:
    """An open request is in its task's latest record, and each record cites the one before."""
    kind = record_kind(request)
    record = store.latest(request.run_id, kind)
    if kind == names.RUN_BUDGET:
        asked = (r for r in store.read_kind(request.run_id, kind) if r.payload.get("request"))
        record = next((r for r in asked if r.payload["request"]["id"] == request.id), None)
    while record and (record.payload.get("request") or {}).get("id") != request.id:
        cited = map(store.get, record.evidence_refs[:1] + record.prov.input_refs[:1])
        record = next((earlier for earlier in cited if earlier and earlier.kind == kind), None)
    if record is None:
        raise NotFound(f"run {request.run_id!r} no longer has the record of request {request.id}")
    return record


def _between(store: StoreProtocol, run_id: str, after: int, end: int) -> Iterator[Record]:
    while after < end and (page := store.read(run_id, after, min(_PAGE, end - after))):
        yield from (record for record in page if record.seq <= end)
        after = page[-1].seq


def _abridged(phase: PhaseResult) -> PhaseResult:
    output = {k: v for k, v in phase.output.items() if k not in ("output", "value", "inputs")}
    if decision := output.get("decision"):
        output["decision"] = {key: decision[key] for key in ("request", "action", "by", "note")}
    return replace(phase, output=_clipped(output))


def _clipped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _clipped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_clipped(item) for item in value]
    is_long = isinstance(value, str) and len(value) > _LONGEST_TEXT
    return value[: _LONGEST_TEXT - 3] + "..." if is_long else value
