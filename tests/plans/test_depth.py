import pickle

import pytest

from agentic import Plan, PlanError, Runs, each
from agentic.plans.blueprint import MAX_DEPTH


def nested(depth, *, checked=False, layered=False):
    plan = Plan("leaf")
    plan.add("s", lambda: 1)
    for _ in range(depth):
        if checked:
            plan.check()
        plan, inner = Plan("outer"), plan
        step = plan.add("s", inner, **({"n": each([1])} if layered else {}))
        if layered:
            step.until(lambda output: True, limit=2)
    return plan


@pytest.mark.parametrize("layered", [False, True])
def test_the_deepest_plan_runs_and_can_be_read(layered):
    plan = nested(MAX_DEPTH, layered=layered)
    result = plan.run()
    assert plan.run(run_id=result.run_id).outputs == result.outputs
    read = pickle.loads(pickle.dumps(Runs().get(result.run_id)))
    assert [task.output for task in read.tasks.values()] == [1]


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 2000])
def test_a_deeper_one_is_refused_with_the_limit(depth, checked):
    with pytest.raises(PlanError, match=f"nest at most {MAX_DEPTH} deep; chain them"):
        nested(depth, checked=checked).run()
