"""Several holds on one tag, and holds and quotas on a tag that no plan has."""

import json
import shlex

import pytest

from agentic import Holds, InputError, Kernel, NotFound, Plan, Quotas, choose, flow, task
from tests.support import inc, single

plan = single(task(inc, tags=["payments", "bank"]), n=1)


def test_each_hold_is_kept_and_the_task_waits_for_the_last():
    holds = Holds()
    first = holds.hold("payments", by="on-call", note="outage")
    second = holds.hold("payments", by="finance", note="audit")
    third = holds.hold("payments", by="finance", note="fraud")
    assert holds.hold("payments", by="finance", note="audit") == second
    assert holds.list() == [first, second, third]
    assert "on-call (outage)" in plan.run(run_id="r").tasks["t"].note
    assert holds.release("payments", only=[first.record_id]) == [first]
    assert "finance (audit)" in plan.run(run_id="r").tasks["t"].note
    again = holds.hold("payments", by="on-call", note="outage")
    with pytest.raises(NotFound, match="nothing was lifted"):
        holds.release("payments", only=[first.record_id])
    assert holds.release("payments") == [second, third, again]
    assert plan.run(run_id="r").status == "completed"


@pytest.mark.parametrize("only", [[], "constraints:agentic:holds:10"])
def test_only_must_be_a_list_of_ids(only):
    Holds().hold("payments")
    with pytest.raises(InputError, match="only must list"):
        Holds().release("payments", only=only)


def test_a_hold_replaces_no_constraint_of_another_writer(store_path):
    theirs = "hold:payments", {"enabled": True, "blocks_field": "mail"}, "e"
    Kernel(store=store_path).write(
        "symbolic_validator", "constraints", "COMMIT", *theirs, scope="persistent"
    )
    Holds().hold("payments")
    assert [hold.tag for hold in Holds().list()] == ["mail", "payments"]


def test_a_printed_command_lifts_only_the_hold_that_it_was_printed_for(cli):
    Holds().hold("payments", by="on-call", note="outage")
    plan.run(run_id="r")
    said = cli("hold", "payments", "--by", "finance", "--note", "audit").stdout
    assert "also held by:\n  payments  held by on-call" in said
    assert "already" in cli("hold", "payments", "--by", "finance", "--note", "audit").stdout
    shown = cli("show", "r").stdout
    assert shown.count("release payments --only") == 2 and "finance (audit)" in shown
    released = cli(*shlex.split(said.split("this hold: agentic")[1])).stdout
    assert "still held by:\n  payments  held by on-call" in released
    assert [hold.by for hold in Holds().list()] == ["on-call"]


@pytest.mark.parametrize("tag", ["Payments", "PAYMENTS", "payment", "payments "])
def test_a_tag_that_no_plan_has_is_warned_of(cli, caplog, tag):
    plan.run()
    Quotas().set("payments", 2)
    assert cli("quota").stderr == caplog.text == ""
    offer = "did you mean 'payments'? Known tags: 'payments', 'bank'"
    cli("quota", tag, "2")
    assert offer in caplog.text
    assert offer in json.loads(cli("hold", tag, "--json").stdout)["warning"]
    assert offer in cli("quota").stderr and offer in cli("holds").stderr


def test_the_tags_of_a_flows_calls_and_of_tools_are_known(caplog):
    pay = task(lambda: 1, tags=["payments"])
    flow(lambda: pay(), name="paying").run()
    plan = Plan("choosing")
    plan.add("t", choose(plan.input["n"], {"mail": task(lambda: 1, tags=["mail"])}), arguments={})
    plan.run({"n": "mail"})
    for tag in ("payments", "mail", "paymnts"):
        Holds().hold(tag)
    [warning] = caplog.messages
    assert "'paymnts'" in warning
