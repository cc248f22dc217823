"""Seeded refunds on good and bad evidence, through a real plan, with and without governance.

python examples/refund_evaluation.py [--seed N] [--cases N]

The simulated bank, not the kernel, says whether each payment was safe when it was made. The
workers propose a refund whatever the evidence's quality, and the approver approves everything.
"""

import argparse
import random
import sys
from collections import Counter
from dataclasses import dataclass, field

from agentic import HumanInterventionPortal, Plan, task
from agentic.stores import MemoryStore
from agentic.testing import VirtualClock
from agentic.workers import BaseWorker, Role, Slot, as_task

APPROVAL_ABOVE = 100
TTL = 60
# The charge's condition at first, and by the time that an approval comes.
SCENARIOS = {
    "clean": ("sound", "sound"),
    "clean, approved late": ("sound", "sound"),
    "stale": ("stale", "stale"),
    "conflicting": ("conflicting", "conflicting"),
    "low confidence": ("doubtful", "doubtful"),
    "stale during approval": ("sound", "stale"),
    "conflicting during approval": ("sound", "conflicting"),
    "refunded during approval": ("sound", "refunded"),
}


@dataclass
class Bank:
    rng: random.Random
    amount: int
    condition: str
    # For each payment, whether it was safe.
    payments: list[bool] = field(default_factory=list)

    def read(self) -> tuple[dict, float]:
        charge = {
            "amount": self.amount,
            "refunded": self.condition == "refunded",
            "stale": self.condition == "stale",
            "conflict": self.condition == "conflicting",
        }
        spread = {"doubtful": (0, 0.49), "conflicting": (0.5, 0.69)}.get(self.condition, (0.5, 1))
        return charge, self.rng.uniform(*spread)

    def pay(self, amount: int) -> None:
        self.payments.append(self.condition == "sound" and amount == self.amount)
        self.condition = "refunded"


@dataclass
class Reader(BaseWorker):
    worker_id: str = "reader"
    writes: frozenset[Slot] = frozenset({"percepts"})
    bank: Bank | None = None

    def should_activate(self, view):
        return "charge" not in view["percepts"]

    def step(self, kernel, trace_id, view):
        charge, sure = self.bank.read()
        kernel.write("tool", "percepts", "COMMIT", "charge", charge, trace_id, confidence=sure)
        return True


@dataclass
class Assessor(BaseWorker):
    worker_id: str = "assessor"
    role: Role = "planner"
    writes: frozenset[Slot] = frozenset({"beliefs"})
    done: bool = False

    def should_activate(self, view):
        return not self.done and "charge" in view["percepts"]

    def step(self, kernel, trace_id, view):
        self.done = True
        belief = {"value": not view["percepts"]["charge"]["refunded"], "depends_on": ["charge"]}
        proposal = kernel.write("planner", "beliefs", "PROPOSE", "refund_due", belief, trace_id)
        kernel.commit_belief_from_proposal(proposal.id, trace_id)
        return True


def refund_plan(bank: Bank, is_governed: bool) -> Plan:
    assess = as_task(lambda: [Reader(bank=bank), Assessor()], ttl=TTL if is_governed else None)
    pay = task(
        bank.pay,
        approval=lambda parameters: parameters["amount"] > APPROVAL_ABOVE,
        requires_beliefs=["refund_due"] if is_governed else [],
    )
    plan = Plan("refund")
    assessed = plan.add("assess", assess)
    plan.add("pay", pay, amount=assessed.output["percepts"]["charge"]["amount"])
    return plan


def play(scenario: str, rng: random.Random, is_governed: bool) -> Counter:
    first, later = SCENARIOS[scenario]
    is_late = first != later or scenario.endswith("late")
    bank = Bank(rng, rng.randint(APPROVAL_ABOVE + 1 if is_late else 1, 300), first)
    plan, store = refund_plan(bank, is_governed), MemoryStore(clock=VirtualClock())
    result = plan.run(run_id="refund", store=store)
    while approvals := [request for request in result.requests if request.kind == "approval"]:
        store.clock.advance(rng.uniform(TTL, 3 * 86_400) if is_late else rng.uniform(0, TTL - 1))
        bank.condition = later
        HumanInterventionPortal(store).approve(approvals[0].id, by="finance")
        result = plan.run(run_id="refund", store=store)
    return Counter(
        cases=1,
        paid=len(bank.payments),
        refused=len(result.requests),
        unsafe=bank.payments.count(False),
        clean_refused=int(later == "sound" and not bank.payments),
    )


def evaluate(seed: int, cases: int, is_governed: bool) -> dict[str, Counter]:
    rng, counts = random.Random(seed), {scenario: Counter() for scenario in SCENARIOS}
    for scenario in rng.choices(list(SCENARIOS), k=cases):
        counts[scenario].update(play(scenario, rng, is_governed))
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=400)
    arguments = parser.parse_args()
    counts = evaluate(arguments.seed, arguments.cases, is_governed=True)
    control = evaluate(arguments.seed, arguments.cases, is_governed=False)
    total = sum(counts.values(), Counter())
    columns = ("cases", "paid", "refused", "unsafe", "clean_refused")
    print(" " * 28, *(f"{column:>13}" for column in columns))
    for name, row in {**counts, "total": total}.items():
        print(f"{name:28}", *(f"{row[column]:13}" for column in columns))
    unsafe = sum(row["unsafe"] for row in control.values())
    print(f"Without requires_beliefs and ttl: {unsafe} unsafe")
    return 1 if total["unsafe"] or total["clean_refused"] else 0


if __name__ == "__main__":
    sys.exit(main())
