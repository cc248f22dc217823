"""A FastAPI service that queues refunds, works on them, and takes the payment's webhook.

    python examples/refund_service.py       # one refund from end to end, in this process
    PAYMENT_WEBHOOK_SECRET=... uvicorn --app-dir examples --factory refund_service:create_app

It needs `pip install fastapi uvicorn`. The file .agentic/payouts.txt stands in for the payment
provider. Above 100, a refund waits for `agentic approve`. Put your login in front of /refunds.
"""

import hmac
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError

from agentic import Approval, Context, InputError, NotFound, Runs, RunWorker, flow, task

PAYOUTS = Path(".agentic/payouts.txt")

OrderId = Annotated[str, Field(pattern=r"^[A-Za-z0-9-]{1,40}$")]
Amount = Annotated[Decimal, Field(gt=0, max_digits=10, decimal_places=2)]


class Refund(BaseModel):
    order_id: OrderId
    amount: Amount


class PaymentEvent(BaseModel):
    id: str
    order_id: str
    status: Literal["settled", "declined"]


@task(
    approval=Approval(when=lambda call: call["amount"] > 100, editable=["amount"]),
    rules=lambda call, _: call["amount"] <= call["claimed"] or "that is more than was claimed",
)
def pay(context: Context, order_id: OrderId, amount: Amount, claimed: Amount) -> None:
    PAYOUTS.parent.mkdir(exist_ok=True)
    with PAYOUTS.open("a", encoding="utf-8") as lines:
        lines.write(f"{order_id} {amount:.2f} {context.idempotency_key}\n")


@flow(name="refund-service")
def refund(order_id: OrderId, amount: Amount) -> str:
    """A real service would first compare the amount with the order."""
    pay(order_id, amount, claimed=amount)
    event = flow.wait_for("payment", schema=PaymentEvent, expires=3 * 86_400)
    if event.status != "settled":
        raise RuntimeError(f"the provider declined the refund of {order_id}")
    return event.id


def sign(secret: str, body: bytes) -> str:
    return hmac.new(secret.encode(), body, "sha256").hexdigest()


def create_app(webhook_secret: str = "") -> FastAPI:
    if not (secret := webhook_secret or os.environ.get("PAYMENT_WEBHOOK_SECRET", "")):
        raise SystemExit("Set PAYMENT_WEBHOOK_SECRET to the key that signs the webhooks.")
    runs = Runs()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with RunWorker(refund, runs.store):
            yield

    app = FastAPI(lifespan=lifespan)
    app.add_exception_handler(NotFound, lambda _, error: JSONResponse({"detail": str(error)}, 404))
    app.add_exception_handler(
        InputError, lambda _, error: JSONResponse({"detail": str(error)}, 409)
    )

    @app.post("/refunds", status_code=202)
    def submit(claim: Refund) -> dict[str, str]:
        # One run for each order, so a repeated request pays nothing more.
        return {"run_id": refund.submit(claim, run_id=f"refund-{claim.order_id}", store=runs.store)}

    @app.get("/refunds/{order_id}")
    def show(order_id: str) -> dict[str, Any]:
        run = runs.get(f"refund-{order_id}")
        return {"status": run.status, "steps": {id: step.status for id, step in run.tasks.items()}}

    @app.post("/webhooks/payment")
    async def webhook(request: Request) -> dict[str, bool]:
        body, signature = await request.body(), request.headers.get("X-Signature", "")
        if not hmac.compare_digest(signature.encode(), sign(secret, body).encode()):
            raise HTTPException(401, "X-Signature does not match the body")
        try:
            event = PaymentEvent.model_validate_json(body)
        except ValidationError as error:
            raise HTTPException(422, str(error)) from error
        # The key makes a redelivered or replayed event count once.
        run_id = f"refund-{event.order_id}"
        return {"is_new": await run_in_threadpool(runs.send, run_id, "payment", event, event.id)}

    return app


if __name__ == "__main__":
    from fastapi.testclient import TestClient

    key, body = secrets.token_hex(), b'{"id": "evt-1", "order_id": "B-02", "status": "settled"}'
    with TestClient(create_app(key), headers={"X-Signature": sign(key, body)}) as client:
        print(client.post("/refunds", json={"order_id": "B-02", "amount": "18.50"}).json())
        for _ in range(2):
            print(client.post("/webhooks/payment", content=body).json())
        list(Runs().follow("refund-B-02"))  # until the worker has finished it
        print(client.get("/refunds/B-02").json())
