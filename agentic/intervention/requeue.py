"""Queuing a failed run again, from any process and without its code."""

from dataclasses import replace

from agentic.blackboard import Kernel
from agentic.errors import InputError
from agentic.intervention.decisions import check_signature
from agentic.journal import lines, names
from agentic.journal.state import RunState, find_run
from agentic.stores import StoreProtocol
from agentic.stores.fleet import repeated_if_lost


@repeated_if_lost
def requeue(store: StoreProtocol, run_id: str, by: str | None, note: str | None) -> None:
    check_signature(by, note)
    with store.transaction(names.check_run_id(run_id)):
        if (row := find_run(store, run_id)).status != "failed":
            raise InputError(f"run {run_id!r} is {row.status}, and only a failed run is resumed")
        if RunState.load(store, run_id).is_final:
            raise InputError(f"run {run_id!r} has been undone, so it is final; fork it instead")
        now, payload = store.clock.now_ms(), {"status": "queued", "by": by, "note": note}
        kernel = Kernel(store=store)
        kernel.append("evidence_validator", "evidence", "COMMIT", names.RUN_STATUS, payload, run_id)
        lines.put_run(store, replace(row, status="queued", updated_ms=now, wake_ms=now))
