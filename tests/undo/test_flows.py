import asyncio
from contextlib import suppress

import pytest

from agentic import OutcomeUnknown, Plan, RunFailed, Runs, RunWorker, each, flow, task
from tests.undo.support import decide, go, undone


def test_a_flow_that_raises_is_undone(hotels):
    book = hotels.book()

    @flow
    def trip() -> None:
        book("a"), book("b")
        raise ValueError("no flights")

    with pytest.raises(RunFailed, match=r"own code.*no flights"):
        trip.run(run_id="r")
    result = go(trip)
    assert (result.failure.type, undone(result)) == ("ValueError", ["reserve", "reserve#2"])
    assert hotels.cancelled == ["b", "a"]
    assert result.tasks["reserve#2~undo"].status == "completed"


def test_a_worker_finds_the_undos_inside_ended_sub_flows_and_graphs(hotels):
    graph = Plan("graph")
    graph.add("book", hotels.book(), hotel=graph.input["hotel"])

    @flow
    async def inner(hotel: str) -> None:
        # Only running the function can give this undo.
        await asyncio.gather(
            flow.step("own", hotels.book(undo=lambda: hotels.cancelled.append(hotel)), hotel=hotel)
        )

    @flow
    def outer(hotel: str) -> None:
        inner(hotel)
        graph.start(hotel=hotel.upper()).result()

    plan = Plan("p")
    trips = plan.add("trips", outer, hotel=each(["a", "b"]))
    plan.add("last", task(lambda: None, approval=True)).after(trips)
    go(plan, concurrency=1)
    Runs().cancel("r")
    RunWorker([plan]).run_until_idle()
    assert (len(hotels.booked), hotels.cancelled) == (4, hotels.booked[::-1])
    assert Runs().get("r").status == "cancelled"


def test_a_cancelled_flow_starts_nothing_while_it_is_undone(hotels):
    book = hotels.book()

    @flow
    def trip() -> None:
        book("a")
        try:
            flow.ask("Go?")
        finally:
            book("never")

    go(trip)
    Runs().cancel("r")
    assert (go(trip).status, hotels.booked, hotels.cancelled) == ("cancelled", ["a"], ["a"])


def test_an_answer_about_a_caught_failure_hides_no_later_call(hotels):
    @task(undo=hotels.cancel)
    def first_choice(hotel: str) -> str:
        raise OutcomeUnknown("no reply")

    @flow
    def trip() -> None:
        try:
            first_choice("a")
        except OutcomeUnknown:
            hotels.book(undo=task(hotels.cancel, approval=True))("b")
        raise ValueError("no flights")

    decide(go(trip), "answer", "a-1")
    assert decide(go(trip), "approve").task_id == "reserve~undo"
    assert (go(trip).status, hotels.cancelled) == ("failed", ["a", "b"])


def test_a_flow_that_undid_nothing_resumes_with_its_results_in_their_old_order(hotels):
    errors = [None, ValueError("no flights")]

    @task(undo=hotels.cancel)
    def first_choice(hotel: str) -> str:
        raise OutcomeUnknown("no reply")

    def fly() -> None:
        if error := errors.pop():
            raise error

    @flow
    async def trip() -> None:
        with suppress(OutcomeUnknown):
            await first_choice("a")
        await flow.step("note", lambda: None)
        await flow.step("fly", fly)

    decide(go(trip), "skip")
    assert [go(trip).status, go(trip).status] == ["failed", "completed"]


def test_a_flow_that_catches_a_rejection_keeps_what_it_did(hotels):
    @flow
    def trip() -> None:
        hotels.book()("a")
        with suppress(Exception):
            flow.ask("Upgrade?")

    decide(go(trip), "reject")
    assert (go(trip).status, hotels.cancelled) == ("completed", [])


def test_a_flow_that_no_longer_makes_the_call_asks(hotels):
    def trip(hotel):
        def trip() -> None:
            hotels.book()(hotel)
            flow.ask("Go?")

        return flow(trip)

    go(trip("a"))
    Runs().cancel("r")
    assert decide(go(trip("b")), "retry").failure.type == "PlanChanged"
    assert (go(trip("a")).status, hotels.booked, hotels.cancelled) == ("cancelled", ["a"], ["a"])
