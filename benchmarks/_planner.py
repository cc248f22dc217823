"""How often a real model's plans are valid, and right. It needs a server: see docs/planner.md.

python -m benchmarks._planner MODEL BASE_URL
"""

import json
import sys
from collections import Counter
from dataclasses import dataclass

from agentic import AgenticError, OpenAIModel, TaskPlanner
from agentic.stores import MemoryStore

calls = []


@dataclass
class Order:
    total: float
    email: str


def fetch_order(order_id: str) -> Order:
    """Look up an order."""
    calls.append(("fetch_order", order_id))
    return Order(42.5, "buyer@example.com")


def refund(order_id: str, amount: float) -> str:
    """Pay money back for an order."""
    calls.append(("refund", order_id, amount))
    return "refunded"


def send_email(to: str, text: str) -> str:
    """Send an email."""
    calls.append(("send_email", to, text))
    return "sent"


def restock(sku: str, count: int) -> int:
    """Add items to the stock."""
    calls.append(("restock", sku, count))
    return count


# Each goal with the calls that meet it. Look-ups that it does not list are let pass.
GOALS = {
    "Look up order A-17.": [("fetch_order", "A-17")],
    "Refund 20 for order B-2.": [("refund", "B-2", 20)],
    "Add 5 of SKU-9 to the stock.": [("restock", "SKU-9", 5)],
    'Email "Hello" to ops@example.com.': [("send_email", "ops@example.com", "Hello")],
    "Restock 12 units of MUG-1.": [("restock", "MUG-1", 12)],
    "Give 7.5 back on order C-3.": [("refund", "C-3", 7.5)],
    "Refund the full total of order D-4.": [("refund", "D-4", 42.5)],
    'Email "Shipped" to the buyer of order E-5.': [("send_email", "buyer@example.com", "Shipped")],
    "Refund 10 for order F-6, then restock 1 of CUP-2.": [
        ("refund", "F-6", 10),
        ("restock", "CUP-2", 1),
    ],
    "Restock 3 of PEN-1 and 4 of PEN-2.": [("restock", "PEN-1", 3), ("restock", "PEN-2", 4)],
    'Refund order G-7 in full, and email "Sorry" to its buyer.': [
        ("refund", "G-7", 42.5),
        ("send_email", "buyer@example.com", "Sorry"),
    ],
    'Restock 8 of HAT-3, then email "Done" to ops@example.com.': [
        ("restock", "HAT-3", 8),
        ("send_email", "ops@example.com", "Done"),
    ],
}


def main(name: str, base_url: str) -> None:
    model = OpenAIModel(name, base_url=base_url, max_tokens=200, temperature=0)
    tally = Counter()
    for goal, wanted in GOALS.items():
        replies = []

        def recorded(prompt, replies=replies):
            replies.append(model(prompt))
            return replies[-1]

        calls.clear()
        planner = TaskPlanner([fetch_order, refund, send_email, restock], recorded)
        try:
            run = planner.run(goal, approve=False, store=MemoryStore(), check=False)
        except AgenticError as error:
            sys.exit(str(error))
        is_valid = run.plan == planner.name
        made = [call for call in calls if call[0] != "fetch_order" or call in wanted]
        marks = {
            "valid at first": is_valid and len(replies) == 1,
            "valid in the end": is_valid,
            "right": run.status == "completed" and made == wanted,
        }
        tally.update({mark: int(is_met) for mark, is_met in marks.items()})
        failure = None if is_valid else str(run.tasks["draft"].failure)
        row = {"goal": goal, **marks, "replies": len(replies), "calls": calls, "failure": failure}
        print(json.dumps(row), flush=True)
    print(f"Of {len(GOALS)} goals:", dict(tally))


if __name__ == "__main__":
    main(*sys.argv[1:])
