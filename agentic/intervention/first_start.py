"""A `once` function that outlives its attempt: its late result, and no retry beside it."""

from __future__ import annotations

import logging
import time
from dataclasses import replace
from typing import Any

from agentic.blackboard import Kernel
from agentic.errors import InputError, RequestClosed
from agentic.intervention import decisions, liveness
from agentic.journal import changes, names
from agentic.journal.state import RunState
from agentic.stores import RequestRow, StoreProtocol
from agentic.stores.fleet import repeated_if_lost, serves_fleet
from agentic.tasks.state import TaskState
from agentic.tasks.status import RUNNING

# A process that was killed just now takes a moment to go.
_LOOKS, _PAUSE_SECONDS = 10, 0.03

logger = logging.getLogger("agentic")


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
    if record is None or _key(record.payload) != _key(call):
        return has_ended, None
    return True, {k: v for k, v in record.payload.items() if k in ("output", "failure")} or None


def _key(call: dict[str, Any]) -> tuple[Any, Any]:
    """A start whose commit failed has the same attempt as the next, and another token."""
    return call.get("attempt"), call.get("token") or (call.get("place") or {}).get("token")


def may_be_running(store: StoreProtocol, run_id: str, task: TaskState) -> bool:
    """Its latest start is not known to have ended, and nobody has decided about that."""
    is_open = task.status in RUNNING or "call" in (task.request or {})
    return is_open and not look_up(store, run_id, task.id, call_of(task))[0]


@repeated_if_lost
def store_late(
    store: StoreProtocol, run_id: str, task_id: str, call: dict[str, Any], late: dict[str, Any]
) -> None:
    """The function has ended, and no driver will store that. `late` is empty if it gave nothing."""
    with store.transaction(run_id):
        if store.get_run(run_id) is None:
            return
        kind, payload = (
            names.LATE + task_id,
            {"attempt": call["attempt"], "token": _key(call)[1], **late},
        )
        Kernel(store=store).append(
            "evidence_validator", "evidence", "COMMIT", kind, payload, run_id
        )
        if late and (row := _request_about(store, run_id, task_id, call)) is not None:
            body = {**row.body, "late": late}
            if row.is_open:
                question = f"Task {task_id} has ended since it was given up. Check what it gave."
                decisions.record(store, row, changes.request_updated(body | {"question": question}))
            else:
                store.put_request(replace(row, body=body))
                logger.warning(
                    "Task %r of run %r ended after request %s closed", task_id, run_id, row.id
                )


def _request_about(
    store: StoreProtocol, run_id: str, task_id: str, call: dict[str, Any]
) -> RequestRow | None:
    for record in reversed(store.read_kind(run_id, names.TASK + task_id)):
        request = record.payload.get("request") or {}
        if "call" in request and _key(request["call"]) == _key(call):
            return store.get_request(request["id"])
    return None


def require_none_beside(store: StoreProtocol, row: RequestRow) -> None:
    """An approval has `beside` if a related run's start of the task was running when it opened."""
    for run_id, task_id in row.body.get("beside", ()):
        state = RunState(run_id)
        state.catch_up(store, 0)
        if (task := state.tasks.get(task_id)) and may_be_running(store, run_id, task):
            raise InputError(
                f"task {task_id} of run {run_id} may still be running, so this start could repeat "
                f"its effect, and request {row.id} stays open. Let it finish, or decide its request"
            )
    if row.body.get("beside"):
        body = {name: value for name, value in row.body.items() if name != "beside"}
        successor = _replace(store, row, body)
        raise RequestClosed(
            f"the other start of {body['task_id']} was running when request {row.id} opened, so "
            f"nothing was approved. Check again what it did, then decide request {successor}"
        )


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
    body = dict(row.body)
    choices = "retry, answer or skip" if body.get("may_skip", True) else "retry or answer"
    body["question"] = (
        f"Task {body['task_id']} may or may not have taken effect. Its first start, by process "
        f"{body.pop('call')['process']}, has ended now. Check again, and {choices}."
    )
    return _replace(store, row, body | ({"late": late} if late else {}))


def _replace(store: StoreProtocol, row: RequestRow, body: dict[str, Any]) -> str:
    """Under a new id, which voids the check of everyone who has seen the old one."""
    with store.transaction(row.run_id):
        decisions.require_open(decisions.find_request(store, row.id), store.clock.now_ms())
        id = decisions.new_request_id()
        decision = decisions.decision(store, row, "withdraw", None, None) | {"replaced_by": id}
        decisions.record(store, row, changes.decided(decision, body | {"id": id}))
    return id
