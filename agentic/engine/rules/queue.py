"""A run begins only at its time and in its turn, and is cancelled at its deadline."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from agentic.errors import PlanChanged
from agentic.intervention.cancel import cancel_run
from agentic.journal import lines, names
from agentic.journal.state import RunState
from agentic.journal.writer import Journal

_STOPPED_BY_DEADLINE = frozenset({"queued", "running", "waiting", "failed"})


def admit(journal: Journal) -> bool:
    """False if the run must stay queued. A failed one goes to the end of its line."""
    state, terms = journal.state, journal.state.terms
    if (terms.order_key is None and terms.not_before_ms is None) or is_overdue(journal):
        return True
    if state.status == "failed" and terms.order_key is not None:
        journal.stage_for_run(names.RUN_STATUS, {"status": "queued"})
    if state.status != "queued":
        return True
    if journal.staged:
        journal.commit()
    return lines.may_begin(journal.store, state.run_id, terms, journal.claim)


def has_deadline(state: RunState) -> bool:
    return state.terms.deadline_ms is not None and state.status in _STOPPED_BY_DEADLINE


def is_overdue(journal: Journal) -> bool:
    state = journal.state
    return has_deadline(state) and state.terms.is_overdue(journal.store.clock.now_ms())


def cancel_overdue(journal: Journal) -> None:
    cancel_run(journal.store, journal.state.run_id, "deadline", None)
    journal.has_news = True


@contextmanager
def cancelled_if_unfit(journal: Journal) -> Iterator[None]:
    """Code that no longer fits a run does not keep it from its deadline."""
    was_overdue = is_overdue(journal)
    try:
        yield
    except PlanChanged:
        if was_overdue:
            cancel_overdue(journal)
        raise
