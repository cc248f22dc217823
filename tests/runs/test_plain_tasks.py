"""The short way that a plain task takes must store what the long way does."""

import json
import random
from contextlib import suppress
from dataclasses import fields
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic import Plan, PlanError, each, task
from agentic.blackboard import Kernel
from agentic.blackboard.scribe import Scribe
from agentic.clock import ManualClock
from agentic.stores import MemoryStore
from agentic.tasks.definition import TaskDefinition
from agentic.tasks.options import Options
from tests.support import inc, single


def total(values: list[int], start: int = 0) -> int:
    return sum(values, start)


def picky(n: int) -> int:
    return 6 // (n % 3)


def random_plan(rng):
    plan, outputs = Plan("p"), [1, 2]
    for number in range(rng.randint(1, 8)):
        source, some = rng.choice(outputs), rng.choices(outputs, k=rng.choice([0, 2, 120]))
        if not isinstance(source, int):
            source = rng.choice(
                [source, source.default(5), source.apply(str), source.apply(lambda n: 1 // (n % 2))]
            )
        id, fn = f"s{number}", rng.choice([inc, picky, task(picky, on_failure="continue")])
        if (kind := rng.randrange(4)) == 0:
            plan.add(id, fn, n=each([source, 3]))
            continue
        step = plan.add(id, total, values=some) if kind == 1 else plan.add(id, fn, n=source)
        if rng.random() < 0.2 and not isinstance(condition := rng.choice(outputs), int):
            step.when(condition.apply(lambda n: n % 2))
        outputs.append(step.output)
    return plan


def stored(seed):
    store = MemoryStore(ManualClock())
    random_plan(random.Random(seed)).run(run_id="r", store=store, concurrency=1, check=False)
    records = store.read("r")
    for record in records:
        record.payload.pop("seconds", None)
        (record.payload.get("failure") or {}).pop("traceback", None)
    return records


@given(st.integers(0, 2**32))
def test_both_ways_store_the_same_records(seed):
    with patch.object(TaskDefinition, "is_unguarded", False):
        the_long_way = stored(seed)
    assert stored(seed) == the_long_way


@given(st.text(min_size=1).filter(str.isprintable), st.lists(st.text(), max_size=2), st.text())
def test_a_scribe_writes_the_chain_that_the_kernel_does(kind, refs, text):
    kernel, store, payload = Kernel(store=MemoryStore()), MemoryStore(), {text: [text, 1.5]}
    cites = {"input_refs": refs, "evidence_refs": refs[:1], "ts_ms": 7}
    kernel.append("tool", "percepts", "COMMIT", kind, payload, "t", **cites)
    kernel.append("evidence_validator", "evidence", "COMMIT", kind, payload, "t", **cites)
    kernel.commit_action(kind, {}, "t", detail=payload, **cites)
    kernel.append("planner", "plans", "PROPOSE", kind, payload, "t", ts_ms=7)
    kernel.append("evidence_validator", "evidence", "COMMIT", kind, {"status": text}, "t", ts_ms=7)
    with store.transaction("t"):
        scribe = Scribe(store, "t")
        scribe.begin()
        for write in (scribe.percept, scribe.evidence, scribe.plain_action):
            write(kind, payload, 7, refs, refs[:1])
        scribe.plan(kind, payload, 7)
        scribe.status(kind, text, 7)
        assert scribe.flush() == 5
    assert store.audit("t") == kernel.store.audit("t")


def test_a_goal_that_cannot_be_stored_is_found_by_check():
    plan = single(inc, n=1)
    plan.goal = "caf\udce9"
    with pytest.raises(PlanError, match=r"goal.*lone surrogate"):
        plan.check()


def test_a_parameter_name_that_cannot_be_stored_is_refused():
    with pytest.raises(PlanError, match="valid Unicode"):
        single(lambda **extra: 1, **{"\udc80": 1})


def test_each_option_either_guards_a_start_or_is_known_not_to():
    guards = {
        "once": True, "approval": True, "tags": ["a"], "rules": [lambda *_: True],
        "requires_beliefs": ["a"], "requires_prediction": True, "version": 2,
    }  # fmt: skip
    harmless = {
        "input_schema", "output_schema", "retries", "retry_wait", "retry_on", "timeout",
        "token_limit", "required_outputs", "priority", "verify", "fallback", "on_failure",
        "concurrency", "rate", "context", "ttl", "upgrade",
    }  # fmt: skip
    assert {field.name for field in fields(Options)} == guards.keys() | harmless
    assert [name for name in guards if task(inc, **{name: guards[name]}).is_unguarded] == []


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
