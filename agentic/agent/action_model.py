"""Predicts whether an action will be accepted, from the vocabulary's values."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentic.agent.errors import AgentTypeError, AgentValueError, PartFailed, call, check_callable
from agentic.agent.states import ABSENT, frozen, thaw

Feature = Callable[[Any, dict[str, Any]], Any]
# Each of the vocabulary's names, with its value.
Situation = frozenset[tuple[str, Any]]


class Vocabulary:
    """Named functions of `(state, args)`. A refusal blamed on a `hard` one is never risked."""

    def __init__(self, features: Mapping[str, Feature], hard: Iterable[str] = ()) -> None:
        if not isinstance(features, Mapping) or not all(isinstance(n, str) for n in features):
            raise AgentTypeError('a vocabulary is a dict, as in {"lit": lambda state, args: ...}')
        for name, feature in features.items():
            check_callable(feature, f"the vocabulary's {name!r}")
        self.features = dict(features)
        """The functions, by name."""
        self.hard = frozenset([hard] if isinstance(hard, str) else hard)
        """The names whose refusals are never risked."""
        if unknown := self.hard - self.features.keys():
            raise AgentValueError(
                f"hard= names {sorted(unknown)}, but the vocabulary has only {sorted(features)}"
            )
        self._parts = [(n, f"the vocabulary's {n!r}", f) for n, f in features.items()]

    def situation(self, state: Any, args: dict[str, Any]) -> Situation:
        """Internal: each function's value for this state and these arguments."""
        values = []
        for name, part, feature in self._parts:
            try:
                value = frozen(call(part, feature, state, args), part)
            except PartFailed as error:
                if not isinstance(error.__cause__, LookupError):
                    raise
                value = ABSENT
            values.append((name, value))
        return frozenset(values)


class Prediction(NamedTuple):
    verdict: str
    risk: float
    support: int
    reason: str
    hard: bool = False


@dataclass
class _History:
    successes: int = 0
    worked_with: set[tuple[str, Any]] = field(default_factory=set)
    # Refusals by their blame, which shrinks as values turn up in successes.
    blames: Counter[Situation] = field(default_factory=Counter)
    refusals: int = 0
    matches: dict[Situation, list[Situation]] = field(default_factory=dict)


class ActionModel:
    def __init__(self, vocabulary: Vocabulary, severity: float) -> None:
        self.vocabulary = vocabulary
        self.severity = severity
        self.unknown = Prediction("unknown", 0.5 * severity, 0, "untried")
        self._histories: dict[str, _History] = {}

    def verdict(self, name: str, situation: Situation) -> str:
        history = self._histories.get(name)
        if history is None:
            return "unknown"
        if history.successes and situation <= history.worked_with:
            return "accept"
        if situation not in history.matches:
            history.matches[situation] = [blame for blame in history.blames if blame <= situation]
        return "refuse" if history.matches[situation] else "unknown"

    def predict(self, name: str, situation: Situation) -> Prediction:
        verdict = self.verdict(name, situation)
        if verdict == "unknown":
            return self.unknown
        history = self._histories[name]
        if verdict == "accept":
            return self.accepted(history.successes)
        blames = history.matches[situation]
        count = sum(history.blames[blame] for blame in blames)
        names = {feature for blame in blames for feature, _ in blame}
        risk = self.severity * (count + 1) / (count + 2)
        hard = not names.isdisjoint(self.vocabulary.hard)
        return Prediction("refuse", risk, count, f"refused on {', '.join(sorted(names))}", hard)

    def accepted(self, count: int) -> Prediction:
        return Prediction("accept", self.severity / (count + 2), count, "worked")

    def suspects(self, name: str, situation: Situation) -> bool:
        """Whether a value that is new to the action belongs to a name that has been blamed."""
        history = self._histories.get(name)
        if history is None:
            return False
        new = {feature for feature, _ in situation - history.worked_with}
        return any(feature in new for blame in history.blames for feature, _ in blame)

    def explains(self, name: str, situation: Situation) -> bool:
        """Whether the vocabulary has something to blame for a refusal in this situation."""
        return not situation <= self._histories[name].worked_with

    def has_worked(self, name: str) -> bool:
        return name in self._histories and self._histories[name].successes > 0

    def learn(self, name: str, situation: Situation, accepted: bool) -> bool:
        """Gives whether what the model rules out may have changed."""
        history = self._histories.setdefault(name, _History())
        blame = situation - history.worked_with
        if accepted:
            history.successes += 1
            if not blame:
                return False
            history.worked_with |= blame
            earlier, history.blames = history.blames, Counter()
            for values, count in earlier.items():
                if left := values - blame:
                    history.blames[left] += count
            is_news = bool(earlier)
        else:
            history.refusals += 1
            is_news = bool(blame) and blame not in history.blames
            if blame:
                history.blames[blame] += 1
        if is_news:
            history.matches.clear()
        return is_news

    def report(self) -> dict[str, Any]:
        return {
            name: {
                "accepted": history.successes,
                "refused": history.refusals,
                "blamed": [
                    {feature: None if v == ABSENT else thaw(v) for feature, v in sorted(blame)}
                    for blame in history.blames
                ],
            }
            for name, history in sorted(self._histories.items())
        }
