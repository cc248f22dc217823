"""Which fields say where the agent is, which belong to the place, and which only count time."""

from collections import Counter

from agentic.agent.errors import is_number
from agentic.agent.states import ABSENT, Field, Flat, Signature, changed

_ENOUGH = 6


class Layout:
    def __init__(self) -> None:
        self.coordinates: tuple[Field, ...] = ()
        self.clocks: frozenset[Field] = frozenset()
        # The fields that take their value from the place on arrival.
        self.bound: frozenset[Field] = frozenset()
        # Those of them that are not coordinates.
        self.labels: frozenset[Field] = frozenset()
        self._steps = 0
        self._changes: Counter[Field] = Counter()
        self._together: set[frozenset[Field]] = set()
        self._directions: dict[Field, set[bool]] = {}
        self._returned: set[Field] = set()
        self._changers: dict[Field, set[str]] = {}
        self._refused: set[str] = set()
        self._held: set[tuple[Field, object]] = set()
        self._votes: dict[Field, int] = {}

    def new_episode(self) -> None:
        self._held.clear()

    def signature(self, flat: Flat) -> Signature:
        if not self.clocks:
            return frozenset(flat.items())
        return frozenset(item for item in flat.items() if item[0] not in self.clocks)

    def context(self, flat: Flat) -> Signature:
        """The state, apart from where and when it is."""
        return frozenset(
            item
            for item in flat.items()
            if item[0] not in self.coordinates and item[0] not in self.clocks
        )

    def place(self, flat: Flat) -> tuple[object, ...]:
        return tuple([flat.get(field, ABSENT) for field in self.coordinates])

    def learn(self, before: Flat, action: str, accepted: bool, after: Flat) -> bool:
        """Gives whether the coordinates or clocks changed, which redraws every map."""
        fields = changed(before, after)
        known = len(self._together), len(self._returned), len(self._refused)
        if not accepted:
            self._refused.add(action)
        if fields:
            self._steps += 1
            self._together.add(frozenset(fields))
        for field in fields:
            self._changes[field] += 1
            self._changers.setdefault(field, set()).add(action)
            old, new = before.get(field, ABSENT), after.get(field, ABSENT)
            self._held.add((field, old))
            if (field, new) in self._held:
                self._returned.add(field)
            if is_number(old) and is_number(new):
                self._directions.setdefault(field, set()).add(new > old)
        is_due = any(self._changes[field] in (_ENOUGH, 4 * _ENOUGH) for field in fields)
        if not is_due and known == (len(self._together), len(self._returned), len(self._refused)):
            return False
        earlier = self.coordinates, self.clocks
        self._classify()
        return earlier != (self.coordinates, self.clocks)

    def _classify(self) -> None:
        one_way = {
            field
            for field, directions in self._directions.items()
            if len(directions) == 1 and self._changes[field] >= _ENOUGH
        }
        ticking = (field for field in one_way if self._changes[field] >= 0.9 * self._steps)
        self.clocks = frozenset(ticking if self._returned else ())
        # A position is something that one can come back to.
        kept = self._returned | (self._directions.keys() - one_way)
        if not self._returned:
            kept = set(self._changes)
        # Where some fields change freely, those that only refusable actions change are stock.
        if any(self._changers[field].isdisjoint(self._refused) for field in kept & self._returned):
            kept = {field for field in kept if not self._changers[field] <= self._refused}
        by_rarity = sorted(
            kept, key=lambda f: (f in self._directions, f not in one_way, self._changes[f], repr(f))
        )
        for field in by_rarity:
            # One that never changes without another only describes the place.
            if all(len(fields & kept) > 1 for fields in self._together if field in fields):
                kept.remove(field)
        self.coordinates = tuple(sorted(kept, key=repr))
        self.labels = self.bound - kept

    def forget_bindings(self) -> None:
        self._votes.clear()
        self.bound = self.labels = frozenset()

    def note_arrival(self, before: Flat, after: Flat, left_as: Flat | None) -> bool:
        """Weigh whether fields follow the place or the agent. Gives whether `bound` changed."""
        for field in changed(before, after):
            self._votes.setdefault(field, 0)
        if left_as:
            for field in self._votes.keys() & changed(before, left_as):
                vote = 1 if after.get(field, ABSENT) == left_as.get(field, ABSENT) else -1
                self._votes[field] = max(-_ENOUGH, min(_ENOUGH, self._votes[field] + vote))
        earlier = self.bound
        self.bound = frozenset(f for f, votes in self._votes.items() if votes >= 0) - self.clocks
        self.labels = self.bound.difference(self.coordinates)
        return earlier != self.bound
