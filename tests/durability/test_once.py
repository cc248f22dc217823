"""`once`, approvals with conditions, and failures that go to a person."""

import threading

import pytest

from agentic import (
    Approval,
    Context,
    HumanInterventionPortal,
    InputError,
    Plan,
    RequestClosed,
    Runs,
    ask,
    task,
)
from agentic.stores import MemoryStore
from agentic.testing import VirtualClock
from tests.support import Calls, boom, echo, single, statuses, until


@pytest.fixture
def portal():
    return HumanInterventionPortal()


def once(calls, result, **options):
    safe = {"retries": 2, "retry_wait": 0, "retry_on": ConnectionRefusedError}
    return task(calls.of("pay", result), once=True, **{**safe, **options})


@pytest.mark.parametrize(
    ("result", "options", "expected"),
    [
        (ConnectionRefusedError(), {}, ["pay"] * 3 + ["spare"]),
        (ValueError(), {}, ["pay"]),
        (1, {"verify": lambda output: False, "retry_on": Exception}, ["pay"]),
        (1, {"output_schema": {"type": "string"}, "retry_on": Exception}, ["pay"]),
        (object(), {"retry_on": Exception}, ["pay"]),
    ],
)
def test_a_once_task_repeats_only_after_the_errors_it_names(result, options, expected):
    calls = Calls()
    single(once(calls, result, fallback=calls.of("spare"), **options)).run(check=False)
    assert calls == expected


def test_a_once_task_that_times_out_is_unknown_until_a_person_retries(portal):
    calls, release = Calls(), threading.Event()
    plan = single(once(calls, lambda: release.wait(30), timeout=0.2, retry_on=Exception))
    (request,) = plan.run(run_id="r").requests
    release.set()
    assert (request.kind, request.failure.type) == ("unknown", "TimeoutError")
    assert (plan.run(run_id="r").status, calls) == ("waiting", ["pay"])
    portal.retry(request.id, force=True)
    assert (plan.run(run_id="r").outputs, calls) == ({"t": True}, ["pay"] * 2)


def test_resuming_a_failed_run_retries_ordinary_tasks_and_asks_about_once_tasks():
    calls, plan = Calls(), Plan("p")
    plan.add("ordinary", task(calls.of("ordinary", OSError()), retries=1, retry_wait=0))
    plan.add("pay", once(calls, ValueError()))
    assert plan.run(run_id="r", check=False).status == "failed"
    resumed = plan.run(run_id="r")
    assert (calls.count("ordinary"), calls.count("pay")) == (4, 1)
    assert (resumed.status, resumed.requests[0].kind) == ("waiting", "failure")


def test_a_failure_that_was_acted_on_is_not_tried_again():
    calls, plan = Calls(), Plan("p")
    probe = plan.add("probe", echo, value=1).after(
        plan.add("deploy", calls.of("deploy", OSError()))
    )
    plan.add("rollback", calls.of("rollback"), outcome=probe.outcome)
    assert [plan.run(run_id="r", check=False).status for _ in range(2)] == ["failed"] * 2
    assert calls == ["deploy", "rollback"]


def test_an_approval_covers_declared_retries_and_no_more(portal):
    calls = Calls()
    plan = single(once(calls, ConnectionRefusedError(), approval=True, on_failure="ask"))
    portal.approve(plan.run(run_id="r").requests[0].id)
    (request,) = plan.run(run_id="r").requests
    assert (request.kind, len(calls)) == ("failure", 3)
    portal.retry(request.id)
    assert (plan.run(run_id="r").requests[0].kind, len(calls)) == ("failure", 6)


def test_two_approvers_must_be_two_and_an_edit_starts_over(portal):
    plan = single(task(echo, approval=Approval(count=2)), value=500)
    first = plan.run(run_id="r").requests[0].id
    portal.approve(first, by="Finance")
    for name in (" finance ", None):
        with pytest.raises(InputError):
            portal.approve(first, by=name)
    second = portal.approve(first, {"value": 80}, by="legal").id
    with pytest.raises(RequestClosed, match=second):
        portal.approve(first, by="audit")
    (request,) = plan.run(run_id="r").requests
    assert (request.id, request.parameters) == (second, {"value": 80})
    portal.approve(second, by="finance")
    assert plan.run(run_id="r").outputs == {"t": 80}


def test_one_persons_retry_does_not_stand_for_two_approvers(portal):
    calls = Calls()
    plan = single(task(calls.of("pay", OSError()), approval=Approval(count=2), on_failure="ask"))
    id = plan.run(run_id="r").requests[0].id
    portal.approve(id, by="finance"), portal.approve(id, by="legal")
    portal.retry(plan.run(run_id="r").requests[0].id, by="finance")
    assert (plan.run(run_id="r").requests[0].kind, calls) == ("approval", ["pay"])


@pytest.mark.parametrize("step", [task(boom, approval=Approval(expires=60)), ask("?", expires=60)])
def test_an_expired_request_counts_as_rejected(step):
    store, plan = MemoryStore(clock=VirtualClock()), single(step)
    portal = HumanInterventionPortal(store)
    id = plan.run(run_id="r", store=store).requests[0].id
    store.clock.ms += 60_000
    assert portal.pending() == []
    with pytest.raises(RequestClosed, match="expired"):
        portal.reject(id)
    assert plan.run(run_id="r", store=store).status == "rejected"
    assert plan.run(store=store, wait=True).status == "rejected"


def test_a_long_pause_uses_no_attempt_and_no_timeout():
    store = MemoryStore(clock=VirtualClock())
    plan = single(once(Calls(), "paid", approval=True, timeout=1))
    id = plan.run(run_id="r", store=store).requests[0].id
    store.clock.ms += 60_000
    HumanInterventionPortal(store).approve(id)
    done = plan.run(run_id="r", store=store).tasks["t"]
    assert (done.output, done.attempt) == ("paid", 1)


class AuthenticationError(Exception):
    pass


class ExpiredKey(AuthenticationError):
    pass


@pytest.mark.parametrize(
    ("error", "options", "status"),
    [
        (ExpiredKey(), {}, "waiting"),
        (ExpiredKey(), {"escalate": []}, "failed"),
        (KeyError(), {}, "failed"),
        (KeyError(), {"escalate": ["KeyError"]}, "waiting"),
    ],
)
def test_escalate_names_the_failures_that_go_to_a_person(error, options, status):
    plan = Plan("p", **options)
    plan.add("t", Calls().of("t", error))
    assert plan.run(check=False).status == status


def test_a_persons_output_meets_the_schema_but_no_check_overrules_it(portal):
    @task(on_failure="ask", verify=lambda output: False)
    def count() -> int:
        return 0

    plan = single(count)
    id = plan.run(run_id="r").requests[0].id
    with pytest.raises(InputError):
        portal.answer(id, "many")
    portal.answer(id, "7")
    assert plan.run(run_id="r").outputs == {"t": 7}


def test_a_person_can_mend_invalid_input_or_skip(portal):
    def half(n: int) -> int:
        return n // 2

    plan = Plan("p")
    for id in ("mended", "skipped"):
        step = plan.add(id, task(half, on_failure="ask"), n=plan.input["n"])
    plan.add("after", echo, value=step.output.default("none"))
    mended, skipped = plan.run({"n": "ten"}, run_id="r").requests
    portal.retry(mended.id, {"n": 10})
    portal.skip(skipped.id)
    assert plan.run(run_id="r").outputs == {"mended": 5, "after": "none"}


def test_an_answer_after_a_cancel_is_refused_aloud(portal):
    plan = single(task(boom, approval=True))
    id = plan.run(run_id="r").requests[0].id
    Runs().cancel("r", by="on-call")
    with pytest.raises(RequestClosed, match="cancelled with its run by on-call"):
        portal.approve(id)
    assert statuses(plan.run(run_id="r")) == {"t": "cancelled"}


def test_a_cancel_still_stores_what_a_running_payment_did():
    @task(once=True)
    def pay(ctx: Context):
        Runs().cancel(ctx.run_id)
        until(lambda: ctx.cancelled)
        return "receipt"

    plan = single(pay)
    plan.add("next", boom).after(plan.steps["t"])
    result = plan.run(run_id="r")
    assert (result.status, result.outputs) == ("cancelled", {"t": "receipt"})
    assert statuses(Runs().get("r")) == {"t": "completed", "next": "cancelled"}


def test_prune_removes_finished_runs_whole_and_spares_the_rest(portal):
    store = MemoryStore(clock=VirtualClock())
    runs, paused, quick = Runs(store), single(ask("?")), single(echo, value=1)
    paused.run(run_id="paused", store=store)
    paused.submit(run_id="queued", store=store)
    request = paused.run(run_id="cancelled", store=store).requests[0]
    runs.cancel("cancelled")
    old = [quick.run(store=store).run_id for _ in range(1200)]
    store.clock.ms += 61_000
    quick.run(run_id="recent", store=store)
    assert runs.prune(older_than=60) == 1201
    assert {run.run_id for run in runs.list()} == {"paused", "queued", "recent"}
    assert (store.read(old[0]), store.get_request(request.id)) == ([], None)
