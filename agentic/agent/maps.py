"""What happened last at each key of a map: the ground for drift, and for having no vocabulary."""

from dataclasses import dataclass

from agentic.agent.experience import Experience


@dataclass
class Fact:
    episode: int
    tried_in: int = 0
    accepted: bool = False
    successes: int = 0
    leads_to: str | None = None
    has_varied: bool = False


class MapFacts:
    def __init__(self) -> None:
        self._maps: dict[str, dict[tuple[str, str], Fact]] = {}

    def get(self, map: str, at: str, action: str) -> Fact | None:
        return self._maps[map].get((at, action)) if map in self._maps else None

    def learn(self, step: Experience) -> bool:
        """Gives whether an edge from an earlier episode, which never varied, led elsewhere."""
        facts = self._maps.setdefault(step.map, {})
        fact = facts.setdefault((step.before.at, step.action.key), Fact(step.episode))
        fact.accepted, fact.tried_in = step.accepted, step.episode
        fact.successes += step.accepted and not step.is_sequel
        if not step.accepted or step.after is None:
            return False
        differs = fact.leads_to not in (None, step.after.at)
        is_drift = differs and not fact.has_varied and fact.episode != step.episode
        fact.has_varied |= differs
        fact.leads_to, fact.episode = step.after.at, step.episode
        return is_drift

    def report(self) -> dict[str, dict[str, int]]:
        return {
            name: {
                "places": len({at for at, _ in facts}),
                "edges": sum(fact.leads_to is not None for fact in facts.values()),
                "varied": sum(fact.has_varied for fact in facts.values()),
            }
            for name, facts in self._maps.items()
        }
