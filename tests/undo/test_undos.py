"""An undo is a task: its options, its failures, and the tasks in doubt that come before it."""

import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import pytest
from pydantic import SecretStr

from agentic import (
    Approval,
    File,
    Holds,
    HumanInterventionPortal,
    InputError,
    NotAllowed,
    OutcomeUnknown,
    Plan,
    PlanError,
    RunFailed,
    Runs,
    RunWorker,
    ask,
    secret,
    task,
)
from agentic.stores import SqliteStore
from agentic.testing import VirtualClock, replace_step
from tests.support import Log, boom, single, statuses
from tests.undo.support import decide, go, undone


@pytest.mark.parametrize(
    ("action", "given", "expected"),
    [("retry", [], "abc"), ("answer", [None], "abc"), ("skip", [], "ac")],
)
def test_a_failed_undo_asks_and_the_earlier_ones_wait(hotels, action, given, expected):
    broken = {"b"}

    def cancel(output: str, hotel: str) -> None:
        if hotel in broken:
            raise OSError("down")
        hotels.cancel(output, hotel)

    plan = hotels.trip(hotels="abc", undo=cancel)
    result = plan.run(run_id="r")
    assert (result.status, hotels.cancelled) == ("undoing", ["c"])
    assert (statuses(result)["b~undo"], statuses(result)["a~undo"]) == ("waiting", "pending")
    assert Runs().cancel("r").requests == result.requests
    assert (plan.preview("r")["b~undo"], plan.preview("r")["a~undo"]) == ("ask", "run")
    broken.clear()
    assert decide(result, action, *given).kind == "failure"
    RunWorker([plan]).run_until_idle()
    assert undone(Runs().get("r")) == list(expected)
    assert hotels.cancelled == (["c", "b", "a"] if action == "retry" else ["c", "a"])
    with pytest.raises(RunFailed, match="Not undone: b" if action == "skip" else "undone 3"):
        plan.run(run_id="r")


def test_an_undo_is_once_unless_it_is_a_task_with_its_own_options(hotels):
    tries = []

    def cancel() -> None:
        tries.append(1)
        if len(tries) < 3:
            raise OutcomeUnknown("no reply")

    assert go(hotels.trip(hotels="a", undo=cancel)).requests[0].kind == "unknown"
    patient = task(cancel, retries=1, retry_wait=0, verify=lambda output: output is None)
    assert go(hotels.trip(hotels="a", undo=patient), "other").status == "failed"
    assert len(tries) == 3


def test_an_undo_has_its_tasks_tags_and_is_heard(hotels):
    plan, log = hotels.trip(lambda: Holds().hold("hotels") and boom(), tags=["hotels"]), Log()
    assert (go(plan).status, hotels.cancelled) == ("undoing", [])
    Holds().release("hotels")
    RunWorker([plan], observers=[log]).run_until_idle()
    assert hotels.cancelled == ["b", "a"]
    assert log.of("a~undo") == ["pending>in_progress", "output_available", "in_progress>completed"]


@pytest.mark.parametrize("undo", [boom, task(boom, approval=True)])
def test_an_undos_requests_go_to_those_who_decide_about_its_task(hotels, undo):
    plan = hotels.trip(hotels="a", undo=undo, approval=Approval(lambda p: False, to="finance"))
    result = go(plan)
    assert result.requests[0].to == ["finance"]
    with pytest.raises(NotAllowed):
        decide(result, result.requests[0].actions[0], by="bob")


def _hang(hotel: str) -> str:
    threading.Event().wait(0.3)
    return "late"


def _no_reply(hotel: str) -> str:
    raise OutcomeUnknown("no reply")


DOUBTS = {
    "timed out": task(_hang, timeout=0.01),
    "unknown": task(_no_reply),
    "refused": task(lambda hotel: "c-1", verify=lambda output: False),
    "refused once": task(lambda hotel: "c-1", verify=lambda output: False, once=True),
    "tolerated": task(_no_reply, on_failure="continue"),
}


@pytest.mark.parametrize("action", ["answer", "skip"])
@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_task_that_may_have_acted_is_asked_about_first(hotels, doubt, action):
    plan = hotels.trip()
    plan.add("c", DOUBTS[doubt].with_options(undo=hotels.cancel), hotel="c")
    result = go(plan)
    assert (result.status, hotels.cancelled) == ("undoing", [])
    with pytest.raises(InputError, match="being undone"):
        decide(result, "retry")
    request = decide(result, action, *["c-1"] * (action == "answer"))
    assert (request.task_id, request.kind, request.actions) == ("c", "unknown", ("answer", "skip"))
    result = go(plan)
    assert (result.status, result.tasks["c"].attempt) == ("failed", 1)
    assert hotels.cancelled == (["c", "b", "a"] if action == "answer" else ["b", "a"])
    assert result.tasks["c"].status == ("completed" if action == "answer" else "failed")


def test_only_a_skip_of_an_unknown_outcome_says_that_nothing_happened(hotels):
    for run_id, options in {"once": {"once": True}, "ask": {"on_failure": "ask"}}.items():
        plan = Plan("p")
        book = plan.add("c", task(_no_reply, undo=hotels.cancel, **options), hotel="c")
        plan.add("last", lambda seen: boom(), seen=book.outcome)
        decide(go(plan, run_id), "skip")
        assert go(plan, run_id).status == ("failed" if run_id == "once" else "undoing")


def test_a_task_that_raised_is_not_undone_and_a_run_that_undid_nothing_resumes(hotels):
    errors = [None, OutcomeUnknown("no reply"), OSError("full")]

    def book(hotel: str) -> str:
        if error := errors.pop():
            raise error
        return "c-1"

    plan = single(task(book, undo=hotels.cancel), hotel="c")
    assert go(plan).status == "failed"
    decide(go(plan), "skip")
    assert [go(plan).status, go(plan).status, hotels.cancelled] == ["failed", "completed", []]


def test_an_undo_gets_edited_parameters_and_runs_once_after_retries():
    got, errors = [], [OSError("down")]

    def pay(amount: int, currency: str = "EUR") -> int:
        if errors:
            raise errors.pop()
        return amount

    options = {"approval": True, "retries": 1, "retry_wait": 0, "retry_on": OSError}
    plan = Plan("p")
    paid = plan.add("pay", task(pay, undo=lambda **all: got.append(all), **options), amount=9)
    plan.add("last", boom).after(paid)
    decide(go(plan), "approve", {"amount": 4})
    go(plan)
    assert got == [{"amount": 4, "currency": "EUR", "output": 4}]


def _upload(key: SecretStr) -> File:
    return File.of(b"ticket", name="t.txt")


def _remove(output: File, key: SecretStr) -> int:
    return len(output.read()) + len(key.get_secret_value())


def test_an_undo_gets_secrets_and_files_in_another_process(monkeypatch, store_path):
    monkeypatch.setenv("UPLOAD_KEY", "hunter2hunter2")
    plan = Plan("p")
    plan.add("last", ask("Go?")).after(
        plan.add("up", task(_upload, undo=_remove), key=secret("UPLOAD_KEY"))
    )
    go(plan)
    Runs().cancel("r")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # a fork server may be older
        assert go(plan, executor=pool).tasks["up~undo"].output == 20
    assert "hunter2" not in repr([record.payload for record in Runs().store.read("r")])


def test_changed_code_is_undone_as_far_as_it_can_be_and_asks_about_the_rest(hotels):
    go(hotels.trip(ask("Go?")))
    Runs().cancel("r")
    result = go(hotels.trip(hotels="b"))
    assert (result.status, hotels.cancelled) == ("undoing", ["b"])
    assert "no longer has task 'a'" in decide(result, "retry").failure.message
    assert (go(hotels.trip()).status, hotels.cancelled) == ("cancelled", ["b", "a"])


def test_an_undo_that_was_added_later_applies(hotels):
    go(hotels.trip(ask("Go?"), undo=None))
    decide(go(plan := hotels.trip(ask("Go?"))), "reject")
    assert (go(plan).status, hotels.cancelled) == ("rejected", ["b", "a"])


def test_fresh_evidence_does_not_repeat_a_task_with_an_undo(hotels, store_path):
    prices, plan, clock = iter("ab"), Plan("p"), VirtualClock()
    price = plan.add("price", task(lambda: next(prices), ttl=10))
    booked = plan.add("book", hotels.book(), hotel=price.output)
    plan.add(
        "pay", task(lambda ref, hotel: hotel, approval=True), ref=booked.output, hotel=price.output
    )
    with SqliteStore(store_path, clock=clock) as store:
        [request] = plan.run(run_id="r", store=store).requests
        HumanInterventionPortal(store).approve(request.id)
        clock.ms += 60_000
        assert plan.run(run_id="r", store=store).outputs["price"] == "b"
    assert hotels.booked == ["a"]


def test_a_test_can_replace_an_undo(hotels):
    got = []
    go(replace_step(hotels.trip(), "a~undo", lambda output, hotel: got.append(output)))
    assert (got, hotels.cancelled) == (["a-1"], ["b"])
    with pytest.raises(PlanError, match="no undo"):
        replace_step(hotels.trip(), "last~undo", boom)


def test_an_undo_binds_as_its_task_does():
    got = []

    class Desk:
        def cancel(self, output: str, city: str) -> None:
            got.append((self, output, city))

        @task(undo=cancel)
        def book(self, city: str, hotel: str) -> str:
            return hotel

    desk, plan = Desk(), Plan("p")
    plan.add("last", boom).after(plan.add("book", partial(desk.book, city="Oslo"), hotel="a"))
    go(plan)
    assert got == [(desk, "a", "Oslo")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"undo": "cancel"}, "undo.*must be a function"),
        ({"undo": boom, "cache": 60}, "a task with undo must take effect"),
        ({"undo": boom, "ttl": 60}, "not refreshed"),
        ({"undo": task(boom, undo=boom)}, "cannot have undo"),
        ({"undo": task(boom, cache=60)}, "cannot have cache"),
        ({"undo": lambda hotle: None}, "hotle.*hotel"),
        ({"fallback": task(_hang, undo=boom)}, "without its undo"),
    ],
)
def test_a_bad_undo_is_refused_before_anything_runs(options, message):
    with pytest.raises(PlanError, match=f"(?s){message}"):
        single(task(_no_reply, **options), hotel="a").check()
