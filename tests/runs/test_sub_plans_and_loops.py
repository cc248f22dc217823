import pytest

from agentic import (
    Context,
    HumanInterventionPortal,
    Plan,
    PlanChanged,
    PlanError,
    Runs,
    ask,
    carry,
    choose,
    each,
    task,
)
from tests.support import Calls, boom, echo, inc, single, statuses


def twice():
    plan = Plan("twice")
    plan.add("b", inc, n=plan.add("a", inc, n=plan.input["n"]).output)
    return plan


def test_sub_plans_nest_and_fan_out_on_one_slot():
    middle = Plan("middle")
    middle.add("fan", twice(), n=each(middle.input["ns"]))
    plan = Plan("outer")
    plan.add("last", echo, value=plan.add("sub", middle, ns=[1, 5]).output["fan"][1]["b"])
    result = plan.run(run_id="r", concurrency=1)
    assert result.outputs == {"sub": {"fan": [{"a": 2, "b": 3}, {"a": 6, "b": 7}]}, "last": 7}
    members = [f"sub/fan[{n}]/{id}" for n in (0, 1) for id in "ab"]
    assert list(result.tasks) == list(Runs().get("r").tasks) == [*members, "last"]
    assert {f"task:{id}" for id in members} <= {record.kind for record in Runs().why("r", "last")}


def test_a_pause_inside_a_sub_plan_repeats_nothing():
    calls, inner = Calls(), Plan("inner")
    inner.add("q", ask("?")).after(inner.add("none", calls.of("none")))
    plan = single(single(inner), item=each([1, 2]))
    for request in plan.run(run_id="r").requests:
        assert plan.preview("r")[request.task_id] == "ask"
        HumanInterventionPortal().answer(request.id, request.task_id)
        result = plan.run(run_id="r")
    assert result.outputs["t"][1] == {"t": {"none": None, "q": "t[1]/t/q"}}
    assert plan.fork("r", redo=["t[0]/t/none"]).requests[0].task_id == "t[0]/t/q"
    assert calls == ["none"] * 3


def test_a_branch_not_taken_does_not_spoil_a_sub_plan_but_a_failure_does():
    inner = twice()
    inner.add("extra", boom).when(inner.input["break"])
    plan = Plan("p")
    sub = plan.add("sub", inner, n=0, **{"break": plan.input["break"]})
    plan.add("use", echo, value=sub.output)
    plan.add("report", echo, value=sub.outcome)
    assert plan.run({"break": False}).outputs["use"] == {"a": 1, "b": 2}
    broken = plan.run({"break": True}, check=False)
    assert (broken.status, broken.tasks["use"].status) == ("failed", "pending")
    assert broken.outputs["report"]["failure"]["message"] == "boom"


def test_check_looks_into_sub_plans():
    inner, plan = twice(), Plan("p")
    plan.add("use", echo, value=plan.add("sub", inner).output["c"])
    with pytest.raises(PlanError) as caught:
        plan.check()
    assert {problem.path for problem in caught.value.problems} == {"sub.n", "use"}
    inner.add("self", inner, n=1)
    with pytest.raises(PlanError, match="cannot contain itself"):
        inner.check()


def test_a_loop_carries_its_output_until_the_predicate_holds():
    plan = Plan("p")
    plan.add("loop", inc, n=carry(plan.input["n"])).until(lambda n: n >= 3, limit=3)
    result = plan.run({"n": 0})
    assert (result.outputs, list(result.tasks)) == ({"loop": 3}, ["loop#1", "loop#2", "loop#3"])
    failed = plan.run({"n": -1}, check=False)
    assert (failed.status, failed.tasks["loop"].failure.type) == ("failed", "LoopLimitReached")
    with pytest.raises(PlanError, match="until"):
        single(inc, n=carry(0)).check()


def test_a_higher_limit_lets_a_failed_loop_go_on():
    def build(limit):
        plan = single(inc, n=carry(0))
        plan.steps["t"].until(lambda n: n == 4, limit=limit)
        return plan

    build(2).run(run_id="r", check=False)
    result = build(9).run(run_id="r")
    assert (result.outputs, {done.attempt for done in result.tasks.values()}) == ({"t": 4}, {1})


def test_each_item_loops_over_a_sub_plan_that_asks():
    inner = Plan("round")
    inner.add("n", inc, n=inner.input["last"]["n"])
    inner.add("ok", ask("Enough?", schema=bool))
    plan = single(inner, item=each(["a", "b"]), last=carry({"n": 0}))
    plan.steps["t"].until(lambda output: output["ok"], limit=5)
    while requests := (result := plan.run(run_id="r")).requests:
        for request in requests:
            HumanInterventionPortal().answer(
                request.id, request.task_id in ("t[0]#1/ok", "t[1]#3/ok")
            )
    assert [output["n"] for output in result.outputs["t"]] == [1, 3]
    assert plan.fork("r").outputs == result.outputs


def test_a_step_that_has_begun_cannot_change_its_shape():
    def build(n):
        plan = single(inc, n=n)
        plan.add("q", ask("?"))
        return plan

    for run_id, (old, new) in enumerate(
        [(1, each([1])), (each([1]), 1), (each([1, 2]), each([1]))]
    ):
        build(old).run(run_id=str(run_id))
        with pytest.raises(PlanChanged):
            build(new).run(run_id=str(run_id))


def test_outcomes_give_partial_results():
    plan = Plan("p")
    items = each([{"id": "a", "n": 1}, {"id": "b", "n": 0}], key="id")
    fan = plan.add("fan", task(lambda item: 1 / item["n"], on_failure="continue"), item=items)
    plan.add("report", echo, value=fan.outcome)
    plan.add("all", echo, value=fan.output)
    result = plan.run()
    good, bad = result.outputs["report"]
    assert good == {"key": "a", "status": "completed", "output": 1, "failure": None, "note": None}
    assert (bad["key"], bad["status"], bad["failure"]["type"]) == (
        "b",
        "failed",
        "ZeroDivisionError",
    )
    assert (result.status, result.tasks["all"].status) == ("completed", "skipped")


def test_a_rejection_that_an_outcome_reads_does_not_reject_the_run():
    plan = single(task(boom, approval=True))
    plan.add("tell", echo, value=plan.steps["t"].outcome["note"])
    HumanInterventionPortal().reject(plan.run(run_id="r").requests[0].id, note="Too much.")
    result = plan.run(run_id="r")
    assert (result.status, result.outputs) == ("completed", {"tell": "Too much."})


def test_an_outcome_is_ready_once_the_step_can_no_longer_start():
    plan = Plan("p")
    blocked = plan.add("blocked", inc, n=1).after(plan.add("bad", boom), plan.add("q", ask("?")))
    plan.add("cleanup", echo, value=blocked.outcome["status"])
    assert plan.run().outputs == {"cleanup": "pending"}


def test_choose_runs_the_named_task_under_its_own_schema_and_options():
    @task(approval=True, timeout=5)
    def delete(path: str, ctx: Context):
        return [path, ctx.input["constraints"]["time_limit_ms"]]

    plan = Plan("p")
    tools = choose(plan.input["name"], {"inc": inc, "delete": delete})
    plan.add("t", tools, arguments=plan.input["arguments"])
    assert plan.run({"name": "inc", "arguments": {"n": "1"}}).outputs == {"t": 2}
    for name, arguments in [("inx", {}), (["inc"], {}), ("inc", {"m": 1}), ("inc", "n=1")]:
        failed = plan.run({"name": name, "arguments": arguments}, check=False)
        assert failed.tasks["t"].failure.type == "InputError"
    (request,) = plan.run({"name": "delete", "arguments": {"path": "/"}}, run_id="r").requests
    assert (request.parameters, "delete" in request.question) == ({"path": "/"}, True)
    HumanInterventionPortal().approve(request.id, {"path": "old"})
    assert statuses(plan.run(run_id="r")) == {"t": "completed"}
    assert Runs().get("r").outputs == {"t": ["old", 5000]}
