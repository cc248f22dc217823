"""Requests of every kind, with forms of every kind."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from agentic import Approval, Context, HumanInterventionPortal, Plan, VerificationResult, ask, task
from tests.support import single
from tests.unknown import Charge


class Address(BaseModel):
    street: str
    floor: str | None = None


class Line(BaseModel):
    item: str
    quantity: int = Field(1, ge=1, le=99)


class Card(BaseModel):
    kind: Literal["card"]
    last_digits: str


class Bank(BaseModel):
    kind: Literal["bank"]
    iban: str


class Order(BaseModel):
    address: Address
    lines: list[Line]
    extras: list[Literal["gift wrap", "express", "insured"]] = []
    due: date = Field(title="Deliver by", description="The last day that suits.")
    remark: str | None
    call_at: datetime | None = None
    opens: time | None = None
    tip: Decimal = Field(Decimal(0), ge=0)
    billing: Address | None = None
    payment: Card | Bank | None = None
    labels: dict[str, int] = {}


def asked(*args, **options):
    return single(ask("Well?", *args, **options)).run().requests[0].id


def refused(output):
    def is_short(output):
        return VerificationResult(False, "It is longer than the limit of 5 words.")

    plan = Plan("summary", goal="Summarise a complaint")
    made = plan.add("summarise", task(lambda: output, verify=is_short, on_failure="ask"))
    plan.add("send_reply", lambda text: text, text=made.output)
    return plan, plan.run(run_id="summary").requests[0]


def over_budget():
    def think(context: Context):
        context.spend(tokens=120)

    plan = single(think)
    plan.add("more", think).after(plan.steps["t"])
    return plan, plan.run(run_id="costly", budget={"tokens": 100}).requests[0]


def one_of_each():
    def pay(order_id: str, amount: float, to: Address) -> None:
        """Send the money back."""

    plan = Plan("refund", goal="Refund a damaged order")
    signed = task(pay, approval=Approval(count=2, expires=timedelta(days=2)))
    paid = plan.add("pay", signed, order_id="A-17", amount=249.9, to={"street": "1 Quay St"})
    plan.add("tell_customer", lambda: 1).after(paid)
    [first] = plan.run(run_id="refund-A-17").requests
    HumanInterventionPortal().approve(first.id, {"amount": 200}, by="on-call", note="Less shipping")
    asked(Order)
    asked(str, suggest="Dear customer,\n\nyour parcel is on its way.")
    asked(int, to="leads", not_by="ann", escalate_after=3600, escalate_to="directors")
    refused({"text": "The lid of the jar arrived broken in two.", "tags": ["damage"]})
    single(task(lambda rates: 1 / 0, on_failure="ask"), rates=[1.5, 2]).run()
    Charge().time_out()
    over_budget()
