"""Each way in which a task changes. A change is stored as one record's payload."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from agentic.tasks.amounts import TOKENS, Amounts
from agentic.tasks.failure import Failure
from agentic.tasks.state import Change, TaskState
from agentic.text import brief

FRESH_ATTEMPTS: Change = {"failures": 0, "cuts": 0, "fallback": False, "tolerated": False}
_KEPT = (
    "output",
    "parameters",
    "produced_ms",
    "by_person",
    "once",
    "note",
    "tool",
    "version",
    "cached",
    "secrets",
    "routing",
)


# Attempts


def started(attempt: int, known: Change) -> Change:
    return {"status": "in_progress", "attempt": attempt, **known}


def as_once(process: str) -> Change:
    return {"once": True, "granted": True, "process": process}


def with_undo(process: str) -> Change:
    return {"may_have_acted": "started", "process": process}


def acted(task: TaskState, how: str | bool) -> Change:
    """What an attempt may have done, if the task has an undo."""
    return {} if task.may_have_acted is None else {"may_have_acted": how}


def spent(sums: Amounts) -> Change:
    change: Change = {"tokens": int(sums[TOKENS])} if TOKENS in sums else {}
    if others := {name: str(amount) for name, amount in sums.items() if name != TOKENS}:
        change["spent"] = others
    return change


def verifying() -> Change:
    return {"status": "verifying"}


def verified(result: dict[str, Any]) -> Change:
    return {"verification": result}


def attempt_failed(failure: Failure) -> Change:
    return {"failure": failure.to_dict()}


def retrying(how: Change | None = None) -> Change:
    return {**(how or {}), "status": "retrying"}


# Ends


def completed(output: Any) -> Change:
    return {"status": "completed", "output": output}


def reused(output: Any, run_id: str) -> Change:
    return {"status": "completed", "output": output, "cached": run_id}


def answered(output: Any) -> Change:
    return {"status": "completed", "output": output, "by_person": True}


def defaulted(output: Any) -> Change:
    return {**completed(output), "note": "The request expired, so its default is the answer."}


def kept_from(prior: TaskState) -> Change:
    """Completed, as that task of another run was."""
    kept = {name: getattr(prior, name) for name in _KEPT if prior.has(name)}
    return {**cast(Change, kept), "status": "completed"}


def decided_as(prior: TaskState) -> Change:
    return {} if prior.decided is None else {"decided": prior.decided}


def failed(*, is_tolerated: bool = False) -> Change:
    return {"tolerated": True, "status": "failed"} if is_tolerated else {"status": "failed"}


def skipped(*, is_lost: bool = False) -> Change:
    return {"status": "skipped", "lost": True} if is_lost else {"status": "skipped"}


def skipped_by_person() -> Change:
    return {"status": "skipped", "by_person": True}


def rejected(*, has_expired: bool = False) -> Change:
    note: Change = {"note": "The request expired."} if has_expired else {}
    return {"status": "rejected", **note}


def as_it_was(status: str) -> Change:
    """The end that it had before a person was asked what it did."""
    return {"status": status, "was": None}


def withdrawn(task: TaskState) -> Change:
    """Its start was stored, and its function never called."""
    return {**cancelled(), **acted(task, False)}


def cancelled() -> Change:
    return {"status": "cancelled"}


# Waits


def waiting() -> Change:
    return {"status": "waiting"}


def asked(request: dict[str, Any], also: Change) -> Change:
    return {"status": "waiting", **also, "request": request}


def request_updated(request: dict[str, Any]) -> Change:
    return {"request": request}


def reminded(request: dict[str, Any]) -> Change:
    return {"request": request, "reminder": request["reminders"]}


def decided(decision: dict[str, Any], successor: dict[str, Any] | None = None) -> Change:
    return {"request": successor, "decision": decision}


def held(record_id: str, note: str, parameters: Mapping[str, Any]) -> Change:
    shown = {name: brief(parameters[name], 200) for name in [*parameters][:20]}
    return {"status": "waiting", "hold": record_id, "note": note, "held_with": shown}


def sleeping(seconds: float, due_ms: int) -> Change:
    return {"status": "waiting", "due_ms": due_ms, "parameters": {"seconds": seconds}}


def awaiting(name: str, due_ms: int | None) -> Change:
    return {"status": "waiting", "awaits": name, "due_ms": due_ms, "parameters": {"name": name}}


# Taking an end back


def pending() -> Change:
    return {"status": "pending"}


def revived() -> Change:
    return {"status": "pending", "failure": None, "tolerated": False}


def no_longer_lost() -> Change:
    return {"status": "pending", "lost": False, "failure": None}


def stale(why: str) -> Change:
    return {"status": "pending", "redo": why}


# Groups


def opened(group: str, parameters: Mapping[str, Any], members: list[str]) -> Change:
    return {"group": group, "parameters": parameters, "members": members}


def unopened() -> Change:
    return {"group": None, "members": []}


def member_added(id: str) -> Change:
    return {"round": id}


def group_ended(how: str | None) -> Change:
    return {"ended": how}


def dropped(how: str) -> Change:
    return {"redo": "outdated", "dropped": how, "ended": None}


def retired(is_retired: bool) -> Change:
    return {"retired": is_retired}


def function_returned(output: Any) -> Change:
    return {"ended": "completed", "output": output}


def function_rejected(decided: dict[str, Any]) -> Change:
    return {"ended": "rejected", "decided": decided}
