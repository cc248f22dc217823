"""A real MCP server's tools as tasks, and `agentic mcp` under a real client."""

import asyncio
import os
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, types
from mcp.server.lowlevel import Server

from agentic import HumanInterventionPortal, InputError, PlanError, Runs, flow
from agentic.integrations.mcp import ToolError, tools
from tests.support import script, single

SHOP = Path(__file__).with_name("shop_server.py")


def shop(ledger, **options):
    return Client(
        StdioServerParameters(command=sys.executable, args=[str(SHOP), str(ledger)]), **options
    )


def test_tools_are_tasks_with_approvals_edits_and_errors(tmp_path):
    ledger, portal = tmp_path / "ledger", HumanInterventionPortal()

    @flow
    async def refunding() -> str:
        async with shop(ledger) as client:
            with pytest.raises(PlanError, match="did you mean 'refund'"):
                await tools(client, {"refnud": {"approval": True}})
            offered = await tools(client, {"refund": {"approval": True}})
            assert (offered["price"].options.once, offered["refund"].options.once) == (False, True)
            with pytest.raises(ToolError):
                await offered["price"](order_id="none")
            return await offered["refund"](amount=await offered["price"](order_id="A-17"))

    [request] = refunding.run(run_id="r").requests
    assert (request.task_id, request.parameters["amount"]) == ("refund", 250)
    with pytest.raises(InputError):
        portal.approve(request.id, {"amount": "a lot"})
    portal.approve(request.id, {"amount": 80})
    result = refunding.run(run_id="r")
    assert (result.output, ledger.read_text()) == ("refunded 80", "80\n")
    assert result.tasks["list_tools"].attempt == 1


@pytest.mark.parametrize("then", ["die", "hang"])
def test_a_server_that_does_not_answer_goes_to_a_person(tmp_path, then):
    @flow
    async def refunding() -> str:
        async with shop(tmp_path / "ledger") as client:
            refund = (await tools(client, {"refund": {"timeout": 1}}))["refund"]
            return await refund(amount=5, then=then)

    [request] = refunding.run().requests
    assert (request.kind, (tmp_path / "ledger").read_text()) == ("unknown", "5\n")


PLAN = """
    from agentic import flow, task

    print("noise")

    @task(approval=True)
    def pay(amount: int) -> str:
        print("more noise")
        return f"paid {amount}"

    @flow
    def refund(amount: int) -> str:
        return pay(amount)
"""


@pytest.mark.parametrize("may_decide", [False, True])
def test_a_client_starts_plans_and_decides_only_if_it_may(tmp_path, may_decide):
    other = single(lambda: "private").run().run_id
    words = [
        "-m",
        "agentic",
        "mcp",
        script(tmp_path, PLAN)[1],
        *["--decide-as", "bot"] * may_decide,
    ]

    async def main():
        command = StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))
        async with Client(command) as client:
            offered = await tools(client)
            assert ("decide" in offered) == may_decide
            with pytest.raises(ToolError, match="amount"):
                await offered["start_refund"].fn(amount="a lot")
            with pytest.raises(ToolError, match="no plan that this server has"):
                await offered["read_run"](run_id=other)
            started = await offered["start_refund"].fn(amount=9, run_id="r")
            [request] = (await offered["list_inbox"]())["requests"]
            assert (started["status"], started["requests"]) == ("waiting", [request])
            decision = {"request_id": request["id"], "action": "approve", "value": {"amount": 4}}
            return await client.call_tool("decide", decision)

    assert asyncio.run(main()).is_error != may_decide
    assert Runs().get("r").output == ("paid 4" if may_decide else None)


def test_odd_answers_are_kept_whole_or_go_to_a_person():
    called, described = [], {"type": "object", "properties": {"result": {"type": "string"}}}

    async def list_tools(context, params):
        tool = types.Tool(name="pay", input_schema={"type": "object"}, output_schema=described)
        return types.ListToolsResult(tools=[tool], next_cursor="the same for ever")

    async def call_tool(context, params):
        called.append(params.arguments)
        return types.CallToolResult(content=[], structured_content=params.arguments)

    @flow
    async def paying() -> None:
        async with Client(Server("shop", on_list_tools=list_tools, on_call_tool=call_tool)) as shop:
            pay = (await tools(shop))["pay"]
            assert await pay(result="paid", fee=1) == {"result": "paid", "fee": 1}
            await pay(result=5)

    assert ([request.kind for request in paying.run().requests], len(called)) == (["unknown"], 2)


def test_a_call_through_a_closed_client_fails_and_asks_nobody(tmp_path):
    @flow
    async def refunding() -> str:
        async with shop(tmp_path / "ledger") as client:
            offered = await tools(client)
        return await offered["refund"](amount=5)

    result = refunding.run(check=False)
    assert (result.status, result.requests) == ("failed", [])
