from dataclasses import dataclass
from typing import Literal

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic import HumanInterventionPortal, Plan, TaskPlanner, task
from agentic.planner import DraftError
from agentic.stores import MemoryStore
from tests.planner.shop import GOAL, Scripted, step

done = []


@dataclass
class Line:
    sku: str
    price: float


@dataclass
class Basket:
    total: float
    state: Literal["paid", "open"]
    lines: list[Line]


def basket() -> Basket:
    return Basket(130, "paid", [Line("a", 10), Line("b", 120)])


def note(text: str) -> str:
    done.append(text)
    return text


@task(once=True, approval=True, tags=["payments"])
def wire(amount: float) -> float:
    done.append(amount)
    return amount


def broken() -> None:
    raise ValueError("no")


TASKS = [basket, note, wire, broken]


def of(field, number=1):
    return {"from_step": number, "field": field}


def item(field=""):
    return {"from_item": True, "field": field}


def holds(value, comparison, to):
    return {"value": value, "is": comparison, "to": to}


def when(condition, drafted):
    return drafted | {"when": condition}


def each(items, *steps):
    return {"for_each": items, "steps": list(steps)}


YES, NO = holds(of("total"), "gt", 100), holds(of("state"), "eq", "open")


class Case:
    def __init__(self, *steps):
        done.clear()
        self.draft, self.store = {"steps": [step("basket"), *steps]}, MemoryStore()
        self.model, self.portal = Scripted(self.draft), HumanInterventionPortal(self.store)
        self.planner = TaskPlanner(TASKS, self.model, attempts=1)

    def run(self, approve=False):
        run = self.planner.run(GOAL, run_id="r", store=self.store, approve=approve, check=False)
        jsonschema.validate(self.draft, self.model.prompts[0].schema)
        return run


@pytest.mark.parametrize(
    ("condition", "is_met"),
    [
        (YES, True),
        (NO, False),
        ({"not": NO}, True),
        ({"all": [YES, NO]}, False),
        ({"any": [YES, NO]}, True),
        (holds(of("state"), "in", ["paid", "open"]), True),
        (holds(of("total"), "le", of("lines[1].price")), False),
    ],
)
def test_a_condition_leaves_out_its_step_and_its_readers_but_not_the_rest(condition, is_met):
    maybe = when(condition, step("note", text="maybe"))
    case = Case(maybe, step("note", text=of("", 2)), step("note", text="last"))
    assert case.run().status == "completed"
    assert done == ["maybe", "maybe"] * is_met + ["last"]


def test_nothing_follows_a_conditional_step_that_waits_is_rejected_or_fails():
    rest = when(NO, step("note", text="no")), step("note", text="last")
    case = Case(when(YES, step("wire", amount=5)), *rest)
    case.portal.reject(case.run().requests[0].id)
    assert (case.run().status, done) == ("rejected", [])
    assert (Case(when(YES, step("broken")), *rest).run().status, done) == ("failed", [])


def test_a_fan_out_reads_items_inner_steps_outer_steps_and_values():
    inner = {"from_inner_step": 1, "field": ""}
    dear = when(holds(item("price"), "gt", 100), step("note", text=of("state")))
    lines = each(of("lines"), step("note", text=item("sku")), dear, step("note", text=inner))
    some = each(["x", "y"], when(holds(item(), "eq", "y"), step("note", text=item())))
    assert Case(lines, some, step("note", text="last")).run().status == "completed"
    assert (sorted(done[:5]), done[5:]) == (["a", "a", "b", "b", "paid"], ["y", "last"])


def test_the_approver_reads_the_plan_and_each_task_keeps_its_guards():
    dear = when(holds(item("price"), "ge", 100), step("wire", amount=item("price")))
    either = {"any": [YES, {"not": NO}]}
    case = Case(each(of("lines"), dear), when(either, step("note", text="ok\n9. x")))
    [request] = case.run(True).requests
    assert request.question.split("\n") == [
        "A model drafted this plan. Approve it?",
        "1. basket()",
        "2. For each item of step 1's lines:",
        "   2.1. If that item's price is at least 100: wire(amount = that item's price)"
        " [once; asks for approval; tags: payments]",
        "3. If step 1's total is more than 100 or not (step 1's state is \"open\"):"
        ' note(text = "ok\\n9. x")',
    ]
    case.portal.approve(request.id)
    [request] = case.run(True).requests
    assert (request.task_id, request.parameters, done) == ("each[1]/wire", {"amount": 120}, [])
    case.portal.approve(request.id)
    assert (case.run(True).status, done) == ("completed", [120, "ok\n9. x"])


NOTE = step("note", text="t")


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (when(holds(of("totl"), "gt", 1), NOTE), "totl"),
        (when(holds(of("total"), "gt", "100"), NOTE), "cannot compare"),
        (when(holds(of("total"), "in", ["100"]), NOTE), "cannot compare"),
        (when(holds(of("total"), "in", 100), NOTE), "takes a list"),
        (when(holds(of("lines"), "gt", []), NOTE), "numbers or text"),
        (when(holds(of("state"), "ne", "payed"), NOTE), "one of"),
        (when(holds(of("", 2), "eq", 1), NOTE), "earlier step"),
        (when(holds(of("total"), "eq", {"$secret": "K"}), NOTE), "secret"),
        (when(holds(of("total"), ["eq"], 1), NOTE), "one of eq"),
        (when({"all": []}, NOTE), "one or more"),
        (when({"not": {"not": {"not": {"not": {"not": YES}}}}}, NOTE), "5 deep"),
        (when(True, NOTE), "a condition must be"),
        (step("note", text=item()), "only for the steps of a for_each"),
        (each(of("total"), NOTE), "list|array"),
        (each("text", NOTE), "list|array"),
        (each(of("lines"), step("note", text=item("name"))), "no field 'name'"),
        (each(of("lines"), step("wire", amount=of("lines"))), "amount"),
        (each(of("lines"), when(holds(item("sku"), "gt", 1), NOTE)), "cannot compare"),
        (each([1, "lots"], step("wire", amount=item())), "each/wire.amount"),
        (each([1], step("wire", amount="lots")), "each/wire.amount"),
        (each([1], each([1], NOTE)), "inside another"),
        (each([1]), "a step or more"),
        (each([1], *[NOTE] * 29), "31 steps"),
        (each([1], NOTE) | {"optional": True}, "no other key"),
        (each([1], step("wire", amount=1) | {"options": {"once": False}}), "no other key"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_runs(bad, told):
    with pytest.raises(DraftError, match=told):
        Case(bad).planner.plan(GOAL)


def test_an_edit_of_a_condition_or_of_the_items_is_checked_too():
    case = Case(when(YES, each([1], step("wire", amount=item()))))
    for edit in ({"items": [1], "total_gt": "x"}, {"items": ["x"], "total_gt": 1}):
        case.portal.approve(case.run(True).requests[0].id, {"inputs": edit})
        [again] = case.run(True).requests
        assert again.run_id == "r:plan" and "not valid" in again.question


FIELDS = st.sampled_from(["", "total", "lines", "sku", "[0]", "a b", "."])
READS = st.builds(of, FIELDS) | st.builds(item, FIELDS)
VALUES = READS | st.sampled_from([1, "a", None, [], [1], {}, [of("total")]])
CONDITIONS = st.none() | st.builds(holds, READS, st.sampled_from(["eq", "gt", "in"]), VALUES)
CALLS = st.builds(when, CONDITIONS, st.builds(lambda v: step("wire", amount=v), VALUES))


@given(CALLS | st.builds(when, CONDITIONS, st.builds(each, VALUES, CALLS)))
def test_any_branching_draft_is_refused_or_is_a_document_that_can_be_read(drafted):
    try:
        proposal = Case(drafted).planner.plan(GOAL)
    except DraftError as error:
        assert error.problems
    else:
        Plan.from_document(proposal.document, TASKS, trusted=False)
        assert "wire(amount = " in str(proposal) and "$" not in str(proposal)
