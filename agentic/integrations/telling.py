"""What a model is told of a tool call that did not simply run as it asked."""

from __future__ import annotations

import re
from typing import Any

from agentic import strict_json
from agentic.errors import Rejected, TaskFailed
from agentic.tasks.calls import Call
from agentic.text import shorten

_LONGEST_MESSAGE = 2000
# Another process's error may bring one along in its message.
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n(?:[ \t].*\n?)*")


def of_rejection(rejected: Rejected) -> str:
    if rejected.expired:
        return "Nobody approved this call in time, so it did not run."
    note = f" Their note: {rejected.note}" if rejected.note else ""
    return f"A person rejected this call, so it did not run.{note}"


def without_traceback(message: str) -> str:
    return _TRACEBACK.sub("", message)


def of_failure(error: TaskFailed) -> str:
    return f"This call failed: {shorten(without_traceback(str(error.failure)), _LONGEST_MESSAGE)}"


def of_decision(call: Call[Any]) -> str | None:
    """What goes with the result of a call that has ended. A person's answer needs nothing."""
    decision = call.decision or {}
    note = f" Their note: {decision['note']}" if decision.get("note") else ""
    if decision.get("action") == "skip":
        return f"A person skipped this call, so it has no result.{note}"
    if decision.get("edits"):
        ran = strict_json.dumps(call.parameters)
        return f"A person edited this call, and it ran with {ran}.{note}"
    return None
