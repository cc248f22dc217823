"""The rules that turn a step's facts into a decision. Acting and replaying share them."""

from dataclasses import dataclass
from typing import Any

from agentic.agent.risk import choose

GATE = "gate "
HARD = "hard refusal"
RECENT_FAILURE = "recent failure"
RISK_BUDGET = "risk budget"


@dataclass(slots=True)
class Option:
    i: int
    action: str
    verdict: str
    risk: float
    support: int
    reason: str
    hard: bool
    blocks: list[str]
    goal: str | None = None
    via: str | None = None
    gain: float = 0.0
    # Its rank in each system's order, from 0. None if that system would not consider it.
    s1: int | None = None
    s2: int | None = None
    choice: str = ""
    why: str = ""

    def judge(self, terms: list[float] | None) -> None:
        prediction = self.verdict, self.risk, self.support, self.hard
        self.choice, self.why = choose(terms, *prediction, self.gain)
        is_too_dear = terms and self.verdict == "refuse" and self.risk > terms[0]
        for applies, block in ((self.hard, HARD), (is_too_dear, RISK_BUDGET)):
            if applies and block not in self.blocks:
                self.blocks.append(block)

    @property
    def is_allowed(self) -> bool:
        return not self.blocks and self.choice != "avoid"

    @property
    def is_forbidden(self) -> bool:
        """Not even a person may choose it."""
        return self.hard or any(block.startswith(GATE) for block in self.blocks)

    def to_fact(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__} | {"blocks": [*self.blocks]}


def system_1(options: list[Option]) -> int | None:
    """The first lead that the policy takes. It abstains at a skill that the policy is unsure of."""
    for _, i in sorted((o.s1, o.i) for o in options if o.s1 is not None and o.is_allowed):
        if options[i].choice == "take":
            return i
        if options[i].via == "skill":
            break
    return None


def search(options: list[Option]) -> int | None:
    """The built-in System 2's answer."""
    ranked = [(o.s2, o.i) for o in options if o.s2 is not None and o.is_allowed]
    return min(ranked)[1] if ranked else None


def fallback(options: list[Option], draw: int) -> int | None:
    allowed = [option.i for option in options if option.is_allowed]
    return allowed[draw % len(allowed)] if allowed else None


def decide(options: list[Option], inputs: dict[str, Any]) -> tuple[str, int | None]:
    """Who decides, and what. `inputs` has what was drawn, and what those who were asked said."""
    if (answer := system_1(options)) is not None:
        return "s1", answer
    if "s2" in inputs:
        answer = search(options) if inputs["s2"] == "search" else inputs["s2"]
        if answer is not None and options[answer].is_allowed:
            return "s2", answer
    if (answer := fallback(options, inputs["draw"])) is not None:
        return "fallback", answer
    answer = inputs.get("person", {}).get("answer")
    if answer is not None and not options[answer].is_forbidden:
        return "person", answer
    return "stop", None
