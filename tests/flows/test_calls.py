"""What a flow's function gets from its calls, live and on replay."""

import asyncio
import errno
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from pydantic import BaseModel

from agentic import (
    Context,
    HumanInterventionPortal,
    InputError,
    LimitError,
    Plan,
    PlanError,
    Rejected,
    RunFailed,
    Runs,
    RunWorker,
    TaskFailed,
    flow,
    secret,
    task,
)
from agentic.journal.outline import Outline
from tests.durability.faults import assert_sound
from tests.support import statuses, until


class Order(BaseModel):
    id: str
    total: Decimal


class Declined(OSError):
    def __init__(self, code, *, card):
        super().__init__(errno.EACCES, f"declined with {code}")
        self.card, self.lock = card, threading.Lock()


@task
def fetch(order_id: str) -> Order:
    return Order(id=order_id, total=Decimal("250.10"))


@task(approval=lambda parameters: parameters["amount"] > 100)
def pay(order_id: str, amount: Decimal) -> str:
    return f"paid {amount} for {order_id}"


@task
def double(ctx: Context, n: int) -> int:
    return 2 * n


@task
async def triple(n: int) -> int:
    return 3 * n


@flow
def refund(order_id: str) -> str:
    order = fetch(order_id)
    try:
        return pay(order.id, order.total)
    except Rejected as refusal:
        return f"sorry: {refusal.note}"


@pytest.mark.parametrize(
    ("action", "output"), [("approve", "paid 250.10 for A"), ("reject", "sorry: no")]
)
def test_a_flow_rests_at_an_approval_and_goes_on(portal, action, output):
    result = refund.run({"order_id": "A"}, run_id="r")
    assert (result.status, result.output, [*result.outputs]) == ("waiting", None, ["fetch"])
    assert refund.preview("r") == {"fetch": "keep", "pay": "ask"}
    seq = portal.store.last_seq("r")
    assert (refund.run(run_id="r").status, portal.store.last_seq("r")) == ("waiting", seq)
    getattr(portal, action)(result.requests[0].id, note="no")
    RunWorker(refund).run_until_idle()
    assert refund.run(run_id="r").output == Runs().get("r").output == output
    assert {"task:fetch", "run:inputs"} <= {record.kind for record in Runs().why("r", "pay")}
    assert_sound(portal.store, "r")


def test_either_kind_of_flow_calls_either_kind_of_task_and_gives_its_type():
    @flow
    def in_sync(n: int) -> Order:
        return Order(id=str(triple(double(double(n)))), total=fetch.start("A").result().total)

    @flow
    async def in_async(n: int) -> list[int]:
        async with asyncio.TaskGroup() as group:
            first = group.create_task(double(n))
        done, _ = await asyncio.wait([triple.start(n)])
        rest = [await call for call in asyncio.as_completed([double.start(5)])]
        both = await asyncio.gather(triple(1), in_sync(1))
        return [first.result(), done.pop().result(), *rest, both[0], int(both[1].id)]

    assert in_sync(1) == Order(id="12", total=Decimal("250.10"))
    assert asyncio.run(in_async(2)) == [4, 6, 10, 3, 12]
    assert [*in_sync.run({"n": 1}).outputs] == ["double", "double#2", "triple", "fetch"]
    assert "in_sync/double#2" in in_async.run({"n": 1}).tasks


def test_a_call_tells_what_it_ran_with(portal):
    @flow
    def edited() -> list:
        call = pay.start("A", Decimal(900))
        call.result()
        return [str(call.parameters["amount"]), call.decision, call.id]

    portal.approve(edited.run(run_id="r").requests[0].id, {"amount": 80}, by="finance")
    decision = {"action": "approve", "by": "finance", "note": None, "edits": {"amount": 80}}
    assert edited.run(run_id="r").output == ["80", decision, "pay"]


def test_a_caught_failure_has_its_own_class_and_stands_on_replay(portal):
    seen, tries = [], []

    @task
    def charge() -> None:
        tries.append(1)
        raise Declined(51, card="4242")

    @flow
    def careful() -> str:
        try:
            charge()
        except Declined as error:
            assert isinstance(error, TaskFailed) and not hasattr(error, "lock")
            seen.append((error.card, error.errno, error.task_id, error.failure.type, str(error)))
        flow.ask("Go on?")
        raise KeyError("a bug")

    portal.answer(careful.run(run_id="r").requests[0].id, True)
    for _ in range(2):
        with pytest.raises(RunFailed, match="own code: KeyError") as raised:
            careful.run(run_id="r")
    assert raised.value.result.failure.type == "KeyError"
    message = "[Errno 13] declined with 51"
    assert (seen, tries) == ([("4242", errno.EACCES, "charge", "Declined", message)] * 3, [1])


def test_a_local_error_class_and_a_group_are_caught_too():
    class Local(Exception):
        pass

    @task
    def several():
        raise ExceptionGroup("both", [Local("a"), KeyError("b")])

    @flow
    def catching() -> list:
        caught = []
        try:
            several()
        except* Local:
            caught.append("local")
        except* LookupError:
            caught.append("lookup")
        return caught

    assert catching() == ["local", "lookup"]


@pytest.mark.parametrize("is_heard", [False, True])
def test_a_resume_tries_a_failed_call_again_and_asks_what_it_cancelled(portal, is_heard):
    tries = []

    @task
    def flaky() -> int:
        tries.append(1)
        return 1 // (len(tries) - 1)

    @flow
    def inner() -> int:
        return flaky()

    @flow
    def outer() -> int:
        question, call = flow.ask.start("Go?"), inner.start()
        return call.result() + question.result() if is_heard else 0

    with pytest.raises(RunFailed, match="at task 'inner/flaky': ZeroDivisionError"):
        outer.run(run_id="r")
    assert (statuses(Runs().get("r"))["ask"], portal.pending()) == ("cancelled", [])
    for request in outer.run(run_id="r").requests:
        portal.answer(request.id, 5)
    assert (outer.run(run_id="r").output, len(tries)) == (6 if is_heard else 0, 2)
    assert_sound(portal.store, "r")


def test_a_rejection_that_leaves_the_function_rejects_the_run(portal):
    @flow
    async def inner():
        async with asyncio.TaskGroup() as group:
            group.create_task(pay("A", Decimal(900)))

    plan = Plan("p")
    plan.add("inner", inner)
    for runnable in (inner, plan):
        result = runnable.run()
        portal.reject(result.requests[0].id)
        assert runnable.run(run_id=result.run_id).status == "rejected"


def test_skip_is_offered_only_where_the_output_may_be_none(portal):
    @task(on_failure="ask")
    def needed() -> int:
        raise OSError

    @task(on_failure="ask")
    def optional() -> int | None:
        raise OSError

    @flow
    def both() -> list:
        return [call.result() for call in [needed.start(), optional.start()]]

    first, second = both.run(run_id="r").requests
    assert ("skip" in first.actions, "skip" in second.actions) == (False, True)
    with pytest.raises(InputError):
        portal.skip(first.id)
    portal.answer(first.id, 1), portal.skip(second.id)
    assert both.run(run_id="r").output == [1, None]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_pause_cannot_be_caught_and_starts_nothing(portal, is_async):
    effects = []
    stop = task(lambda: effects.append("stopped"))

    def in_sync():
        try:
            flow.ask("Go?")
        except BaseException:
            return "a default"
        finally:
            stop()

    async def in_async():
        try:
            await flow.ask("Go?")
        except BaseException:
            return "a default"
        finally:
            await stop()

    paused = flow(in_async if is_async else in_sync)
    result = paused.run(run_id="r")
    gc.collect()
    assert (result.status, effects) == ("waiting", [])
    portal.answer(result.requests[0].id, True)
    assert (paused.run(run_id="r").output, effects) == (None, ["stopped"])


def test_when_the_function_ends_work_finishes_and_waits_are_cancelled(portal):
    @flow
    def leaving() -> None:
        flow.ask.start("Go?"), flow.sleep.start(3600), flow.wait_for.start("news")
        pay.start("A", Decimal(900)), double.start(1)

    result = leaving.run(run_id="r")
    waits = dict.fromkeys(["ask", "sleep", "wait_for", "pay"], "cancelled")
    assert (result.status, statuses(result)) == ("completed", waits | {"double": "completed"})
    assert_sound(portal.store, "r")


def test_a_cancelled_sub_flow_makes_no_more_calls(portal):
    @flow
    def slow() -> str:
        flow.ask("Pay?")
        return pay("A", Decimal(1))

    @flow
    def hasty() -> str:
        call = slow.start()
        flow.ask("Give up?")
        assert call.cancel()
        with pytest.raises(asyncio.CancelledError):
            call.result()
        return flow.ask("Done?")

    for question in ("Give up?", "Done?"):
        [request] = [r for r in hasty.run(run_id="r").requests if r.question == question]
        portal.answer(request.id, "yes")
    result = hasty.run(run_id="r")
    assert (result.output, statuses(result)["slow/ask"], portal.pending()) == (
        "yes",
        "cancelled",
        [],
    )


def test_graphs_and_flows_nest_in_each_other(portal):
    graph = Plan("graph")
    amount = graph.add("refund", refund, order_id=graph.input["id"])
    graph.add("shout", lambda text: text.upper(), text=amount.output)

    @flow
    def around() -> str:
        return graph.start(id="A").result()["shout"]

    [request] = around.run(run_id="r").requests
    assert request.task_id == "graph/refund/pay"
    portal.approve(request.id)
    assert around.run(run_id="r").output == "PAID 250.10 FOR A"


def test_recursion_ends_at_a_stated_limit():
    @flow
    def down(n: int) -> int:
        return down(n - 1) + 1 if n else 0

    assert down(20) == 20
    with pytest.raises(RunFailed, match="at most 50 deep") as raised:
        down(-1)
    assert isinstance(raised.value.__cause__, LimitError)


def test_a_secret_reaches_the_task_and_not_the_store(monkeypatch):
    monkeypatch.setenv("KEY", "s3cr3t-value")

    @flow
    def signing() -> int:
        return flow.step("sign", lambda key: len(key), key=secret("KEY"))

    assert signing.run(run_id="r").output == 12
    assert "s3cr3t" not in str(Runs().store.read("r"))


def on_a_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(pay, "A", Decimal(900)).result()


async def unawaited():
    return 1 if double(1) else 0


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda: 1 if double.start(1) else 0, "is not its result"),
        (unawaited, "is not its result"),
        (lambda: double(double.start(1)), "holds a"),
        (lambda: double.start(1), "returned a call"),
        (lambda: double(1, 2), "positional"),
        (lambda: double.with_options(ttl=5)(1), "Fetch again"),
        (lambda: flow.step("t", lambda: refund("A")), "was called in task"),
        (lambda: flow.step("t", lambda: pay("A", Decimal(900))), "without its approval"),
        (lambda: refund.run({"order_id": "A"}), "again on each replay"),
        (on_a_thread, "without its approval"),
    ],
)
def test_a_mistake_names_its_fix(body, words):
    with pytest.raises(RunFailed, match=words):
        flow(body, name="mistaken").run()


def test_mistakes_outside_a_flow():
    with pytest.raises(InputError, match="order_id"):
        refund.run({"order": "A"})
    for mistake in (lambda: double.start(1), flow.now, lambda: flow(double), lambda: task(refund)):
        with pytest.raises(PlanError):
            mistake()


def test_a_flow_that_is_called_waits_for_people(caplog):
    with ThreadPoolExecutor(1) as pool:
        called = pool.submit(refund, "A")
        [request] = until(HumanInterventionPortal().pending)
        HumanInterventionPortal().approve(request.id)
        assert called.result() == "paid 250.10 for A"
    assert request.id in caplog.text


def test_a_new_name_extends_the_outline_in_place_and_leaves_the_plans_own_alone():
    outline, declared = Outline(), {"goal": "", "graph": {"a": {}, "b": {}}}
    outline.declare(declared)
    outline.add_call("a/x", {"name": "x"})
    steps = outline.steps
    outline.add_call("a/y", {"name": "y", "graph": {"inner": {}}})
    assert outline.steps is steps and list(declared["graph"]) == ["a", "b"]
    assert list(outline.in_order()) == ["a", "a/x", "a/y", "a/y/inner", "b"]
