"""Pay an expense claim once the right person has approved it, who is never the claimant.

agentic run examples/expenses.py --input claimant=ann --input amount=80 --input purpose=Taxi
agentic serve examples/expenses.py --tokens-file tokens    # lines like bo:inbox+leads:TOKEN
agentic decisions --plan expenses --since 31d --csv
"""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import Field

from agentic import Approval, flow, task

Amount = Annotated[Decimal, Field(gt=0)]
signed_off = Approval(
    to=lambda claim: "finance" if claim["amount"] > 1000 else "leads",
    not_by=lambda claim: claim["claimant"],
    question=lambda claim: f"Pay {claim['claimant']} {claim['amount']:.2f}?",
    editable=["amount"],
    remind=timedelta(days=1),
    escalate_after=timedelta(days=3),
    escalate_to="directors",
)


@task(approval=signed_off)
def pay(claimant: str, amount: Amount, purpose: str) -> str:
    return f"paid {claimant} {amount:.2f} for {purpose}"


@flow(goal="Pay an expense claim")
def expenses(claimant: str, amount: Amount, purpose: str) -> str:
    return pay(claimant, amount, purpose)
