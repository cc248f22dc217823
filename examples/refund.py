"""Refund a damaged order. Above 100, a person approves first, and the money moves only once.

    python examples/refund.py A-17
    agentic run examples/refund.py:plan --input order_id=A-17 --run-id refund-A-17

Each payment adds a line to the file $REFUND_LEDGER, by default .agentic/ledger.txt.
"""

import argparse
import os
import shlex
import shutil
import sys
import sysconfig
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from agentic import AgenticError, Context, Plan, TaskLogger, task

TOTALS = {"A-17": "249.90", "B-02": "18.50"}  # stands in for the shop's database


class Order(BaseModel):
    id: str
    total: Decimal


@task(retries=2, retry_on=ConnectionError, timeout=10)
def fetch(order_id: str) -> Order:
    """Look the order up."""
    return Order(id=order_id, total=Decimal(TOTALS[order_id]))


# An approver may edit any parameter, so the task sets the bounds.
Amount = Annotated[Decimal, Field(gt=0, decimal_places=2)]


def within_total(parameters: dict[str, Any], context: dict[str, Any]) -> bool | str:
    if (total := TOTALS.get(parameters["order_id"])) is None:
        return "there is no such order"
    return parameters["amount"] <= Decimal(total) or f"the order's total is only {total}"


@task(approval=lambda parameters: parameters["amount"] > 100, rules=within_total)
def pay(order_id: str, amount: Amount, context: Context) -> str:
    """Send the money back."""
    if order_id != context.output_of("order")["id"]:
        raise ValueError(f"order {order_id} needs a run of its own, or it could be paid twice")
    ledger = Path(os.environ.get("REFUND_LEDGER") or ".agentic/ledger.txt")
    ledger.parent.mkdir(parents=True, exist_ok=True)
    with ledger.open("a", encoding="utf-8") as lines:
        lines.write(f"{order_id} {amount:.2f} {context.idempotency_key}\n")
    return f"refunded {amount:.2f} for order {order_id}"


plan = Plan(
    "refund",
    goal="Refund a damaged order",
    inputs={
        "type": "object",
        "properties": {"order_id": {"type": "string", "enum": list(TOTALS)}},
        "required": ["order_id"],
    },
)
order = plan.add("order", fetch, order_id=plan.input["order_id"])
plan.add("pay", pay, order_id=order.output["id"], amount=order.output["total"])


def main() -> None:
    parser = argparse.ArgumentParser(description="Refund a damaged order.")
    parser.add_argument("order_id", nargs="?", default="A-17", choices=TOTALS)
    order_id = parser.parse_args().order_id
    # One run id per order: calling this again resumes, and never pays twice.
    result = plan.run({"order_id": order_id}, run_id=f"refund-{order_id}", observers=[TaskLogger()])
    print(result.outputs.get("pay", f"The refund is {result.status}."))
    agentic = shutil.which("agentic", path=sysconfig.get_path("scripts")) or "agentic"
    for request in result.requests:
        print(request.question)
        if request.kind == "approval":
            print(f"It would pay {request.parameters}. To go ahead, run these:")
            print(f"  {shlex.join([agentic, 'approve', request.id])}")
        else:  # it may have paid, so never offer a retry to paste
            print("Look in the ledger, decide as the inbox shows, and run this again:")
            print(f"  {shlex.join([agentic, 'inbox', '--run-id', result.run_id])}")
        print(f"  {shlex.join([sys.executable, __file__, order_id])}")


if __name__ == "__main__":
    try:
        main()
    except AgenticError as error:
        sys.exit(f"error: {error}")
