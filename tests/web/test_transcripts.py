"""The transcript of a run's agents, and what an approver sees of it."""

import re

import pytest
from agents import Agent, Runner, function_tool
from click.testing import CliRunner

from agentic import HumanInterventionPortal, flow, task
from agentic.cli import main
from agentic.integrations.openai_agents import durable
from agentic.reading import transcript
from tests.integrations.openai_scripts import calls, scripted

MARKUP = "<img src=x onerror=alert(1)>\x1b[2J"


@function_tool(needs_approval=True)
def refund(amount: int) -> str:
    return f"refunded {amount}"


@task(approval=True)
def pay() -> str:
    return "paid"


@flow
def settle() -> str:
    return pay()


def chat(*turns):
    """Each turn is what the user says, and the model's script."""

    @flow
    async def chatting() -> None:
        history = [{"role": "user", "content": "From last week"}]
        history += [{"role": "assistant", "content": "Noted"}]
        for prompt, script in turns:
            agent = Agent("support", model=scripted(*script), tools=[refund, settle])
            said = [*history, {"role": "user", "content": prompt}]
            result = await Runner.run(durable(agent, cost=lambda usage: 0.25), said)
            history = result.to_input_list()

    return chatting


REFUNDING = chat(
    (f"It broke {MARKUP}", [["Shall I refund it?"]]),
    ("Yes please", [["One moment", calls("refund", amount=250)], ["Done"]]),
)
SAID = ["From last week", "Noted", "It broke", "Shall I refund it?", "Yes please", "One moment"]


def found(words, text):
    return re.findall("|".join(map(re.escape, words)), text)


def test_an_approver_sees_what_was_said(client):
    REFUNDING.run(run_id="r")
    page, printed = client.get("/").text, CliRunner().invoke(main, ["inbox"]).output
    assert found(SAID, page) == found(SAID, printed) == SAID
    assert "<img src=x" not in page and "\x1b" not in page + printed


def test_an_approver_sees_it_from_inside_a_tool_that_is_a_flow(client):
    chat(("Settle up", [[calls("settle")]])).run()
    assert "Settle up" in client.get("/").text


def test_a_call_that_no_model_made_has_no_conversation(client):
    @flow
    async def both() -> None:
        agent = Agent("support", model=scripted([calls("pay")], ["Done"]), tools=[pay])
        await Runner.run(durable(agent), "Pay up")
        await pay()

    HumanInterventionPortal().approve(both.run(run_id="r").requests[0].id)
    assert both.run(run_id="r").requests[0].task_id == "pay#2"
    assert "Pay up" not in client.get("/").text


def test_the_page_shows_each_call_with_its_cost(client):
    [request] = REFUNDING.run(run_id="r").requests
    assert f'href="/requests/{request.id}"' in client.get("/transcripts/r").text
    HumanInterventionPortal().approve(request.id, {"amount": 80}, note="Only half")
    REFUNDING.run(run_id="r")
    assert 'href="/transcripts/r"' in client.get("/runs/r").text
    page, words = client.get("/transcripts/r").text, [*SAID, "Only half", "refunded 80", "Done"]
    assert found(words, page) == words
    assert (page.count("0.25"), "<img src=x" in page, "Conversation" in page) == (3, False, False)


def test_a_long_conversation_is_paged(client, monkeypatch):
    monkeypatch.setattr(transcript, "PAGE_SIZE", 5)
    chat(*((f"Turn {n}.", [["Yes"]]) for n in range(12))).run(run_id="r")
    pages = [client.get(f"/transcripts/r?page={n}").text for n in (1, 2, 3)]
    assert [len(re.findall(r"Turn \d+\.", page)) for page in pages] == [5, 5, 2]
    assert "Page 3 of 3" in pages[2]


@pytest.mark.parametrize(("path", "status"), [("none", 404), ("r?page=0", 422), ("r?page=9", 200)])
def test_a_run_without_agents_has_no_link_and_odd_addresses_are_answered(client, path, status):
    flow(lambda: flow.step("model", lambda: 1), name="plain").run(run_id="r")
    assert "/transcripts/" not in client.get("/runs/r").text
    assert client.get(f"/transcripts/{path}").status_code == status
