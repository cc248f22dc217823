from datetime import UTC, datetime

import pytest
import tenacity
from pydantic import BaseModel

from agentic import (
    DependencyResolver,
    InputError,
    InputTransformer,
    Plan,
    PlanError,
    ask,
    each,
    task,
)
from agentic.inputs.references import Reference
from tests.support import echo, inc, single


class Order(BaseModel):
    id: str
    total: float
    lines: list[str]


def fetch() -> Order:
    return Order(id="A", total=1, lines=[])


def problems_of(plan):
    with pytest.raises(PlanError) as caught:
        plan.check()
    return {problem.path: problem.message for problem in caught.value.problems}


@pytest.mark.parametrize("id", ["", "input", "a b", "a/b", "a[0]", "a#1", "a\n", 7, "x" * 201])
def test_bad_step_ids_are_refused(id):
    with pytest.raises(PlanError, match="cannot be a step's id"):
        Plan("p").add(id, inc, n=1)


def test_a_second_step_with_one_id_is_refused():
    with pytest.raises(PlanError, match="already has a step 't'"):
        single(inc, n=1).add("t", inc, n=2)


def test_id_and_fn_can_be_parameter_names():
    assert single(lambda id, fn: [id, fn], id=1, fn=2).run().outputs == {"t": [1, 2]}


def test_a_call_in_place_of_a_function_shows_the_fix():
    async def later():
        pass

    for wrong in (inc(1), later()):
        with pytest.raises(PlanError, match="pass"):
            Plan("p").add("a", wrong)
    with pytest.raises(PlanError, match=r'ask\("Ship it\?"\)'):
        Plan("p").add("a", ask)


@pytest.mark.parametrize(
    ("misuse", "fix"),
    [
        (bool, "when"),
        (lambda ref: f"{ref}", "apply"),
        (str, "apply"),
        (list, "each"),
        (lambda ref: ref > 1, "apply"),
        (lambda ref: ref == "x", "apply"),
        (lambda ref: 2 * ref, "apply"),
        (lambda ref: ref[1:], "apply"),
    ],
)
def test_using_a_reference_as_a_value_shows_the_fix(misuse, fix):
    with pytest.raises(PlanError, match=fix):
        misuse(Plan("p").add("a", fetch).output["total"])


def test_an_attribute_of_a_reference_shows_the_fix():
    with pytest.raises(AttributeError, match=r"\['total'\]"):
        _ = Plan("p").add("a", fetch).output.total


def test_check_lists_every_problem(store_path):
    plan = Plan("p")
    order = plan.add("order", fetch)
    plan.add("typo", inc, m=1)
    plan.add("field", inc, n=order.output["totl"])
    plan.add("type", inc, n=order.output["lines"])
    plan.add("literal", inc, n="many")
    plan.add("step", echo, value=[order])
    plan.add("nan", echo, value=float("nan"))
    plan.add("fan", inc, n=each(order.output["total"]))
    plan.add("foreign", echo, value=Plan("other").add("order", fetch).output)
    found = problems_of(plan)
    assert set(found) == {
        *("typo.m", "typo.n", "field", "type.n", "literal.n"),
        *("step.value[0]", "nan.value", "fan.n", "foreign"),
    }
    assert "total" in found["field"]
    assert "order.output" in found["step.value[0]"]
    with pytest.raises(PlanError):
        plan.run()
    assert not store_path.exists()


def test_a_cycle_is_named():
    plan = Plan("p")
    a = plan.add("a", inc, n=1)
    c = plan.add("c", inc, n=plan.add("b", inc, n=a.output).output)
    plan.check()
    a.after(c)
    assert "a -> b -> c -> a" in problems_of(plan)["a"]


def test_a_schema_default_stands_in_for_a_missing_parameter():
    schema = {"type": "object", "properties": {"n": {"type": "integer", "default": 4}}}
    assert single(task(inc, input_schema=schema)).run().outputs == {"t": 5}


def test_literals_are_copied_when_the_step_is_added():
    items = [1]
    plan = single(echo, value=items)
    items.append(2)
    assert plan.run().outputs == {"t": [1]}


def test_a_typed_literal_arrives_typed():
    def year(when: datetime) -> int:
        return when.year

    assert single(year, when=datetime(2030, 1, 1, tzinfo=UTC)).run().outputs == {"t": 2030}


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"retrys": 1}, "did you mean 'retries'"),
        ({"retries": -1}, "0 or more"),
        ({"timeout": float("nan")}, "above 0"),
        ({"priority": "urgent"}, "high"),
        ({"tags": "payments"}, "a list"),
        ({"retry_on": lambda error: True}, "tenacity"),
        ({"retry_on": tenacity.retry_if_result(bool)}, "see verify"),
        ({"once": True, "retries": 1}, "retry_on"),
        ({"approval": True, "fallback": inc}, "retry_on"),
        ({"input_schema": {"type": "objct"}}, "input_schema"),
        ({"output_schema": {"$ref": "file:///etc/passwd"}}, "output_schema"),
    ],
)
def test_bad_options_show_the_fix(options, fix):
    with pytest.raises(PlanError, match=fix):
        task(**options)(inc)


def test_a_task_stays_callable_and_with_options_copies():
    first = task(retries=1)(inc)
    second = first.with_options(timeout=3)
    assert (first(1), second(n=2), second.__name__) == (2, 3, "inc")
    assert (first.options.timeout, second.options.timeout, second.options.retries) == (None, 3, 1)


def test_a_method_can_be_a_task():
    class Bank:
        rate = 3

        @task(retries=1)
        def convert(self, amount: int) -> int:
            return amount * self.rate

    assert single(Bank().convert, amount=2).run().outputs == {"t": 6}


@pytest.mark.parametrize("inputs", [{}, {"nn": 1}, [1], {"n": {1}}, {"n": float("inf")}])
def test_bad_run_inputs_store_nothing(inputs, store_path):
    plan = Plan("p")
    plan.add("a", inc, n=plan.input["n"])
    with pytest.raises(InputError):
        plan.run(inputs)
    assert not store_path.exists()


def test_run_inputs_meet_the_plans_type():
    plan = Plan("p", inputs=Order)
    plan.add("a", echo, value=plan.input["total"])
    assert plan.run({"id": "A", "total": "1.5", "lines": []}).outputs == {"a": 1.5}
    assert plan.run(fetch()).outputs == {"a": 1}
    with pytest.raises(InputError) as caught:
        plan.run({"total": "much", "lines": [1]})
    assert {problem.path for problem in caught.value.problems} == {"id", "total", "lines[0]"}


def test_inputs_given_as_keywords_show_the_fix():
    with pytest.raises(InputError, match="Inputs go in a dict"):
        single(inc, n=1).run(order_id=1)


def test_the_resolver_orders_steps_and_names_what_is_missing():
    resolver = DependencyResolver({"c": ["b"], "a": [], "b": ["a"]})
    assert (resolver.order(), resolver.below("a")) == (["a", "b", "c"], ["c", "b"])
    resolver.add("d", ["bb"])
    with pytest.raises(PlanError, match="did you mean 'b'"):
        resolver.order()


def test_the_transformer_fills_in_nested_references():
    a = Reference("a")
    template = {"x": [a["items"][-1], a["none"].default(0)], "y": a["items"].apply(sum)}
    assert InputTransformer({"a": {"items": [1, 2]}}).transform(template) == {"x": [2, 0], "y": 3}
