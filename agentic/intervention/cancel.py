"""Cancelling a run, from any process. An effect that may have happened stays in the inbox."""

from collections.abc import Container
from typing import Any

from agentic.intervention import decisions, first_start, routing
from agentic.intervention.status import set_status
from agentic.journal import changes, undoing
from agentic.journal.entries import TaskEntry
from agentic.journal.state import RunState, find_run
from agentic.journal.writer import Journal
from agentic.stores import StoreProtocol
from agentic.stores.fleet import repeated_if_lost
from agentic.tasks.failure import Failure
from agentic.tasks.state import Change, TaskState
from agentic.tasks.status import ENDED, FINISHED_RUNS, RUNNING

_PAST_CANCELLING = FINISHED_RUNS | {"undoing"}


@repeated_if_lost
def cancel_run(
    store: StoreProtocol, run_id: str, by: str | None, note: str | None, *, is_moving: bool = False
) -> None:
    """From this commit on, nothing starts but undos. A finished or undoing run stays as it is.

    A run that moves to another store takes its unknown outcomes and its undos with it.
    """
    if find_run(store, run_id).status in _PAST_CANCELLING:
        return
    # Most of a large run is read before other writers are kept out.
    state = RunState(run_id)
    seq = state.catch_up(store, 0)
    with store.transaction(run_id):
        if (row := find_run(store, run_id)).status in _PAST_CANCELLING:
            return
        for request in store.open_requests(run_id):
            if request.kind == "unknown" and not is_moving:
                body = request.body | _asked_after_cancel(request.body["task_id"])
                decisions.record(store, request, changes.request_updated(body))
            else:
                decision = decisions.decision(store, request, "cancel", by, note)
                decisions.record(store, request, changes.decided(decision))
        state.catch_up(store, seq)
        for task in () if is_moving else state.tasks.values():
            if task.once and task.status in RUNNING:
                body = _unknown_outcome(store, state, task)
                decisions.record(store, decisions.row_for(body), changes.request_updated(body))
        told = {"status": "cancelled", "by": by, "note": note}
        if not is_moving:
            told = undoing.ending(state, "cancelled", by=by, note=note)
        set_status(store, row, state, told)
    end_tasks_unless_driven(store, run_id)


def _asked_after_cancel(task_id: str) -> dict[str, Any]:
    question = (
        f"The run was cancelled after task {task_id} had started, so it may or may not have taken "
        "effect. Check, and answer with its output, or skip it if nothing happened."
    )
    return {"question": question, "run_cancelled": True}


def _unknown_outcome(store: StoreProtocol, state: RunState, task: TaskState) -> dict[str, Any]:
    """Opened with the cancel, since a driver that is to store the result may die first."""
    call = first_start.call_of(task)
    has_ended, late = first_start.look_up(store, state.run_id, task.id, call)
    return {
        **decisions.new_request(state, task.id, "unknown", "", store.clock.now_ms()),
        "parameters": task.parameters,
        "basis": task.basis,
        "failure": Failure("CutOff", "its run was cancelled before a result was stored").to_dict(),
        **_asked_after_cancel(task.id),
        **task.answer_rules,
        **({} if has_ended else {"call": call}),
        **({"late": late} if late else {}),
        **({"routing": routing.timed(task.routing, store.clock.now_ms())} if task.routing else {}),
    }


def end_tasks_unless_driven(store: StoreProtocol, run_id: str) -> None:
    """A cancelled run's live driver sees the news and ends its tasks. Else that falls to us."""
    if (claim := store.claim(run_id)) is not None:
        try:
            journal = Journal(store, run_id, claim)
            journal.load()
            if journal.state.is_cancelled:
                end_tasks(journal)
                journal.commit()
        finally:
            claim.release()


def end_tasks(journal: Journal, spare: Container[str] = ()) -> None:
    for task in journal.state.walk():
        if task.is_task and task.status not in ENDED and task.id not in spare:
            change = ending_of(task)
            if change["status"] != task.status:
                journal.stage(TaskEntry(task, change))


def ending_of(task: TaskState) -> Change:
    if task.request is not None and task.request.get("run_cancelled"):
        return changes.waiting()
    if task.attempt and task.decision is not None and task.decision["action"] == "answer":
        return changes.answered(task.decision["value"])
    # Only an error that `retry_on` names says that nothing happened.
    has_failed = task.once and task.failure and task.status != "retrying"
    return changes.failed() if has_failed else changes.cancelled()
