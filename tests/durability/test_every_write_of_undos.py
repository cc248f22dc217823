"""Fail the Nth store write of a run that is undone, for every N: no undo is lost or repeated."""

from itertools import count

import pytest

from agentic import HumanInterventionPortal, OutcomeUnknown, Plan, Runs, ask, flow, task
from tests.durability.faults import FaultySqlite, Injected, Inline, assert_sound
from tests.support import boom


def build(kind, ending, booked, cancelled):
    def cancel(output: str) -> None:
        if output == "b" and "down" not in booked:
            booked.add("down")
            raise OSError("down")
        cancelled.append(output)

    @task(undo=cancel, on_failure="continue")
    def book(hotel: str) -> str:
        booked.add(hotel)
        if hotel == "c":
            raise OutcomeUnknown("no reply")
        return hotel

    @flow
    def trip() -> None:
        book.with_options(once=True)("a"), book("b"), book("c")

    @flow
    def careful() -> None:
        try:
            trip()
        except OutcomeUnknown:
            boom() if ending == "failed" else flow.ask("Go?")

    plan = Plan("trip")
    first = plan.add("a", book.with_options(once=True), hotel="a")
    last = plan.add("c", book, hotel="c").after(plan.add("b", book, hotel="b").after(first))
    end = (lambda seen: boom()) if ending == "failed" else ask("Go?")
    plan.add("last", end, seen=last.outcome["status"])
    return plan if kind == "graph" else careful


def decide(store, request, ending, booked, cancelled):
    """As a person would: look at what really happened."""
    portal, id, given = HumanInterventionPortal(store), request.id, request.parameters
    if request.kind == "question":
        portal.reject(id) if ending == "rejected" else Runs(store).cancel("r")
    elif "output" in given:
        portal.answer(id, None) if given["output"] in cancelled else portal.retry(id)
    else:
        portal.answer(id, given["hotel"]) if given["hotel"] in booked else portal.retry(id)


def play(path, fail_at, kind, ending):
    booked, cancelled, was_hit = set(), [], False
    plan, store = build(kind, ending, booked, cancelled), FaultySqlite(path)
    store.arm(fail_at)
    for _ in range(20):
        try:
            result = plan.run(run_id="r", store=store, executor=Inline(), check=False)
            if result.status not in ("waiting", "undoing"):
                break
            for request in result.requests:
                decide(store, request, ending, booked, cancelled)
        except Injected:
            was_hit = True
            store.close()
            store = FaultySqlite(path)
    with store:
        assert_sound(store, "r")
    assert (result.status, cancelled) == (ending, ["c", "b", "a"]), f"fault {fail_at}"
    assert sum(task.undone for task in result.tasks.values()) == 3
    return was_hit


@pytest.mark.parametrize(
    ("kind", "ending"), [("graph", "failed"), ("graph", "cancelled"), ("flow", "rejected")]
)
def test_every_fault_leaves_each_task_undone_once(tmp_path, kind, ending):
    hits = next(n for n in count(1) if not play(tmp_path / f"{n}.db", n, kind, ending))
    assert hits > 30
