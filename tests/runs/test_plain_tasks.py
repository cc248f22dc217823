"""What the one path to a start refuses."""

import json
from contextlib import suppress

import pytest

from agentic import Plan, PlanError, task
from tests.support import inc, single


def test_a_goal_that_cannot_be_stored_is_found_by_check():
    plan = single(inc, n=1)
    plan.goal = "caf\udce9"
    with pytest.raises(PlanError, match=r"goal.*lone surrogate"):
        plan.check()


def test_a_parameter_name_that_cannot_be_stored_is_refused():
    with pytest.raises(PlanError, match="valid Unicode"):
        single(lambda **extra: 1, **{"\udc80": 1})


def test_a_value_too_deep_for_a_recursive_schema_fails_only_its_task():
    hops = {f"n{n}": {"anyOf": [{"type": "null"}, {"$ref": f"#/$defs/n{n + 1}"}]} for n in range(8)}
    hops["n8"] = {"type": "array", "items": {"$ref": "#/$defs/n0"}}
    schema = {"type": "object", "properties": {"x": {"$ref": "#/$defs/n0"}}, "$defs": hops}
    deep, takes = json.loads("[" * 95 + "]" * 95), task(lambda x: 1, input_schema=schema)
    plan = Plan("p")
    plan.add("t", takes, x=plan.add("first", lambda: deep).output)
    result = plan.run(check=False)
    assert "first" in result.outputs
    assert "nested too deeply" in result.tasks["t"].failure.message
    with suppress(PlanError):
        assert single(takes, x=deep).run(check=False).status == "failed"
