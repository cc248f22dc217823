"""Searches the forecast: for the way to the goals, or else to the best experiment."""

from collections import Counter, deque
from heapq import heappop, heappush
from itertools import count
from typing import Any, NamedTuple
from zlib import crc32

from agentic.agent.environment import Action
from agentic.agent.errors import PartFailed
from agentic.agent.experience import Sight
from agentic.agent.forecast import FAMILIAR, FRESH, LAST_RESORT, SHAKY, Forecast, Link, Node
from agentic.agent.knowledge import Knowledge
from agentic.agent.options import Option
from agentic.agent.states import Signature, changed

# A search ends after this many states, and a few more for each place on the map.
_STATES, _STATES_PER_PLACE = 1500, 8
# An action taken this often from one state in one episode is a loop, and no plan uses it.
_LOOP = 6
# Doubting a refusal comes after the other experiments, but before going over old ground.
_LONG_SHOT = LAST_RESORT / 2


class Leg(NamedTuple):
    start: Node
    link: Link
    earlier: "Leg | None"
    gained: frozenset[str] = frozenset()


class Lead(NamedTuple):
    """How an action advances a goal."""

    goal: str | None
    via: str


class Planner:
    def __init__(self, knowledge: Knowledge, seed: Any) -> None:
        self._knowledge = knowledge
        self._world = knowledge.world
        self._forecast = Forecast(knowledge)
        self._salt = crc32(repr(seed).encode())
        self.new_episode()

    def new_episode(self) -> None:
        self._here: Node | None = None
        self._taken: Counter[tuple[Signature, str]] = Counter()
        self._looping: set[tuple[Signature, str]] = set()
        self._route: deque[Leg] = deque()
        self._trip: deque[Leg] = deque()
        # What was known when the goals were last searched for, in vain or not.
        self._searched: tuple[Any, ...] = ()
        self._known: tuple[Any, ...] = ()
        self._dullest = 0.0
        self._is_stale = self._is_partial = self._is_exploring = False

    def stand(self, sight: Sight, offered: tuple[Action, ...]) -> None:
        world = self._world
        world.see(sight, offered, world.episode)
        self._is_stale = self._forecast.refresh()
        self._here = self._forecast.node(sight.flat, world.place(sight))

    def took(self, action: Action) -> None:
        if self._here:
            step = self._here.signature, action.key
            self._taken[step] += 1
            if self._taken[step] == _LOOP:
                self._looping.add(step)
        for legs in (self._route, self._trip):
            if legs and legs.popleft().link.action.key != action.key:
                legs.clear()

    def order(self, action: Action) -> tuple[int, int]:
        """Least taken from this state first; the seed breaks ties."""
        taken = self._taken[self._here.signature, action.key] if self._here else 0
        return taken, self._draw(action.key)

    def _draw(self, key: str) -> int:
        return crc32(key.encode(), self._salt)

    def would_finish(self, action: Action, goals: list[str]) -> str | None:
        """The open goal that this action has finished before, and would finish here."""
        skills = self._knowledge.skills
        known = [goal for goal in goals if action.key in skills.get(goal, ())]
        if not known or (here := self._here) is None:
            return None
        # A risk that has failed in this very state gets one try an episode, and none on a route.
        is_spent = self._route or self._taken[here.signature, action.key]
        if is_spent and self._forecast.was_refused(here, action):
            return None
        after = self._forecast.imagine(here, action)
        return next((goal for goal in known if after and goal in after.met), None)

    def towards_goals(self, allowed: set[str]) -> tuple[str, Lead] | None:
        """The first action of the cheapest way to the most goals."""
        world, agenda, here = self._world, self._knowledge.agenda, self._here
        if here is None or (agenda.goals and len(agenda.done) == len(agenda.goals)):
            return None
        basis = world.revision, world.rules_learned, len(agenda.done), agenda.revision
        known = (*basis, world.discoveries)
        if known != self._known:
            self._known, self._dullest = known, 0.0
            self._trip.clear()
        had_route, is_news = bool(self._route), known != self._searched
        if not self._holds(self._route, allowed) or (self._is_partial and is_news):
            self._route.clear()
            # While exploring pays, a new sight is worth a search only if some skill could use it.
            is_promising = (
                not self._is_exploring or basis != self._searched[:-1] or self._has_skill()
            )
            if had_route or (is_news and is_promising) or (self._dullest and not self._trip):
                self._route, self._searched = self._search_goals(here, allowed), known
        if not self._route:
            return None
        self._trip.clear()
        first = self._route[0]
        gained = next((leg.gained for leg in self._route if leg.gained), frozenset())
        goal = next((name for name in agenda.goals if name in gained), None)
        return first.link.action.key, Lead(goal, "skill" if first.gained else "route")

    def _has_skill(self) -> bool:
        agenda, skills = self._knowledge.agenda, self._knowledge.skills
        return not agenda.goals or any(
            name in skills and name not in agenda.done and agenda.done.issuperset(goal.requires)
            for name, goal in agenda.goals.items()
        )

    def towards_news(self, allowed: set[str], terms: list[float] | None) -> str | None:
        """The first action on the way to the most promising experiment."""
        if self._here and not self._holds(self._trip, allowed):
            self._trip = self._search_news(self._here, allowed, terms)
            self._is_exploring = bool(self._trip) and self._trip[-1].link.dullness == FRESH
        return self._trip[0].link.action.key if self._here and self._trip else None

    def _holds(self, legs: deque[Leg], allowed: set[str]) -> bool:
        """Whether the agent is where the plan has it, and the next leg still leads as planned."""
        if not legs or self._here is None:
            return False
        here, (start, link, *_) = self._here, legs[0]
        key = link.action.key
        if key not in allowed or (here.signature, key) in self._looping:
            return False
        if start is here and not self._is_stale and here.links is not None:
            return link in here.links
        bound = self._world.layout.bound | self._world.layout.clocks
        if start.place != here.place or not bound.issuperset(changed(start.flat, here.flat)):
            return False
        return any(
            now.action.key == key
            and (now.to and now.to.place) == (link.to and link.to.place)
            and (link.to is None or (now.to and now.to.met >= legs[0].gained))
            for now in self._forecast.links(here)
        )

    def _limit(self) -> int:
        return _STATES + _STATES_PER_PLACE * len(self._world.atlas.sites)

    def _search_goals(self, here: Node, allowed: set[str]) -> deque[Leg]:
        """Dijkstra over (state, goals done). With no goals, the aim is the episode's end."""
        agenda, ticket, looping = self._knowledge.agenda, count(1), self._looping
        self._is_partial = False
        if not agenda.goals and not self._world.atlas.endings:
            return deque()
        queue: list[tuple[float, int, Node, frozenset[str], Leg | None]]
        queue = [(0.0, 0, here, agenda.done, None)]
        seen: set[tuple[Node, frozenset[str]]] = set()
        best, most, limit = None, float(len(agenda.done)), self._limit()
        while queue and len(seen) < limit:
            cost, _, node, done, leg = heappop(queue)
            if (node, done) in seen:
                continue
            seen.add((node, done))
            ends = leg is not None and leg.link.ends
            if len(done) == len(agenda.goals) and (agenda.goals or ends):
                return _unwind(leg)
            if (score := len(done) - 0.5 * ends) > most:
                best, most = leg, score
            if ends:
                continue
            for link in self._forecast.ways(node):
                to, key = link.to, link.action.key
                assert to is not None
                if (to, done) in seen or (leg is None and key not in allowed):
                    continue
                if looping and (node.signature, key) in looping:
                    continue
                gained = to.met - done
                if gained:
                    gained = self._earned(node, gained, done)
                onward = Leg(node, link, leg, gained)
                after = done | gained if gained else done
                heappush(queue, (cost + link.cost, next(ticket), to, after, onward))
        self._is_partial = True
        return _unwind(best)

    def _earned(self, start: Node, met: frozenset[str], done: frozenset[str]) -> frozenset[str]:
        """The goals that a step finishes, unless a gate stands before one of them."""
        agenda = self._knowledge.agenda
        gained = agenda.earned(met, done)
        try:
            is_open = not agenda.gates or all(agenda.admits(start.state, goal) for goal in gained)
        except PartFailed:
            return frozenset()
        return gained if is_open else frozenset()

    def _search_news(self, here: Node, allowed: set[str], terms: list[float] | None) -> deque[Leg]:
        ticket, limit = count(1), self._limit()
        queue: list[tuple[float, int, Node, Leg | None]] = [(0.0, 0, here, None)]
        seen: set[Node] = set()
        best, lowest, least_dull = None, (float("inf"), 0), float("inf")
        while queue and len(seen) < limit:
            cost, _, node, leg = heappop(queue)
            if cost + self._dullest > lowest[0]:
                return _unwind(best)
            if node in seen:
                continue
            seen.add(node)
            site = self._world.atlas.sites.get(node.place)
            if leg and not (site and site.offers):
                continue
            links = self._forecast.links(node)
            for link in links + self._risks(node, terms) if terms else links:
                key = link.action.key
                if leg is None and key not in allowed:
                    continue
                taken = self._taken.get((node.signature, key), 0)
                dullness = self._dullness(link) + FAMILIAR * taken
                least_dull = min(least_dull, dullness)
                # Of equals, try things here before moving on.
                price = cost + dullness + (0.5 if link.to else 0)
                if price <= lowest[0] and (rank := (price, self._draw(key))) < lowest:
                    best, lowest = Leg(node, link, leg), rank
                if link.to and not link.ends and link.to not in seen:
                    detour = FAMILIAR * taken if taken >= _LOOP else 0
                    onward = Leg(node, link, leg)
                    heappush(queue, (cost + link.cost + detour, next(ticket), link.to, onward))
        # Nothing is more promising until something is learned, so later searches can end sooner.
        self._dullest = least_dull if least_dull >= LAST_RESORT else 0.0
        return _unwind(best)

    def _risks(self, node: Node, terms: list[float]) -> list[Link]:
        """The predicted refusals that the policy would let System 2 put to the test."""
        links = []
        for action, prediction in self._forecast.long_shots(node):
            option = Option(0, action.key, *prediction, [])
            option.judge(terms)
            if option.is_allowed:
                links.append(Link(action, None, dullness=_LONG_SHOT - 1 / prediction.support))
        return links

    def _dullness(self, link: Link) -> float:
        world, to = self._world, link.to
        if to is None or link.dullness <= SHAKY:
            return link.dullness
        if link.ends:
            return 2 * LAST_RESORT
        dullness = link.dullness
        site = world.atlas.sites.get(to.place)
        if site and site.episode != world.episode:
            has_changed = world.atlas.contradicted_in == world.episode
            dullness = min(dullness, SHAKY if has_changed else LAST_RESORT / 2)
        for name, value in to.signature:
            values = world.values.get(name)
            if values and value not in values and name not in world.layout.bound:
                dullness = min(dullness, SHAKY * len(values))
        return dullness


def _unwind(leg: Leg | None) -> deque[Leg]:
    legs: deque[Leg] = deque()
    while leg:
        legs.appendleft(leg)
        leg = leg.earlier
    return legs
