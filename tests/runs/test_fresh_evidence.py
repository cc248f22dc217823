"""`ttl`: an approval that sat for three days never pays out on a stale balance."""

import pytest

from agentic import HumanInterventionPortal, Plan, ask, carry, each, sleep, task
from agentic.stores import MemoryStore
from agentic.testing import VirtualClock
from tests.support import Calls, statuses

DAYS = 3 * 86_400


class Bank:
    def __init__(self, balance=500):
        self.store, self.calls, self.paid = MemoryStore(clock=VirtualClock()), Calls(), []
        self.balance, self.plan = balance, Plan("p")
        self.portal = HumanInterventionPortal(self.store)
        self.read = self.plan.add("read", task(self.calls.of("read", self._read), ttl=60))
        self.pay = task(lambda amount: self.paid.append(amount), approval=True)

    def _read(self):
        if isinstance(self.balance, Exception):
            raise self.balance
        return self.balance

    def between(self, id, source, fn=lambda n: n):
        return self.plan.add(id, self.calls.of(id, fn), n=source.output)

    def run(self, **options):
        return self.plan.run(run_id="r", store=self.store, check=False, **options)

    def approve_late(self, balance, after=DAYS):
        """Approve what is open, let time pass and the balance move, and resume."""
        for request in self.run().requests:
            self.portal.approve(request.id)
        self.store.clock.advance(after)
        self.balance = balance
        self.calls.clear()
        return self.run()


@pytest.fixture
def bank():
    return Bank()


@pytest.mark.parametrize(("after", "calls"), [(59, []), (60, ["read"])])
def test_an_unchanged_output_is_read_again_and_nothing_else_happens(bank, after, calls):
    bank.plan.add("pay", bank.pay, amount=bank.between("fee", bank.read).output)
    assert bank.approve_late(500, after).status == "completed"
    assert (bank.calls, bank.paid) == (calls, [500])


def test_a_changed_output_reruns_what_is_between_and_asks_again(bank):
    bank.between("aside", bank.read)
    net = bank.between("net", bank.between("fee", bank.read, lambda n: n - 10))
    bank.plan.add("pay", bank.pay, amount=net.output)
    (request,) = bank.approve_late(100).requests
    assert (request.parameters, bank.paid) == ({"amount": 90}, [])
    assert bank.calls == ["read", "fee", "net"]
    assert set(bank.plan.preview("r", bank.store).values()) == {"keep", "ask"}
    assert bank.approve_late(100).outputs["aside"] == 500
    assert (bank.calls, bank.paid) == (["read"], [90])


def test_an_approval_stands_if_its_parameters_come_out_the_same(bank):
    bank.plan.add(
        "pay", bank.pay, amount=bank.between("cap", bank.read, lambda n: min(n, 50)).output
    )
    assert (bank.approve_late(400).status, bank.paid) == ("completed", [50])


def test_a_condition_that_no_longer_holds_stops_the_payment(bank):
    bank.plan.add("pay", bank.pay, amount=50).when(bank.read.output.apply(lambda n: n >= 50))
    assert (statuses(bank.approve_late(10))["pay"], bank.paid) == ("skipped", [])


def test_a_check_that_was_left_out_runs_once_it_applies(bank):
    review = bank.between("review", bank.read, lambda n: 0).when(
        bank.read.output.apply((900).__lt__)
    )
    bank.plan.add("pay", bank.pay, amount=review.output.default(50))
    assert bank.approve_late(1000).requests[0].parameters == {"amount": 0}


def test_a_failed_refresh_pays_nothing_and_keeps_the_approval(bank):
    bank.plan.add("pay", bank.pay, amount=bank.between("fee", bank.read).output)
    failed = bank.approve_late(OSError("down"))
    assert (failed.status, failed.tasks["pay"].status, bank.paid) == ("failed", "pending", [])
    bank.balance = 500
    assert (bank.run().status, bank.paid) == ("completed", [500])


@pytest.mark.parametrize("barrier", [task(lambda n: n, once=True), ask("How much?")])
def test_the_search_stops_at_once_tasks_and_answers(bank, barrier):
    bank.plan.add("pay", bank.pay, amount=bank.plan.add("stop", barrier, n=bank.read.output).output)
    for request in bank.run().requests:
        if request.kind == "question":
            bank.portal.answer(request.id, 500)
    assert (bank.approve_late(1).status, bank.calls, bank.paid) == ("completed", [], [500])


def test_the_search_passes_through_a_timer(bank):
    nap = bank.plan.add("nap", sleep(DAYS)).after(bank.read)
    bank.plan.add("pay", bank.pay.with_options(approval=False, once=True), amount=1).after(nap)
    assert (bank.run(wait=True).status, bank.calls) == ("completed", ["read", "read"])


def test_evidence_that_expires_faster_than_it_is_used_is_read_one_more_time(bank):
    slow = bank.between("slow", bank.read, lambda n: bank.store.clock.advance(100) or n)
    bank.plan.add("pay", bank.pay.with_options(approval=False, once=True), amount=slow.output)
    assert (bank.run().status, bank.calls.count("read")) == ("completed", 2)


def test_it_reaches_into_sub_plans_and_through_loops(bank):
    inner = Plan("inner")
    inner.add("pay", bank.pay, amount=inner.input["amount"])
    halve = bank.plan.add("halve", lambda n: n // 2, n=carry(bank.read.output))
    bank.plan.add("sub", inner, amount=halve.until(lambda n: n < 100, limit=3).output)
    assert bank.run().requests[0].parameters == {"amount": 62}
    assert bank.approve_late(300).requests[0].parameters == {"amount": 75}
    assert (bank.approve_late(300).status, bank.paid) == ("completed", [75])


def test_a_fan_out_follows_the_fresh_list():
    bank = Bank([{"id": "a"}, {"id": "b"}])
    bank.plan.add("pay", bank.pay, amount=each(bank.read.output, key="id"))
    result = bank.approve_late([{"id": "b"}, {"id": "c"}])
    assert statuses(result) == {
        "read": "completed",
        "pay[b]": "completed",
        "pay[c]": "waiting",
        "pay[a]": "skipped",
    }
    assert bank.approve_late(bank.balance).outputs["pay"] == [None, None]
    assert bank.paid == [{"id": "b"}, {"id": "c"}]


def test_without_keys_a_shifted_list_never_pays_an_item_twice():
    bank = Bank(["a", "b"])
    bank.plan.add("pay", bank.pay, amount=each(bank.read.output))
    bank.portal.approve(bank.run().requests[0].id)
    result = bank.approve_late(["x", "a", "b"])
    assert (bank.paid, "each(items, key=" in result.tasks["pay[1]"].failure.message) == (
        ["a"],
        True,
    )


def test_an_open_request_follows_its_item_to_another_index():
    bank, asks = Bank(["a"]), {"a"}
    pay = bank.pay.with_options(approval=lambda parameters: parameters["amount"] in asks)
    bank.plan.add("pay", pay, amount=each(bank.read.output))
    bank.run()
    asks.clear()
    result = bank.approve_late(["x", "a"])
    assert (len(result.requests), bank.paid) == (2, [])
