import re

import pytest

from agentic import Context, Holds, HumanInterventionPortal, each, flow, task
from agentic.cli.next_steps import NextSteps
from agentic.cli.run_page import run_page
from agentic.journal.state import RunState
from agentic.stores import MemoryStore
from agentic.testing import VirtualClock
from agentic.web import User
from agentic.web.wording import step_name
from tests.support import boom, echo, inc, single
from tests.web.test_cards import words
from tests.web.test_inbox import client_as

gated = task(inc, approval=True)


def test_a_run_page_shows_how_the_function_ended(client, store):
    flow(lambda: flow.step("say", echo, value="<b>hi")).run(run_id="done", store=store)
    flow(boom).run(run_id="own", store=store, check=False)
    flow(lambda: flow.step("bad", boom)).run(run_id="call", store=store, check=False)
    done, own, call = (client.get(f"/runs/{id}").text for id in ("done", "own", "call"))
    assert "&lt;b&gt;hi" in done and "<b>hi" not in done and "/runs/done/tasks/say" in done
    assert "own code failed" in own and "RuntimeError" in own
    assert "did not catch the failure" in call
    assert "when its flow called it" in client.get("/runs/done/tasks/say").text
    assert client.get("/api/runs/done").json()["output"] == "<b>hi"


def test_a_card_says_what_its_buttons_do_to_a_flow(client):
    @task(on_failure="ask")
    def may_be_none() -> int | None:
        raise ValueError

    @task(on_failure="ask")
    def needed() -> int:
        raise ValueError

    def card(call):
        [request] = flow(lambda: call()).run().requests
        return words(client.get(f"/requests/{request.id}"))

    assert "Skip goes on without this step's result. Later steps still run." in card(may_be_none)
    assert "skip" not in card(needed).lower()
    assert "The run then ends, unless" in card(lambda: gated(1))


@pytest.mark.parametrize(
    ("id", "name"),
    [
        ("send_mail#2", "Send mail (2)"),
        ("order#3/send_mail", "Order (3) / Send mail"),
        ("review[a_b/c#1]/decide", "Review[a_b/c#1] / Decide"),
    ],
)
def test_a_step_is_named_in_words(id, name):
    assert step_name(id) == name


def test_a_run_page_says_who_rejected_it_and_why(client):
    outer = flow(lambda: flow(lambda: gated(flow.step("first", inc, n=1)), name="inner")())
    [request] = outer.run(run_id="r").requests
    HumanInterventionPortal().reject(request.id, by="ann", note="no <b>receipt")
    outer.run(run_id="r", check=False)
    head = client.get("/runs/r").text.partition('id="failures"')[0]
    assert "ann rejected" in head and "no &lt;b&gt;receipt" in head


def test_a_run_page_says_that_a_request_expired():
    store = MemoryStore(clock=VirtualClock())
    flow(lambda: flow.ask("Go?", expires=5)).run(run_id="r", store=store, wait=True, check=False)
    assert "ask : it expired, so rejected" in words(client_as(store, User("ann")).get("/runs/r"))


def test_a_sub_flow_that_has_done_some_work_is_not_called_unstarted(client):
    @task
    def spend(context: Context) -> None:
        context.spend(usd=1)

    flow(lambda: flow(lambda: [spend(), spend()], name="inner")()).run(
        run_id="r", budget={"usd": 1}
    )
    assert "inner partly done" in words(client.get("/runs/r"))


def test_time_in_the_queue_takes_no_room_on_the_timeline():
    store, plan = MemoryStore(clock=VirtualClock()), flow(lambda: flow.sleep(10))
    plan.submit(run_id="r", store=store)
    store.clock.advance(3600)
    plan.run(run_id="r", store=store, wait=True)
    page = client_as(store, User("ann")).get("/runs/r").text
    assert float(re.search(r'class="wait" x="([\d.]+)%', page)[1]) == 0


def test_a_hold_on_other_runs_does_not_make_a_page_read_the_whole_run(client, store, monkeypatch):
    single(gated, n=each(list(range(300)))).run(run_id="r")
    Holds().hold("payments")
    monkeypatch.setattr(RunState, "load", boom)
    assert "Waiting for 300 decisions" in client.get("/runs/r").text
    assert run_page(store, "r", 1, NextSteps(store))
