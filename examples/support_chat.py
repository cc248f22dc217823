"""A support chat: a Pydantic AI agent behind FastAPI, with streamed replies and approved refunds.

    python examples/support_chat.py         # one chat from end to end, in this process
    uvicorn --app-dir examples --factory support_chat:create_app
    curl localhost:8000/chats/ada/messages --json '{"id": "1", "text": "Refund A-17, please"}'
    curl -N localhost:8000/chats/ada/replies

It needs `pip install fastapi uvicorn 'pydantic-ai-slim[openai]'`. Set SUPPORT_MODEL to a model's
name, such as `openai-chat:NAME` with OPENAI_BASE_URL; without it, a script plays the model. The
file .agentic/refunds.txt stands in for the payment provider. Every refund waits for
`agentic approve ID`, where `--set amount=80` edits it. Put your login in front of /chats.
"""

import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Header
from fastapi import Path as InPath
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel, Field
from pydantic_ai import Agent, ModelMessage, ModelRetry
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, FunctionModel

from agentic import AgenticError, HumanInterventionPortal, NotFound, Runs, RunWorker, flow
from agentic.integrations.pydantic_ai import Durable

REFUNDS = Path(".agentic/refunds.txt")
ORDERS = {"A-17": Decimal("250.00"), "B-02": Decimal("18.50")}


async def play(messages: list[ModelMessage], info: AgentInfo) -> AsyncIterator[Any]:
    """Looks up the order that a message names, refunds it, and says what came of that."""
    last: Any = messages[-1].parts[-1]
    heard = last.content
    if last.part_kind == "user-prompt" and (order := re.search(r"\b[A-Z]-\d+", heard)):
        yield {0: DeltaToolCall("look_up", json.dumps({"order_id": order[0]}))}
    elif isinstance(heard, dict):
        yield {0: DeltaToolCall("refund", json.dumps(heard))}
    else:
        text = "Which order is it about?" if last.part_kind == "user-prompt" else str(heard)
        for word in re.findall(r"\S+\s*", text):
            yield word


agent = Agent(
    os.environ.get("SUPPORT_MODEL") or FunctionModel(stream_function=play),
    name="support",
    instructions="You help a shop's customers. Look an order up before you refund it.",
    model_settings={"max_tokens": 200},
    capabilities=[Durable(tool_options={"look_up": {"once": False}})],
)


def price_of(order_id: str) -> Decimal:
    if order_id not in ORDERS:
        raise ModelRetry(f"There is no order {order_id}.")
    return ORDERS[order_id]


def pay_back(order_id: str, amount: Decimal) -> None:
    REFUNDS.parent.mkdir(exist_ok=True)
    with REFUNDS.open("a", encoding="utf-8") as lines:
        lines.write(f"{order_id} {amount:.2f}\n")


@agent.tool_plain
def look_up(order_id: str) -> dict[str, Any]:
    """What the customer paid for an order."""
    return {"order_id": order_id, "amount": price_of(order_id)}


@agent.tool_plain(requires_approval=True)
def refund(order_id: str, amount: Annotated[Decimal, Field(gt=0)]) -> str:
    """Pay an amount back to the customer."""
    # An approver may edit any parameter, so the tool sets the bound.
    if amount > (price := price_of(order_id)):
        raise ModelRetry(f"Order {order_id} cost only {price}.")
    pay_back(order_id, amount)
    return f"Refunded {amount:.2f} for {order_id}."


@flow(name="support-chat")
async def chat() -> None:
    history: list[ModelMessage] = []
    while (message := await flow.wait_for("message", schema=str)) != "bye":
        # Streamed, so that each piece of the model's text becomes a chunk of the run.
        async with agent.run_stream_events(message, message_history=history) as events:
            history = [event async for event in events][-1].result.all_messages()


class Message(BaseModel):
    # The client's own, so that a message that it sends twice counts once.
    id: str = Field(min_length=1, max_length=40)
    text: str = Field(min_length=1, max_length=2000)


ChatId = Annotated[str, InPath(pattern=r"^[A-Za-z0-9-]{1,40}$")]


def create_app() -> FastAPI:
    runs = Runs()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with RunWorker(chat, runs.store):
            yield

    app = FastAPI(lifespan=lifespan)
    app.add_exception_handler(NotFound, lambda _, error: JSONResponse({"detail": str(error)}, 404))
    app.add_exception_handler(
        AgenticError, lambda _, error: JSONResponse({"detail": str(error)}, 409)
    )

    @app.post("/chats/{chat_id}/messages", status_code=202)
    def say(chat_id: ChatId, message: Message) -> dict[str, bool]:
        run_id = chat.submit(run_id=f"chat-{chat_id}", store=runs.store)
        return {"is_new": runs.send(run_id, "message", message.text, message.id)}

    @app.get("/chats/{chat_id}/replies")
    def replies(
        chat_id: ChatId, last_event_id: Annotated[int | None, Header(ge=0)] = None
    ) -> StreamingResponse:
        """Server-sent events, until the chat rests. An `EventSource` then connects again."""
        run_id = runs.get(f"chat-{chat_id}").run_id

        async def events() -> AsyncIterator[str]:
            async for chunk in runs.astream(run_id, after=last_event_id):
                data = {"reply": chunk.task_id, "attempt": chunk.attempt, "text": chunk.value}
                yield f"id: {chunk.cursor}\ndata: {json.dumps(data)}\n\n"

        return StreamingResponse(events(), media_type="text/event-stream")

    return app


if __name__ == "__main__":
    import uuid

    chat.submit(run_id=(run_id := f"chat-{uuid.uuid4()}"))
    Runs().send(run_id, "message", "My kettle leaks. Please refund order A-17.")
    for request in chat.run(run_id=run_id).requests:
        print(f"Approving {request.task_id} {request.parameters}, edited to 80")
        HumanInterventionPortal().approve(request.id, {"amount": 80})
    Runs().send(run_id, "message", "bye")
    chat.run(run_id=run_id)
    print("".join(chunk.value for chunk in Runs().stream(run_id)))
