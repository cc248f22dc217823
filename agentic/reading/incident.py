"""What a run's page says first: what failed, who stopped it, and what it was given and gave."""

from __future__ import annotations

from itertools import islice
from typing import Any

from agentic.journal import names
from agentic.reading import logs, overview
from agentic.reading.task_detail import Excerpt
from agentic.stores import StoreProtocol

Json = dict[str, Any]

_MOST_FAILURES = 3
_MOST_OUTPUTS = 5
# A group's output is gathered by reading the whole run.
_MOST_GATHERED = 500


def failures(store: StoreProtocol, run: Json) -> list[Json]:
    """The first tasks whose failure ended the run, each with the end of its log."""
    run_id = run["run_id"]
    if run["status"] not in ("failed", "undoing"):
        return []
    if "failure" in run:
        # The flow caught the others.
        ids = [run["failed_at"]] if run["failed_at"] else []
    else:
        failed = overview.tasks_with(store, run_id, "failed")
        ids = [*islice((row["id"] for row in failed if not row["is_tolerated"]), _MOST_FAILURES)]
    tasks = (Excerpt(store, run_id, id).task for id in ids)
    return [
        {"id": task.id, "attempts": task.attempt, "logs": logs.last(store, run_id, task.id, 20)}
        | {"failure": task.failure or run.get("failure")}
        for task in tasks
    ]


def steered(store: StoreProtocol, run: Json) -> Json | None:
    """Who cancelled the run, or else last resumed it: `action`, `by`, `note` and `at_ms`."""
    for record in reversed(store.read_kind(run["run_id"], names.RUN_STATUS)):
        said = record.payload
        action = {"cancelled": "cancelled", "queued": "resumed"}.get(
            said.get("then", said["status"])
        )
        if action and (said.get("by") or said.get("note")):
            signed = {"by": said.get("by"), "note": said.get("note")}
            return {"action": action, **signed, "at_ms": record.prov.ts_ms}
    return None


def inputs(store: StoreProtocol, run_id: str) -> Json:
    return dict(Excerpt(store, run_id, "").task.parameters)


def last_outputs(store: StoreProtocol, run: Json) -> Json:
    """Of a graph's completed steps that no completed step follows."""
    done = [s for s in run["steps"] if s["status"] == "completed" and "/" not in s["path"]]
    followed = {path for step in done for path in step["after"]}
    is_small = sum(run["counts"].values()) <= _MOST_GATHERED
    last = [
        step["path"]
        for step in done
        if step["path"] not in followed and not step["path"].endswith(names.UNDO)
        if step["layers"] == ["task"] or (is_small and step["layers"][0] != "calls")
    ]
    return {
        path: Excerpt(store, run["run_id"], path, whole=True).output()
        for path in last[-_MOST_OUTPUTS:]
    }
