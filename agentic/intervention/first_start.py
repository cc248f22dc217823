"""A `once` function that outlives its attempt: its late result, and no retry beside it."""

from __future__ import annotations

import time
from typing import Any

from agentic.blackboard import Kernel
from agentic.errors import InputError, RequestClosed
from agentic.intervention import decisions, liveness
from agentic.journal import changes, names
from agentic.stores import RequestRow, StoreProtocol
from agentic.stores.fleet import repeated_if_lost, serves_fleet
from agentic.tasks.state import TaskState

# A process that was killed just now takes a moment to go.
_LOOKS, _PAUSE_SECONDS = 10, 0.03


def call_of(task: TaskState) -> dict[str, Any]:
    """What a request keeps of a start that is not known to have ended."""
    return {"attempt": task.attempt, "process": task.process, "place": task.place}


def look_up(
    store: StoreProtocol, run_id: str, task_id: str, call: dict[str, Any]
) -> tuple[bool, dict[str, Any] | None]:
    """Whether the call is known to have ended, and its `output` or `failure` if that is known."""
    place = call.get("place")
    has_ended = bool(place and liveness.has_ended(place, is_same_machine=not serves_fleet(store)))
    record = store.latest(run_id, names.LATE + task_id)
    if record is None or record.payload.pop("attempt") != call.get("attempt"):
        return has_ended, None
    return True, record.payload or None


@repeated_if_lost
def store_late(
    store: StoreProtocol, run_id: str, task_id: str, attempt: int, late: dict[str, Any]
) -> None:
    """The function has ended, and no driver will store that. `late` is empty if it gave nothing."""
    with store.transaction(run_id):
        if store.get_run(run_id) is None:
            return
        kind, payload = names.LATE + task_id, {"attempt": attempt, **late}
        Kernel(store=store).append(
            "evidence_validator", "evidence", "COMMIT", kind, payload, run_id
        )
        for row in store.open_requests(run_id) if late else ():
            if (row.body["task_id"], row.body.get("call", {}).get("attempt")) == (task_id, attempt):
                decisions.record(store, row, changes.request_updated({**row.body, "late": late}))


def require_over(store: StoreProtocol, row: RequestRow) -> None:
    """A request has a `call` if the function was not known to have ended when it opened."""
    if (call := row.body.get("call")) is None:
        return
    task_id = row.body["task_id"]
    for _ in range(_LOOKS):
        has_ended, late = look_up(store, row.run_id, task_id, call)
        if has_ended:
            raise RequestClosed(
                f"process {call['process']} may have gone on with task {task_id} after request "
                f"{row.id} opened, so nothing was retried. It has stopped now: check again "
                f"whether the task took effect, then decide request {_ask_again(store, row, late)}"
            )
        time.sleep(_PAUSE_SECONDS)
    raise InputError(
        f"task {task_id}, which process {call['process']} started, may still be running, so a "
        f"retry could repeat its effect, and request {row.id} stays open. Let it finish or end its "
        "process, and check whether it took effect. If you know that it can do nothing more, "
        "retry with force=True (--force)"
    )


def _ask_again(store: StoreProtocol, row: RequestRow, late: dict[str, Any] | None) -> str:
    """Under a new id, which voids the check of everyone who has seen the old one."""
    with store.transaction(row.run_id):
        decisions.require_open(decisions.find_request(store, row.id), store.clock.now_ms())
        body, id = dict(row.body), decisions.new_request_id()
        question = (
            f"Task {body['task_id']} may or may not have taken effect. Its first start, by process "
            f"{body.pop('call')['process']}, has ended now. Check again, and retry, answer or skip."
        )
        decision = decisions.decision(store, row, "withdraw", None, None) | {"replaced_by": id}
        request = body | {"id": id, "question": question} | ({"late": late} if late else {})
        decisions.record(store, row, changes.decided(decision, request))
    return id
