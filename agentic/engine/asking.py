"""Opening requests."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentic.engine.live import LiveRun, sources_of
from agentic.engine.node import Node
from agentic.intervention.decisions import new_request_id
from agentic.tasks.state import Change


def open_request(
    run: LiveRun,
    node: Node,
    kind: str,
    question: str,
    parameters: Mapping[str, Any],
    basis: str | None,
    *,
    expires: float | None = None,
    also: Change | None = None,
    **details: Any,
) -> None:
    """The request holds all that deciding it takes, because the portal has no plan."""
    now = run.clock.now_ms()
    request = {
        "id": new_request_id(),
        "run_id": run.state.run_id,
        "task_id": node.id,
        "plan": run.state.plan,
        "kind": kind,
        "question": question,
        "parameters": parameters,
        "basis": basis,
        "created_ms": now,
    } | {key: value for key, value in details.items() if value not in (None, [])}
    node.fresh_since, node.is_inherited = None, False
    if expires is not None:
        request["expires_ms"] = due_ms = now + round(expires * 1000)
        run.scheduler.set_timer(node, due_ms)
    sources = [*sources_of(node), *(record["id"] for record in details.get("evidence") or ())]
    run.change(node, {"status": "waiting", **(also or {}), "request": request}, sources)
