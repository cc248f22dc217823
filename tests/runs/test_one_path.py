"""The one path to a start: the named libraries are on it, and a new kind of step joins it."""

import json
from contextlib import suppress

import pytest

from agentic import HumanInterventionPortal, Kernel, Plan, PlanError, ask, signals, task
from agentic.blackboard import WriteDenied
from agentic.blackboard.gates import Gates
from agentic.blackboard.validators import refusal
from agentic.engine.node import Node
from agentic.journal import changes
from agentic.plans.builtins import SUBJECT, Builtin
from agentic.tasks.state import Change, TaskState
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


def test_the_kernel_can_refuse_the_start_of_a_plain_task(monkeypatch):
    def refuse(*args, **options):
        return refusal("NO", "not now", records=[])

    monkeypatch.setattr(Gates, "action", refuse)
    [request] = single(inc, n=1).run().requests
    assert (request.kind, request.failure.message) == ("failure", "not now")


def test_a_batch_checks_each_write_and_inserts_once(monkeypatch):
    kernel, inserts = Kernel(), []
    extend = kernel.store.extend
    monkeypatch.setattr(kernel.store, "extend", lambda tail: (inserts.append(1), extend(tail)))
    with kernel.store.transaction("t"), kernel.batch("t") as batch:
        first = batch.append("tool", "percepts", "COMMIT", "price", {"cents": 90})
        assert batch.commit_action("pay", {}, {}, [first]).ok
        with pytest.raises(WriteDenied):
            batch.append("tool", "actions", "COMMIT", "pay", {})
        with pytest.raises(ValueError, match="JSON"):
            batch.append("tool", "percepts", "COMMIT", "price", {"cents": float("nan")})
    assert (len(kernel.store.read("t")), inserts, kernel.verify("t").ok) == (2, [1], True)


def test_a_muted_signal_reaches_no_receiver_and_the_run_goes_on():
    heard = []
    with signals.status_change.connected_to(lambda task, old, new: heard.append(new)):
        with signals.status_change.muted():
            assert (single(inc, n=1).run().outputs, heard) == ({"t": 2}, [])
        single(inc, n=1).run()
    assert heard == ["in_progress", "completed"]


def test_a_change_names_only_fields_that_a_task_has():
    assert set(Change.__annotations__) - set(vars(TaskState)) == {"round", "links"}


def test_a_new_kind_of_step_is_one_class():
    class Shout(Node, kind="shout"):
        def open(self):
            self.record(changes.completed(self.resolve().values[SUBJECT].upper()), self.sources())
            return False

    plan = Plan("p")
    word = plan.add("word", ask("Which?"))
    plan.add("loud", Builtin(word.output, kind="shout"))
    HumanInterventionPortal().answer(plan.run(run_id="r").requests[0].id, "hey")
    assert plan.preview("r") == {"word": "keep", "loud": "run"}
    assert plan.run(run_id="r").outputs["loud"] == plan.fork("r").outputs["loud"] == "HEY"
