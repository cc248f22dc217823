"""The framework's own MCP toolset, on a real stdio server."""

import sys
from pathlib import Path

import psutil
import pytest

from agentic import RunFailed
from tests.integrations.pydantic.scripted import Script, agent_of, run
from tests.support import until

SHOP = Path(__file__).parents[1] / "shop_server.py"
PRICE = ("price", {"order_id": "A-17"})


@pytest.fixture
def ledger(tmp_path):
    yield (path := tmp_path / "ledger")

    def is_server(process):
        return process.status() != "zombie" and str(path) in process.cmdline()

    until(lambda: not any(map(is_server, psutil.Process().children())), 10)


def toolset(command, *arguments, **options):
    # Slow to import, so only the process with these tests does.
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    return MCPToolset(StdioTransport(str(command), [*map(str, arguments)]), **options)


def shop(ledger, **options):
    return toolset(sys.executable, SHOP, ledger, init_timeout=60, **options)


def test_a_pause_keeps_the_listing_and_connects_anew(ledger, portal, caplog):
    model, options = Script(PRICE, ("refund", {"amount": 250})), {"refund": {"approval": True}}
    agent = agent_of(model, toolsets=[shop(ledger)], tool_options=options)
    [request] = run(agent).requests
    # A replay that reaches no new call needs no server.
    gone = toolset(ledger / "missing")
    assert run(agent_of(model, toolsets=[gone], tool_options=options)).status == "waiting"
    portal.approve(request.id, {"amount": 80})
    result = run(agent)
    assert list(result.tasks) == ["list_tools", "model", "price", "model#2", "refund", "model#3"]
    assert (model.told[0], ledger.read_text()) == (250, "80\n")
    assert "anew" in caplog.text


@pytest.mark.parametrize(("then", "behavior"), [("die", "retry"), ("hang", "error")])
def test_a_once_call_with_no_answer_goes_to_a_person(ledger, portal, then, behavior):
    model = Script(("refund", {"amount": 5, "then": then}))

    async def impatient(ctx, call, name, arguments):
        # The client's own timeout, but not for its start, which a busy machine makes slow.
        return await toolset.client.call_tool(name, arguments, timeout=1)

    through = impatient if then == "hang" else None
    toolset = shop(ledger, tool_error_behavior=behavior, process_tool_call=through)
    agent = agent_of(model, toolsets=[toolset])
    [request] = run(agent).requests
    assert (request.kind, len(model.asked)) == ("unknown", 1)
    portal.answer(request.id, "it was paid")
    run(agent)
    assert (model.told, ledger.read_text()) == (["it was paid"], "5\n")


def test_a_read_only_tool_is_not_once(ledger):
    # A `once` tool is refused a retry that names no errors.
    options = {"price": {"retries": 1}, "refund": {"retries": 1}}
    model = Script(PRICE, ("refund", {"amount": 5}))
    with pytest.raises(RunFailed, match="task 'refund' has bad options"):
        run(agent_of(model, toolsets=[shop(ledger)], tool_options=options))
    assert model.told == [250]


def test_the_model_hears_of_a_safe_call_with_no_answer_and_the_next_one_works(ledger):
    model = Script(("refund", {"amount": 5, "then": "die"}), PRICE, ("price", {"order_id": "?"}))
    run(agent_of(model, toolsets=[shop(ledger)], tool_options={"refund": {"once": False}}))
    assert "did not answer" in model.told[0] and model.told[1] == 250
    assert "Traceback" not in model.told[2]
