"""Compares the store with the ledger, and with what people and the submitter were told."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from agentic import HumanInterventionPortal, Kernel, RunResult, Runs
from agentic.stores import StoreProtocol
from examples.refund import TOTALS
from soak.scene import EDITED_AMOUNT, Scene, payment_key

Note = dict[str, Any]


@dataclass
class Findings:
    """What went wrong, one line each."""

    repeated_effects: list[str] = field(default_factory=list)
    lost_answers: list[str] = field(default_factory=list)
    stranded_runs: list[str] = field(default_factory=list)
    # Any error at all counts: none is expected.
    lock_errors: list[str] = field(default_factory=list)
    broken_chains: list[str] = field(default_factory=list)


def audit(scene: Scene, store: StoreProtocol) -> Findings:
    found, runs, kernel = Findings(), Runs(store), Kernel(store=store)
    found.lock_errors = [f"{note['who']}: {note['error']}" for note in scene.notes("errors")]
    payments, answers = Counter(scene.payments()), defaultdict(list)
    for answer in scene.notes("answers"):
        answers[answer["run_id"]].append(answer)
    for submitted in scene.notes("submitted"):
        run_id, order_id = submitted["run_id"], submitted["order_id"]
        paid = [
            amount
            for amount in (TOTALS[order_id], EDITED_AMOUNT)
            for _ in range(payments.pop(payment_key(run_id, order_id, amount), 0))
        ]
        if len(paid) > 1:
            found.repeated_effects.append(f"{run_id} paid {paid}")
        if store.get_run(run_id) is None:
            found.stranded_runs.append(f"{run_id} is not in the store")
            continue
        if not (chain := kernel.verify(run_id)).ok:
            found.broken_chains.append(f"{run_id}: {chain.detail}")
            continue
        run = runs.get(run_id)
        found.lost_answers += _unheard(runs, run_id, answers[run_id])
        if not _has_ended(run):
            found.stranded_runs.append(f"{run_id} is {run.status}")
        elif (outcome := _outcome(run, paid)) != (due := _outcome_due(run, answers[run_id])):
            found.lost_answers.append(f"{run_id} ended as {outcome}, not {due}")
    found.repeated_effects += [f"no run should have paid {key}" for key in payments.elements()]
    return found


def _has_ended(run: RunResult) -> bool:
    if run.status == "failed":
        # As promised: an ordinary task fails once its process has been killed three times.
        failure = run.tasks["order"].failure
        return failure is not None and failure.type == "CutOff"
    return run.status in ("completed", "rejected")


def _unheard(runs: Runs, run_id: str, answers: list[Note]) -> list[str]:
    """The accepted answers that are not their request's one resolution."""
    portal = HumanInterventionPortal(runs.store)
    events = (event for event in runs.events(run_id) if event.type == "intervention_resolved")
    resolved = Counter(event.data["request"]["id"] for event in events)
    unheard = []
    for answer in answers:
        stored = portal.get(answer["request"]).resolution or {}
        is_stored = all(stored.get(key) == answer[key] for key in ("by", "action"))
        if not is_stored or resolved[answer["request"]] != 1:
            unheard.append(f"{answer} was accepted, but the store has {stored}")
    return unheard


def _outcome(run: RunResult, paid: list[str]) -> tuple[str, set[str], str | None]:
    return str(run.status), set(paid), run.outputs.get("pay")


def _outcome_due(run: RunResult, answers: list[Note]) -> tuple[str, set[str], str | None]:
    """The status, payments and output that people's answers call for."""
    if run.status == "failed":
        return "failed", set(), None
    order_id = run.inputs["order_id"]
    amount = TOTALS[order_id]
    if float(amount) > 100:
        approvals = [answer for answer in answers if answer["kind"] == "approval"]
        if len(approvals) != 1:
            return f"one approval request, where {len(approvals)} were answered", set(), None
        if approvals[0]["action"] == "reject":
            return "rejected", set(), None
        amount = approvals[0].get("parameters", {}).get("amount", amount)
    given = (answer["value"] for answer in answers if answer["action"] == "answer")
    return "completed", {amount}, next(given, f"refunded {amount} for order {order_id}")
