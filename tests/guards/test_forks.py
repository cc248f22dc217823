"""What forks, prunes and backups must remember of the starts and rejections before them."""

import pytest

from agentic import HumanInterventionPortal, Plan, PlanChanged, Runs, each, task, wait_for
from agentic.stores import MemoryStore
from agentic.stores.contract import ManualClock
from tests.guards.support import approve_all, asked, command, raising
from tests.support import Calls, echo, single, statuses


@pytest.fixture
def store():
    return MemoryStore(clock=ManualClock())


def paying(id="pay", value=1, *, fn=echo, waits=False, **options):
    plan = Plan("p")
    step = plan.add(id, task(fn, **options), value=value)
    if waits:
        step.after(plan.add("go", wait_for("go")))
    return plan


def rejected(plan, store):
    for request in plan.run(run_id="r", store=store).requests:
        HumanInterventionPortal(store).reject(request.id)
    assert plan.run(run_id="r", store=store).status == "rejected"


def test_a_rejected_task_asks_in_a_fork_whatever_its_parameters(store):
    rejected(paying(approval=True), store)
    assert asked(paying(value=2).fork("r", store=store)) == [("pay", "approval")]


def test_a_rejected_item_asks_in_a_fork_at_another_index(store):
    rejected(paying(value=each(["ann"]), approval=True), store)
    forked = paying(value=each(["bo", "ann"])).fork("r", store=store)
    assert ("pay[1]", "approval") in asked(forked)


@pytest.mark.parametrize(
    ("between", "last"), [("pay", "pay"), ("pay", "charge"), ("charge", "charge")]
)
def test_a_rejection_outlasts_a_fork_that_never_reached_the_task(store, between, last):
    rejected(paying(approval=True), store)
    paying(between, waits=True, once=True).fork("r", run_id="f", store=store)
    assert asked(paying(last, once=True).fork("f", store=store)) == [(last, "approval")]


def test_a_task_that_has_become_once_asks_before_a_fork_repeats_it(store):
    paying().run(run_id="r", store=store)
    assert asked(paying(once=True).fork("r", ["pay"], store=store)) == [("pay", "approval")]


def nested(fn, value):
    inner = Plan("inner")
    inner.add("pay", fn, value=inner.input["value"])
    return single(inner, value=value)


def test_a_payment_in_a_sub_plan_asks_when_a_fork_fans_the_sub_plan_out(store):
    nested(task(echo, once=True), 1).run(run_id="r", store=store)
    forked = nested(task(echo, once=True), each([2])).fork("r", store=store)
    assert asked(forked) == [("t[0]/pay", "approval")]


def test_redo_names_a_step_in_every_item(store):
    calls = Calls()
    plan = nested(calls.of("pay"), each([1, 2]))
    plan.run(run_id="r", store=store)
    plan.fork("r", ["t/pay"], store=store)
    assert len(calls) == 4


def test_what_a_person_skipped_stays_skipped_in_a_fork(store):
    plan = paying(fn=raising(OSError()), on_failure="ask")
    HumanInterventionPortal(store).skip(plan.run(run_id="r", store=store).requests[0].id)
    plan.run(run_id="r", store=store)
    assert statuses(paying().fork("r", store=store)) == {"pay": "skipped"}


def test_a_run_of_another_plan_is_not_forked(store):
    paying().run(run_id="r", store=store)
    with pytest.raises(PlanChanged, match="belongs to the plan 'p'"):
        single(echo, value=1).fork("r", store=store)


def test_a_question_that_is_asked_again_names_the_other_start_again(store):
    paying(approval=True).submit(run_id="r", store=store)
    paying(once=True).fork("r", run_id="f", store=store)
    for value in (1, 2):
        [request] = paying(value=value, approval=True).run(run_id="r", store=store).requests
        assert "Run f already started pay" in request.question


def test_an_approval_does_not_cover_a_retry_in_the_source_since(store):
    plan = paying(fn=raising(OSError()), once=True, on_failure="ask")
    [failure] = plan.run(run_id="r", store=store).requests
    approve_all(plan.fork("r", run_id="f", store=store), store)
    HumanInterventionPortal(store).retry(failure.id)
    assert paying(once=True).run(run_id="r", store=store).status == "completed"
    assert asked(plan.run(run_id="f", store=store)) == [("pay", "approval")]


def test_a_payment_that_a_fork_kept_is_not_made_again_for_fresh_evidence(store):
    def build(once):
        plan = Plan("p")
        quote = plan.add("quote", task(lambda: store.clock.ms, ttl=10))
        pay = plan.add("pay", task(calls.of("pay"), once=once), amount=quote.output)
        plan.add("ship", task(calls.of("ship"), once=True)).after(
            pay, plan.add("go", wait_for("go"))
        )
        return plan

    calls = Calls()
    build(once=True).run(run_id="r", store=store)
    build(once=False).fork("r", run_id="f", store=store)
    store.clock.ms += 60_000
    Runs(store).send("f", "go")
    result = build(once=False).run(run_id="f", store=store)
    assert (result.status, calls) == ("completed", ["pay", "ship"])


def test_an_approval_does_not_cover_a_start_in_the_sources_next_life(store):
    plan = paying(once=True)
    plan.run(run_id="r", store=store)
    approve_all(plan.fork("r", ["pay"], run_id="f", store=store), store)
    assert Runs(store).prune(older_than=0) == 1
    store.clock.ms += 1
    approve_all(plan.run(run_id="r", store=store), store)
    assert plan.run(run_id="r", store=store).status == "completed"
    assert asked(plan.run(run_id="f", store=store)) == [("pay", "approval")]


def test_a_pruned_source_that_is_submitted_again_still_knows_its_forks(store):
    paying(once=True).submit(run_id="r", store=store)
    paying(waits=True, once=True).fork("r", run_id="f", store=store)
    Runs(store).cancel("r")
    assert Runs(store).prune(older_than=0) == 1
    Runs(store).send("f", "go")
    assert paying(waits=True, once=True).run(run_id="f", store=store).status == "completed"
    assert asked(paying(once=True).run(run_id="r", store=store)) == [("pay", "approval")]


def test_a_running_fork_sees_its_source_pruned_and_paid_again(store):
    def build(fee, meanwhile):
        plan = Plan("p")
        between = plan.add("between", meanwhile).after(plan.add("fee", fee))
        plan.add("pay", task(echo, once=True), value=1).after(between)
        return plan

    def next_life():
        Runs(store).cancel("r")
        assert Runs(store).prune(older_than=0) == 1
        assert paying(once=True).run(run_id="r", store=store).status == "completed"

    # A first life that is longer than the second.
    build(wait_for("go"), next_life).run(run_id="r", store=store)
    for _ in range(20):
        Runs(store).send("r", "other")
    forked = build(task(lambda: 1, once=True), next_life).fork("r", store=store)
    assert asked(forked) == [("pay", "approval")]


def test_an_unknown_outcome_in_a_restored_run_names_the_backup():
    with pytest.raises(KeyboardInterrupt):
        paying(fn=raising(KeyboardInterrupt()), once=True).run(run_id="r")
    command("mark-restored")
    [request] = paying(once=True).run(run_id="r").requests
    assert request.kind == "unknown" and "comes from a backup" in request.question
