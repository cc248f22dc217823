"""A `once` task that may have started outside its run's records: in a fork, or before a prune."""

import random

import pytest

from agentic import HumanInterventionPortal, Kernel, Plan, Runs, each, task, wait_for
from agentic.operations.copying import copy_runs
from agentic.stores import SqliteStore
from tests.durability.faults import assert_sound


class Shop:
    def __init__(self, step="pay", paid=None, **options):
        self.paid = [] if paid is None else paid
        self.runs, self.portal, self.plan = Runs(), HumanInterventionPortal(), Plan("p")
        go = self.plan.add("go", wait_for("go"))
        self.plan.add(step, task(self.pay, once=True, **options)).after(go)

    def pay(self):
        self.paid.append("paid")

    def finish(self, run_id):
        self.runs.send(run_id, "go")
        return self.plan.run(run_id=run_id)

    def family(self, *forks):
        self.plan.run(run_id="source")
        for id in forks:
            self.plan.fork("source", run_id=id)
        return self


def test_two_forks_of_one_source_see_each_other():
    shop = Shop().family("a", "b")
    assert shop.finish("a").status == "completed"
    [request] = shop.finish("b").requests
    assert request.question == "Run a already started pay. Start it in this run?"
    assert shop.paid == ["paid"]
    shop.portal.approve(request.id)
    assert (shop.plan.run(run_id="b").status, len(shop.paid)) == ("completed", 2)


def test_forks_of_a_cancelled_source_see_each_other_and_leave_its_chain():
    shop = Shop().family()
    shop.runs.cancel("source")
    head = shop.runs.verify("source").context["head"]
    for id in "ab":
        shop.plan.fork("source", run_id=id)
    assert [shop.finish(id).status for id in "ab"] == ["completed", "waiting"]
    assert shop.runs.verify("source").context["head"] == head


@pytest.mark.parametrize("order", [("source", "a"), ("a", "source"), ("a", "b")])
def test_a_prune_hides_nothing_from_the_family(order):
    shop = Shop().family("a", "b")
    shop.finish(order[0])
    shop.runs.cancel(({"source", "a", "b"} - set(order)).pop())
    assert shop.runs.prune(older_than=0) == 2
    assert (shop.finish(order[1]).status, shop.paid) == ("waiting", ["paid"])


def test_an_approval_covers_only_the_starts_that_it_named():
    shop = Shop(approval=True).family("a")
    for id in ("source", "a"):
        shop.portal.approve(shop.finish(id).requests[0].id)
    assert shop.plan.run(run_id="a").status == "completed"
    [request] = shop.plan.run(run_id="source").requests
    assert "Run a already started pay" in request.question and shop.paid == ["paid"]


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_sibling_with_the_step_renamed_asks(is_pruned):
    shop = Shop().family("a")
    renamed = Shop("charge", shop.paid)
    renamed.plan.fork("source", run_id="b")
    shop.finish("a")
    assert shop.runs.prune(older_than=0 if is_pruned else 3600) == is_pruned
    [request] = renamed.finish("b").requests
    assert "a step that is gone" in request.question and shop.paid == ["paid"]


def test_a_pruned_id_asks_each_time_and_keeps_no_value():
    paid, plan, runs = [], Plan("p"), Runs()
    plan.add("pay", task(lambda card: paid.append(card), once=True), card=plan.input["card"])
    plan.run({"card": "4111-private"}, run_id="r")
    for times in (1, 2):
        assert runs.prune(older_than=0, dry_run=True) == len(runs.list()) == 1
        assert runs.prune(older_than=0) == 1
        assert "private" not in str(runs.store.feed(None, 100))
        plan.submit({"card": "4111-private"}, run_id="r")
        [request] = plan.run(run_id="r").requests
        assert len(paid) == times and "pruned run with this id" in request.question
        HumanInterventionPortal().approve(request.id)
        assert plan.run(run_id="r").status == "completed"


def test_a_pruned_run_without_once_tasks_leaves_nothing():
    plan, runs = Plan("p"), Runs()
    plan.add("t", lambda: 1)
    plan.run(run_id="r")
    runs.prune(older_than=0)
    assert runs.store.feed(None, 10) == []


def test_a_pruned_item_is_known_at_another_index():
    paid, plan = [], Plan("p")
    plan.add("pay", task(lambda to: paid.append(to), once=True), to=each(plan.input["to"]))
    plan.run({"to": ["ann"]}, run_id="r")
    Runs().prune(older_than=0)
    assert len(plan.run({"to": ["bo", "ann", "cy"]}, run_id="r").requests) == 2
    assert paid == ["ann", "cy"]


@pytest.mark.parametrize("then", ["resume", "fork", "prune"])
def test_a_restored_run_asks_though_it_was_approved(then):
    shop = Shop(approval=True).family()
    shop.portal.approve(shop.finish("source").requests[0].id)
    mark = {"at": "2030-01-31T09:30:00+00:00"}
    Kernel(store=shop.runs.store).append(
        "tool", "percepts", "COMMIT", "run:restored", mark, "source"
    )
    if then == "prune":
        shop.runs.cancel("source")
        shop.runs.prune(older_than=0)
        shop.family().runs.send("source", "go")
    result = shop.plan.fork("source") if then == "fork" else shop.plan.run(run_id="source")
    assert "backup of 2030-01-31" in result.requests[0].question and not shop.paid
    shop.portal.approve(result.requests[0].id)
    assert shop.plan.run(run_id=result.run_id).status == "completed"


def test_copying_a_run_takes_its_family_along(tmp_path):
    shop = Shop().family("a", "b")
    shop.finish("a")
    shop.runs.prune(older_than=0)
    with SqliteStore(tmp_path / "other.db") as other:
        assert sorted(copy_runs(shop.runs.store, other, ["b"]).moved) == ["b", "source"]
        Runs(other).send("b", "go")
        assert shop.plan.run(run_id="b", store=other).status == "waiting"
    assert shop.paid == ["paid"]


def test_a_fork_of_a_moved_run_asks(tmp_path):
    shop = Shop().family()
    with SqliteStore(tmp_path / "other.db") as other:
        copy_runs(shop.runs.store, other)
    shop.plan.fork("source", run_id="a")
    assert "moved to another store" in shop.finish("a").requests[0].question


@pytest.mark.parametrize("seed", range(15))
def test_no_order_of_forks_prunes_and_resubmits_pays_twice(seed):
    chance, shop, ids = random.Random(seed), Shop().family(), ["source"]
    for n in range(14):
        id, move = chance.choice(ids), chance.choice(["fork", "fork", "finish", "cancel", "prune"])
        row = shop.runs.store.get_run(id)
        if row is None:
            shop.plan.run(run_id=id)
        elif move == "fork":
            ids.append(shop.plan.fork(id, ["go"], run_id=f"fork-{n}").run_id)
        elif move == "finish" and row.status == "waiting":
            shop.finish(id)
            assert_sound(shop.runs.store, id)
        elif move == "cancel":
            shop.runs.cancel(id)
        elif move == "prune":
            shop.runs.prune(older_than=0)
        assert len(shop.paid) <= 1
