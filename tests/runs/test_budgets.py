import decimal
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from agentic import (
    Context,
    HumanInterventionPortal,
    InputError,
    OutcomeUnknown,
    Plan,
    Runs,
    RunWorker,
    Subscription,
    ask,
    each,
    task,
)
from agentic.reading.explanation import explain
from agentic.testing import FakeContext, ScriptedPerson, approve
from tests.support import echo, run_script, script, single, statuses, until


def cost(ctx: Context, usd: float):
    ctx.spend(usd=usd)
    return usd


def chain(*amounts):
    plan, last = Plan("p"), []
    for id, usd in zip("abcdef", amounts, strict=False):
        last = [plan.add(id, cost, usd=usd).after(*last)]
    return plan


@pytest.fixture
def portal():
    return HumanInterventionPortal()


def test_sums_are_exact_and_reach_the_limit(portal):
    plan = chain(0.1, 0.2, 0.4)
    with decimal.localcontext(prec=1):
        run = plan.run(run_id="r", budget={"usd": 0.3, "tokens": 9})
    [request] = run.requests
    assert (run.status, run.spent, run.tasks["b"].spent) == ("waiting", {"usd": 0.3}, {"usd": 0.2})
    assert (request.kind, request.task_id, portal.pending()) == ("budget", "c", [request])
    assert "0.3 of 0.3 usd" in request.question
    assert request.id in explain(portal.store, "r", "c").answer
    assert portal.since_anomaly(request.id).phase_results == []
    assert plan.run(run_id="r").requests == [request]
    assert plan.preview("r") == {"a": "keep", "b": "keep", "c": "ask"}
    portal.approve(request.id, {"usd": Decimal("5.00")})
    run = plan.run(run_id="r", budget={"usd": 0.3, "tokens": 9})
    assert (run.status, run.spent, run.budget["usd"]) == ("completed", {"usd": 0.7}, 5)
    assert Runs().get("r").spent == run.spent and Runs().verify("r").ok


def test_a_sum_just_short_of_the_limit_or_reached_by_the_last_task_asks_nothing():
    assert chain(0.7, 0.1, 9).run(budget={"usd": 0.8000001}).status == "completed"
    assert chain(0.7, 0.1, 9).run(budget={"usd": 0.8}).status == "waiting"


def test_many_waiting_tasks_share_one_request_and_observers_hear_of_it(portal):
    plan, heard = single(cost, usd=each([1] * 20)), []

    def hear(event, task, *args):
        if event.startswith("intervention"):
            heard.append((event, task.id, args[0].kind))

    run = plan.run(run_id="r", budget={"usd": 2}, concurrency=1, observers=[hear])
    assert (run.spent, len(portal.pending())) == ({"usd": 2}, 1)
    portal.approve(run.requests[0].id, {"usd": 20})
    assert plan.run(run_id="r", observers=[hear]).status == "completed"
    Subscription(None, "s", hear).poll()
    told = [(f"intervention_{word}", "t[2]", "budget") for word in ("requested", "resolved")]
    assert heard == told * 2


def test_failed_attempts_count_and_a_retry_waits_too():
    @task(retries=9, retry_wait=0)
    def flaky(ctx: Context):
        ctx.spend(usd=1, tokens=5)
        ctx.use_tokens(5)
        raise OSError

    run = single(flaky).run(budget={"tokens": 30})
    assert (run.status, run.tasks["t"].attempt, run.tasks["t"].tokens) == ("waiting", 3, 30)
    assert run.spent == run.tasks["t"].spent == {"usd": 3, "tokens": 30}


def test_an_attempt_that_timed_out_counts_even_what_it_spends_afterwards():
    second, late = threading.Event(), threading.Event()

    @task(timeout=0.5, retries=1, retry_wait=0)
    def slow(ctx: Context):
        ctx.spend(usd=1)
        if ctx.attempt == 1:
            second.wait(30)
            ctx.spend(usd=0.5)
            late.set()
        else:
            second.set()
            late.wait(30)

    assert single(slow).run(check=False).spent == {"usd": 2.5}


def test_what_a_killed_process_had_spent_counts(tmp_path):
    source = """
        import os
        from agentic import Context, Plan, Runs

        def work(ctx: Context):
            ctx.spend(usd=2)
            while not Runs().get("r").spent:
                pass
            os._exit(9)

        plan = Plan("p")
        plan.add("t", work)
        run = plan.run(run_id="r", budget={"usd": 2})
        print(run.spent, run.requests[0].kind)
    """
    assert run_script(command := script(tmp_path, source)).returncode == 9
    assert run_script(command).stdout == "{'usd': 2} budget\n"
    assert "t: had spent 2 usd" in [m.text for m in explain(Runs().store, "r", "t").history]


def test_a_running_task_spends_at_once_and_finishes_after_a_rejection(portal):
    spent, gate = threading.Event(), threading.Event()

    def long(ctx: Context):
        ctx.spend(usd=5)
        spent.set()
        return gate.wait(30)

    plan = Plan("p")
    plan.add("long", long)
    plan.add("next", echo, value=1).after(plan.add("first", lambda: spent.wait(30)))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(plan.run, run_id=plan.submit(budget={"usd": 1}))
        portal.reject(until(portal.pending)[0].id)
        gate.set()
    assert running.result().status == "rejected"
    assert running.result().outputs == {"long": True, "first": True}


def test_a_rejection_ends_the_run_whatever_reads_the_outcome(portal):
    plan = chain(1, 1)
    plan.add("after", echo, value=plan.steps["b"].outcome)
    plan.add("other", ask("And this?"))
    run = plan.run(run_id="r", budget={"usd": 1})
    portal.reject(run.requests[0].id, by="finance", note="Enough")
    for run in (plan.run(run_id="r", budget={"usd": 99}), Runs().get("r")):
        assert (run.status, run.requests, portal.pending()) == ("rejected", [], [])
        assert run.tasks["b"].note == "finance refused a higher budget: Enough"
        ended = {"a": "completed", "b": "rejected", "after": "cancelled", "other": "cancelled"}
        assert statuses(run) == ended


def test_a_rejection_leaves_an_unknown_outcome_to_be_settled(portal):
    @task(once=True)
    def pay(ctx: Context):
        ctx.spend(usd=1)
        raise OutcomeUnknown("no reply")

    plan = single(pay)
    plan.add("next", echo, value=1)
    budget, unknown = plan.run(run_id="r", budget={"usd": 1}, concurrency=1).requests
    portal.reject(budget.id)
    assert plan.run(run_id="r").requests == [unknown]
    portal.answer(unknown.id, "paid")
    run = plan.run(run_id="r")
    assert (run.status, run.outputs) == ("rejected", {"t": "paid"})


def test_an_approval_outlasts_the_wait_for_a_budget(portal):
    plan = chain(1)
    plan.add("pay", task(echo, approval=True), value=1)
    portal.approve(plan.run(run_id="r", budget={"usd": 1}).requests[0].id, {"value": 2})
    portal.approve(plan.run(run_id="r").requests[0].id, {"usd": 2})
    assert plan.run(run_id="r").outputs["pay"] == 2


@pytest.mark.parametrize(
    "limits",
    [None, {}, {"usd": 1}, {"usd": 3}, {"usd": "9"}, {"usd": 9, "eur": 1}, {"tokens": 99}, 5],
)
def test_an_approval_must_go_past_what_is_spent(portal, limits):
    [request] = chain(3, 1).run(budget={"usd": 1, "tokens": 9}).requests
    with pytest.raises(InputError, match="higher limit"):
        portal.approve(request.id, limits)
    assert portal.pending() == [request]


def test_an_observer_can_raise_it_again_and_again():
    person = ScriptedPerson({"b": approve({"usd": 2}), "c": approve({"usd": 3})})
    assert chain(1, 1, 1).run(budget={"usd": 1}, observers=[person]).status == "completed"


def test_a_worker_keeps_to_a_submitted_budget(portal):
    plan = chain(1, 1)
    plan.submit(run_id="r", budget={"usd": 1})
    RunWorker([plan]).run_until_idle()
    portal.approve(portal.pending()[0].id, {"usd": 2})
    RunWorker([plan]).run_until_idle()
    assert Runs().get("r").spent == {"usd": 2}


def test_another_budget_replaces_the_stored_one_and_its_request(portal):
    plan = chain(2, 1)
    [first] = plan.run(run_id="r", budget={"usd": 1}).requests
    [second] = plan.run(run_id="r", budget={"usd": 2}).requests
    assert (portal.pending(), second.parameters) == ([second], {"usd": 2})
    assert portal.get(first.id).resolution["action"] == "withdraw"
    assert (plan.run(run_id="r", budget={}).status, portal.pending()) == ("completed", [])


def test_the_request_closes_with_a_cancel_or_once_nothing_waits(portal):
    for id in ("cancelled", "shortened"):
        chain(1, 1).run(run_id=id, budget={"usd": 1})
    assert Runs().cancel("cancelled").requests == []
    assert (chain(1).run(run_id="shortened").status, portal.pending()) == ("completed", [])


def test_a_fork_has_the_limits_and_its_own_sums():
    plan = chain(1, 1, 1)
    plan.run(run_id="r", budget={"usd": 1})
    fork = plan.fork("r")
    assert (fork.spent, fork.requests[0].task_id) == ({"usd": 1}, "c")


@pytest.mark.parametrize("value", [-1, True, "1", None, float("nan"), float("inf"), 10**400])
def test_an_amount_must_be_a_number(value, store_path):
    with pytest.raises(InputError, match="usd: must be a number"):
        FakeContext().spend(usd=value)
    for start in (chain(1).run, chain(1).submit):
        with pytest.raises(InputError, match="usd: must be a number"):
            start(budget={"usd": value})
    assert not store_path.exists()


def test_tokens_are_whole_and_count_towards_the_token_limit():
    context = FakeContext(token_limit=5)
    with pytest.raises(InputError, match="whole"):
        context.spend(usd=1, tokens=0.5)
    with pytest.raises(Exception, match="token_limit"):
        context.spend(usd=1, tokens=6)
    assert (context.spent, context.tokens_used) == ({"usd": 1, "tokens": 6}, 6)
