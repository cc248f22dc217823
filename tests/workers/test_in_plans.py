import threading
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal

import pytest

from agentic import Context, HumanInterventionPortal, NotFound, Plan, Runs, each, secret, task
from agentic.testing import FakeContext
from agentic.workers import SimRule, SimulatorWorker, as_task
from tests.support import failure_of, single, statuses, until
from tests.workers.support import Once, Restless, believe, believer


def refund(assess, **needs):
    plan = Plan("refund")
    assessed = plan.add("assess", assess)
    plan.add("pay", task(lambda: "paid", requires_beliefs=["due"], **needs)).after(assessed)
    return plan


def why(store, task_id, run_id="r"):
    return {record.kind for record in Runs(store).why(run_id, task_id)}


def test_later_tasks_rest_on_the_workers_and_why_reaches_through(store, kernel):
    simulator = SimRule("pay", 1, ["due"])
    assess = as_task(lambda: [believer(n=1), SimulatorWorker(rules=[simulator])], verify=bool)
    result = refund(assess, requires_prediction="pay").run(run_id="r", store=store)
    assert result.outputs["pay"] == "paid"
    assert result.outputs["assess"]["percepts"] == {"charge": {"n": 1}}
    assert {"charge", "due", "validation_due", "pred_pay"} <= why(store, "assess")
    assert kernel.verify("r").ok


def test_a_refused_belief_is_reported_and_stops_the_later_task(store):
    result = refund(as_task(lambda: [believer(stale=True)])).run(store=store)
    assert result.outputs["assess"]["refused"] == {"due": "STALE_EVIDENCE"}
    assert result.requests[0].failure.type == "NO_COMMITTED_BELIEF"


def test_the_view_has_outside_records_and_none_of_the_journals(store, kernel):
    views = []
    believe(kernel, "r")
    plan = single(as_task(lambda: [Once(lambda *a: views.append(a[2]))]))
    plan.run(run_id="r", store=store)
    assert [kind for slot in views[0].values() for kind in slot] == [
        "charge",
        "due",
        "validation_due",
    ]


def test_parameters_keep_their_hints_and_a_context_can_be_asked_for(store):
    def make(amount: Decimal, ctx: Context) -> list[Once]:
        return [believer(type=type(amount).__name__, task=ctx.task_id)]

    output = single(as_task(make), amount="1.5").run(store=store).outputs["t"]
    assert output["percepts"]["charge"] == {"type": "Decimal", "task": "t"}


@pytest.mark.parametrize(
    ("write", "words"),
    [
        *((("tool", "percepts", "COMMIT", f"{p}:x"), "journal") for p in ("task", "run", "event")),
        (("planner", "actions", "PROPOSE", "refused:x"), "journal"),
        (("symbolic_validator", "constraints", "COMMIT", "cap"), "persistent"),
    ],
)
def test_what_is_not_the_workers_to_write_is_refused(store, write, words):
    plan = single(as_task(lambda: [Once(lambda kernel, trace, _: kernel.write(*write, {}, trace))]))
    assert words in failure_of(plan, store=store).message


def test_neither_a_batch_nor_finished_records_get_around_that(store):
    def batched(kernel, trace, _):
        with kernel.store.transaction(trace), kernel.batch(trace) as batch:
            batch.commit_action("task:x", {}, {})

    def finished(kernel, trace, _):
        kernel.store.extend(None)

    assert "journal" in failure_of(single(as_task(lambda: [Once(batched)])), store=store).message
    assert (
        "cannot add" in failure_of(single(as_task(lambda: [Once(finished)])), store=store).message
    )


def test_a_secret_reaches_no_record(store, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    plan = single(as_task(lambda token: [believer(token=token)]), token=secret("TOKEN"))
    assert "contains a secret" in failure_of(plan, run_id="r", store=store).message
    assert "hunter2" not in repr(store.read("r"))


@pytest.mark.parametrize(
    ("bad", "words"), [(lambda: Once(lambda *_: 1 / 0), "ZeroDivision"), (Restless, "round 20")]
)
def test_an_error_or_unrest_fails_the_task_and_leaves_no_belief(store, kernel, bad, words):
    assess = as_task(lambda: [believer(), bad()])
    failure = failure_of(single(assess), run_id="r", store=store)
    assert (failure.type, words in failure.message) == ("WorkersFailed", True)
    assert kernel.current_view("r")["beliefs"] == {}
    lenient = as_task(lambda: [believer(), bad()], strict=False)
    assert refund(lenient).run(store=store).outputs["pay"] == "paid"


@pytest.mark.parametrize(("again", "status"), [([{}], "completed"), ([], "waiting")])
def test_a_refresh_keeps_only_what_is_believed_again(store, again, status):
    readings = iter([[{}], again])
    assess = as_task(lambda: [believer(**reading) for reading in next(readings)], ttl=60)
    plan = refund(assess, approval=True)
    HumanInterventionPortal(store).approve(plan.run(run_id="r", store=store).requests[0].id)
    store.clock.advance(60)
    result = plan.run(run_id="r", store=store)
    assert (result.status, result.tasks["assess"].attempt) == (status, 2)


def test_an_attempt_that_timed_out_writes_no_more(store, kernel):
    go, heard = threading.Event(), []

    def late(kernel, trace, view):
        go.wait(30)
        try:
            believe(kernel, trace)
        except ValueError as error:
            heard.append(str(error))

    plan = single(as_task(lambda: [Once(late)], timeout=0.2))
    assert failure_of(plan, run_id="r", store=store).type == "TimeoutError"
    go.set()
    assert ("given up" in until(lambda: heard)[0], store.latest("r", "charge")) == (True, None)


def test_a_fan_outs_items_see_and_are_judged_on_their_own_records(store):
    seen = {}

    def make(key):
        look = Once(lambda *a: seen.update({key: list(a[2]["percepts"])}))
        return [believer(key, stale=key == "b"), look]

    plan = Plan("p")
    assessed = plan.add("assess", as_task(make, concurrency=1), key=each(["a", "b"]))
    pay = task(lambda key: key, requires_beliefs=lambda parameters: [f"due{parameters['key']}"])
    plan.add("pay", pay, key=each(["a", "b"])).after(assessed)
    plan.add("all", as_task(make), key="c").after(assessed)
    found = statuses(plan.run(store=store))
    assert (found["pay[0]"], found["pay[1]"]) == ("completed", "waiting")
    assert seen == {"a": ["chargea"], "b": ["chargeb"], "c": ["chargea", "chargeb", "chargec"]}


def test_two_items_cannot_share_a_kind(store):
    plan = single(as_task(lambda n: [believer(n=n)], concurrency=1), n=each([0, 1]))
    assert "give each its own kind" in failure_of(plan, "t[1]", store=store).message


def test_a_loops_round_replaces_the_one_before(store, kernel):
    plan, numbers = Plan("p"), iter(range(3))
    step = plan.add("t", as_task(lambda: [believer(n=next(numbers))]))
    step.until(lambda output: output["percepts"]["charge"]["n"] == 2, limit=3)
    plan.run(run_id="r", store=store)
    assert kernel.current_view("r")["percepts"]["charge"] == {"n": 2}


def test_a_fork_keeps_the_output_but_acts_only_on_beliefs_of_its_own(store):
    plan = refund(as_task(lambda: [believer()]))
    plan.run(run_id="r", store=store)
    kept = plan.fork("r", redo=["pay"], run_id="f", store=store)
    assert kept.requests[0].failure.type == "NO_COMMITTED_BELIEF"
    assert (kept.outputs["assess"]["trace_id"], "due" in why(store, "assess", "f")) == ("r", True)
    assert plan.fork("r", redo=["assess"], store=store).outputs["pay"] == "paid"


@pytest.mark.parametrize("needs", [{}, {"requires_prediction": "pay"}])
def test_a_forks_refusal_points_to_redo_and_names_the_source(store, needs):
    rules = [SimRule("pay", 1)]
    plan = refund(as_task(lambda: [believer(), SimulatorWorker(rules=rules)]), **needs)
    plan.run(run_id="r", store=store)
    for source, fork in ("r", "f"), ("f", "g"):
        question = plan.fork(source, redo=["pay"], run_id=fork, store=store).requests[0].question
        assert "stayed in run 'r'" in question
        assert "in redo" in question


def test_a_fork_that_weighed_the_belief_itself_is_not_told_to_redo(store):
    readings = iter([False, True])
    plan = refund(as_task(lambda: [believer(stale=next(readings))]))
    plan.run(run_id="r", store=store)
    assert "redo" not in plan.fork("r", redo=["assess"], store=store).requests[0].question


def test_each_item_can_need_its_own_prediction(store):
    rules = [SimRule("pay a", 1), SimRule("pay b", -1)]
    plan = Plan("p")
    assessed = plan.add("assess", as_task(lambda: [believer(), SimulatorWorker(rules=rules)]))
    pay = task(lambda key: key, requires_prediction=lambda given: f"pay {given['key']}")
    plan.add("pay", pay, key=each(["a", "b", "c"])).after(assessed)
    result = plan.run(store=store)
    assert statuses(result)["pay[0]"] == "completed"
    assert {request.task_id: request.failure.type for request in result.requests} == {
        "pay[1]": "NEGATIVE_PREDICTION",
        "pay[2]": "NO_PREDICTION",
    }


@pytest.mark.parametrize("given", [None, False, True, "", ["pay"]])
def test_a_function_that_names_no_action_type_starts_nothing(store, given):
    plan = single(task(lambda: 1, requires_prediction=lambda _: given))
    assert "must give an action type" in failure_of(plan, store=store).message


@pytest.mark.parametrize("has_lapsed", [False, True])
def test_a_prediction_whose_belief_lapsed_during_an_approval_starts_nothing(
    store, kernel, has_lapsed
):
    plan = Plan("p")
    assess = as_task(lambda: [believer(), SimulatorWorker(rules=[SimRule("pay", 1, ["due"])])])
    assessed = plan.add("assess", assess)
    plan.add("pay", task(lambda: 1, approval=True, requires_prediction="pay")).after(assessed)
    HumanInterventionPortal(store).approve(plan.run(run_id="r", store=store).requests[0].id)
    kernel.write("tool", "percepts", "COMMIT", "charge", {"stale": has_lapsed}, "r")
    result = plan.run(run_id="r", store=store)
    assert ("pay" in result.outputs) is not has_lapsed
    assert [(r.failure.type, {e["kind"] for e in r.evidence}) for r in result.requests] == [
        ("PREDICTION_MISSING_BELIEF", {"due", "charge", "pred_pay"})
    ] * has_lapsed


async def later(parameters):
    return "pay"


@pytest.mark.parametrize(
    "options",
    [
        {"requires_prediction": ""},
        {"requires_prediction": later},
        {"requires_beliefs": later},
        {"requires_prediction": "pay", "fallback": task(lambda: 2, requires_prediction="wire")},
    ],
)
def test_a_requirement_that_would_not_be_checked_is_refused(options):
    with pytest.raises(ValueError, match="requires_"):
        task(lambda: 1, **options)


def cites(id: str, ctx: Context):
    ctx.cite(id, id)


def test_a_citation_crosses_processes_and_must_name_a_record(store, kernel):
    id = kernel.write("tool", "percepts", "COMMIT", "rate", {}, "elsewhere").id
    with ProcessPoolExecutor(1) as pool:
        single(cites, id=id).run(run_id="r", store=store, executor=pool)
    assert "rate" in why(store, "t")
    assert failure_of(single(cites, id="percepts:no:1"), store=store).type == "NotFound"
    fake = FakeContext()
    fake.cite(id)
    assert fake.cited == [id]
    with pytest.raises(NotFound):
        fake.cite([id])


def test_the_beliefs_of_a_refused_attempt_start_nothing(store):
    plan = single(as_task(lambda: [believer(n=1)], verify=lambda _: False, on_failure="continue"))
    pay = task(lambda outcome: "paid", requires_beliefs=["due"])
    plan.add("pay", pay, outcome=plan.steps["t"].outcome)
    assert plan.run(store=store).requests[0].failure.type == "NO_COMMITTED_BELIEF"
