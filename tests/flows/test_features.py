"""The options and readers of graphs, under a flow."""

import threading

import pytest

from agentic import (
    Context,
    ExecutionHistoryStore,
    File,
    Holds,
    Quotas,
    Runs,
    RunWorker,
    flow,
    task,
)
from agentic.executors import ProcessExecutor
from agentic.reading.explanation import explain
from agentic.reading.overview import members, overview
from tests.observers.test_telemetry import Traced, assert_one_tree
from tests.support import boom, inc, statuses


class Declined(Exception):
    pass


@task
def decline(card: str) -> None:
    raise Declined(card)


@task(cache=60)
def drawn(context: Context, n: int) -> str:
    return context.run_id


@flow
def careful(n: int) -> int:
    try:
        decline("4242")
    except Declined as error:
        n += len(error.args[0])
    return flow.step("inc", inc, n=n)


@flow
def nested() -> int:
    n = careful(careful(0))
    flow.ask("Go?")
    return n


def test_a_hold_keeps_a_call_from_starting():
    held = flow(lambda: flow.step("inc", task(inc, tags=["money"]), n=1), name="held")
    Holds().hold("money")
    assert statuses(held.run(run_id="r")) == {"inc": "waiting"}
    Holds().release("money")
    RunWorker(held).run_until_idle()
    assert Runs().get("r").output == 2


@pytest.mark.parametrize("option", [{"tags": ["gpu"]}, {"concurrency": 1}])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_limit_holds_over_all_the_calls_of_a_task(option, is_nested):
    alone = threading.Lock()

    @task(**option)
    def train(n: int) -> bool:
        if is_alone := alone.acquire(blocking=False):
            threading.Event().wait(0.02)
            alone.release()
        return is_alone

    called = flow(lambda n: train(n), name="inner") if is_nested else train
    Quotas().set("gpu", 1)
    wide = flow(lambda: [call.result() for call in [called.start(n) for n in range(4)]])
    assert wide() == [True] * 4


def test_a_flow_gets_only_a_verified_output():
    @task(retries=1, retry_wait=0, verify=lambda n: n == 2)
    def guess(context: Context) -> int:
        return context.attempt

    assert flow(lambda: guess())() == 2


def test_a_cached_output_serves_another_run():
    drawing = flow(lambda: [drawn(1), drawn(1)], name="drawing")
    assert drawing.run(run_id="a").output == drawing.run(run_id="b").output == ["a", "a"]


def test_a_file_passes_through_a_flow_and_a_pause(portal):
    @task
    def make() -> File:
        return File.of(b"report", name="a.txt")

    @task
    def size(file: File) -> int:
        return len(file.read())

    @flow
    def filing(given: File) -> tuple[int, str, File]:
        made = make()
        flow.ask("Go?")
        own = File.of(b"ab", name="b.txt")
        return size(made) + size(given) + size(own), made.read().decode(), made

    given = File.of(b"1", name="c.txt")
    portal.answer(filing.run({"given": given}, run_id="r").requests[0].id, True)
    assert filing.run(run_id="r").output[:2] == [9, "report"]


def test_an_error_from_another_process_keeps_its_class():
    with ProcessExecutor(1) as executor:
        assert careful.run({"n": 1}, executor=executor).output == 6


def test_spans_and_history_cover_the_calls(portal):
    traced, history = Traced(), ExecutionHistoryStore()
    portal.answer(nested.run(run_id="r", observers=[traced.observer, history]).requests[0].id, 1)
    assert nested.run(run_id="r", observers=[traced.observer, history]).output == 10
    assert history.stats()["nested"].keys() >= {"careful/inc", "careful/decline"}
    assert_one_tree(spans := traced.spans())
    assert len([span for span in spans if "careful/inc" in span["name"]]) >= 2


def test_a_failure_in_the_flows_own_code_shows_in_its_span_and_notebook():
    traced = Traced()
    result = traced.run(flow(boom))
    assert traced.spans()[-1]["status"]["status_code"] == "ERROR"
    assert "The flow raised RuntimeError: boom" in result._repr_html_()
    assert "Output: 6" in careful.run({"n": 1})._repr_html_()
    assert "Flow careful" in careful._repr_html_()


def test_every_call_can_be_explained(portal):
    nested.run(run_id="r")
    told = {id: explain(portal.store, "r", id) for id in ("careful", "careful#2/decline", "ask")}
    assert told["careful"].details == ["careful is a sub-flow: 1 failed, 1 completed."]
    assert "caught the failure" in told["careful#2/decline"].details[0]
    assert "careful/inc: completed with 5" in [moment.text for moment in told["ask"].history]


def test_the_steps_of_sub_flows_that_take_turns_stay_under_them(portal):
    a, b = (flow(lambda: [flow.ask("Go?"), careful(0)], name=name) for name in "ab")
    both = flow(lambda: [call.result() for call in (a.start(), b.start())])
    for request in both.run(run_id="r").requests:
        portal.answer(request.id, True)
    both.run(run_id="r")
    paths = [step["path"] for step in overview(portal.store, "r")["steps"]]
    inner = ("", "/ask", "/careful", "/careful/decline", "/careful/inc")
    assert paths == [name + path for name in "ab" for path in inner]


def test_a_large_run_has_a_stored_summary(portal):
    @flow
    def long() -> int:
        calls = [flow.step.start("inc", one, n=n) for n in range(1200)]
        return sum(call.result() for call in calls) + careful(0)

    one = task(inc)
    long.run(run_id="r")
    assert portal.store.get_summary("r", "head") is not None
    run = overview(portal.store, "r")
    assert (run["counts"], run["output"]) == ({"failed": 1, "completed": 1201}, 720_605)
    assert members(portal.store, "r", "inc", page=12)["tasks"][-1]["id"] == "inc#1200"
