"""Refund a damaged order. Above 100, a person approves first, and the money moves only once.

    python examples/refund.py A-17
    agentic run examples/refund.py --input order_id=A-17 --run-id refund-A-17

Each payment adds a line to the file $REFUND_LEDGER, by default .agentic/ledger.txt.
"""

import argparse
import os
import sys
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from agentic import AgenticError, Approval, Context, flow, task
from agentic.cli import run_interactively

TOTALS = {"A-17": "249.90", "B-02": "18.50"}  # stands in for the shop's database

OrderId = Literal["A-17", "B-02"]
Amount = Annotated[Decimal, Field(gt=0, decimal_places=2)]


@task(retries=2, retry_on=ConnectionError, timeout=10)
def price(order_id: OrderId) -> Decimal:
    """Look the order's total up."""
    return Decimal(TOTALS[order_id])


def within_total(call: dict[str, Any], context: dict[str, Any]) -> bool | str:
    """It bounds an approver's edit too."""
    total = TOTALS[call["order_id"]]
    return call["amount"] <= Decimal(total) or f"the order's total is only {total}"


@task(
    approval=Approval(when=lambda call: call["amount"] > 100, editable=["amount"]),
    rules=within_total,
)
def pay(context: Context, order_id: OrderId, amount: Amount) -> str:
    """Send the money back."""
    ledger = Path(os.environ.get("REFUND_LEDGER") or ".agentic/ledger.txt")
    ledger.parent.mkdir(parents=True, exist_ok=True)
    with ledger.open("a", encoding="utf-8") as lines:
        lines.write(f"{order_id} {amount:.2f} {context.idempotency_key}\n")
    return f"refunded {amount:.2f} for order {order_id}"


@flow(goal="Refund a damaged order")
def refund(order_id: OrderId) -> str:
    return pay(order_id, price(order_id))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Refund a damaged order.")
    parser.add_argument("order_id", nargs="?", default="A-17", choices=TOTALS)
    order_id = parser.parse_args().order_id
    try:
        # One run id for each order: calling this again resumes, and never pays twice.
        run_interactively(refund, {"order_id": order_id}, run_id=f"refund-{order_id}", check=True)
    except AgenticError as error:
        sys.exit(f"error: {error}")
