"""Closing requests. People, expiry, a cancel and changed code all go through here."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from agentic.blackboard import Kernel
from agentic.clock import as_iso
from agentic.errors import InputError, NotFound, RequestClosed
from agentic.inputs import traits
from agentic.inputs.hints import to_json
from agentic.intervention import routing
from agentic.journal import changes, links, names
from agentic.journal.request import actions_for, allows_retry
from agentic.journal.state import RunState
from agentic.stores import RequestRow, StoreProtocol
from agentic.stores.fleet import repeated_if_lost
from agentic.tasks.state import Change
from agentic.tasks.status import RESTING_RUNS

_LONGEST_NOTE = 20_000
_HOW_IT_CLOSED = {
    "approve": "was approved",
    "reject": "was rejected",
    "answer": "was answered",
    "retry": "was retried",
    "skip": "was skipped",
    "edit": "was edited and replaced",
    "expire": "expired",
    "withdraw": "was withdrawn, because its task changed,",
    "cancel": "was cancelled with its run",
}


def check_signature(by: str | None, note: str | None) -> None:
    for name, text, longest in (("by", by, routing.LONGEST_NAME), ("note", note, _LONGEST_NOTE)):
        if text is not None and not (isinstance(text, str) and len(text) <= longest):
            raise InputError(f"{name} must be text of at most {longest} characters")
        to_json(text, what=name)


def new_request_id() -> str:
    return os.urandom(6).hex()


def new_request(
    run: RunState, task_id: str, kind: str, question: str, now_ms: int
) -> dict[str, Any]:
    where = {"id": new_request_id(), "run_id": run.run_id, "task_id": task_id, "plan": run.plan}
    return {**where, "kind": kind, "question": question, "created_ms": now_ms}


def row_for(body: dict[str, Any]) -> RequestRow:
    kind, expires_ms = body["kind"], body.get("expires_ms")
    body = links.without_parameters(body)
    return RequestRow(body["id"], body["run_id"], True, body["created_ms"], body, kind, expires_ms)


def has_expired(body: dict[str, Any], now_ms: int) -> bool:
    return bool(body.get("expires_ms") and body["expires_ms"] <= now_ms)


def find_request(store: StoreProtocol, request_id: str) -> RequestRow:
    is_id = isinstance(request_id, str) and request_id.isprintable()
    if not is_id or (row := store.get_request(request_id)) is None:
        raise no_such_request(request_id)
    return links.with_parameters(store, row)


def no_such_request(request_id: str) -> NotFound:
    return NotFound(f"this store has no request {request_id!r}; `agentic inbox` lists open ones")


def require_open(row: RequestRow, now_ms: int) -> None:
    if row.is_open:
        if has_expired(row.body, now_ms):
            raise RequestClosed(f"request {row.id} expired at {as_iso(row.body['expires_ms'])}")
        return
    closed = row.body["resolution"]
    who = f" by {closed['by']}" if closed["by"] else ""
    successor = f"; see request {closed['replaced_by']}" if "replaced_by" in closed else ""
    how = _HOW_IT_CLOSED[closed["action"]]
    raise RequestClosed(f"request {row.id} {how}{who} at {closed['at']}{successor}")


def require_fit(row: RequestRow, action: str, now_ms: int) -> None:
    """The request is open, and of a kind that this action resolves."""
    require_open(row, now_ms)
    kind, may_retry = row.body["kind"], allows_retry(row.body)
    if action not in (fitting := actions_for(kind, may_retry, row.body.get("may_skip", True))):
        run = "a cancelled run" if row.body.get("run_cancelled") else "a run that is being undone"
        why = f"is of kind {kind!r}" if may_retry else f"is of {run}"
        raise InputError(
            f"request {row.id} {why}, so it takes {' or '.join(fitting)}, not {action}"
        )


def decision(
    store: StoreProtocol, row: RequestRow, action: str, by: str | None, note: str | None
) -> dict[str, Any]:
    at = as_iso(store.clock.now_ms())
    return {"request": row.id, "action": action, "by": by, "note": note, "at": at}


def record_kind(row: RequestRow) -> str:
    """Of the records that open and close the request."""
    return names.RUN_BUDGET if row.body["kind"] == "budget" else names.TASK + row.body["task_id"]


def record(store: StoreProtocol, row: RequestRow, change: Change) -> None:
    """Store a change to an open request, and mark its run for waking. Needs a transaction."""
    kind = record_kind(row)
    previous = store.latest(row.run_id, kind)
    request = change["request"] and links.without_parameters(change["request"])
    Kernel(store=store).append(
        "evidence_validator",
        "evidence",
        "COMMIT",
        kind,
        traits.as_stored({**change, "request": request}),
        row.run_id,
        evidence_refs=[previous.id] if previous else [],
    )
    if "decision" in change:
        body = {**links.without_parameters(row.body), "resolution": change["decision"]}
        store.put_request(replace(row, is_open=False, body=body))
    if change["request"] is not None:
        store.put_request(row_for(change["request"]))
    else:
        wake(store, row.run_id)


@repeated_if_lost
def close(store: StoreProtocol, request_id: str, action: str) -> None:
    """Close a request on nobody's word, unless a person got there first."""
    with store.transaction(find_request(store, request_id).run_id):
        if (row := find_request(store, request_id)).is_open:
            outcome = row.body.get("on_expiry", {}) if action == "expire" else {}
            record(store, row, changes.decided(decision(store, row, action, None, None) | outcome))


@repeated_if_lost
def remind(store: StoreProtocol, request_id: str) -> bool:
    """Store the reminder or escalation that is due. False if someone got there first."""
    with store.transaction(find_request(store, request_id).run_id):
        row = find_request(store, request_id)
        after = routing.noticed(row.body, store.clock.now_ms()) if row.is_open else None
        if after is not None:
            record(store, row, changes.reminded(after))
    return after is not None


def wake(store: StoreProtocol, run_id: str) -> None:
    """Make a waiting run due, so that a worker takes it up. Needs a transaction."""
    run, now = store.get_run(run_id), store.clock.now_ms()
    if run and run.status in RESTING_RUNS and (run.wake_ms is None or run.wake_ms > now):
        store.put_run(replace(run, wake_ms=now, updated_ms=now))
