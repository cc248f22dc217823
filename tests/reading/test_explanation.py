import pytest

from agentic import Holds, HumanInterventionPortal, Plan, Runs, ask, each, sleep, task, wait_for
from agentic.reading.explanation import explain
from agentic.stores import MemoryStore
from tests.support import boom, echo, inc, single


def chain(first, length=2, **parameters):
    plan = Plan("p")
    step = plan.add("first", first, **parameters)
    for number in range(length):
        step = plan.add(f"s{number}", echo, value=step.output)
    return plan


def answer(store, task_id):
    return explain(store, "r", task_id).answer


def ran(plan, store=None):
    store = store or MemoryStore()
    plan.run(run_id="r", store=store, check=False)
    return store


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (lambda: 1, "s1 ran and completed, once s0 had completed."),
        (boom, "s1 has not started because first failed after 1 attempt, with RuntimeError: boom."),
        (task(on_failure="continue")(boom), "s1 was skipped because first failed"),
        (ask("Go?"), "s1 has not started because first is waiting for an answer, in request"),
        (sleep(3600), "s1 has not started because first sleeps until"),
        (wait_for("paid"), "s1 has not started because first is waiting for the event paid."),
    ],
)
def test_the_answer_names_the_root_cause(first, expected):
    assert answer(ran(chain(first)), "s1").startswith(expected)


@pytest.mark.parametrize(
    ("action", "task_id", "expected"),
    [
        ("approve", "first", "first ran and completed, because finance approved request"),
        ("reject", "s1", "s1 was skipped because first was rejected: finance rejected request"),
    ],
)
def test_it_says_who_decided(action, task_id, expected):
    store = ran(plan := chain(task(approval=True)(inc), n=1))
    portal = HumanInterventionPortal(store)
    getattr(portal, action)(portal.pending()[0].id, by="finance")
    assert "goes on when the run is next driven: finance" in answer(store, "first")
    assert answer(ran(plan, store), task_id).startswith(expected)


def test_holds_cancels_conditions_and_items():
    Holds(store := MemoryStore()).hold("bank", by="on-call")
    ran(chain(task(tags=["bank"])(inc), n=1), store)
    assert "first cannot start: bank is held by on-call" in answer(store, "s1")
    Runs(store).cancel("r", by="finance")
    assert answer(store, "s1") == "s1 was stopped when finance cancelled the run."

    plan = Plan("p")
    left_out = plan.add("b", inc, n=1).when(plan.add("a", echo, value=False).output)
    plan.add("c", echo, value=left_out.output)
    assert answer(ran(plan), "c") == "c was skipped after b was skipped: its condition was not met."

    store = ran(single(lambda n: 1 / n, n=each([1, 0, 2])))
    assert "because t[1] failed" in answer(store, "t")


@pytest.mark.parametrize("first", [boom, lambda: 1])
def test_a_long_chain_is_told_briefly(first):
    store = ran(chain(first, 1500))
    told = explain(store, "r", "s1499")
    assert len(" ".join([told.answer, *told.details])) < 300
    assert len(told.history) <= 24
    assert len(told.history) + told.left_out == len(
        explain(store, "r", "s1499", whole=True).history
    )
