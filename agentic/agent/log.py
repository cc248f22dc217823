"""Decisions as a hash chain of blackboard records, and their replay."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentic.agent.options import Option, decide
from agentic.blackboard import Kernel, Record
from agentic.errors import StoreError
from agentic.stores import StoreLike

TRACE = "agent-decisions"
_MISMATCHES_SHOWN = 5
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True)
class Decision:
    """One stored choice of the agent."""

    n: int
    """Its number in the log."""
    id: str
    """The id of its record."""
    by: str
    """Who chose: `s1`, `s2`, `fallback` or `person`."""
    answer: int
    """The `i` of the option that it chose."""
    action: str
    """The key of the action that it chose."""
    facts: dict[str, Any]
    """The options, and all else that the choice was made from."""


def facts_of(options: list[Option], context: dict[str, Any]) -> dict[str, Any]:
    return {"options": [option.to_fact() for option in options], **context}


def _pack(options: list[Option]) -> list[Any]:
    """Options mostly share their judgement, so each distinct one is stored once."""
    judgements: dict[tuple[Any, ...], int] = {}
    rows = []
    for o in options:
        judgement = o.verdict, o.risk, o.support, o.reason, o.hard, o.goal, o.via, o.gain, o.s1
        row = judgements.setdefault((*judgement, o.choice, *o.blocks), len(judgements))
        rows.append(row)
    return [rows, [option.s2 for option in options], list(judgements)]


def _pack_context(
    goals_open: list[str], at: str, knowledge: dict[str, Any], s2_left: float | None = None
) -> list[Any]:
    return [goals_open, at, knowledge["position"], knowledge["hash"], s2_left]


def _unpack_context(packed: list[Any]) -> dict[str, Any]:
    goals_open, at, position, hash, s2_left = packed
    context = {
        "goals_open": goals_open,
        "at": at,
        "knowledge": {"position": position, "hash": hash},
    }
    return context if s2_left is None else context | {"s2_left": s2_left}


class _Facts(NamedTuple):
    # Judged anew by the policy; `choices` has what was stored.
    options: list[Option]
    choices: list[str]
    context: dict[str, Any]
    inputs: dict[str, Any]


def _unpack(record: Record) -> _Facts:
    context, terms, inputs, rows, order, judgements = json.loads(record.payload["facts"])
    options, choices = [], []
    for i, (action, row, s2) in enumerate(zip(record.payload["actions"], rows, order, strict=True)):
        verdict, risk, support, reason, hard, goal, via, gain, s1, choice, *blocks = judgements[row]
        prediction = verdict, risk, support, reason, hard
        option = Option(i, action, *prediction, blocks, goal, via, gain, s1, s2)
        option.judge(terms)
        options.append(option)
        choices.append(choice)
    return _Facts(options, choices, _unpack_context(context), inputs)


def _decision(record: Record) -> Decision:
    options, _, context, _ = _unpack(record)
    by, answer = record.payload["by"], record.payload["answer"]
    facts = facts_of(options, context)
    return Decision(record.seq, record.id, by, answer, options[answer].action, facts)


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
        # One string is quicker to check and commit than the many values in it.
        facts = _encode([_pack_context(**context), terms, inputs, *_pack(options)])
        actions = [option.action for option in options]
        payload = {"by": by, "answer": answer, "actions": actions, "facts": facts}
        return self.kernel.append(
            "kernel", "actions", "COMMIT", "decision", payload, TRACE, input_refs=rests_on
        )

    def decisions(self) -> list[Decision]:
        return [_decision(record) for record in self.kernel.store.read(TRACE)]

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
            # A decision's number is its place in the chain.
            broken = problems.setdefault(audit.seq or total, [])
            broken.append(f"the chain is broken: {audit.problem}")
        failed = sum(n <= total and n not in missing for n in problems)
        return {
            "decisions": total - len(missing),
            "ok": total - len(missing) - failed,
            "mismatches": sorted(problems.items())[:_MISMATCHES_SHOWN],
        }


def _check(record: Record) -> list[str]:
    payload = record.payload
    options, choices, _, inputs = _unpack(record)
    reasons = [
        f"the policy says {option.choice} for {option.action!r}, not {stored}"
        for option, stored in zip(options, choices, strict=True)
        if option.choice != stored
    ]
    by, answer = decide(options, inputs)
    if (by, answer) != (payload["by"], payload["answer"]):
        reasons.append(
            f"its facts give option {answer} by {by}, not {payload['answer']} by {payload['by']}"
        )
    if record.status != "ACTIVE":
        reasons.append(f"it was invalidated: {record.reason}")
    return reasons
