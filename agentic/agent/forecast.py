"""The states that the learned world leads to, worked out on demand and kept until contradicted."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentic.agent.action_model import Prediction, Situation
from agentic.agent.atlas import Edge, Passage, Place, Site, nearest
from agentic.agent.effects import Rule
from agentic.agent.environment import Action
from agentic.agent.errors import PartFailed
from agentic.agent.knowledge import Knowledge
from agentic.agent.states import ABSENT, Flat, Signature, unflatten
from agentic.agent.world import Topic

# What an experiment costs on top of the walk to it, in steps.
FRESH, SHAKY, FAMILIAR, DOUBTFUL, LAST_RESORT = 0.0, 1.5, 4.0, 8.0, 30.0
_UNSEEN_PLACE = 0.15
_FATAL = 25.0
_MOST_NODES = 20_000


@dataclass(eq=False)
class Node:
    signature: Signature
    flat: Flat
    place: Place
    state: Any
    # The goals whose checks hold here.
    met: frozenset[str]
    links: "list[Link] | None" = None
    by_action: "dict[str, Link | None]" = field(default_factory=dict)
    situation: Situation | None = None
    ways: "list[Link]" = field(default_factory=list)


class Link(NamedTuple):
    action: Action
    to: Node | None
    cost: float = 1.0
    # How unpromising it is as an experiment.
    dullness: float = LAST_RESORT
    ends: bool = False


class Forecast:
    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._world = knowledge.world
        self._nodes: dict[Signature, Node] = {}
        self._watchers: defaultdict[Topic, set[tuple[Node, str]]] = defaultdict(set)
        self._revision = -1
        self._basis: tuple[Any, ...] = ()

    def refresh(self) -> bool:
        """Drop what was contradicted. Gives whether that was everything."""
        world = self._world
        coordinates = None if world.is_keyed else world.layout.coordinates
        basis = world.episode, self._knowledge.agenda.revision, world.layout.clocks, coordinates
        is_new = basis != self._basis or len(self._nodes) > _MOST_NODES
        is_stale = is_new or self._revision != world.revision
        if is_new:
            self._nodes.clear()
            self._watchers.clear()
        for topic in list(self._watchers) if is_stale else world.touched:
            for node, key in self._watchers.pop(topic, ()):
                node.links = None
                node.by_action.pop(key, None)
        world.touched.clear()
        self._basis, self._revision = basis, world.revision
        return is_stale

    def node(self, flat: Flat, place: Place | None = None) -> Node | None:
        """None for a state that the user's key or checks cannot read: a guess that went wrong."""
        world, agenda = self._world, self._knowledge.agenda
        signature = world.layout.signature(flat)
        node = self._nodes.get(signature)
        if node is None:
            state = unflatten(flat)
            try:
                if place is None and world.is_keyed:
                    place = self._knowledge.key_of(state)
                met = agenda.met(state, agenda.done)
            except PartFailed:
                return None
            place = world.layout.place(flat) if place is None else place
            node = self._nodes[signature] = Node(signature, flat, place, state, met)
        return node

    def links(self, node: Node) -> list[Link]:
        if node.links is None:
            self._watchers["place", node.place].add((node, ""))
            site = self._world.atlas.sites.get(node.place)
            if site and site.offers:
                offered = site.offers[nearest(site.offers, node.signature)]
            else:
                site = None
                is_inside = self._world.atlas.encloses(node.flat, self._world.layout.bound)
                offered = tuple(self._world.moves.values()) if is_inside else ()
            known = node.by_action
            for action in offered:
                if action.key not in known:
                    known[action.key] = self._link(node, site, action)
            node.links = [link for action in offered if (link := known[action.key])]
            node.ways = [link for link in node.links if link.to]
        return node.links

    def ways(self, node: Node) -> list[Link]:
        """The links whose result can be told."""
        self.links(node)
        return node.ways

    def long_shots(self, node: Node) -> Iterator[tuple[Action, Prediction]]:
        """The actions that are predicted to be refused here, but never were in this state."""
        knowledge, site = self._knowledge, self._world.atlas.sites.get(node.place)
        if not site or not site.offers:
            return
        for action in site.offers[nearest(site.offers, node.signature)]:
            if node.by_action.get(action.key) or self.was_refused(node, action):
                continue
            try:
                if knowledge.agenda.closed_to(node.state, action):
                    continue
                at, situation = knowledge.key_of(node.state), self._situation(node, action)
            except PartFailed:
                continue
            if (prediction := knowledge.predict(at, action, situation)).verdict == "refuse":
                yield action, prediction

    def was_refused(self, node: Node, action: Action) -> bool:
        """Whether its last try in this very state was refused."""
        edge = self._edge(node, action)
        return edge is not None and edge.refusals.get(node.signature) is not None

    def imagine(self, node: Node, action: Action) -> Node | None:
        """Where the action would lead if it were accepted."""
        result = self._result(node, self._edge(node, action), action)
        rule = self._world.effects.rule(action)
        return self._by_rule(node, rule, action) if rule and result is None else result

    def _edge(self, node: Node, action: Action) -> Edge | None:
        site = self._world.atlas.sites.get(node.place)
        return site.edges.get(action.key) if site else None

    def _link(self, node: Node, site: Site | None, action: Action) -> Link | None:
        knowledge, world, watcher = self._knowledge, self._world, (node, action.key)
        self._watchers["action", action.name].add(watcher)
        if not knowledge.vocabulary.features:
            self._watchers["edge", node.place, action.key].add(watcher)
        try:
            if knowledge.agenda.gates and knowledge.agenda.closed_to(node.state, action):
                return None
            situation = self._situation(node, action)
            at = node.place if world.is_keyed or situation else knowledge.key_of(node.state)
        except PartFailed:
            return None
        verdict = knowledge.verdict(str(at), action, situation)
        if verdict == "refuse":
            return None
        self._watchers["place", node.place].add(watcher)
        self._watchers["edge", node.place, action.key].add(watcher)
        edge = site.edges.get(action.key) if site else None
        is_tried = bool(edge and edge.passages)
        to = self._result(node, edge, action)
        if to is node:
            return Link(action, None, dullness=self._idleness(node, edge, action))
        if edge and (dullness := self._refusal(node, edge, action, situation)) is not None:
            return Link(action, None, dullness=dullness)
        if to is None:
            if not site:
                return None
            return Link(action, None, dullness=self._promise(node, action, situation, verdict))
        if verdict == "unknown" and knowledge.model.suspects(action.name, situation):
            is_move = action.name in world.move_names
            return Link(action, None, dullness=SHAKY if is_move else DOUBTFUL)
        if not is_tried and self._seems_futile(node, action, situation):
            return Link(action, None, dullness=DOUBTFUL)
        return self._way(node, edge if is_tried else None, action, to)

    def _idleness(self, node: Node, edge: Edge | None, action: Action) -> float:
        """How dull it is to try an action that is expected to change nothing."""
        world = self._world
        if edge and node.signature in edge.refusals:
            return 1.5 * LAST_RESORT
        # An action that was accepted here and did nothing may do something in another state.
        if edge and any(p.change.before == p.change.after for p in edge.passages):
            return DOUBTFUL
        # What it did elsewhere need not be all that it does.
        if world.layout.context(node.flat) not in world.futile.get(action.key, ()):
            return DOUBTFUL
        return LAST_RESORT - FAMILIAR

    def _way(self, node: Node, edge: Edge | None, action: Action, to: Node) -> Link:
        world = self._world
        sites = world.atlas.sites
        arrival = sites.get(to.place)
        cost, dullness = 1.0, LAST_RESORT
        if arrival is None or not (arrival.offers or arrival.ends_episode):
            cost, dullness = 1 + _UNSEEN_PLACE, FRESH
        elif edge is None:
            rule = world.effects.rule(action)
            is_move = to.place != node.place
            dullness = SHAKY if is_move and not (rule and rule.is_trusted) else 2 * DOUBTFUL
        if edge and world.is_noisy:
            fatal = sum(p.to != to.place and sites[p.to].ends_episode for p in edge.passages)
            cost += _FATAL * fatal / len(edge.passages)
        ends = to.signature in world.atlas.endings or bool(arrival and arrival.ends_episode)
        return Link(action, to, cost, dullness, ends)

    def _situation(self, node: Node, action: Action) -> Situation:
        if action.args:
            return self._knowledge.vocabulary.situation(node.state, action.args)
        if node.situation is None:
            node.situation = self._knowledge.vocabulary.situation(node.state, {})
        return node.situation

    def _refusal(self, node: Node, edge: Edge, action: Action, now: Situation) -> float | None:
        """How dull a new try is, if the likest try here met a refusal that may still stand."""
        model = self._knowledge.model
        tries = {
            origin: then
            for origin, then in edge.refusals.items()
            if then is None or then == now or not model.explains(action.name, then)
        }
        if not tries or tries[origin := nearest(tries, node.signature)] is None:
            return None
        if edge.episode < self._world.atlas.contradicted_in:
            return FAMILIAR
        if origin == node.signature:
            return LAST_RESORT
        return DOUBTFUL if action.name in self._world.move_names else FAMILIAR

    def _promise(self, node: Node, action: Action, situation: Situation, verdict: str) -> float:
        """How dull it is to try an action whose result cannot be told."""
        world = self._world
        if action.name in world.move_names:
            finds = world.finds.get(action.key, ())
            misses = len(finds) - sum(finds)
            return 3 * DOUBTFUL * (misses / (len(finds) + 1)) ** 3
        if situation and verdict == "unknown":
            return FRESH
        is_old = world.layout.context(node.flat) in world.futile.get(action.key, ())
        return DOUBTFUL if is_old else FRESH

    def _seems_futile(self, node: Node, action: Action, situation: Situation) -> bool:
        """Where no vocabulary decides: is this state more like a failure than like a success?"""
        world = self._world
        futile = world.futile.get(action.key)
        if not futile or action.name in world.move_names:
            return False
        context = world.layout.context(node.flat)
        if situation:
            return context in futile and self._knowledge.model.has_worked(action.name)
        worked = (world.layout.context(c.before) for c in world.effects.examples(action))
        distance = min((len(other ^ context) for other in worked), default=0)
        return len(nearest(futile, context) ^ context) <= distance

    def _result(self, node: Node, edge: Edge | None, action: Action) -> Node | None:
        world = self._world
        rule = world.effects.rule(action)
        if edge is None or not edge.passages:
            if rule is None or (action.name in world.move_names and not rule.is_relative):
                return None
            return self._by_rule(node, rule, action)
        passage = self._likeliest(node, edge, rule, action)
        if passage is None:
            assert rule is not None
            return self._by_rule(node, rule, action)
        if passage.origin == node.signature:
            flat = dict(passage.change.after)
        else:
            ignored = world.layout.labels if passage.to != node.place else ()
            if rule is None or not passage.follows(rule, ignored):
                rule = passage.own_rule
            flat = rule.apply(node.flat, action)
        return self._arrive(node, action, flat, passage.to)

    def _likeliest(
        self, node: Node, edge: Edge, rule: Rule | None, action: Action
    ) -> Passage | None:
        """The passage to go by. None if they look like slips, and the rule is the better guide."""
        world, passages = self._world, edge.passages
        expected = None
        may_be_slip = world.is_noisy or len(passages) == 1
        if may_be_slip and rule and rule.is_trusted and action.name in world.move_names:
            if len(passages) == 1 and passages[0].follows(rule, world.layout.labels):
                return passages[0]
            expected = self._place_of(rule.apply(node.flat, action))
        pool = list(passages)
        if world.is_noisy:
            votes: Counter[Place] = Counter()
            for passage in passages:
                votes[passage.to] += 2
            if expected is not None:
                votes[expected] += 5
            winner = max(votes, key=votes.__getitem__)
            pool = [passage for passage in passages if passage.to == winner]
        elif len(pool) == 1 and expected is not None and pool[0].to not in (expected, node.place):
            return None
        if len(pool) == 1:
            return pool[0]
        return min(reversed(pool), key=lambda p: len(p.origin ^ node.signature), default=None)

    def _by_rule(self, node: Node, rule: Rule, action: Action) -> Node | None:
        place = self._place_of(flat := rule.apply(node.flat, action))
        return None if place is None else self._arrive(node, action, flat, place)

    def _place_of(self, flat: Flat) -> Place | None:
        if not self._world.is_keyed:
            return self._world.layout.place(flat)
        guess = self.node(flat)
        return guess and guess.place

    def _arrive(self, node: Node, action: Action, flat: Flat, place: Place) -> Node | None:
        world = self._world
        if place != node.place:
            self._watchers["place", place].add((node, action.key))
            if site := world.atlas.sites.get(place):
                look = site.look(world.episode)
                for name in world.layout.bound:
                    if (value := look.get(name, ABSENT)) is ABSENT:
                        flat.pop(name, None)
                    else:
                        flat[name] = value
        return self.node(flat)
