"""Queuing a failed run again, from any process and without its code."""

from agentic.errors import InputError
from agentic.intervention.decisions import check_signature
from agentic.intervention.status import set_status
from agentic.journal import names
from agentic.journal.state import RunState, find_run
from agentic.stores import StoreProtocol
from agentic.stores.fleet import repeated_if_lost


@repeated_if_lost
def requeue(store: StoreProtocol, run_id: str, by: str | None, note: str | None) -> None:
    check_signature(by, note)
    with store.transaction(names.check_run_id(run_id)):
        if (row := find_run(store, run_id)).status != "failed":
            raise InputError(f"run {run_id!r} is {row.status}, and only a failed run is resumed")
        if (state := RunState.load(store, run_id)).is_final:
            raise InputError(f"run {run_id!r} has been undone, so it is final; fork it instead")
        set_status(store, row, state, {"status": "queued", "by": by, "note": note})
