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

from agentic import Context, InputError, NotFound, Plan, Runs, RunWorker, task, wait_for

PAYOUTS = Path(".agentic/payouts.txt")


Amount = Annotated[Decimal, Field(gt=0, max_digits=10, decimal_places=2)]


class Refund(BaseModel):
    order_id: str = Field(pattern=r"^[A-Za-z0-9-]{1,40}$")
    amount: Amount


class PaymentEvent(BaseModel):
    id: str
    order_id: str
    status: Literal["settled", "declined"]


def claim(order_id: str, amount: Amount) -> Refund:
    """A real service would check it against the order here."""
    return Refund(order_id=order_id, amount=amount)


@task(approval=lambda parameters: parameters["amount"] > 100)
def pay(order_id: str, amount: Amount, context: Context) -> None:
    # An approver may edit any parameter, so the task sets the bounds.
    claimed = Refund(**context.output_of("claim"))
    if order_id != claimed.order_id or amount > claimed.amount:
        raise ValueError(f"this run may pay at most {claimed.amount}, for {claimed.order_id}")
    PAYOUTS.parent.mkdir(exist_ok=True)
    with PAYOUTS.open("a", encoding="utf-8") as lines:
        lines.write(f"{order_id} {amount:.2f} {context.idempotency_key}\n")


def confirm(event: PaymentEvent) -> str:
    if event.status != "settled":
        raise RuntimeError(f"the provider declined the refund of {event.order_id}")
    return event.id


plan = Plan("refund-service", inputs=Refund)
asked = plan.add("claim", claim, order_id=plan.input["order_id"], amount=plan.input["amount"])
paid = plan.add("pay", pay, order_id=asked.output["order_id"], amount=asked.output["amount"])
payment = plan.add("payment", wait_for("payment", PaymentEvent, expires=3 * 86_400)).after(paid)
plan.add("confirm", confirm, event=payment.output)


def sign(secret: str, body: bytes) -> str:
    return hmac.new(secret.encode(), body, "sha256").hexdigest()


def create_app(webhook_secret: str = "") -> FastAPI:
    if not (secret := webhook_secret or os.environ.get("PAYMENT_WEBHOOK_SECRET", "")):
        raise SystemExit("Set PAYMENT_WEBHOOK_SECRET to the key that signs the webhooks.")
    runs = Runs()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with RunWorker(plan, runs.store):
            yield

    app = FastAPI(lifespan=lifespan)
    app.add_exception_handler(NotFound, lambda _, error: JSONResponse({"detail": str(error)}, 404))
    app.add_exception_handler(
        InputError, lambda _, error: JSONResponse({"detail": str(error)}, 409)
    )

    @app.post("/refunds", status_code=202)
    def submit(refund: Refund) -> dict[str, str]:
        # One run for each order, so a repeated request pays nothing more.
        return {"run_id": plan.submit(refund, run_id=f"refund-{refund.order_id}", store=runs.store)}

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
