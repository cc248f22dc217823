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

from pydantic import BaseModel

from agentic import AgenticError, Context, Plan, TaskLogger, task

TOTALS = {"A-17": "249.90", "B-02": "18.50"}  # stands in for the shop's database


class Order(BaseModel):
    id: str
    total: Decimal


@task(retries=2, retry_on=ConnectionError, timeout=10)
def fetch(order_id: str) -> Order:
    """Look the order up."""
    return Order(id=order_id, total=Decimal(TOTALS[order_id]))


@task(approval=lambda parameters: parameters["amount"] > 100)
def pay(order_id: str, amount: Decimal, context: Context) -> str:
    """Send the money back."""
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
        action = "approve" if request.kind == "approval" else "retry"
        print(f"{request.question}\nTo go ahead, run these:")
        print(f"  {shlex.join([agentic, action, request.id])}")
        print(f"  {shlex.join([sys.executable, __file__, order_id])}")


if __name__ == "__main__":
    try:
        main()
    except AgenticError as error:
        sys.exit(f"error: {error}")
