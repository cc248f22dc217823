"""A restored store cannot know which due times fired after its backup was made.

So a run for any time up to the store's first use asks before it starts a `once` task.
"""

from __future__ import annotations

from agentic.blackboard import Kernel
from agentic.journal.names import RUN_RESTORED
from agentic.operations.schedules.state import RESTORED, read, replace
from agentic.stores import StoreProtocol
from agentic.stores.fleet import repeated_if_lost


@repeated_if_lost
def note_backup(store: StoreProtocol, at: str) -> None:
    replace(store, RESTORED, {"at": at, "used_ms": None})


@repeated_if_lost
def note_use(store: StoreProtocol) -> None:
    if (mark := read(store, RESTORED)) and mark["used_ms"] is None:
        with store.transaction(RESTORED):
            if read(store, RESTORED) == mark:
                replace(store, RESTORED, mark | {"used_ms": store.clock.now_ms()})


def mark_if_doubtful(store: StoreProtocol, run_id: str, due_ms: int) -> None:
    """In the transaction that submits the run."""
    if (mark := read(store, RESTORED)) and due_ms <= (mark["used_ms"] or due_ms):
        payload = {"at": mark["at"]}
        Kernel(store=store).append("tool", "percepts", "COMMIT", RUN_RESTORED, payload, run_id)


@repeated_if_lost
def carry_over(source: StoreProtocol, target: StoreProtocol) -> None:
    """A backup is restored to a server by copying it there."""
    if mark := read(source, RESTORED):
        with target.transaction(RESTORED):
            if (there := read(target, RESTORED)) is None or there["at"] < mark["at"]:
                replace(target, RESTORED, mark)
