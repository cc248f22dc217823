"""Decisions as a hash chain of blackboard records, and their replay."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentic.agent.options import Option, decide
from agentic.blackboard import Kernel, Record
from agentic.errors import StoreError
from agentic.stores import StoreLike

TRACE = "agent-decisions"
_MISMATCHES_SHOWN = 5


@dataclass(frozen=True)
class Decision:
    n: int
    id: str
    # "s1", "s2", "fallback" or "person".
    by: str
    answer: int
    action: str
    facts: dict[str, Any]


def facts_of(options: list[Option], context: dict[str, Any]) -> dict[str, Any]:
    return {"options": [option.to_fact() for option in options], **context}


def _pack(options: list[Option]) -> dict[str, Any]:
    """Options mostly share their judgement, so each distinct one is stored once."""
    judgements: dict[tuple[Any, ...], int] = {}
    rows = []
    for o in options:
        judgement = o.verdict, o.risk, o.support, o.reason, o.hard, o.goal, o.via, o.gain, o.s1
        rows.append(judgements.setdefault((*judgement, o.choice, *o.blocks), len(judgements)))
    return {
        "actions": [option.action for option in options],
        "judged": rows,
        "s2_order": [option.s2 for option in options],
        "judgements": [list(judgement) for judgement in judgements],
    }


def _unpack(payload: dict[str, Any]) -> tuple[list[Option], list[str]]:
    """The options, judged anew, and the choices that were stored."""
    options, choices = [], []
    rows = zip(payload["actions"], payload["judged"], payload["s2_order"], strict=True)
    for i, (action, row, s2) in enumerate(rows):
        judgement = payload["judgements"][row]
        verdict, risk, support, reason, hard, goal, via, gain, s1, choice, *blocks = judgement
        option = Option(
            i, action, verdict, risk, support, reason, hard, blocks, goal, via, gain, s1, s2
        )
        option.judge(payload["terms"])
        options.append(option)
        choices.append(choice)
    return options, choices


class DecisionLog:
    def __init__(self, storage: StoreLike) -> None:
        self.kernel = Kernel(store=storage)

    def write(
        self,
        options: list[Option],
        context: dict[str, Any],
        terms: list[float] | None,
        inputs: dict[str, Any],
        by: str,
        answer: int,
        rests_on: Sequence[str] = (),
    ) -> str:
        payload = {"by": by, "answer": answer, "inputs": inputs, "terms": terms, "facts": context}
        payload |= _pack(options)
        return self.kernel.append(
            "kernel", "actions", "COMMIT", "decision", payload, TRACE, input_refs=rests_on
        )

    def decisions(self) -> list[Decision]:
        return [
            Decision(
                _number(record.id),
                record.id,
                (payload := record.payload)["by"],
                payload["answer"],
                payload["actions"][payload["answer"]],
                facts_of(_unpack(payload)[0], payload["facts"]),
            )
            for record in self.kernel.store.read(TRACE)
        ]

    def replay(self) -> dict[str, Any]:
        store = self.kernel.store
        with store.transaction(TRACE):
            audit, total = store.audit(TRACE), store.count(TRACE, "actions")
        problems: dict[int, list[str]] = {}
        missing = set()
        for n in range(1, total + 1):
            try:
                record = store.get(f"actions:{TRACE}:{n}")
                reasons = _check(record) if record else ["it is missing from the store"]
                if record is None:
                    missing.add(n)
            except (StoreError, LookupError, TypeError, ValueError, AttributeError) as error:
                reasons = [f"it cannot be read as a decision: {error}"]
            if reasons:
                problems[n] = reasons
        if audit.problem:
            n = (
                audit.seq
                if audit.seq in missing or not audit.record_id
                else _number(audit.record_id)
            )
            problems.setdefault(n or total, []).append(f"the chain is broken: {audit.problem}")
        failed = sum(n <= total and n not in missing for n in problems)
        return {
            "decisions": total - len(missing),
            "ok": total - len(missing) - failed,
            "mismatches": sorted(problems.items())[:_MISMATCHES_SHOWN],
        }


def _number(record_id: str) -> int:
    return int(record_id.rpartition(":")[2])


def _check(record: Record) -> list[str]:
    payload = record.payload
    options, choices = _unpack(payload)
    reasons = [
        f"the policy says {option.choice} for {option.action!r}, not {stored}"
        for option, stored in zip(options, choices, strict=True)
        if option.choice != stored
    ]
    by, answer = decide(options, payload["inputs"])
    if (by, answer) != (payload["by"], payload["answer"]):
        reasons.append(
            f"its facts give option {answer} by {by}, not {payload['answer']} by {payload['by']}"
        )
    if record.status != "ACTIVE":
        reasons.append(f"it was invalidated: {record.reason}")
    return reasons
