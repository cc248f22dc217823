"""Changing a run's status from outside its driver."""

from dataclasses import replace
from typing import Any

from agentic.blackboard import Kernel
from agentic.journal import lines, names
from agentic.journal.state import RunState
from agentic.stores import RunRow, StoreProtocol
from agentic.tasks.status import FINISHED_RUNS


def set_status(store: StoreProtocol, row: RunRow, state: RunState, told: dict[str, Any]) -> None:
    """Store the status record, and have the run's row and lines follow. Needs a transaction."""
    run_id, status, now = row.run_id, told["status"], store.clock.now_ms()
    kernel = Kernel(store=store)
    kernel.append("evidence_validator", "evidence", "COMMIT", names.RUN_STATUS, told, run_id)
    for tag in state.quotas:
        store.leave_line(names.quota_line(tag), run_id)
    wake_ms = None if status in FINISHED_RUNS else now
    moved = replace(row, status=status, updated_ms=now, wake_ms=wake_ms, held_under=None)
    lines.put_run(store, moved)
