"""A `once` function that is still running when its attempt times out or its run is cancelled."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import pytest

from agentic import (
    Context,
    HumanInterventionPortal,
    InputError,
    OutcomeUnknown,
    RequestClosed,
    Runs,
    task,
)
from agentic.engine import turns as driver
from agentic.intervention import liveness
from tests.durability.faults import assert_sound
from tests.support import single, until


class Payment:
    def __init__(self, result="receipt", **options):
        self.is_inside, self.may_end, self.paid = threading.Event(), threading.Event(), []
        self.result, self.portal, self.runs = result, HumanInterventionPortal(), Runs()
        self.plan = single(task(self.pay, once=True, **options))

    def pay(self) -> str:
        self.is_inside.set()
        self.may_end.wait(30)
        self.paid.append("paid")
        if isinstance(self.result, BaseException):
            raise self.result
        return self.result

    def cancelled_inside(self, then=lambda: None):
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.plan.run, run_id="r")
            assert self.is_inside.wait(30)
            self.runs.cancel("r")
            then()
            return running.result()


def test_no_retry_beside_a_thread_that_timed_out():
    payment = Payment(timeout=0.05)
    [request] = payment.plan.run(run_id="r").requests
    assert request.may_be_running
    with pytest.raises(InputError, match="force=True"):
        payment.portal.retry(request.id)
    payment.may_end.set()
    assert until(lambda: payment.portal.get(request.id).late) == {"output": "receipt"}
    with pytest.raises(RequestClosed, match="check again"):
        payment.portal.retry(request.id)
    [again] = payment.portal.pending()
    assert (again.late, again.may_be_running) == ({"output": "receipt"}, False)
    payment.portal.answer(again.id, again.late["output"])
    assert (payment.plan.run(run_id="r").outputs, payment.paid) == ({"t": "receipt"}, ["paid"])
    assert_sound(payment.runs.store, "r")


def test_a_forced_retry_is_stored():
    payment = Payment(timeout=0.05)
    [request] = payment.plan.run(run_id="r").requests
    with pytest.raises(InputError, match="True or False"):
        payment.portal.retry(request.id, force="no")
    payment.portal.retry(request.id, force=True)
    assert payment.portal.get(request.id).resolution["force"] is True
    payment.may_end.set()


def test_an_async_task_that_timed_out_may_have_left_a_thread_at_work():
    payment = Payment()

    async def pay():
        await asyncio.to_thread(payment.pay)

    [request] = single(task(pay, once=True, timeout=0.05)).run().requests
    with pytest.raises(InputError, match="may still be running"):
        payment.portal.retry(request.id)
    payment.may_end.set()


def test_a_fork_is_not_approved_beside_its_sources_running_start():
    payment = Payment(timeout=0.05)
    [first] = payment.plan.run(run_id="r").requests
    [request] = payment.plan.fork("r").requests
    with pytest.raises(InputError, match="of run r may still be running"):
        payment.portal.approve(request.id)
    payment.may_end.set()
    until(lambda: payment.portal.get(first.id).late)
    with pytest.raises(RequestClosed, match="Check again"):
        payment.portal.approve(request.id)
    payment.portal.approve(payment.portal.pending(request.run_id)[0].id)


def test_a_result_that_comes_after_a_skip_is_on_the_closed_request(caplog):
    payment = Payment(timeout=0.05)
    [request] = payment.plan.run(run_id="r").requests
    payment.portal.skip(request.id)
    payment.may_end.set()
    assert until(lambda: payment.portal.get(request.id).late) == {"output": "receipt"}
    assert "ended after request" in caplog.text


def test_a_start_that_was_stored_and_never_called_has_ended_for_every_process(monkeypatch):
    def interrupt(event_type, task, *args):
        raise KeyboardInterrupt

    payment = Payment()
    with pytest.raises(KeyboardInterrupt):
        payment.plan.run(run_id="r", observers=[interrupt])
    monkeypatch.setattr(liveness, "has_ended", lambda *args, **options: False)
    assert not payment.plan.run(run_id="r").requests[0].may_be_running


def test_a_cancel_keeps_the_failure_of_a_payment_that_raised():
    payment = Payment(TimeoutError("no reply"), on_failure="ask")
    payment.may_end.set()
    payment.plan.run(run_id="r")
    assert payment.runs.cancel("r").tasks["t"].status == "failed"


def test_each_attempt_of_a_task_gets_the_same_inner_runs():
    payment = Payment()
    payment.may_end.set()

    def outer(ctx: Context):
        payment.plan.run(), payment.plan.run()
        assert ctx.attempt > 1

    single(task(outer, retries=1, retry_wait=0)).run()
    assert payment.paid == ["paid"] * 2


def test_a_function_on_another_librarys_executor_may_outlive_its_driver():
    class Elsewhere(Executor):
        def submit(self, fn, /, *args, **kwargs):
            future = Future()
            future.set_exception(ConnectionError("the cluster is out of reach"))
            return future

    [request] = Payment().plan.run(executor=Elsewhere()).requests
    with pytest.raises(InputError, match="may still be running"):
        HumanInterventionPortal().retry(request.id)


def test_a_process_has_ended_only_where_that_can_be_seen():
    code = (
        f"import json, {liveness.__name__} as m; print(json.dumps(m.begin()), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:
        place = json.loads(child.stdout.readline())
        assert not liveness.has_ended(place, is_same_machine=True)
        if sys.platform == "linux":
            assert liveness.has_ended(place | {"since": "0"}, is_same_machine=True)
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert liveness.has_ended(place, is_same_machine=True) == (sys.platform == "linux")
    assert liveness.has_ended(place, is_same_machine=False)
    for other in ({"host": "other"}, {"namespace": 1}, {"boot": "other"}):
        assert not liveness.has_ended(place | other, is_same_machine=False)
    assert liveness.has_ended(place | {"boot": "before"}, is_same_machine=True)


@pytest.mark.parametrize(("action", "status"), [("answer", "completed"), ("skip", "cancelled")])
def test_a_payment_that_outlasts_a_cancel_is_in_the_inbox(monkeypatch, action, status):
    monkeypatch.setattr(driver, "GRACE_SECONDS", 0)
    payment = Payment()
    result = payment.cancelled_inside()
    [request] = result.requests
    assert (result.status, result.tasks["t"].status) == ("cancelled", "waiting")
    assert (request.kind, request.actions) == ("unknown", ("answer", "skip"))
    payment.may_end.set()
    assert until(lambda: payment.portal.get(request.id).late) == {"output": "receipt"}
    assert payment.runs.prune(older_than=0) == 0
    with pytest.raises(InputError, match="cancelled run"):
        payment.portal.retry(request.id, force=True)
    getattr(payment.portal, action)(request.id, *["receipt"] * (action == "answer"))
    result = payment.runs.get("r")
    assert (result.status, result.tasks["t"].status, result.requests) == ("cancelled", status, [])
    assert_sound(payment.runs.store, "r")


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ("receipt", "completed"),
        (KeyError(), "cancelled"),
        (7, "failed"),
        (OutcomeUnknown(), "waiting"),
    ],
)
def test_a_payment_that_ends_soon_after_a_cancel_shows_how(result, status):
    payment = Payment(result)

    def let_it_end():
        until(lambda: payment.portal.pending())
        threading.Timer(0.3, payment.may_end.set).start()

    for seen in (payment.cancelled_inside(let_it_end), payment.runs.get("r")):
        assert (seen.tasks["t"].status, len(seen.requests)) == (status, status == "waiting")
    assert_sound(payment.runs.store, "r")


@pytest.mark.parametrize("has_asked", [False, True])
def test_a_cancel_keeps_the_unknown_outcome_of_a_cut_off_payment(has_asked):
    payment = Payment(KeyboardInterrupt())
    payment.may_end.set()
    with pytest.raises(KeyboardInterrupt):
        payment.plan.run(run_id="r")
    if has_asked:
        payment.plan.run(run_id="r")
    assert [request.kind for request in payment.runs.cancel("r").requests] == ["unknown"]
    assert_sound(payment.runs.store, "r")


def test_a_cancel_keeps_an_output_that_a_person_has_given():
    payment = Payment(OutcomeUnknown())
    payment.may_end.set()
    payment.portal.answer(payment.plan.run(run_id="r").requests[0].id, "receipt")
    assert payment.runs.cancel("r").outputs == {"t": "receipt"}


def test_a_system_without_proc_goes_by_the_process_number(monkeypatch, tmp_path):
    monkeypatch.setattr(liveness, "Path", lambda path: tmp_path / "missing")
    monkeypatch.setattr(liveness, "_process", liveness._process.__wrapped__)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        place = liveness._process(child.pid) | {"token": "t"}
        assert not liveness.has_ended(place, is_same_machine=True)
        child.kill()
    assert liveness.has_ended(place, is_same_machine=True)
