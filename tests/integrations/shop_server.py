"""A stdio MCP server. It notes each refund in the file that it is given."""

import os
import sys
from pathlib import Path

import anyio
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server, ledger = MCPServer("shop"), Path(sys.argv[1])


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def price(order_id: str) -> int:
    """The price of an order."""
    return {"A-17": 250}[order_id]


@server.tool()
async def refund(amount: int, then: str = "answer") -> str:
    """Pay an amount back."""
    with ledger.open("a") as file:
        print(amount, file=file)
    if then == "die":
        os._exit(9)
    await anyio.sleep(30 if then == "hang" else 0)
    return f"refunded {amount}"


server.run()
