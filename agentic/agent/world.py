"""The learned world: effects and layout, which hold everywhere, and an atlas for each map."""

from collections import deque
from collections.abc import Hashable

from agentic.agent.atlas import Atlas, Edge, Passage, Place, Site, remember
from agentic.agent.effects import Change, Effects
from agentic.agent.environment import Action
from agentic.agent.experience import Experience, Sight
from agentic.agent.layout import Layout
from agentic.agent.states import ABSENT, Field, Signature

# The steps that a map is redrawn from when the coordinates turn out to be other fields.
_HISTORY = 4000
_FUTILE = 64
_FINDS = 8

# What a prediction rests on: ("place", place), ("edge", place, key) or ("action", name).
Topic = tuple[Hashable, ...]


class World:
    def __init__(self) -> None:
        self.effects = Effects()
        self.layout = Layout()
        self.episode = 0
        self.is_keyed = False
        self.atlas = Atlas()
        # The actions that have led to another place, and the names of those.
        self.moves: dict[str, Action] = {}
        self.move_names: set[str] = set()
        self.is_noisy = False
        # By action: the contexts in which it came to nothing.
        self.futile: dict[str, dict[Signature, None]] = {}
        self.values: dict[Field, set[Hashable]] = {}
        # What planners must drop: all predictions, or those on some topics.
        self.revision = 0
        self.touched: set[Topic] = set()
        # Rises when something turns up that could open a way to a goal.
        self.discoveries = 0
        self.rules_learned = 0
        # By action: whether each of its latest first tries at a place found a new place.
        self.finds: dict[str, deque[bool]] = {}
        self._contexts: set[Signature] = set()
        self._map = ("", False)
        self._atlases: dict[tuple[str, bool], Atlas] = {}
        self._histories: dict[tuple[str, bool], deque[Experience]] = {}

    def enter(self, map: str, is_keyed: bool, episode: int) -> None:
        self._map, self.is_keyed, self.episode = (map, is_keyed), is_keyed, episode
        self.layout.new_episode()
        self._contexts.clear()
        self._open_atlas()

    def _open_atlas(self) -> None:
        self.revision += 1
        is_drawn = self._map in self._atlases
        self.atlas = self._atlases.setdefault(self._map, Atlas())
        for step in () if is_drawn else self._histories.get(self._map, ()):
            self._chart(step)

    def place(self, sight: Sight) -> Place:
        return sight.at if self.is_keyed else self.layout.place(sight.flat)

    def see(self, sight: Sight, offered: tuple[Action, ...], episode: int) -> Site:
        """Note how a place looks now, replacing only what that contradicts."""
        flat, place, atlas = sight.flat, self.place(sight), self.atlas
        site = atlas.sites.get(place)
        if site is None:
            site = atlas.add(place, flat, episode)
            self.touched.add(("place", place))
        elif site.left_as is not flat or site.episode != episode:
            look = site.look(episode)
            if any(look.get(f, ABSENT) != flat.get(f, ABSENT) for f in self.layout.bound):
                self.touched.add(("place", place))
                if site.episode != episode:
                    self._contradict(episode)
                    self.discoveries += 1
            if site.episode != episode:
                site.found_as = flat
            site.left_as, site.episode = flat, episode
        if offered:
            self._note_offer(site, sight, offered, episode)
        return site

    def _note_offer(
        self, site: Site, sight: Sight, offered: tuple[Action, ...], episode: int
    ) -> None:
        signature = self.layout.signature(sight.flat)
        earlier = site.offers.get(signature)
        if earlier == offered:
            return
        if earlier is not None and {a.key for a in earlier} != {a.key for a in offered}:
            site.offers.clear()
            self._contradict(episode)
            self.discoveries += 1
        if not site.offers or any(other != offered for other in site.offers.values()):
            self.touched.add(("place", self.place(sight)))
            self.discoveries += bool(site.offers)
        remember(site.offers, signature, offered)
        site.ends_episode = False
        if (context := self.layout.context(sight.flat)) not in self._contexts:
            self._contexts.add(context)
            self.discoveries += 1
            for field, value in context:
                self.values.setdefault(field, set()).add(value)

    def _contradict(self, episode: int) -> None:
        self.revision += self.atlas.contradicted_in != episode
        self.atlas.contradicted_in = episode

    def learn(self, step: Experience) -> None:
        if step.after is None:
            return
        before, after = step.before.flat, step.after.flat
        self._histories.setdefault(self._map, deque(maxlen=_HISTORY)).append(step)
        clocks = self.layout.clocks
        must_redraw = self.layout.learn(before, step.action.name, step.accepted, after)
        if must_redraw and (not self.is_keyed or clocks != self.layout.clocks):
            self._atlases.clear()
            self.layout.forget_bindings()
            self.moves.clear()
            self.move_names.clear()
            self._open_atlas()
        else:
            self._chart(step)
        if self.layout.signature(before) == self.layout.signature(after):
            futile = self.futile.setdefault(step.action.key, {})
            context = self.layout.context(before)
            if context not in futile:
                self.touched.add(("action", step.action.name))
            remember(futile, context, None, _FUTILE)
        elif self.effects.learn(Change(before, step.action, after), self.layout.labels):
            self.touched.add(("action", step.action.name))
            self.rules_learned += 1

    def _chart(self, step: Experience) -> None:
        assert step.after is not None
        before, after, action = step.before.flat, step.after.flat, step.action
        place, to = self.place(step.before), self.place(step.after)
        site = self.see(step.before, step.offered, step.episode)
        origin = self.layout.signature(before)
        edge = site.edges.setdefault(action.key, Edge(step.episode))
        is_old, edge.episode = edge.episode < self.atlas.contradicted_in, step.episode
        is_news = origin not in edge.refusals or (edge.refusals[origin] is None) != step.accepted
        was_shut = step.accepted and any(then is not None for then in edge.refusals.values())
        if is_news and origin in edge.refusals:
            edge.refusals.clear()
            self._contradict(step.episode)
        if step.accepted and is_news:
            # A way opened that was shut, or joined known places where no rule said that it would.
            rule = self.effects.rule(action)
            is_joined = (
                not edge.passages and to in self.atlas.sites and not (rule and rule.is_trusted)
            )
            self.discoveries += was_shut or is_joined
        remember(edge.refusals, origin, None if step.accepted else step.situation)
        if step.accepted:
            is_news |= any(passage.to != to for passage in edge.passages)
            is_news |= to == place
            if not edge.passages:
                finds = self.finds.setdefault(action.key, deque(maxlen=_FINDS))
                finds.append(to not in self.atlas.sites)
            self._note_noise(edge, origin, to, step.episode)
            edge.passages.append(Passage(origin, Change(before, action, after), to, step.episode))
            if to != place:
                self._note_move(step, self.atlas.sites.get(to))
            arrival = self.see(step.after, (), step.episode)
            if step.done and (ending := self.layout.signature(after)) not in self.atlas.endings:
                self.atlas.endings.add(ending)
                arrival.ends_episode = not arrival.offers
                self.touched.update((("place", place), ("place", to)))
        if is_news or is_old:
            self.touched.add(("edge", place, action.key))

    def _note_move(self, step: Experience, arrival: Site | None) -> None:
        assert step.after is not None
        if step.action.name not in self.move_names:
            self.move_names.add(step.action.name)
            self.touched.add(("action", step.action.name))
        if not step.action.operands:
            self.moves[step.action.key] = step.action
        left_as = arrival.left_as if arrival and arrival.episode == step.episode else None
        self.revision += self.layout.note_arrival(step.before.flat, step.after.flat, left_as)

    def _note_noise(self, edge: Edge, origin: Signature, to: Place, episode: int) -> None:
        """Chance shows within an episode, or as an old result that comes back."""
        alike = [passage for passage in edge.passages if passage.origin == origin]
        if not alike or alike[-1].to == to or self.is_noisy:
            return
        if alike[-1].episode == episode or any(passage.to == to for passage in alike):
            self.is_noisy = True
            self.revision += 1
        else:
            self._contradict(episode)
