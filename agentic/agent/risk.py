"""What to do about a prediction: take the action, avoid it, or ask System 2."""

from dataclasses import dataclass

from agentic.agent.errors import AgentValueError, is_amount

Choice = tuple[str, str]
_BY_VERDICT = {"accept": "take", "refuse": "avoid", "unknown": "ask_s2"}


@dataclass(frozen=True)
class Protect:
    """The default risk policy. A predicted refusal is never taken."""


@dataclass(frozen=True)
class RiskBudget:
    """Takes a predicted refusal when the gain is worth it, up to a total risk in each episode."""

    max_risk_per_episode: float = 1.0
    """The most risk that one episode may take in all."""
    min_gain_ratio: float = 1.0
    """The least gain for each unit of risk."""
    min_support: int = 3
    """With fewer observations than this behind a prediction, System 2 decides."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not is_amount(value) and value != float("inf"):
                raise AgentValueError(f"{name} must be a number, 0 or more, not {value!r}")


def terms_of(policy: Protect | RiskBudget, spent: float) -> list[float] | None:
    """All that a choice depends on, as it is stored: the risk left, the ratio and the support."""
    if isinstance(policy, Protect):
        return None
    left = policy.max_risk_per_episode - spent
    return [min(term, _UNLIMITED) for term in (left, policy.min_gain_ratio, policy.min_support)]


_UNLIMITED = 1e300


def choose(
    terms: list[float] | None, verdict: str, risk: float, support: int, hard: bool, gain: float
) -> Choice:
    """The choice, and why."""
    if hard:
        return "avoid", "a hard refusal"
    if terms is None or verdict != "refuse":
        return _BY_VERDICT[verdict], f"predicted {verdict}"
    left, ratio, min_support = terms
    if support < min_support:
        return "ask_s2", "too few refusals to judge"
    if gain < ratio * risk:
        return "avoid", "the gain is not worth the risk"
    if risk > left:
        return "avoid", "past the risk budget"
    return "take", "the gain is worth the risk"
