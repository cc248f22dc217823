"""Runs with one order key go one at a time.

A run joins the line without a lock, and is due, so that an application's open transaction holds
nobody up. Its first driver asks for the turn, and lets it sleep if another run is ahead. A run
that ends wakes the next. Those two steps exclude each other by a transaction on the line.
"""

from __future__ import annotations

from dataclasses import replace

from agentic.journal import names
from agentic.journal.terms import Terms
from agentic.stores import Claim, RunRow, StoreProtocol
from agentic.stores.fleet import repeated_if_lost
from agentic.tasks.status import FINISHED_RUNS


def put_run(store: StoreProtocol, row: RunRow) -> None:
    """`store.put_run`, for a row whose status may have changed. Needs a transaction on the run."""
    store.put_run(row)
    if row.order_key is None:
        return
    line = names.order_line(row.order_key)
    if row.status == "queued":
        store.join_line(line, row.run_id)
    elif row.status in FINISHED_RUNS:
        with store.transaction(line):
            store.leave_line(line, row.run_id)
            for first in store.read_line(line, 1):
                if not first.has_turn:
                    _wake(store, first.run_id)


def _wake(store: StoreProtocol, run_id: str) -> None:
    with store.transaction(run_id):
        run, now_ms = store.get_run(run_id), store.clock.now_ms()
        if run and run.status == "queued" and (run.wake_ms is None or run.wake_ms > now_ms):
            store.put_run(replace(run, wake_ms=now_ms, updated_ms=now_ms))


@repeated_if_lost
def may_begin(store: StoreProtocol, run_id: str, terms: Terms, claim: Claim | None) -> bool:
    """For a queued run. If it may not, it is next due at its time, its turn or its deadline."""
    is_early = store.clock.now_ms() < (terms.not_before_ms or 0)
    if not is_early and terms.order_key is None:
        return True
    line = terms.order_key and names.order_line(terms.order_key)
    with store.transaction(line or run_id), store.transaction(run_id, claim):
        if (run := store.get_run(run_id)) is None or run.status != "queued":
            # It was cancelled just now, as its first turn will find.
            return True
        if line and not is_early:
            ahead = store.read_line(line, 1)
            if all(first.run_id == run_id for first in ahead):
                store.join_line(line, run_id, has_turn=True)
                return True
        wake_ms = terms.by_deadline(terms.not_before_ms if is_early else None)
        if wake_ms != run.wake_ms:
            store.put_run(replace(run, wake_ms=wake_ms))
    return False
